/* cross_entropy. */
#include "reference/ops.h"
#include "reference/shape.h"

enum { X, LABELS, LOSS, Y };
enum { DLOSS = 2, SAVED_LOSS, SAVED_Y, DX };
enum { DIMS, REDUCTION, IGNORE_INDEX };

#define INPUTS                                                                                     \
    {"x", SB_INPUT, SB_DATA, "the logits"}, {                                                      \
        "labels", SB_INPUT, SB_INDEX, "each row's class; x's shape without the class dim"          \
    }

static const sb_tensor_info forward_tensors[] = {
    INPUTS,
    {"loss", SB_OUTPUT, SB_DATA, "in labels' shape for reduction none, else one number"},
    {"y", SB_OPTIONAL_OUTPUT, SB_DATA, "the softmax of x", "labels"},
    {0},
};

static const sb_tensor_info backward_tensors[] = {
    INPUTS,
    {"dloss", SB_INPUT, SB_DATA, "the gradient of loss"},
    {"loss", SB_SAVED, SB_DATA, "the forward result"},
    {"y", SB_SAVED, SB_DATA, "the softmax of x"},
    {"dx", SB_OUTPUT, SB_DATA, "the gradient of x"},
    {0},
};

static const char *const reductions[] = {"none", "sum", "mean", NULL};

static const sb_param_info params[] = {
    {"dims", SB_PARAM_DIMS, "the class dim", "1, or 0 on rank 1", .aliases = sb_dims_aliases},
    {"reduction", SB_PARAM_WORD, "how the rows' losses are combined", "mean", reductions,
     .fallback = 2},
    {"ignore_index", SB_PARAM_INT, "a label whose rows add no loss and get no gradient", "-100",
     .fallback = -100, .low = -1e15, .high = 1e15},
    {0},
};

static bool reduces_by(const sb_spec *spec, const char *word) {
    return strcmp(spec->params[REDUCTION].word, word) == 0;
}

static bool resolve(sb_spec *spec, sb_message *why) {
    if (!sb_complete_params(spec, why)) {
        return false;
    }
    sb_param *dims = &spec->params[DIMS];
    if (!sb_is_given(spec, DIMS)) {
        dims->ints[0] = spec->rank > 1;
    }
    if (dims->count != 1) {
        return SB_REFUSE(why, "dims: %d were given; name the one class dim", dims->count);
    }
    int class_dim = (int)dims->ints[0];
    if (spec->shape[class_dim] == 0) {
        return SB_REFUSE(why, "dims: the class dim %d is empty, so no label is valid", class_dim);
    }
    bool rows_interact = spec->op->forward != NULL && reduces_by(spec, "mean");
    sb_set_batch_dim(spec, rows_interact ? -1 : sb_first_dim_outside(spec, 1U << class_dim));

    int64_t shape[SB_MAX_RANK] = {0};
    for (int d = 0; d < spec->rank - 1; d++) {
        shape[d] = spec->shape[d + (d >= class_dim)];
    }
    bool reduced = !reduces_by(spec, "none");
    sb_set_shape(spec, "labels", spec->rank - 1, shape, 0);
    sb_set_shape(spec, "loss", reduced ? 0 : spec->rank - 1, shape, reduced ? -1 : 0);
    spec->facts[LABELS].index_limit = spec->shape[class_dim];
    spec->facts[LABELS].has_also_valid = true;
    spec->facts[LABELS].also_valid = spec->params[IGNORE_INDEX].ints[0];
    return true;
}

const sb_op sb_cross_entropy_op = {
    .name = "cross_entropy",
    .doc = "Each row's loss is -log_softmax(x)[label], or 0 if its label is ignore_index. The mean "
           "divides by the number of rows not ignored.",
    .tensors = forward_tensors,
    .params = params,
    .resolve = resolve,
};

const sb_op sb_cross_entropy_backward_op = {
    .name = "cross_entropy_backward",
    .doc = "dx = (y - onehot(label)) * dloss, over the number of rows not ignored for the mean. "
           "An ignored row gets 0.",
    .forward = &sb_cross_entropy_op,
    .tensors = backward_tensors,
    .params = params,
    .resolve = resolve,
};
