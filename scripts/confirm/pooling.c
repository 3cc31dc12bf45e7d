/* Max pooling: windows of -inf, ties, 16-bit sums of gradients, and long dims. */
#include "confirm.h"

static cudnnHandle_t handle;

static const char *name_of(cudnnPoolingMode_t mode) {
    return mode == CUDNN_POOLING_MAX ? "MAX" : "MAX_DETERMINISTIC";
}

/* Runs both passes with a stride of 1, and returns the backward one's status. */
static cudnnStatus_t pool(cudnnPoolingMode_t mode, int height, int width, tensor x, tensor y,
                          tensor dy, tensor dx) {
    cudnnPoolingDescriptor_t pooling;
    CHECK(cudnnCreatePoolingDescriptor(&pooling));
    CHECK(
        cudnnSetPooling2dDescriptor(pooling, mode, CUDNN_PROPAGATE_NAN, height, width, 0, 0, 1, 1));
    CHECK(cudnnPoolingForward(handle, pooling, scalar(x, 1), x.desc, x.data, scalar(y, 0), y.desc,
                              y.data));
    return cudnnPoolingBackward(handle, pooling, scalar(x, 1), y.desc, y.data, dy.desc, dy.data,
                                x.desc, x.data, scalar(dx, 0), dx.desc, dx.data);
}

static void try_infinity(cudnnPoolingMode_t mode, dtype type) {
    tensor y = make(type, DIMS(1, 1, 1, 1), NULL, 7);
    CHECK(pool(mode, 2, 2, make(type, DIMS(1, 1, 2, 2), NULL, -INFINITY), y,
               make(type, DIMS(1, 1, 1, 1), NULL, 1), make(type, DIMS(1, 1, 2, 2), NULL, 7)));
    printf("%s %s", name_of(mode), type.name);
    compare(y, 1, VALUES(-INFINITY));
}

/* The image is (0 1; 1 0), so the first maximum in row order is at h = 0 and w = 1. */
static void try_tie(cudnnPoolingMode_t mode, int h_stride, int w_stride) {
    tensor x = make(F32, DIMS(1, 1, 2, 2), DIMS(4, 4, h_stride, w_stride), 0);
    tensor dx = make(F32, DIMS(1, 1, 2, 2), DIMS(4, 4, h_stride, w_stride), 7);
    put(x, 4, VALUES(0, 1, 1, 0));
    CHECK(pool(mode, 2, 2, x, make(F32, DIMS(1, 1, 1, 1), NULL, 7),
               make(F32, DIMS(1, 1, 1, 1), NULL, 1), dx));
    printf("%s with strides h = %d and w = %d: dx in memory", name_of(mode), h_stride, w_stride);
    compare(dx, 4, VALUES(0, w_stride == 1, w_stride == 2, 0));
}

/* 300 windows share one maximum and give it 1 each, but bf16 cannot count past 256 by ones. */
static void try_sum(cudnnPoolingMode_t mode) {
    enum { ROWS = 15, COLUMNS = 20, WIDTH = 2 * COLUMNS - 1, PEAK = (ROWS - 1) * WIDTH + 19 };
    tensor x = make(BF16, DIMS(1, 1, 2 * ROWS - 1, WIDTH), NULL, 0);
    tensor dx = make(BF16, DIMS(1, 1, 2 * ROWS - 1, WIDTH), NULL, 7);
    put((tensor){BF16, .data = x.data + (size_t)PEAK * BF16.bytes}, 1, VALUES(1));
    CHECK(pool(mode, ROWS, COLUMNS, x, make(BF16, DIMS(1, 1, ROWS, COLUMNS), NULL, 7),
               make(BF16, DIMS(1, 1, ROWS, COLUMNS), NULL, 1), dx));
    printf("%s bf16", name_of(mode));
    compare((tensor){BF16, .data = dx.data + (size_t)PEAK * BF16.bytes}, 1, VALUES(ROWS * COLUMNS));
}

static void try_size(cudnnPoolingMode_t mode, int n, int c, int h) {
    cudnnStatus_t status =
        pool(mode, 1, 2, make(F32, DIMS(n, c, h, 2), NULL, 1), make(F32, DIMS(n, c, h, 1), NULL, 7),
             make(F32, DIMS(n, c, h, 1), NULL, 1), make(F32, DIMS(n, c, h, 2), NULL, 7));
    printf("%s on [%d,%d,%d,2] returns %s", name_of(mode), n, c, h, cudnnGetErrorString(status));
    verdict(status != CUDNN_STATUS_SUCCESS);
}

int main(void) {
    handle = open_cudnn();
    const cudnnPoolingMode_t modes[] = {CUDNN_POOLING_MAX, CUDNN_POOLING_MAX_DETERMINISTIC};
    for (int m = 0; m < 2; m++) {
        puts("\nA window of -inf gives the lowest finite value");
        try_infinity(modes[m], F32);
        try_infinity(modes[m], F16);
        puts("\nThe gradient of a tie depends on the layout");
        try_tie(modes[m], 2, 1);
        try_tie(modes[m], 1, 2);
        puts("\nGradients are summed in the tensor's dtype");
        try_sum(modes[m]);
        puts("\nThe backward pass fails on a long dim");
        for (int size = 65535; size <= 65536; size++) {
            try_size(modes[m], size, 1, 1);
            try_size(modes[m], 1, size, 1);
            try_size(modes[m], 1, 1, size);
        }
    }
    return 0;
}
