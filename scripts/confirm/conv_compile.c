/* A convolution engine that accepts a setting, and then cannot compile its kernel. */
#include "confirm.h"

enum { ENGINE = 71, NO_KNOB = -1, KERNEL_CONFIGS = 42 };

typedef cudnnBackendDescriptor_t descriptor;

#define SET(to, NAME, TYPE, c_type, ...)                                                           \
    CHECK(cudnnBackendSetAttribute(to, CUDNN_ATTR_##NAME, CUDNN_TYPE_##TYPE,                       \
                                   sizeof((c_type[]){__VA_ARGS__}) / sizeof(c_type),               \
                                   (c_type[]){__VA_ARGS__}))
#define SET_INTEGERS(to, NAME, ...) SET(to, NAME, INT64, int64_t, __VA_ARGS__)
#define LINK(to, NAME, other) SET(to, NAME, BACKEND_DESCRIPTOR, descriptor, other)

static descriptor create(cudnnBackendDescriptorType_t type) {
    descriptor made;
    CHECK(cudnnBackendCreateDescriptor(type, &made));
    return made;
}

static descriptor finalized(descriptor made) {
    CHECK(cudnnBackendFinalize(made));
    return made;
}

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

static descriptor one_by_one_graph(cudnnHandle_t handle) {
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
    descriptor graph = create(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    LINK(graph, OPERATIONGRAPH_OPS, finalized(forward));
    SET(graph, OPERATIONGRAPH_HANDLE, HANDLE, cudnnHandle_t, handle);
    return finalized(graph);
}

/* Says nothing of a setting that cuDNN refuses. */
static bool fails_to_compile(cudnnHandle_t handle, descriptor engine, int kernel_config) {
    descriptor config = create(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    LINK(config, ENGINECFG_ENGINE, engine);
    if (kernel_config != NO_KNOB) {
        descriptor knob = create(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR);
        SET(knob, KNOB_CHOICE_KNOB_TYPE, KNOB_TYPE, cudnnBackendKnobType_t,
            CUDNN_KNOB_TYPE_KERNEL_CFG);
        SET_INTEGERS(knob, KNOB_CHOICE_KNOB_VALUE, kernel_config);
        LINK(config, ENGINECFG_KNOB_CHOICES, finalized(knob));
    }
    if (cudnnBackendFinalize(config) != CUDNN_STATUS_SUCCESS) {
        return false;
    }
    descriptor plan = create(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    SET(plan, EXECUTION_PLAN_HANDLE, HANDLE, cudnnHandle_t, handle);
    LINK(plan, EXECUTION_PLAN_ENGINE_CONFIG, config);
    cudnnStatus_t status = cudnnBackendFinalize(plan);
    printf("engine %d, KERNEL_CFG %d, on [2,256,14,14] to 1024 channels: %s", ENGINE, kernel_config,
           cudnnGetErrorString(status));
    bool shown = status == CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED;
    verdict(shown);
    return shown;
}

int main(void) {
    cudnnHandle_t handle = open_cudnn();
    descriptor engine = create(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    LINK(engine, ENGINE_OPERATION_GRAPH, one_by_one_graph(handle));
    SET_INTEGERS(engine, ENGINE_GLOBAL_INDEX, ENGINE);
    finalized(engine);
    int config = NO_KNOB;
    while (config < KERNEL_CONFIGS && !fails_to_compile(handle, engine, config)) {
        config++;
    }
    return 0;
}
