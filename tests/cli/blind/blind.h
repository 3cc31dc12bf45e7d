/* Host kernels with planted faults. Each op has a `healthy` variant and faulty twins of it. */
#ifndef BLIND_H
#define BLIND_H

#include <math.h>
#include <samebits/philox.h>
#include <stdbool.h>
#include <stdlib.h>

typedef enum {
    HEALTHY,
    MAX_FROM_ZERO,
    VECTOR_SUM,
    DIM_SPAN,
    MEAN_OF_ALL_ROWS,
    ATOMIC_TOTAL,
    DENSE_AS_PACKED,
    UNCLIPPED_DIVISOR,
    COLUMN_SCAN,
    PLAIN_SCATTER,
    WORD_MASK,
    GRID_COUNTER,
    MASK_MULTIPLY,
    WHOLE_TILES,
    NARROW_SUMS,
    DIRTY_SUMS
} fault;

/* A tensor and its address. */
typedef struct {
    const sb_tensor *tensor;
    void *data;
} view;

static inline fault fault_of(const sb_call *call) {
    return *(const fault *)call->kernel->user;
}

static inline view view_of(const sb_call *call, const char *name) {
    view named = {sb_tensor_named(call->problem, name), sb_data(call, name)};
    if (named.tensor == NULL || named.data == NULL) {
        abort();
    }
    return named;
}

/* The element with this logical index. */
static inline double get(view from, int64_t index) {
    return sb_load(from.data, from.tensor->dtype, sb_element_offset(from.tensor, index));
}

static inline void put(view to, int64_t index, double value) {
    sb_store(to.data, to.tensor->dtype, sb_element_offset(to.tensor, index), value);
}

/* Stands in for a GPU's scheduler: a number below `bound` that differs from call to call. */
uint32_t schedule(uint32_t bound);

sb_status run_log_softmax(const sb_call *call, sb_message *why);
sb_status run_cross_entropy(const sb_call *call, sb_message *why);
sb_status run_layer_norm_backward(const sb_call *call, sb_message *why);
sb_status run_avg_pool(const sb_call *call, sb_message *why);
sb_status run_max_pool_backward(const sb_call *call, sb_message *why);
sb_status run_dropout(const sb_call *call, sb_message *why);

#endif
