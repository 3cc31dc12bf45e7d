/* A convolution engine that accepts a setting, and then cannot compile its kernel. */
#include "graph.h"

enum { ENGINE = 71, KERNEL_CONFIGS = 42 };

/* Packed NCHW, in f16. */
static descriptor square(int64_t id, int64_t count, int64_t channels, int64_t side) {
    descriptor t = create(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    SET_INTEGERS(t, TENSOR_UNIQUE_ID, id);
    SET(t, TENSOR_DATA_TYPE, DATA_TYPE, cudnnDataType_t, F16.id);
    SET_INTEGERS(t, TENSOR_DIMENSIONS, count, channels, side, side);
    SET_INTEGERS(t, TENSOR_STRIDES, channels * side * side, side * side, side, 1);
    SET_INTEGERS(t, TENSOR_BYTE_ALIGNMENT, 16);
    return finalized(t);
}

static descriptor one_by_one_conv(void) {
    descriptor conv = create(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    SET(conv, CONVOLUTION_COMP_TYPE, DATA_TYPE, cudnnDataType_t, F32.id);
    SET(conv, CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, cudnnConvolutionMode_t,
        CUDNN_CROSS_CORRELATION);
    SET_INTEGERS(conv, CONVOLUTION_SPATIAL_DIMS, 2);
    SET_INTEGERS(conv, CONVOLUTION_PRE_PADDINGS, 0, 0);
    SET_INTEGERS(conv, CONVOLUTION_POST_PADDINGS, 0, 0);
    SET_INTEGERS(conv, CONVOLUTION_DILATIONS, 1, 1);
    SET_INTEGERS(conv, CONVOLUTION_FILTER_STRIDES, 1, 1);
    descriptor forward = create(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
    LINK(forward, OPERATION_CONVOLUTION_FORWARD_X, square(1, 2, 256, 14));
    LINK(forward, OPERATION_CONVOLUTION_FORWARD_W, square(2, 1024, 256, 1));
    LINK(forward, OPERATION_CONVOLUTION_FORWARD_Y, square(3, 2, 1024, 14));
    LINK(forward, OPERATION_CONVOLUTION_FORWARD_CONV_DESC, finalized(conv));
    SET(forward, OPERATION_CONVOLUTION_FORWARD_ALPHA, FLOAT, float, 1);
    SET(forward, OPERATION_CONVOLUTION_FORWARD_BETA, FLOAT, float, 0);
    return finalized(forward);
}

/* Says nothing of a setting that cuDNN refuses. */
static bool fails_to_compile(cudnnHandle_t handle, descriptor engine, int kernel_config) {
    descriptor config = configuration(engine, CUDNN_KNOB_TYPE_KERNEL_CFG, kernel_config);
    if (cudnnBackendFinalize(config) != CUDNN_STATUS_SUCCESS) {
        return false;
    }
    cudnnStatus_t status = cudnnBackendFinalize(plan_for(handle, config));
    printf("engine %d, KERNEL_CFG %d, on [2,256,14,14] to 1024 channels: %s", ENGINE, kernel_config,
           cudnnGetErrorString(status));
    bool shown = status == CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED;
    verdict(shown);
    return shown;
}

int main(void) {
    cudnnHandle_t handle = open_cudnn();
    descriptor engine = engine_for(handle, one_by_one_conv(), ENGINE);
    int config = NO_KNOB;
    while (config < KERNEL_CONFIGS && !fails_to_compile(handle, engine, config)) {
        config++;
    }
    return 0;
}
