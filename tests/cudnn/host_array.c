#include "tests/cudnn/host_array.h"
#include "tests/cudnn/stand_in.h"

#include <criterion/criterion.h>
#include <math.h>
#include <samebits/number.h>
#include <stdlib.h>

sb_dtype dtype_of(cudnnDataType_t type) {
    return type == CUDNN_DATA_DOUBLE     ? SB_F64
           : type == CUDNN_DATA_HALF     ? SB_F16
           : type == CUDNN_DATA_BFLOAT16 ? SB_BF16
                                         : SB_F32;
}

array read_array(cudnnTensorDescriptor_t descriptor, const void *data) {
    cudnnDataType_t type = CUDNN_DATA_FLOAT;
    int sizes[SB_MAX_RANK];
    int strides[SB_MAX_RANK];
    array a = {.data = (void *)data};
    cr_assert_eq(
        REAL(cudnnGetTensorNdDescriptor)(descriptor, SB_MAX_RANK, &type, &a.t.rank, sizes, strides),
        CUDNN_STATUS_SUCCESS);
    cr_assert_geq(a.t.rank, 4);
    a.t.dtype = dtype_of(type);
    for (int d = 0; d < a.t.rank; d++) {
        a.t.shape[d] = sizes[d];
        a.t.strides[d] = strides[d];
    }
    a.count = sb_element_count(&a.t);
    return a;
}

double get(const array *a, int64_t i) {
    return sb_load(a->data, a->t.dtype, sb_element_offset(&a->t, i));
}

void put(const array *a, int64_t i, double value) {
    if (a->data) {
        sb_store(a->data, a->t.dtype, sb_element_offset(&a->t, i), value);
    }
}

int64_t coordinate(const array *a, int64_t i, int dim) {
    for (int d = a->t.rank - 1; d > dim; d--) {
        i /= a->t.shape[d];
    }
    return i % a->t.shape[dim];
}

void check_scaling(const array *a, const void *alpha, const void *beta) {
    sb_dtype dtype = a->t.dtype == SB_F64 ? SB_F64 : SB_F32;
    cr_assert(sb_load(alpha, dtype, 0) == 1 && sb_load(beta, dtype, 0) == 0);
}

int64_t index_in(const array *part, const array *whole, int64_t i) {
    int64_t index = 0;
    for (int d = 0; d < whole->t.rank; d++) {
        int64_t size = part->t.shape[d];
        index = index * size + coordinate(whole, i, d) * size / whole->t.shape[d];
    }
    return index;
}

/* The element of x that y's element i and w's element k meet at, or -1 for padding. */
static int64_t tap(const convolution *c, int64_t i, int64_t k) {
    int64_t group_size = c->w.t.shape[1];
    int64_t filters = c->w.t.shape[0] / (c->x.t.shape[1] / group_size);
    int64_t index = coordinate(&c->y, i, 0) * c->x.t.shape[1] +
                    coordinate(&c->y, i, 1) / filters * group_size + coordinate(&c->w, k, 1);
    for (int d = 2; d < c->x.t.rank; d++) {
        int64_t place = coordinate(&c->y, i, d) * c->stride[d - 2] - c->pads[d - 2] +
                        coordinate(&c->w, k, d) * c->dilation[d - 2];
        if (place < 0 || place >= c->x.t.shape[d]) {
            return -1;
        }
        index = index * c->x.t.shape[d] + place;
    }
    return index;
}

void convolve(const convolution *c, const array *output) {
    double *sums = calloc(output->count, sizeof *sums);
    int64_t taps = c->w.count / c->w.t.shape[0];
    for (int64_t i = 0; i < c->y.count; i++) {
        int64_t first = coordinate(&c->y, i, 1) * taps;
        for (int64_t k = first; k < first + taps; k++) {
            int64_t j = tap(c, i, k);
            if (j >= 0 && output == &c->y) {
                sums[i] += get(&c->x, j) * get(&c->w, k);
            } else if (j >= 0 && output == &c->x) {
                sums[j] += get(&c->y, i) * get(&c->w, k);
            } else if (j >= 0) {
                sums[k] += get(&c->y, i) * get(&c->x, j);
            }
        }
    }
    for (int64_t i = 0; i < output->count; i++) {
        put(output, i, sums[i]);
    }
    free(sums);
}

/* The value in `part` for x's element i; 0 if `part` was left out. */
static double share(const norm *n, const array *part, int64_t i) {
    return part->data ? get(part, index_in(part, &n->x, i)) : 0;
}

void normalize(const norm *n) {
    int64_t rows = n->rstd.count;
    double length = (double)n->x.count / (double)rows;
    double *means = calloc(2 * rows, sizeof *means);
    double *variances = means + rows;
    for (int64_t i = 0; i < n->x.count && n->mean.count; i++) {
        means[index_in(&n->rstd, &n->x, i)] += get(&n->x, i) / length;
    }
    for (int64_t i = 0; i < n->x.count; i++) {
        int64_t r = index_in(&n->rstd, &n->x, i);
        variances[r] += pow(get(&n->x, i) - means[r], 2) / length;
    }
    for (int64_t i = 0; i < n->x.count; i++) {
        int64_t r = index_in(&n->rstd, &n->x, i);
        double h = (get(&n->x, i) - means[r]) / sqrt(variances[r] + n->eps);
        put(&n->y, i, h * share(n, &n->weight, i) + share(n, &n->bias, i));
    }
    for (int64_t r = 0; r < rows; r++) {
        put(&n->mean, r, means[r]);
        put(&n->rstd, r, 1 / sqrt(variances[r] + n->eps));
        if (n->new_mean.data) {
            double kept = 1 - n->momentum;
            put(&n->new_mean, r, kept * get(&n->old_mean, r) + n->momentum * means[r]);
            put(&n->new_var, r,
                kept * get(&n->old_var, r) + n->momentum * variances[r] * length / (length - 1));
        }
    }
    free(means);
}

void normalize_backward(const norm *n) {
    double length = (double)n->x.count / (double)n->rstd.count;
    struct {
        double g, gh, dweight, dbias;
    } *sums = calloc(n->x.count, sizeof *sums);
    for (int pass = 0; pass < 2; pass++) {
        for (int64_t i = 0; i < n->x.count; i++) {
            int64_t r = index_in(&n->rstd, &n->x, i);
            int64_t w = index_in(&n->weight, &n->x, i);
            double h = (get(&n->x, i) - share(n, &n->mean, i)) * get(&n->rstd, r);
            double g = get(&n->dy, i) * get(&n->weight, w);
            if (pass == 0) {
                sums[r].g += n->mean.data ? g / length : 0;
                sums[r].gh += g * h / length;
                sums[w].dweight += get(&n->dy, i) * h;
                sums[w].dbias += get(&n->dy, i);
            } else {
                put(&n->dx, i, get(&n->rstd, r) * (g - sums[r].g - h * sums[r].gh));
                put(&n->dweight, w, sums[w].dweight);
                put(&n->dbias, w, sums[w].dbias);
            }
        }
    }
    free(sums);
}
