/* index_add and its gradient. A row runs along the indexed dim. */
#include "kernels/cpu/rows.h"

typedef struct {
    sb_view from, to; /* x and y, or dy and dx */
    sb_view slices;   /* source, or dsource */
    const int64_t *index;
    int64_t count, index_stride;
} index_op;

static sb_status each_row(const sb_call *call, const char *from, const char *to, const char *slices,
                          sb_row_function *compute, sb_message *why) {
    const sb_rows rows = sb_rows_of(call->problem);
    const sb_rows slice_rows = sb_rows_along(sb_tensor_named(call->problem, slices), rows.along);
    const index_op op = {
        .from = sb_view_of(call, &rows, from, SB_PER_ELEMENT),
        .to = sb_view_of(call, &rows, to, SB_PER_ELEMENT),
        .slices = sb_view_of(call, &slice_rows, slices, SB_PER_ELEMENT),
        .index = sb_data(call, "index"),
        .count = slice_rows.terms,
        .index_stride = sb_tensor_named(call->problem, "index")->strides[0],
    };
    assert(op.index != NULL || op.count == 0);
    return rows.terms > 0 ? sb_each_row(&rows, 1, compute, &op, why) : SB_OK;
}

static void add_row(const void *context, int64_t row, int64_t n, sb_real *y) {
    (void)n;
    const index_op *op = context;
    const int64_t start = sb_element_offset(&op->slices.across, row);
    sb_read_row(&op->from, row, y);
    for (int64_t k = 0; k < op->count; k++) {
        y[op->index[k * op->index_stride]] +=
            sb_view_load(&op->slices, start + k * op->slices.along.strides[0]);
    }
    sb_write_row(&op->to, row, y);
}

static void take_row(const void *context, int64_t row, int64_t n, sb_real *dy) {
    (void)n;
    const index_op *op = context;
    const int64_t start = sb_element_offset(&op->slices.across, row);
    sb_write_row(&op->to, row, sb_read_row(&op->from, row, dy));
    for (int64_t k = 0; k < op->count; k++) {
        sb_view_store(&op->slices, start + k * op->slices.along.strides[0],
                      dy[op->index[k * op->index_stride]]);
    }
}

sb_status SB_CPU(index_add)(const sb_call *call, sb_message *why) {
    return each_row(call, "x", "y", "source", add_row, why);
}

sb_status SB_CPU(index_add_backward)(const sb_call *call, sb_message *why) {
    return each_row(call, "dy", "dx", "dsource", take_row, why);
}
