/* softmax and log_softmax. */
#include "reference/ops.h"
#include "reference/shape.h"

enum { X, Y };
enum { DY = 1, SAVED_Y, DX };
enum { DIMS };

static const sb_tensor_info forward_tensors[] = {
    {"x", SB_INPUT, SB_DATA, "the logits"},
    {"y", SB_OUTPUT, SB_DATA, "the result, in x's shape"},
    {0},
};

static const sb_tensor_info backward_tensors[] = {
    {"x", SB_INPUT, SB_DATA, "the logits"},
    {"dy", SB_INPUT, SB_DATA, "the gradient of y"},
    {"y", SB_SAVED, SB_DATA, "the forward result"},
    {"dx", SB_OUTPUT, SB_DATA, "the gradient of x"},
    {0},
};

static const sb_param_info params[] = {
    {"dims", SB_PARAM_DIMS, "the dims that together make one row", "-1", .aliases = sb_dims_aliases,
     .fallback = -1},
    {0},
};

static bool resolve(sb_spec *spec, sb_message *why) {
    if (!sb_complete_params(spec, why)) {
        return false;
    }
    sb_set_batch_dim(spec, sb_first_dim_outside(spec, sb_dim_set(&spec->params[DIMS])));
    return true;
}

const sb_op sb_softmax_op = {
    .name = "softmax",
    .doc = "y = exp(x) / sum(exp(x)) over dims. A row with a NaN, a +inf or only -inf is all NaN.",
    .tensors = forward_tensors,
    .params = params,
    .resolve = resolve,
};

const sb_op sb_softmax_backward_op = {
    .name = "softmax_backward",
    .doc = "dx = y * (dy - sum(dy * y)) over dims.",
    .forward = &sb_softmax_op,
    .tensors = backward_tensors,
    .params = params,
    .resolve = resolve,
};

const sb_op sb_log_softmax_op = {
    .name = "log_softmax",
    .doc = "y = x - log(sum(exp(x))) over dims. A row with a NaN, a +inf or only -inf is all NaN.",
    .tensors = forward_tensors,
    .params = params,
    .resolve = resolve,
};

const sb_op sb_log_softmax_backward_op = {
    .name = "log_softmax_backward",
    .doc = "dx = dy - exp(y) * sum(dy) over dims.",
    .forward = &sb_log_softmax_op,
    .tensors = backward_tensors,
    .params = params,
    .resolve = resolve,
};
