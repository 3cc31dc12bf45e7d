#include "kernels/cudnn/methods.h"

// clang-format off
#define LEGACY(translator, MODE) .translate = (translator), .mode = (MODE), .mode_name = #MODE
#define GRAPH(translator, MODE) .describe = (translator), .mode = (MODE), .mode_name = #MODE

#define CONV(op, variant, ALGORITHM) \
    {op, variant, 0, LEGACY(sb_cudnn_conv, CUDNN_CONVOLUTION_##ALGORITHM)}

/* An op and its gradient, which share a variant and a mode. */
#define PAIR(op, variant, translator, MODE) \
    {op, variant, 0, LEGACY(translator, MODE)}, \
    {op "_backward", variant, 0, LEGACY(translator##_backward, MODE)}

const sb_method sb_methods[] = {
    PAIR("softmax", "fast", sb_cudnn_softmax, CUDNN_SOFTMAX_FAST),
    PAIR("softmax", "accurate", sb_cudnn_softmax, CUDNN_SOFTMAX_ACCURATE),
    PAIR("log_softmax", "log", sb_cudnn_softmax, CUDNN_SOFTMAX_LOG),
    {"reduce", "reduce_tensor", 0, LEGACY(sb_cudnn_reduce, 0)},
    PAIR("dropout", "default", sb_cudnn_dropout, 0),

    PAIR("max_pool", "max", sb_cudnn_pool, CUDNN_POOLING_MAX),
    PAIR("max_pool", "max_deterministic", sb_cudnn_pool, CUDNN_POOLING_MAX_DETERMINISTIC),
    /* count_include_pad switches this to the other average mode. */
    PAIR("avg_pool", "average", sb_cudnn_pool, CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING),
    {"max_pool", "default", SB_COMPILES | SB_ENGINES,
     GRAPH(sb_cudnn_pool_graph, CUDNN_RESAMPLE_MAXPOOL), .adds_something = sb_has_unequal_pads},
    {"avg_pool", "default", SB_COMPILES | SB_ENGINES,
     GRAPH(sb_cudnn_pool_graph, CUDNN_RESAMPLE_AVGPOOL_EXCLUDE_PADDING),
     .adds_something = sb_has_unequal_pads},
    PAIR("adaptive_max_pool", "max", sb_cudnn_pool, CUDNN_POOLING_MAX),
    PAIR("adaptive_max_pool", "max_deterministic", sb_cudnn_pool, CUDNN_POOLING_MAX_DETERMINISTIC),
    PAIR("adaptive_avg_pool", "average", sb_cudnn_pool,
         CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING),

    /* NVIDIA lists FWD_ALGO_DIRECT and BWD_FILTER_ALGO_WINOGRAD, but as not implemented. */
    CONV("conv", "implicit_gemm", FWD_ALGO_IMPLICIT_GEMM),
    CONV("conv", "implicit_precomp_gemm", FWD_ALGO_IMPLICIT_PRECOMP_GEMM),
    CONV("conv", "gemm", FWD_ALGO_GEMM),
    CONV("conv", "fft", FWD_ALGO_FFT),
    CONV("conv", "fft_tiling", FWD_ALGO_FFT_TILING),
    CONV("conv", "winograd", FWD_ALGO_WINOGRAD),
    CONV("conv", "winograd_nonfused", FWD_ALGO_WINOGRAD_NONFUSED),
    CONV("conv_backward_data", "algo0", BWD_DATA_ALGO_0),
    CONV("conv_backward_data", "algo1", BWD_DATA_ALGO_1),
    CONV("conv_backward_data", "fft", BWD_DATA_ALGO_FFT),
    CONV("conv_backward_data", "fft_tiling", BWD_DATA_ALGO_FFT_TILING),
    CONV("conv_backward_data", "winograd", BWD_DATA_ALGO_WINOGRAD),
    CONV("conv_backward_data", "winograd_nonfused", BWD_DATA_ALGO_WINOGRAD_NONFUSED),
    CONV("conv_backward_filter", "algo0", BWD_FILTER_ALGO_0),
    CONV("conv_backward_filter", "algo1", BWD_FILTER_ALGO_1),
    CONV("conv_backward_filter", "algo3", BWD_FILTER_ALGO_3),
    CONV("conv_backward_filter", "fft", BWD_FILTER_ALGO_FFT),
    CONV("conv_backward_filter", "fft_tiling", BWD_FILTER_ALGO_FFT_TILING),
    CONV("conv_backward_filter", "winograd_nonfused", BWD_FILTER_ALGO_WINOGRAD_NONFUSED),
    {"conv", "default", SB_ENGINES, GRAPH(sb_cudnn_conv_graph, 0)},
    {"conv_backward_data", "default", SB_ENGINES, GRAPH(sb_cudnn_conv_graph, 0)},
    {"conv_backward_filter", "default", SB_ENGINES, GRAPH(sb_cudnn_conv_graph, 0)},
    {"matmul", "default", SB_COMPILES | SB_ENGINES, GRAPH(sb_cudnn_matmul, 0)},

    {"layer_norm", "default", SB_ENGINES, GRAPH(sb_cudnn_norm, CUDNN_LAYER_NORM)},
    {"layer_norm_backward", "default", SB_ENGINES, GRAPH(sb_cudnn_norm_backward, CUDNN_LAYER_NORM)},
    {"rms_norm", "default", SB_COMPILES | SB_ENGINES, GRAPH(sb_cudnn_norm, CUDNN_RMS_NORM)},
    {"rms_norm_backward", "default", SB_COMPILES | SB_ENGINES,
     GRAPH(sb_cudnn_norm_backward, CUDNN_RMS_NORM)},
    PAIR("batch_norm", "spatial", sb_cudnn_batch_norm, CUDNN_BATCHNORM_SPATIAL),
    PAIR("batch_norm", "spatial_persistent", sb_cudnn_batch_norm,
         CUDNN_BATCHNORM_SPATIAL_PERSISTENT),
    PAIR("batch_norm", "per_activation", sb_cudnn_batch_norm, CUDNN_BATCHNORM_PER_ACTIVATION),
    {"batch_norm", "default", SB_COMPILES | SB_ENGINES,
     GRAPH(sb_cudnn_batch_norm_graph, CUDNN_BATCH_NORM)},
    {"batch_norm_backward", "default", SB_COMPILES | SB_ENGINES,
     GRAPH(sb_cudnn_batch_norm_backward_graph, CUDNN_BATCH_NORM)},

    {"attention", "default", SB_COMPILES | SB_ENGINES, GRAPH(sb_cudnn_attention, 0)},
    {"attention_backward", "default", SB_COMPILES | SB_ENGINES,
     GRAPH(sb_cudnn_attention_backward, 0)},
    {"attention_backward", "deterministic", SB_COMPILES,
     GRAPH(sb_cudnn_attention_backward, SB_DETERMINISTIC)},
    {0},
};
// clang-format on
