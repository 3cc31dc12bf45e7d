/* A tensor seen as rows. The dims in the `dims` parameter run along a row, and its elements, in
 * logical order, are its terms; the other dims run across the rows. In an op with no such
 * parameter, a row is a channel: it runs along every dim but dim 1. */
#ifndef SAMEBITS_COMMON_ROWS_H
#define SAMEBITS_COMMON_ROWS_H

#include <samebits/plugin.h>

typedef struct {
    const sb_tensor *x; /* gives the shape */
    uint32_t along;     /* bit d is set if dim d runs along a row */
    int64_t count;      /* of rows */
    int64_t terms;      /* in each */
} sb_rows;

/* What a tensor holds one value for. The dims that it lacks may be left out or have size 1. */
typedef enum { SB_PER_ELEMENT, SB_PER_ROW, SB_PER_TERM } sb_extent;

static inline int sb_runs_along(const sb_rows *rows, int dim) {
    return (rows->along >> dim & 1U) != 0;
}

static inline int sb_extent_has(const sb_rows *rows, sb_extent extent, int dim) {
    return extent == SB_PER_ELEMENT || sb_runs_along(rows, dim) == (extent == SB_PER_TERM);
}

static inline sb_rows sb_rows_along(const sb_tensor *x, uint32_t along) {
    sb_rows rows = {x, along, 1, 1};
    for (int d = 0; d < x->rank; d++) {
        *(sb_runs_along(&rows, d) ? &rows.terms : &rows.count) *= x->shape[d];
    }
    return rows;
}

static inline sb_rows sb_rows_of(const sb_problem *problem) {
    const sb_param *dims = sb_param_named(problem, "dims");
    uint32_t along = dims != NULL ? 0 : ~2U;
    for (int i = 0; dims != NULL && i < dims->count; i++) {
        along |= 1U << dims->ints[i];
    }
    return sb_rows_along(&problem->tensors[0], along);
}

/* The same tensor with rows and terms exchanged, for sums over the batch. */
static inline sb_rows sb_rows_crosswise(const sb_rows *rows) {
    return sb_rows_along(rows->x, ~rows->along);
}

/* The tensor's stride for each of x's dims: 0 where it repeats. Rank 0 repeats everywhere. */
static inline void sb_rows_strides(const sb_rows *rows, const sb_tensor *tensor, sb_extent extent,
                                   int64_t strides[SB_MAX_RANK]) {
    int own = 0;
    for (int d = 0; d < rows->x->rank; d++) {
        int has = tensor->rank > 0 && sb_extent_has(rows, extent, d);
        strides[d] = has ? tensor->strides[own] : 0;
        own += has || tensor->rank == rows->x->rank;
    }
}

/* Whether a choice parameter, such as `reduction`, is `word`. */
static inline int sb_chose(const sb_problem *problem, const char *param, const char *word) {
    return strcmp(sb_param_named(problem, param)->word, word) == 0;
}

#endif
