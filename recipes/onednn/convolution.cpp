// Runs one convolution through oneDNN 2 or 3, and compares it with plain loops.
#include <cstdio>
#include <vector>

#include <dnnl.hpp>

using namespace dnnl;

// The outputs fill several vectors, which takes another path through the kernels than one does.
const int inputs = 16, outputs = 48, side = 10, window = 3, out_side = side - window + 1;

// Small whole numbers, so that every order of summation gives the same float.
std::vector<float> pattern(int size, int period) {
    std::vector<float> values(size);
    for (int i = 0; i < size; i++) values[i] = i % period - period / 2;
    return values;
}

void convolve(float *image, float *weights, float *result) {
    engine cpu(engine::kind::cpu, 0);
    const auto f32 = memory::data_type::f32;
    memory::desc from({1, inputs, side, side}, f32, memory::format_tag::nchw);
    memory::desc with({outputs, inputs, window, window}, f32, memory::format_tag::oihw);
    memory::desc to({1, outputs, out_side, out_side}, f32, memory::format_tag::nchw);
    const auto forward = prop_kind::forward_inference;
    const auto direct = algorithm::convolution_direct;
    const memory::dims step = {1, 1}, pad = {0, 0};
    // Free to choose the layouts, it takes the kernel that is tuned for this CPU.
    const auto any = memory::format_tag::any;
    memory::desc a({1, inputs, side, side}, f32, any);
    memory::desc b({outputs, inputs, window, window}, f32, any);
    memory::desc c({1, outputs, out_side, out_side}, f32, any);
#if DNNL_VERSION_MAJOR >= 3
    convolution_forward::primitive_desc chosen(cpu, forward, direct, a, b, c, step, pad, pad);
#else
    convolution_forward::desc wanted(forward, direct, a, b, c, step, pad, pad);
    convolution_forward::primitive_desc chosen(wanted, cpu);
#endif
    std::printf("kernel: %s\n", chosen.impl_info_str());

    stream queue(cpu);
    memory plain[] = {{from, cpu, image}, {with, cpu, weights}, {to, cpu, result}};
    memory own[] = {{chosen.src_desc(), cpu}, {chosen.weights_desc(), cpu}, {chosen.dst_desc(), cpu}};
    for (int i : {0, 1}) reorder(plain[i], own[i]).execute(queue, plain[i], own[i]);
    convolution_forward(chosen).execute(
        queue, {{DNNL_ARG_SRC, own[0]}, {DNNL_ARG_WEIGHTS, own[1]}, {DNNL_ARG_DST, own[2]}});
    reorder(own[2], plain[2]).execute(queue, own[2], plain[2]);
    queue.wait();
}

int main() {
    auto image = pattern(inputs * side * side, 7);
    auto weights = pattern(outputs * inputs * window * window, 5);
    std::vector<float> result(outputs * out_side * out_side);
    convolve(image.data(), weights.data(), result.data());

    for (int at = 0; at < (int)result.size(); at++) {
        int output = at / (out_side * out_side), y = at / out_side % out_side, x = at % out_side;
        float sum = 0;
        for (int input = 0; input < inputs; input++)
            for (int dy = 0; dy < window; dy++)
                for (int dx = 0; dx < window; dx++)
                    sum += image[(input * side + y + dy) * side + x + dx] *
                           weights[((output * inputs + input) * window + dy) * window + dx];
        if (result[at] != sum) {
            std::printf("value %d is %g, and should be %g\n", at, result[at], sum);
            return 1;
        }
    }
    std::puts("the convolution is right");
}
