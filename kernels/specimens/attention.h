/* attention and its gradients. A team computes a row of an output, and each lane some columns. */
#ifndef SB_SPECIMENS_ATTENTION_H
#define SB_SPECIMENS_ATTENTION_H

#include "kernels/specimens/team.h"

enum { KEY_TILE = 32, COLUMNS_AT_ONCE = 64 };

/* A row of a tensor of rank 4. `matrix` counts heads through the whole batch. */
SB_OUTLINE sb_row matrix_row(const sb_task *t, sb_slot slot, int64_t matrix, int64_t row) {
    const sb_view *view = &t->tensors[slot];
    sb_row result = {view, offset_along(view, 0, 2, matrix) + row * view->strides[2]};
    return result;
}

SB_OUTLINE double dot_rows(const sb_task *t, sb_row a, sb_row b) {
    double sum = 0;
    FOR_LANE(d, a.view->shape[3]) {
        sum += sb_load(a.view->data, a.view->dtype, a.start + d * a.view->strides[3]) *
               sb_load(b.view->data, b.view->dtype, b.start + d * b.view->strides[3]);
    }
    return across_team(t, SUM, sum);
}

SB_INLINE int64_t heads_in_group(const sb_task *t) {
    return t->tensors[QUERIES].shape[1] / t->tensors[KEYS].shape[1];
}

SB_INLINE int64_t kv_matrix_of(const sb_task *t, int64_t matrix) {
    int64_t heads = t->tensors[QUERIES].shape[1];
    int64_t kv_heads = t->tensors[KEYS].shape[1];
    return t->fault == HEADS_INTERLEAVED ? matrix / heads * kv_heads + matrix % kv_heads
                                         : matrix / heads_in_group(t);
}

/* -inf for a masked key. */
SB_OUTLINE double score_of(const sb_task *t, int64_t matrix, int64_t i, int64_t j) {
    int64_t spare_keys = t->tensors[KEYS].shape[2] - t->tensors[QUERIES].shape[2];
    double bias = has(t, BIAS) ? get(matrix_row(t, BIAS, matrix, i), j) : 0;
    if (bias == -INFINITY || (t->causal && j > i + (t->fault == BOTTOM_RIGHT ? spare_keys : 0))) {
        return -INFINITY;
    }
    sb_row k = matrix_row(t, KEYS, kv_matrix_of(t, matrix), j);
    return t->scale * dot_rows(t, matrix_row(t, QUERIES, matrix, i), k) + bias;
}

/* Some columns of an output row, as they are summed. */
typedef struct {
    int64_t first, count;
    double sums[COLUMNS_AT_ONCE];
} sb_columns;

SB_INLINE void start_columns(const sb_task *t, sb_columns *c, int64_t first) {
    c->first = first;
    c->count = smaller(t->tensors[QUERIES].shape[3] - first, COLUMNS_AT_ONCE);
    for (int d = 0; d < COLUMNS_AT_ONCE; d++) {
        c->sums[d] = 0;
    }
}

/* As in a fused kernel, the weight is rounded to the dtype before its product. */
SB_OUTLINE void add_row(sb_columns *c, double decay, double weight, sb_row x) {
    weight = rounded(x.view->dtype, weight);
    FOR_LANE(d, c->count) {
        int64_t offset = x.start + (c->first + d) * x.view->strides[3];
        c->sums[d] = c->sums[d] * decay + weight * sb_load(x.view->data, x.view->dtype, offset);
    }
}

SB_OUTLINE void put_columns(const sb_columns *c, double factor, sb_row to) {
    FOR_LANE(d, c->count) {
        put(to, c->first + d, c->sums[d] * factor);
    }
}

SB_INLINE void attend_columns(const sb_task *t, int64_t matrix, int64_t i, sb_columns *c) {
    double max = -INFINITY;
    double total = 0;
    for (int64_t j = 0; j < tiled_length(t, t->tensors[KEYS].shape[2], KEY_TILE); j++) {
        double score = score_of(t, matrix, i, j);
        if (score != -INFINITY) {
            double decay = score > max ? exp(max - score) : 1;
            max = score > max ? score : max;
            double weight = exp(score - max);
            total = total * decay + weight;
            add_row(c, decay, weight, matrix_row(t, VALUES, kv_matrix_of(t, matrix), j));
        }
    }
    put_columns(c, total == 0 ? 0 : 1 / total, matrix_row(t, Y, matrix, i));
    FOR_LANE(only, 1) {
        put(matrix_row(t, LSE, matrix, i), only, max + log(total));
    }
}

