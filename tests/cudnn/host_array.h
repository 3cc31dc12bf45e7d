/* Tensors in host memory, for the stand-ins, and the sums that the legacy and graph ones share. */
#ifndef SB_TESTS_CUDNN_HOST_ARRAY_H
#define SB_TESTS_CUDNN_HOST_ARRAY_H

#include "kernels/cudnn/api.h"

#include <samebits/plugin.h>
#include <stdbool.h>

typedef struct {
    sb_tensor t;
    void *data; /* NULL for a tensor that was left out */
    int64_t count;
} array;

sb_dtype dtype_of(cudnnDataType_t type);

/* From a legacy tensor descriptor. */
array read_array(cudnnTensorDescriptor_t descriptor, const void *data);

/* By logical index. `put` ignores a tensor that was left out. */
double get(const array *a, int64_t i);
void put(const array *a, int64_t i, double value);
int64_t coordinate(const array *a, int64_t i, int dim);

/* The index in `part` of element i of `whole`. A smaller dim of `part` is shared evenly. */
int64_t index_in(const array *part, const array *whole, int64_t i);

/* Fails the test unless alpha is 1 and beta 0. */
void check_scaling(const array *a, const void *alpha, const void *beta);

typedef struct {
    array x, w, y;
    int64_t pads[3], stride[3], dilation[3];
} convolution;

/* Computes `output`, which is one of the three, from the other two. */
void convolve(const convolution *c, const array *output);

/* Each element of x has the statistics that `rstd`'s shape gives it. With no `mean`, it is RMS
 * norm. */
typedef struct {
    array x, weight, bias, y, mean, rstd;
    array old_mean, old_var, new_mean, new_var;
    array dy, dx, dweight, dbias;
    double eps, momentum;
} norm;

void normalize(const norm *n);
void normalize_backward(const norm *n);

#endif
