/* Makes a program start with denormal numbers flushed to zero.

   It is linked from an archive, with --wrap=__libc_start_main. Only a program's start-up code
   refers to that function, so the linker never puts this into a shared library, where it would
   change the arithmetic of whoever loads it. */

static void flush_denormals(void) {
#if defined(__x86_64__)
    unsigned control;
    __asm__ volatile("stmxcsr %0" : "=m"(control));
    control |= 0x8040; /* FTZ and DAZ */
    __asm__ volatile("ldmxcsr %0" : : "m"(control));
#elif defined(__aarch64__)
    unsigned long control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | 1ul << 24)); /* FZ */
#else
#error "forgebuild flushes denormals on x86-64 and aarch64 only"
#endif
}

/* Before the constructors of libraries, so that the threads which they start inherit it. */
__attribute__((used, section(".preinit_array"))) static void (*const early)(void) = flush_denormals;

int __real___libc_start_main(void *, int, char **, void *, void *, void *, void *);

__attribute__((visibility("hidden"))) int
__wrap___libc_start_main(void *run, int argc, char **argv, void *a, void *b, void *c, void *d) {
    return __real___libc_start_main(run, argc, argv, a, b, c, d);
}