SB_OUTLINE double probability_of(const sb_task *t, int64_t matrix, int64_t i, double score) {
    return rounded(t->accumulator, exp(score - get(matrix_row(t, LSE, matrix, i), 0)));
}

SB_OUTLINE double row_term_of(const sb_task *t, int64_t matrix, int64_t i) {
    return t->fault == NO_ROW_TERM
               ? 0
               : dot_rows(t, matrix_row(t, DY, matrix, i), matrix_row(t, Y, matrix, i));
}

SB_INLINE void dq_columns(const sb_task *t, int64_t matrix, int64_t i, sb_columns *c) {
    int64_t keys = t->tensors[KEYS].shape[2];
    int64_t kv_matrix = kv_matrix_of(t, matrix);
    double term = row_term_of(t, matrix, i);
    for (int64_t j = 0; j < keys; j++) {
        double score = score_of(t, matrix, i, j);
        if (score != -INFINITY) {
            double dp =
                dot_rows(t, matrix_row(t, DY, matrix, i), matrix_row(t, VALUES, kv_matrix, j));
            add_row(c, 1, probability_of(t, matrix, i, score) * (dp - term),
                    matrix_row(t, KEYS, kv_matrix, j));
        }
    }
    /* A zero key past the end has the score 0, and adds its weight times 0. */
    bool padded = t->fault == PADDED_KEYS_UNMASKED && keys % KEY_TILE != 0;
    bool seen = padded && get(matrix_row(t, LSE, matrix, i), 0) > -INFINITY;
    double padding = seen ? probability_of(t, matrix, i, 0) * 0 : 0;
    put_columns(c, t->scale + padding, matrix_row(t, DX, matrix, i));
}

SB_INLINE void dk_dv_columns(const sb_task *t, int64_t kv_matrix, int64_t j, sb_columns *dk) {
    sb_columns dv = *dk;
    int64_t group = heads_in_group(t);
    for (int64_t m = t->fault == LAST_HEAD_ONLY && group > 0 ? group - 1 : 0; m < group; m++) {
        int64_t matrix = kv_matrix * group + m;
        for (int64_t i = 0; i < t->tensors[QUERIES].shape[2]; i++) {
            double score = score_of(t, matrix, i, j);
            if (score != -INFINITY) {
                sb_row dy = matrix_row(t, DY, matrix, i);
                double p = probability_of(t, matrix, i, score);
                double dp = dot_rows(t, dy, matrix_row(t, VALUES, kv_matrix, j));
                add_row(dk, 1, p * (dp - row_term_of(t, matrix, i)),
                        matrix_row(t, QUERIES, matrix, i));
                add_row(&dv, 1, p, dy);
            }
        }
    }
    put_columns(dk, t->scale, matrix_row(t, DKEYS, kv_matrix, j));
    put_columns(&dv, 1, matrix_row(t, DVALUES, kv_matrix, j));
}

/* An item is a row of the tensor `by`. A head size of 0 still has an lse to write.
 * NOLINTBEGIN(bugprone-macro-parentheses) */
#define ATTENTION_STAGE(name, by, columns_of)                                                      \
    SB_INLINE void name(const sb_task *t, int64_t item) {                                          \
        const int64_t *shape = t->tensors[by].shape;                                               \
        for (int64_t first = 0; first == 0 || first < shape[3]; first += COLUMNS_AT_ONCE) {        \
            sb_columns columns;                                                                    \
            start_columns(t, &columns, first);                                                     \
            columns_of(t, item / shape[2], item % shape[2], &columns);                             \
        }                                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
ATTENTION_STAGE(attention_rows, QUERIES, attend_columns)
ATTENTION_STAGE(attention_dq_rows, QUERIES, dq_columns)
ATTENTION_STAGE(attention_dk_dv_rows, KEYS, dk_dv_columns)

#endif
