#include <iostream>
#include <omp.h>
#include <vector>

extern "C" void scale(int count, float *values);
extern const char *const compiler = COMPILER;

extern "C" void report() {
    std::vector<float> values(21, 1);
    scale(values.size(), values.data());
    float sum = 0;
    int threads = 0;
#pragma omp parallel for num_threads(2) reduction(+ : sum) reduction(max : threads)
    for (size_t i = 0; i < values.size(); i++) {
        sum += values[i];
        threads = omp_get_num_threads();
    }
    std::cout << sum << " in " << threads << " threads";
}
