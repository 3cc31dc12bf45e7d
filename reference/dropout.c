/* dropout. */
#include "reference/dropout.h"
#include "reference/ops.h"
#include "reference/shape.h"

enum { X, Y, MASK };
enum { DY = 1, SAVED_Y, SAVED_MASK, DX };

static const sb_tensor_info forward_tensors[] = {
    {"x", SB_INPUT, SB_DATA, "any shape"},
    {"y", SB_OUTPUT, SB_DATA, "the result, in x's shape"},
    {"mask", SB_OPTIONAL_OUTPUT, SB_MASK, "1 where x was kept", "x"},
    {0},
};

static const sb_tensor_info backward_tensors[] = {
    {"x", SB_INPUT, SB_DATA, "any shape"},
    {"dy", SB_INPUT, SB_DATA, "the gradient of y"},
    {"y", SB_SAVED, SB_DATA, "the forward result"},
    {"mask", SB_SAVED, SB_MASK, "1 where x was kept"},
    {"dx", SB_OUTPUT, SB_DATA, "the gradient of x"},
    {0},
};

const char *const sb_rate_aliases[] = {"ratio", "rate", NULL};

static const sb_param_info params[] = {SB_DROPOUT_PARAMS, {0}};

static const sb_randomness forward_randomness = {"p", "offset", "mask", "x", "y"};
static const sb_randomness backward_randomness = {"p", "offset", "mask", "dy", "dx"};

static bool resolve(sb_spec *spec, sb_message *why) {
    if (!sb_complete_params(spec, why)) {
        return false;
    }
    sb_set_batch_dim(spec, sb_mask_is_random(spec) ? -1 : sb_first_dim_outside(spec, 0));
    return true;
}

const sb_op sb_dropout_op = {
    .name = "dropout",
    .doc = "y = x / (1 - p) where an element is kept, and +0 where it is dropped, whatever x is. "
           "p = 0 keeps all and p = 1 none.",
    .tensors = forward_tensors,
    .params = params,
    .randomness = &forward_randomness,
    .resolve = resolve,
};

const sb_op sb_dropout_backward_op = {
    .name = "dropout_backward",
    .doc = "dx = dy / (1 - p) where the forward op kept the element, and +0 elsewhere.",
    .forward = &sb_dropout_op,
    .tensors = backward_tensors,
    .params = params,
    .randomness = &backward_randomness,
    .resolve = resolve,
};
