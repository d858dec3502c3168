// Each batch begins with these. They would not compile after the `using namespace` of its files.
#include "common/concat_pd.hpp"
#include "common/reorder_pd.hpp"
#include "common/sum_pd.hpp"
#include "common/dnnl_thread.hpp"
#include "cpu/cpu_convolution_pd.hpp"
#include "cpu/cpu_inner_product_pd.hpp"
#include "cpu/cpu_batch_normalization_pd.hpp"
#include "cpu/cpu_deconvolution_pd.hpp"
#include "cpu/cpu_pooling_pd.hpp"
#include "cpu/matmul/cpu_matmul_pd.hpp"
#include "cpu/platform.hpp"
#if DNNL_X64
#include "cpu/x64/injectors/jit_uni_postops_injector.hpp"
#include "cpu/x64/jit_generator.hpp"
#include "cpu/x64/jit_primitive_conf.hpp"
#endif
