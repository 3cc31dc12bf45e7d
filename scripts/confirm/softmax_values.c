/* cudnnSoftmaxForward on packed rows: range, infinities, and rounding in 16-bit dtypes. */
#include "confirm.h"

static cudnnHandle_t handle;
static const char *const names[] = {[CUDNN_SOFTMAX_FAST] = "FAST",
                                    [CUDNN_SOFTMAX_ACCURATE] = "ACCURATE",
                                    [CUDNN_SOFTMAX_LOG] = "LOG"};

/* One row that starts with `a` and `b`, and goes on with -inf. */
static tensor softmax(cudnnSoftmaxAlgorithm_t algorithm, dtype type, int length, double a,
                      double b) {
    tensor x = make(type, DIMS(1, length, 1, 1), NULL, -INFINITY);
    tensor y = make(type, DIMS(1, length, 1, 1), NULL, 7);
    put(x, 2, VALUES(a, b));
    CHECK(cudnnSoftmaxForward(handle, algorithm, CUDNN_SOFTMAX_MODE_CHANNEL, scalar(x, 1), x.desc,
                              x.data, scalar(y, 0), y.desc, y.data));
    return y;
}

static void try_pair(cudnnSoftmaxAlgorithm_t algorithm, dtype type, int length, double a, double b,
                     double right) {
    printf("%s %s, a row of %d: (%g, %g)", names[algorithm], type.name, length, a, b);
    compare(softmax(algorithm, type, length, a, b), 2, VALUES(right, right));
}

/* The softmax of (0, b) ends in exp(b) / (1 + exp(b)). Was exp(b) rounded before the division? */
static void try_rounding(cudnnSoftmaxAlgorithm_t algorithm, dtype type, int length) {
    int once = 0;
    int twice = 0;
    for (int step = 1; step <= 64; step++) {
        double b = -step / 16.0;
        double got = get(softmax(algorithm, type, length, 0, b), 1);
        once += got == rounded(type, exp(b) / (1 + exp(b)));
        twice += got == rounded(type, rounded(type, exp(b)) / (1 + exp(b)));
    }
    printf("%s %s, a row of %d: of 64 results, %d are rounded once, and %d match exp rounded first",
           names[algorithm], type.name, length, once, twice);
    verdict(twice > once);
}

int main(void) {
    handle = open_cudnn();
    puts("\nFAST does not subtract the maximum");
    try_pair(CUDNN_SOFTMAX_FAST, F32, 2, 80, 80, 0.5);
    try_pair(CUDNN_SOFTMAX_FAST, F32, 2, 100, 100, 0.5);
    try_pair(CUDNN_SOFTMAX_FAST, F32, 2, -200, -200, 0.5);
    try_pair(CUDNN_SOFTMAX_FAST, F64, 2, 700, 700, 0.5);
    try_pair(CUDNN_SOFTMAX_FAST, F64, 2, 800, 800, 0.5);
    try_pair(CUDNN_SOFTMAX_FAST, F32, 2, INFINITY, 0, NAN);

    puts("\nA row of -inf has no softmax");
    for (int length = 2; length <= 40; length += 38) {
        try_pair(CUDNN_SOFTMAX_ACCURATE, F32, length, -INFINITY, -INFINITY, NAN);
        try_pair(CUDNN_SOFTMAX_LOG, F32, length, -INFINITY, -INFINITY, NAN);
    }

    puts("\nLOG loses log(sum) beside a large maximum");
    for (int length = 2; length <= 2048; length *= 32) {
        try_pair(CUDNN_SOFTMAX_LOG, F64, length, 1e17, 1e17, -log(2));
        try_pair(CUDNN_SOFTMAX_LOG, F32, length, 1e8, 1e8, -log(2));
    }

    puts("\nLong rows keep exp in the output's dtype");
    for (int length = 512; length <= 513; length++) {
        try_rounding(CUDNN_SOFTMAX_ACCURATE, F16, length);
        try_rounding(CUDNN_SOFTMAX_ACCURATE, BF16, length);
        try_rounding(CUDNN_SOFTMAX_FAST, F16, length);
        try_pair(CUDNN_SOFTMAX_FAST, F16, length, 12, 12, 0.5);
        try_pair(CUDNN_SOFTMAX_FAST, F16, length, -18, -18, 0.5);
    }
    return 0;
}
