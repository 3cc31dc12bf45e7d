/* cudnnReduceTensor summing 5,000 ones, over and over, alone and beside work on another stream.
 * Every partial sum is exact in f32, so no order of adding can give anything but 5,000. */
#include "confirm.h"

enum { LENGTH = 5000, BATCH = 64, BATCHES = 64, SCRATCH_BYTES = 1 << 17 };

static cudnnHandle_t handle, other_handle;
static tensor logits, shares;

static cudnnHandle_t on_own_stream(cudnnHandle_t fresh) {
    cudaStream_t stream;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CHECK(cudnnSetStream(fresh, stream));
    return fresh;
}

/* It shares no memory with the sums. */
static void keep_busy(void) {
    CHECK(cudnnSoftmaxForward(other_handle, CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_CHANNEL,
                              scalar(logits, 1), logits.desc, logits.data, scalar(logits, 0),
                              shares.desc, shares.data));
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
    logits = make(F32, DIMS(512, 16384, 1, 1), NULL, 1);
    shares = make(F32, DIMS(512, 16384, 1, 1), NULL, 0);
    const dtype types[] = {F16, F32, F64};
    for (int t = 0; t < 3; t++) {
        try_sums(types[t], 1, false);
        try_sums(types[t], 1, true);
    }
    try_sums(F16, 2, true);
    return 0;
}
