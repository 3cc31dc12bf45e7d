/* attention's views and launches. */
#include "kernels/specimens/specimen.h"
#include "kernels/specimens/team.h"

/* The views keep all four dims. */
static void bind_attention(sb_task *t, const sb_call *call) {
    static const char *const names[SLOT_COUNT] = {
        [QUERIES] = "q", [KEYS] = "k", [VALUES] = "v", [BIAS] = "bias", [Y] = "y",
        [LSE] = "lse",   [DY] = "dy",  [DX] = "dq",    [DKEYS] = "dk",  [DVALUES] = "dv"};
    for (sb_slot slot = X; slot < SLOT_COUNT; slot++) {
        const sb_tensor *tensor = names[slot] ? sb_tensor_named(call->problem, names[slot]) : NULL;
        sb_view *view = &t->tensors[slot];
        *view = (sb_view){0};
        if (tensor != NULL && tensor->rank == 4) {
            *view = (sb_view){sb_data(call, names[slot]), tensor->dtype, .split = 3, .rank = 4};
            memcpy(view->shape, tensor->shape, sizeof view->shape);
            memcpy(view->strides, tensor->strides, sizeof view->strides);
        }
    }
    t->causal = sb_param_named(call->problem, "causal")->ints[0];
    t->scale = sb_param_named(call->problem, "scale")->real;
}

static void for_rows_of(sb_launcher *l, sb_slot slot, sb_stage stage) {
    const int64_t *shape = l->task.tensors[slot].shape;
    sb_launch(l, stage, shape[0] * shape[1] * shape[2], WARP);
}

void sb_run_attention(sb_launcher *l) {
    bind_attention(&l->task, l->call);
    for_rows_of(l, QUERIES, STAGE_attention_rows);
}

void sb_run_attention_backward(sb_launcher *l) {
    bind_attention(&l->task, l->call);
    for_rows_of(l, QUERIES, STAGE_attention_dq_rows);
    for_rows_of(l, KEYS, STAGE_attention_dk_dv_rows);
}
