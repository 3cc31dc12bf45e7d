/* An attention problem, as the `cpu` and `cuda` kernels see it. */
#ifndef SB_COMMON_ATTENTION_H
#define SB_COMMON_ATTENTION_H

#include <samebits/number.h>
#include <stdbool.h>

/* The softmax takes its keys in blocks of this many. It is part of the portable arithmetic. */
enum { SB_KEY_BLOCK = 64 };

/* A tensor of rank 4: a matrix for each batch element and head. */
typedef struct {
    void *data; /* NULL if the problem lacks the tensor */
    int64_t strides[4];
} sb_matrices;

typedef struct {
    sb_matrices q, k, v, bias, y, lse, dy, dq, dk, dv;
    int64_t batch, heads, kv_heads, length, kv_len, width;
    int64_t group; /* heads for each kv head */
    bool causal;
    double scale;
} sb_attention_call;

static inline sb_matrices sb_matrices_of(const sb_call *call, const char *name) {
    sb_matrices result = {NULL, {0}};
    const sb_tensor *tensor = sb_tensor_named(call->problem, name);
    if (tensor != NULL && sb_element_count(tensor) > 0) {
        result.data = sb_data(call, name);
        memcpy(result.strides, tensor->strides, sizeof result.strides);
    }
    return result;
}

static inline sb_attention_call sb_attention_call_of(const sb_call *call) {
    const int64_t *q = call->problem->tensors[0].shape;
    const int64_t *k = call->problem->tensors[1].shape;
    /* clang-format off */
    sb_attention_call result = {
        sb_matrices_of(call, "q"), sb_matrices_of(call, "k"), sb_matrices_of(call, "v"),
        sb_matrices_of(call, "bias"), sb_matrices_of(call, "y"), sb_matrices_of(call, "lse"),
        sb_matrices_of(call, "dy"), sb_matrices_of(call, "dq"), sb_matrices_of(call, "dk"),
        sb_matrices_of(call, "dv"),
        q[0], q[1], k[1], q[2], k[2], q[3], k[1] > 0 ? q[1] / k[1] : 0,
        sb_param_named(call->problem, "causal")->ints[0] != 0,
        sb_param_named(call->problem, "scale")->real};
    /* clang-format on */
    return result;
}

/* In elements from the tensor's first. */
SB_INLINE int64_t sb_matrix_offset(const sb_matrices *m, int64_t batch, int64_t head, int64_t row,
                                   int64_t column) {
    return batch * m->strides[0] + head * m->strides[1] + row * m->strides[2] +
           column * m->strides[3];
}

#endif
