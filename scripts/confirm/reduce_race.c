/* cudnnReduceTensor summing 2,048 ones, over and over, alone and beside work on another stream.
 * Every partial sum is exact, so no order of adding can give anything but 2,048. */
#include "confirm.h"

enum { LENGTH = 2048, BATCH = 64, BATCHES = 32, SCRATCH_BYTES = 1 << 16 };

static cudnnHandle_t handle, other_handle;
static cudnnPoolingDescriptor_t pooling;
static tensor image, gradient, pooled;

static cudnnHandle_t on_own_stream(cudnnHandle_t fresh) {
    cudaStream_t stream;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CHECK(cudnnSetStream(fresh, stream));
    return fresh;
}

/* It shares no memory with the sums. */
static void keep_busy(void) {
    CHECK(cudnnPoolingBackward(other_handle, pooling, scalar(image, 1), pooled.desc, pooled.data,
                               pooled.desc, pooled.data, image.desc, image.data, scalar(image, 0),
                               gradient.desc, gradient.data));
}

static void try_sums(dtype type, int rows, bool busy) {
    tensor x = make(type, DIMS(1, 1, rows, LENGTH), NULL, 1);
    tensor y = make(type, DIMS(1, 1, rows, 1), NULL, 0);
    tensor sums = make(type, DIMS(1, 1, BATCH, rows), NULL, 0);
    tensor scratch = make(F32, DIMS(1, 1, 1, SCRATCH_BYTES / 4), NULL, 0);
    cudnnReduceTensorDescriptor_t reduce;
    CHECK(cudnnCreateReduceTensorDescriptor(&reduce));
    CHECK(cudnnSetReduceTensorDescriptor(reduce, CUDNN_REDUCE_TENSOR_ADD,
                                         type.bytes == 8 ? F64.id : F32.id, CUDNN_PROPAGATE_NAN,
                                         CUDNN_REDUCE_TENSOR_NO_INDICES, CUDNN_32BIT_INDICES));
    int wrong = 0;
    double example = LENGTH;
    for (int batch = 0; batch < BATCHES; batch++) {
        CHECK(cudaDeviceSynchronize());
        for (size_t run = 0; run < BATCH; run++) {
            if (busy) {
                keep_busy();
            }
            CHECK(cudnnReduceTensor(handle, reduce, NULL, 0, scratch.data, SCRATCH_BYTES,
                                    scalar(x, 1), x.desc, x.data, scalar(y, 0), y.desc,
                                    sums.data + run * rows * type.bytes));
        }
        CHECK(cudaDeviceSynchronize());
        for (int run = 0; run < BATCH; run++) {
            double got = get(sums, run * rows);
            wrong += got != LENGTH;
            example = got != LENGTH ? got : example;
        }
    }
    printf("%s [%d,%d], %s: %d of %d sums are wrong, and one is %g", type.name, rows, LENGTH,
           busy ? "beside other work" : "alone", wrong, BATCH * BATCHES, example);
    verdict(wrong > 0);
}

int main(void) {
    handle = on_own_stream(open_cudnn());
    CHECK(cudnnCreate(&other_handle));
    on_own_stream(other_handle);
    image = make(F32, DIMS(8, 32, 64, 64), NULL, 1);
    gradient = make(F32, DIMS(8, 32, 64, 64), NULL, 0);
    pooled = make(F32, DIMS(8, 32, 62, 62), NULL, 1);
    CHECK(cudnnCreatePoolingDescriptor(&pooling));
    CHECK(cudnnSetPooling2dDescriptor(pooling, CUDNN_POOLING_MAX, CUDNN_PROPAGATE_NAN, 3, 3, 0, 0,
                                      1, 1));
    const dtype types[] = {F16, F32, F64};
    for (int t = 0; t < 3; t++) {
        try_sums(types[t], 1, false);
        try_sums(types[t], 1, true);
    }
    return 0;
}
