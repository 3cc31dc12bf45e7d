/* What the confirmation programs share: 4-D tensors on the GPU, written and read as doubles.
 * Nothing here comes from samebits, so what these programs show is cuDNN's own doing. */
#ifndef CONFIRM_H
#define CONFIRM_H

#include <cudnn.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) check((int)(call), #call)
#define DIMS(...) ((const int[4]){__VA_ARGS__})
#define VALUES(...) ((const double[]){__VA_ARGS__})

typedef struct {
    const char *name;
    cudnnDataType_t id;
    int bytes;
    int fraction_bits;
} dtype;

static const dtype F64 = {"f64", CUDNN_DATA_DOUBLE, 8, 52};
static const dtype F32 = {"f32", CUDNN_DATA_FLOAT, 4, 23};
static const dtype F16 = {"f16", CUDNN_DATA_HALF, 2, 10};
static const dtype BF16 = {"bf16", CUDNN_DATA_BFLOAT16, 2, 7};

/* Elements are addressed by their place in memory, not by their coordinates. */
typedef struct {
    dtype type;
    cudnnTensorDescriptor_t desc;
    char *data;
} tensor;

static inline void check(int status, const char *call) {
    if (status != 0) {
        fprintf(stderr, "%s returned %d\n", call, status);
        exit(2);
    }
}

static inline cudnnHandle_t open_cudnn(void) {
    cudnnHandle_t handle;
    struct cudaDeviceProp gpu;
    CHECK(cudaGetDeviceProperties(&gpu, 0));
    CHECK(cudnnCreate(&handle));
    printf("cuDNN %zu on %s\n", cudnnGetVersion(), gpu.name);
    return handle;
}

/* Ends a line that has described one trial. */
static inline void verdict(bool shown) {
    puts(shown ? ": SHOWN" : ": not shown");
}

static inline int exponent_bias(dtype type) {
    return (1 << (8 * type.bytes - type.fraction_bits - 2)) - 1;
}

/* Rounds to nearest even. */
static inline uint64_t encode(dtype type, double value) {
    int bias = exponent_bias(type);
    uint64_t infinity = (uint64_t)(2 * bias + 1) << type.fraction_bits;
    uint64_t bits = infinity + (isnan(value) ? 1 : 0);
    if (isfinite(value)) {
        int exponent = (int)fmax(logb(value), 1 - bias);
        bits = ((uint64_t)(exponent + bias - 1) << type.fraction_bits) +
               (uint64_t)nearbyint(ldexp(fabs(value), type.fraction_bits - exponent));
        bits = bits < infinity ? bits : infinity;
    }
    return bits | (uint64_t)(value < 0) << (8 * type.bytes - 1);
}

static inline double decode(dtype type, uint64_t bits) {
    int bias = exponent_bias(type);
    int exponent = (int)(bits >> type.fraction_bits) & (2 * bias + 1);
    double fraction = ldexp((double)(bits % (1ULL << type.fraction_bits)), -type.fraction_bits);
    double size = exponent == 0 ? ldexp(fraction, 1 - bias) : ldexp(1 + fraction, exponent - bias);
    if (exponent == 2 * bias + 1) {
        size = fraction == 0 ? INFINITY : NAN;
    }
    return bits >> (8 * type.bytes - 1) ? -size : size;
}

static inline double rounded(dtype type, double value) {
    return decode(type, encode(type, value));
}

/* Sets the first `count` places. */
static inline void put(tensor t, int count, const double *values) {
    for (int i = 0; i < count; i++) {
        uint64_t bits = encode(t.type, values[i]);
        CHECK(
            cudaMemcpy(t.data + (size_t)i * t.type.bytes, &bits, t.type.bytes, cudaMemcpyDefault));
    }
}

static inline double get(tensor t, int place) {
    uint64_t bits = 0;
    CHECK(
        cudaMemcpy(&bits, t.data + (size_t)place * t.type.bytes, t.type.bytes, cudaMemcpyDefault));
    return decode(t.type, bits);
}

/* NCHW and packed if `strides` is NULL. Every place holds `fill`, gaps and some spare room too. */
static inline tensor make(dtype type, const int *sizes, const int *strides, double fill) {
    const int packed[] = {sizes[1] * sizes[2] * sizes[3], sizes[2] * sizes[3], sizes[3], 1};
    strides = strides ? strides : packed;
    size_t bytes = (size_t)256 * type.bytes;
    for (int d = 0; d < 4; d++) {
        bytes += (size_t)(sizes[d] - 1) * strides[d] * type.bytes;
    }
    tensor t = {.type = type};
    CHECK(cudnnCreateTensorDescriptor(&t.desc));
    CHECK(cudnnSetTensorNdDescriptor(t.desc, type.id, 4, sizes, strides));
    CHECK(cudaMalloc((void **)&t.data, bytes));
    put(t, 1, &fill);
    for (size_t done = type.bytes; done < bytes; done *= 2) {
        CHECK(cudaMemcpy(t.data + done, t.data, done < bytes - done ? done : bytes - done,
                         cudaMemcpyDefault));
    }
    return t;
}

/* cuDNN's alpha and beta, 1 and 0, are doubles for f64 tensors and floats for the rest. */
static inline const void *scalar(tensor t, int value) {
    static const double doubles[] = {0, 1};
    static const float floats[] = {0, 1};
    return t.type.bytes == 8 ? (const void *)&doubles[value] : (const void *)&floats[value];
}

/* Prints the first `count` places beside the right values, and says whether any is off by 1%. */
static inline void compare(tensor t, int count, const double *right) {
    bool differs = false;
    printf(" gives");
    for (int i = 0; i < count; i++) {
        double got = get(t, i);
        printf(" %g", got);
        differs |= isfinite(right[i]) ? !(fabs(got - right[i]) <= 0.01 * fabs(right[i]))
                                      : got != right[i] && !(isnan(got) && isnan(right[i]));
    }
    printf("; right is");
    for (int i = 0; i < count; i++) {
        printf(" %g", right[i]);
    }
    verdict(differs);
}

#endif
