/* Exits with 1 if the library misses NaN or infinity, and with 2 if a function is wrong there. */
#include <math.h>
#include <stdlib.h>

typedef void Loop(int, const float *, float *);
Loop inverse, root, power, tangent, growth;
int detects(double, double);

static int gives(Loop *loop, float given, float right) {
    float x[67], y[67];
    int i, same = 1;
    for (i = 0; i < 67; i++) x[i] = given;
    loop(67, x, y);
    for (i = 0; i < 67; i++)
        same &= isnan(right) ? isnan(y[i]) != 0 : y[i] == right || fabs(y[i] / right - 1) < 1e-5;
    return same;
}

int main(void) {
    float nan = atof("nan"), inf = atof("inf");
    if (!detects(nan, inf)) return 1;
    return gives(inverse, 0, inf) && gives(inverse, inf, 0) && gives(inverse, 3, 1 / 3.0)
        && gives(root, 0, 0) && gives(root, inf, inf) && gives(root, -1, nan)
        && gives(power, -inf, 0) && gives(power, inf, inf) && gives(power, nan, nan)
        && gives(tangent, 1e-8, 1e-8) && gives(tangent, inf, 1) && gives(growth, 4e-8, 4e-8)
        ? 0 : 2;
}
