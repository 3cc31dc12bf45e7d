/* reduce. */
#include "reference/ops.h"
#include "reference/shape.h"

enum { X, Y };
enum { DIMS, KIND };

static const sb_tensor_info tensors[] = {
    {"x", SB_INPUT, SB_DATA, "the terms"},
    {"y", SB_OUTPUT, SB_DATA, "x's shape with the reduced dims as 1"},
    {0},
};

static const char *const kinds[] = {"sum", "mean", "max", "min", NULL};

static const sb_param_info params[] = {
    {"dims", SB_PARAM_DIMS, "the dims to reduce", "all", .aliases = sb_dims_aliases},
    {"kind", SB_PARAM_WORD, "the reduction", "sum", kinds},
    {0},
};

static bool is_kind(const sb_spec *spec, const char *word) {
    return strcmp(spec->params[KIND].word, word) == 0;
}

static bool selects(const sb_spec *spec) {
    return is_kind(spec, "max") || is_kind(spec, "min");
}

static bool resolve(sb_spec *spec, sb_message *why) {
    if (!sb_complete_params(spec, why)) {
        return false;
    }
    if (!sb_is_given(spec, DIMS)) {
        sb_set_dims(&spec->params[DIMS], (1U << spec->rank) - 1);
    }
    uint32_t set = sb_dim_set(&spec->params[DIMS]);
    for (int d = 0; d < spec->rank; d++) {
        if (selects(spec) && set >> d & 1 && spec->shape[d] == 0) {
            return SB_REFUSE(why, "dims: dim %d is empty, and a %s over nothing has no value", d,
                             spec->params[KIND].word);
        }
    }
    sb_set_batch_dim(spec, sb_first_dim_outside(spec, set));
    sb_set_reduced_shape(spec, "y", set);
    return true;
}

const sb_op sb_reduce_op = {
    .name = "reduce",
    .doc = "The sum, mean, max or min of x over dims. A NaN term gives NaN; an empty sum is 0 and "
           "an empty mean NaN.",
    .tensors = tensors,
    .params = params,
    .resolve = resolve,
};
