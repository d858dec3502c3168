// The product is large enough to reach the kernels, which crash if they are for another CPU.
#include HEADER
#include <stdio.h>
enum { N = 200 };
double a[N * N], c[N * N];
int main(void) {
    for (int i = 0; i < N * N; i++) a[i] = 0.5;
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, N, N, N, 1, a, N, a, N, 0, c, N);
    printf("sum %.0f\n", cblas_dasum(N * N, c, 1));
}
