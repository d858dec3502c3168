/* Small computations whose results tell how this stack's code behaves. */
#include <Python.h>
#include <float.h>
#include <math.h>
#include <omp.h>

enum { LENGTH = 1024, ROUNDS = 2000, THREADS = 4 };

static int is_flushing(void) {
    volatile double smallest = DBL_MIN;
    volatile union { double number; unsigned long long bits; } half;
    half.number = smallest / 2;
    return half.bits == 0;
}

/* Returns the earlier setting of the register that controls flushing. */
static unsigned long set_control(unsigned long keep, unsigned long add) {
#ifdef __x86_64__
    unsigned old, new;
    __asm__ volatile("stmxcsr %0" : "=m"(old));
    new = (old & keep) | add;
    __asm__ volatile("ldmxcsr %0" : : "m"(new) : "memory");
#define FLUSH_BITS 0x8040ul
#else
    unsigned long old;
    __asm__ volatile("mrs %0, fpcr" : "=r"(old));
    __asm__ volatile("msr fpcr, %0" : : "r"((old & keep) | add) : "memory");
#define FLUSH_BITS (1ul << 24)
#endif
    return old;
}

/* The best of several tries, in seconds. The barrier keeps the compiler from merging rounds. */
#define DEFINE_TIMER(name, type)                                           \
    static double name(type start) {                                       \
        static type from[LENGTH], to[LENGTH];                              \
        volatile type given = 0.75;                                        \
        type factor = given;                                               \
        double best = 1e9;                                                 \
        for (int i = 0; i < LENGTH; i++) from[i] = start;                  \
        for (int try = 0; try < 7; try++) {                                \
            double began = omp_get_wtime();                                \
            for (int round = 0; round < ROUNDS; round++) {                 \
                for (int i = 0; i < LENGTH; i++) to[i] = from[i] * factor + from[i]; \
                __asm__ volatile("" : : "r"(from), "r"(to) : "memory");    \
            }                                                              \
            double took = omp_get_wtime() - began;                         \
            if (took < best) best = took;                                  \
        }                                                                  \
        return best;                                                       \
    }

DEFINE_TIMER(time_floats, float)

static PyObject *flushes(PyObject *module, PyObject *none) {
    return PyBool_FromLong(is_flushing());
}

static PyObject *threads_that_flush(PyObject *module, PyObject *none) {
    int flushing = 0, all = 0;
#pragma omp parallel num_threads(THREADS) reduction(+ : flushing, all)
    if (omp_get_thread_num() > 0) {
        flushing += is_flushing();
        all++;
    }
    return Py_BuildValue("ii", flushing, all);
}

static PyObject *denormal_costs(PyObject *module, PyObject *none) {
    const volatile union { unsigned bits; float number; } denormal = {0x1000};
    double normal = time_floats(1), as_it_runs = time_floats(denormal.number);
    unsigned long control = set_control(~FLUSH_BITS, 0);
    double unflushed = time_floats(denormal.number);
    set_control(0, control);
    return Py_BuildValue("dd", as_it_runs / normal, unflushed / normal);
}

static PyObject *is_nan(PyObject *module, PyObject *number) {
    double value = PyFloat_AsDouble(number);
    return PyBool_FromLong(isnan(value) && value != value);
}

static PyObject *vector_bits(PyObject *module, PyObject *none) {
    unsigned long bytes = 16;
#if defined(__ARM_FEATURE_SVE)
    __asm__("cntb %0" : "=r"(bytes));
#elif defined(__AVX512F__)
    bytes = 64;
#elif defined(__AVX__)
    bytes = 32;
#endif
    return PyLong_FromUnsignedLong(8 * bytes);
}

#ifdef __FLT16_MAX__
DEFINE_TIMER(time_halves, _Float16)
#endif

/* Whether the compiler uses FP16 instructions, and its speed against FP32. */
static PyObject *half_precision(PyObject *module, PyObject *none) {
#if !defined(__FLT16_MAX__)
    Py_RETURN_NONE;
#elif defined(__ARM_FEATURE_FP16_SCALAR_ARITHMETIC) || defined(__AVX512FP16__)
    return Py_BuildValue("Od", Py_True, time_floats(1) / time_halves(1));
#else
    return Py_BuildValue("Od", Py_False, time_floats(1) / time_halves(1));
#endif
}

static PyMethodDef functions[] = {
    {"flushes", flushes, METH_NOARGS},
    {"threads_that_flush", threads_that_flush, METH_NOARGS},
    {"denormal_costs", denormal_costs, METH_NOARGS},
    {"is_nan", is_nan, METH_O},
    {"vector_bits", vector_bits, METH_NOARGS},
    {"half_precision", half_precision, METH_NOARGS},
    {NULL},
};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_kernels", NULL, 0, functions};

PyMODINIT_FUNC PyInit__kernels(void) { return PyModule_Create(&definition); }
