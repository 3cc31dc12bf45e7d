/* reduce. Its sums are rounded at every step, so their order shows in the result. */
#ifndef SB_SPECIMENS_REDUCE_H
#define SB_SPECIMENS_REDUCE_H

#include "kernels/specimens/team.h"

enum { PAGE_BYTES = 1024, WANTED_TEAMS = 8 };

SB_INLINE uintptr_t address_of(sb_row row) {
    return (uintptr_t)row.view->data + (uintptr_t)row.start * sb_dtype_size(row.view->dtype);
}

SB_INLINE double sum_range(const sb_task *t, sb_row x, int64_t first, int64_t end) {
    double sum = 0;
    FOR_LANE(i, end - first) {
        sum = combine(t, SUM, sum, get(x, first + i));
    }
    return across_team(t, SUM, sum);
}

SB_INLINE double sum_of_four(const sb_task *t, const float *aligned) {
#ifdef __CUDA_ARCH__
    float4 loaded = __ldg((const float4 *)aligned);
    const float four[] = {loaded.x, loaded.y, loaded.z, loaded.w};
#else
    const float *four = aligned;
#endif
    return combine(t, SUM, combine(t, SUM, four[0], four[1]), combine(t, SUM, four[2], four[3]));
}

SB_INLINE bool suits_vectors(const sb_task *t, sb_row x) {
    if (x.view->dtype != SB_F32 || !is_contiguous(x)) {
        return false;
    }
    if (t->fault == BASE_ASSUMED_ALIGNED) {
        return t->length % 4 == 0 && x.start % 4 == 0;
    }
    return t->fault == ADDRESS_ROUNDED_DOWN || address_of(x) % 16 == 0;
}

SB_INLINE double sum_vectors(const sb_task *t, sb_row x) {
    const float *first = (const float *)x.view->data + x.start;
    if (t->fault == ADDRESS_ROUNDED_DOWN) {
        first -= address_of(x) % 16 / sizeof(float);
    }
    double sum = 0;
    FOR_LANE(i, t->length / 4) {
        sum = combine(t, SUM, sum, sum_of_four(t, first + 4 * i));
    }
    sum = across_team(t, SUM, sum);
    return combine(t, SUM, sum, sum_range(t, x, t->length / 4 * 4, t->length));
}

/* Whole groups of four, with the elements past the row multiplied by 0. */
SB_INLINE double sum_masked(const sb_task *t, sb_row x) {
    double sum = 0;
    FOR_LANE(i, (t->length + 3) / 4 * 4) {
        sum = combine(t, SUM, sum, get(x, i) * (i < t->length));
    }
    return across_team(t, SUM, sum);
}

SB_INLINE double sum_row(const sb_task *t, sb_row x) {
    if (t->method == VECTOR && suits_vectors(t, x)) {
        return sum_vectors(t, x);
    }
    if (t->fault == LOAD_PAST_END && is_contiguous(x)) {
        return sum_masked(t, x);
    }
    if (t->fault == SPLIT_AT_PAGE) {
        int64_t head = (int64_t)(-address_of(x) % PAGE_BYTES) / sb_dtype_size(x.view->dtype);
        head = smaller(head, t->length);
        double sum = sum_range(t, x, 0, head);
        return combine(t, SUM, sum, sum_range(t, x, head, t->length));
    }
    int64_t length = tiled_length(t, t->length, WARP);
    int64_t parts = t->fault == SPLIT_BY_BATCH ? 1 + WANTED_TEAMS / t->rows : 1;
    double sum = 0;
    for (int64_t part = 0; part < parts; part++) {
        int64_t first = length * part / parts;
        sum = combine(t, SUM, sum, sum_range(t, x, first, length * (part + 1) / parts));
    }
    return sum;
}

SB_INLINE void reduce_row(const sb_task *t, int64_t row) {
    sb_row x = row_of(t, X, row);
    double result = t->reduction == MAXIMUM ? -INFINITY : INFINITY;
    if (t->reduction == SUM || t->reduction == AVERAGE) {
        result = sum_row(t, x) / t->divisor;
    } else {
        FOR_LANE(i, t->length) {
            result = combine(t, t->reduction, result, get(x, i));
        }
        result = across_team(t, t->reduction, result);
    }
    if (LANE == 0) {
        put(row_of(t, Y, row), 0, result);
    }
}

#endif
