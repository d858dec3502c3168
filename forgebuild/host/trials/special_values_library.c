/* Compiled with a stage's flags, for special_values.c to call. */
#include <math.h>

int detects(double nan, double inf) { return isnan(nan) && nan != nan && isinf(inf); }

/* In loops, since a compiler may approximate only where it vectorises. */
#define EACH(name, formula) \
    void name(int n, const float *restrict x, float *restrict y) { \
        int i; \
        for (i = 0; i < n; i++) y[i] = formula; \
    }
EACH(inverse, 1 / x[i])
EACH(root, sqrtf(x[i]))
EACH(power, expf(x[i]))
EACH(tangent, tanhf(x[i]))
EACH(growth, expm1f(x[i]))
