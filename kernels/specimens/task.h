/* What a kernel body is given, and the helpers that let one body serve the host and the GPU.
 *
 * A body computes one item, usually a row, with a team of lanes: a block of threads on the GPU,
 * and one lane on the host. Arithmetic is in double unless the body rounds it. */
#ifndef SB_SPECIMENS_TASK_H
#define SB_SPECIMENS_TASK_H

#include "kernels/specimens/faults.h"

#include <math.h>
#include <samebits/number.h>
#include <stdbool.h>

/* Inlining every dtype's conversions at every use would make nvcc slow. */
#ifdef __CUDACC__
#define SB_OUTLINE static __noinline__ __host__ __device__
#else
#define SB_OUTLINE static inline
#endif

/* A tensor as rows: dims below `split` choose the row, the others the place in it. Dims that step
 * evenly are merged, so a packed row needs no division. */
typedef struct {
    void *data; /* NULL if the problem lacks the tensor */
    sb_dtype dtype;
    int16_t split, rank;
    int64_t shape[SB_MAX_RANK];
    int64_t strides[SB_MAX_RANK];
} sb_view;

typedef enum {
    X,
    Y,
    DX,
    DY,
    INDICES,
    MASK,
    RESIDUAL,
    DRESIDUAL,
    MEAN,
    RSTD,
    LABELS, /* from here, one element for each row */
    LOSS,
    DLOSS,
    X_BIAS, /* from here, one row for all */
    WEIGHT,
    BIAS,
    DX_BIAS,
    DWEIGHT,
    DBIAS,
    SLOT_COUNT
} sb_slot;

/* A task has to fit in a kernel's arguments, so tensors that no op has together share a slot. */
#define RUNNING_MEAN X_BIAS
#define RUNNING_VAR DX_BIAS
#define NEW_MEAN MEAN
#define NEW_VAR RSTD
#define SOURCE RESIDUAL
#define TARGETS X_BIAS
#define QUERIES X
#define KEYS WEIGHT
#define VALUES RESIDUAL
#define LSE MEAN
#define DKEYS DWEIGHT
#define DVALUES DRESIDUAL

/* Pooling along one spatial dim. */
typedef struct {
    int64_t in, out, kernel, stride, dilation, begin, end;
    bool adaptive;
} sb_axis;

/* A convolution's channels in one group, or matmul's K and n. */
typedef struct {
    int64_t inputs, outputs, groups;
    int64_t matrix_rows; /* matmul's M */
} sb_channels;

typedef enum { SUM, AVERAGE, MAXIMUM, MINIMUM, UNREDUCED } sb_reduction;

typedef struct {
    sb_fault fault;
    sb_method method;
    sb_dtype accumulator; /* the declared one */
    sb_dtype sums;        /* what `combine` rounds a sum to */
    int64_t rows, length;
    sb_view tensors[SLOT_COUNT];
    double *workspace;

    bool logarithm;
    sb_reduction reduction;
    double divisor;
    int64_t ignore_index;
    double eps, momentum;
    bool training;
    int64_t slices; /* of index_add's source */
    bool causal;
    double scale;
    sb_axis axes[3]; /* missing spatial dims come first, with size 1 */
    int64_t y_count;
    sb_channels channels;
    bool count_include_pad;
    double p;
    uint64_t seed, offset;
    int64_t last_size; /* of x's last dim */
} sb_task;

/* Tensors */

SB_INLINE int64_t offset_along(const sb_view *view, int first, int end, int64_t index) {
    int64_t offset = 0;
    for (int d = end - 1; d > first; d--) {
        offset += index % view->shape[d] * view->strides[d];
        index /= view->shape[d];
    }
    return first < end ? offset + index * view->strides[first] : 0;
}

typedef struct {
    const sb_view *view;
    int64_t start;
} sb_row;

SB_OUTLINE sb_row row_of(const sb_task *t, sb_slot slot, int64_t row) {
    const sb_view *view = &t->tensors[slot];
    sb_row result = {view, offset_along(view, 0, view->split, row)};
    return result;
}

SB_INLINE int64_t offset_of(sb_row row, int64_t i) {
    return row.start + offset_along(row.view, row.view->split, row.view->rank, i);
}

SB_OUTLINE double get(sb_row row, int64_t i) {
    return sb_load(row.view->data, row.view->dtype, offset_of(row, i));
}

SB_OUTLINE void put(sb_row row, int64_t i, double value) {
    sb_store(row.view->data, row.view->dtype, offset_of(row, i), value);
}

SB_INLINE bool has(const sb_task *t, sb_slot slot) {
    return t->tensors[slot].data != NULL;
}

SB_INLINE bool is_contiguous(sb_row row) {
    return row.view->rank == row.view->split + 1 && row.view->strides[row.view->split] == 1;
}

/* Arithmetic */

SB_OUTLINE double rounded(sb_dtype dtype, double value) {
    switch (dtype) {
    case SB_F32:
        return (float)value;
    case SB_F16:
        return sb_f16_value(sb_f16_bits(value));
    case SB_BF16:
        return sb_bf16_value(sb_bf16_bits(value));
    case SB_F64:
    case SB_I64:
    case SB_U8:
    case SB_E4M3:
    case SB_E5M2:
    case SB_I8:
    case SB_I32:
        break;
    }
    return value;
}

SB_INLINE double combine(const sb_task *t, sb_reduction reduction, double a, double b) {
    if (reduction == SUM) {
        return t->sums == SB_F64 ? a + b : rounded(t->sums, a + b);
    }
    bool better = reduction == MAXIMUM ? b > a : b < a;
    return better || (isnan(b) && t->fault != NAN_SKIPPED) ? b : a;
}

SB_INLINE int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* How much of a row a loop over tiles of `tile` elements covers. */
SB_INLINE int64_t tiled_length(const sb_task *t, int64_t length, int64_t tile) {
    return t->fault == DROPPED_TAIL && length > tile ? length - length % tile : length;
}

/* SplitMix64's output function. */
SB_INLINE uint64_t scramble(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL;
    return bits ^ bits >> 31;
}

#endif
