/* A 3-D filter gradient in 16 bits that reads past its workspace, and crashes if nothing lies
 * there. It runs in bf16, or in f16 if that is the argument.
 */
#include "graph.h"

#include <string.h>

enum { ENGINE = 1, CHANNELS = 32, FILTERS = 64, SIDE = 64, TAPS = 3, STRIDE = 2 };
enum { X = 1, DY, DWEIGHT };

/* Packed, with the channels last. */
static descriptor cube(dtype type, int64_t id, int64_t count, int64_t channels, int64_t side) {
    int64_t row = side * channels;
    descriptor t = create(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    SET_INTEGERS(t, TENSOR_UNIQUE_ID, id);
    SET(t, TENSOR_DATA_TYPE, DATA_TYPE, cudnnDataType_t, type.id);
    SET_INTEGERS(t, TENSOR_DIMENSIONS, count, channels, side, side, side);
    SET_INTEGERS(t, TENSOR_STRIDES, side * side * row, 1, side * row, row, channels);
    SET_INTEGERS(t, TENSOR_BYTE_ALIGNMENT, 16);
    return finalized(t);
}

static descriptor filter_gradient(dtype type) {
    descriptor conv = create(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    SET(conv, CONVOLUTION_COMP_TYPE, DATA_TYPE, cudnnDataType_t, F32.id);
    SET(conv, CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, cudnnConvolutionMode_t,
        CUDNN_CROSS_CORRELATION);
    SET_INTEGERS(conv, CONVOLUTION_SPATIAL_DIMS, 3);
    SET_INTEGERS(conv, CONVOLUTION_PRE_PADDINGS, 1, 1, 1);
    SET_INTEGERS(conv, CONVOLUTION_POST_PADDINGS, 1, 1, 1);
    SET_INTEGERS(conv, CONVOLUTION_DILATIONS, 1, 1, 1);
    SET_INTEGERS(conv, CONVOLUTION_FILTER_STRIDES, STRIDE, STRIDE, STRIDE);
    descriptor op = create(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR);
    LINK(op, OPERATION_CONVOLUTION_BWD_FILTER_X, cube(type, X, 1, CHANNELS, SIDE));
    LINK(op, OPERATION_CONVOLUTION_BWD_FILTER_DY, cube(type, DY, 1, FILTERS, SIDE / STRIDE));
    LINK(op, OPERATION_CONVOLUTION_BWD_FILTER_DW, cube(type, DWEIGHT, FILTERS, CHANNELS, TAPS));
    LINK(op, OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, finalized(conv));
    SET(op, OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, FLOAT, float, 1);
    SET(op, OPERATION_CONVOLUTION_BWD_FILTER_BETA, FLOAT, float, 0);
    return finalized(op);
}

/* Says whether the GPU finished. */
static bool finishes(cudnnHandle_t handle, descriptor plan, const tensor *tensors, void *space) {
    descriptor pack = create(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    SET_INTEGERS(pack, VARIANT_PACK_UNIQUE_IDS, X, DY, DWEIGHT);
    SET(pack, VARIANT_PACK_DATA_POINTERS, VOID_PTR, void *, tensors[0].data, tensors[1].data,
        tensors[2].data);
    SET(pack, VARIANT_PACK_WORKSPACE, VOID_PTR, void *, space);
    CHECK(cudnnBackendExecute(handle, plan, finalized(pack)));
    cudaError_t status = cudaDeviceSynchronize();
    printf(" %s", cudaGetErrorString(status));
    return status == cudaSuccess;
}

/* As much as the plan asks for, with no memory on either side of it. */
static void *workspace_for(descriptor plan) {
    const size_t gap_bytes = (size_t)256 << 20;
    int64_t bytes;
    void *before;
    void *workspace;
    void *after;
    CHECK(cudnnBackendGetAttribute(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
                                   1, NULL, &bytes));
    CHECK(cudaMalloc(&before, gap_bytes));
    CHECK(cudaMalloc(&workspace, (size_t)bytes));
    CHECK(cudaMalloc(&after, gap_bytes));
    CHECK(cudaFree(before));
    CHECK(cudaFree(after));
    printf(" with its workspace of %lld bytes:", (long long)bytes);
    return workspace;
}

int main(int argc, char **argv) {
    const dtype type = argc > 1 && strcmp(argv[1], F16.name) == 0 ? F16 : BF16;
    cudnnHandle_t handle = open_cudnn();
    descriptor engine = engine_for(handle, filter_gradient(type), ENGINE);
    const int windows = SIDE / STRIDE;
    const tensor tensors[] = {make(type, DIMS(CHANNELS, SIDE, SIDE, SIDE), NULL, 1),
                              make(type, DIMS(FILTERS, windows, windows, windows), NULL, 1),
                              make(type, DIMS(FILTERS * CHANNELS, TAPS, TAPS, TAPS), NULL, 0)};
    tensor last_tap = tensors[2];
    last_tap.data += (size_t)(FILTERS * CHANNELS * TAPS * TAPS * TAPS - 1) * type.bytes;
    for (int use_tex = 0; use_tex <= 1; use_tex++) {
        descriptor config = finalized(configuration(engine, CUDNN_KNOB_TYPE_USE_TEX, use_tex));
        descriptor plan = finalized(plan_for(handle, config));
        printf("engine %d in %s, USE_TEX %d,", ENGINE, type.name, use_tex);
        if (!finishes(handle, plan, tensors, workspace_for(plan))) {
            verdict(true);
            return 0;
        }
        printf(", and the last tap");
        compare(last_tap, 1, VALUES(pow(windows, 3)));
    }
    return 0;
}
