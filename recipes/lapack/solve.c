#include <stdio.h>
void dgesv_(int *, int *, double *, int *, int *, double *, int *, int *);
int main(void) {
    int n = 2, one = 1, pivots[2], status;
    double a[] = {2, 0, 0, 4}, b[] = {6, 8};
    dgesv_(&n, &one, a, &n, pivots, b, &n, &status);
    printf("solution %g %g\n", b[0], b[1]);
}
