#include "reference/shape.h"

#include <inttypes.h>
#include <math.h>

const char *const sb_dims_aliases[] = {"dim", "axis", "axes", NULL};

uint32_t sb_dim_set(const sb_param *dims) {
    uint32_t set = 0;
    for (int i = 0; i < dims->count; i++) {
        set |= 1U << dims->ints[i];
    }
    return set;
}

void sb_set_dims(sb_param *dims, uint32_t set) {
    *dims = (sb_param){.name = dims->name};
    for (int d = 0; d < SB_MAX_RANK; d++) {
        if (set >> d & 1) {
            dims->ints[dims->count++] = d;
        }
    }
}

int sb_first_dim_outside(const sb_spec *spec, uint32_t set) {
    for (int d = 0; d < spec->rank; d++) {
        if (!(set >> d & 1)) {
            return d;
        }
    }
    return -1;
}

void sb_set_shape(sb_spec *spec, const char *name, int rank, const int64_t *shape, int batch_dim) {
    for (int t = 0; t < spec->tensor_count; t++) {
        sb_tensor *tensor = &spec->tensors[t];
        bool is_gradient = tensor->name[0] == 'd' && strcmp(tensor->name + 1, name) == 0;
        if (is_gradient || strcmp(tensor->name, name) == 0) {
            tensor->rank = rank;
            for (int d = 0; d < SB_MAX_RANK; d++) {
                tensor->shape[d] = d < rank ? shape[d] : 0;
            }
            spec->facts[t].batch_dim = spec->batch_dim < 0 ? -1 : batch_dim;
        }
    }
}

void sb_set_reduced_shape(sb_spec *spec, const char *name, uint32_t set) {
    int64_t shape[SB_MAX_RANK] = {0};
    for (int d = 0; d < spec->rank; d++) {
        shape[d] = set >> d & 1 ? 1 : spec->shape[d];
    }
    sb_set_shape(spec, name, spec->rank, shape, spec->batch_dim);
}

void sb_set_present_if(sb_spec *spec, const char *name, int flag) {
    if (spec->params[flag].ints[0] == 0) {
        sb_set_shape(spec, name, 1, (int64_t[]){0}, -1);
        spec->facts[sb_op_tensor(spec->op, name)].absent_without = spec->params[flag].name;
    }
}

void sb_set_batch_dim(sb_spec *spec, int dim) {
    spec->batch_dim = dim;
    for (int t = 0; t < spec->tensor_count; t++) {
        spec->facts[t].batch_dim = dim;
    }
}

static bool complete_dims(const sb_spec *spec, sb_param *dims, sb_message *why) {
    if (spec->rank == 0) {
        return SB_REFUSE(why, "%s: the shape [] has no dims; write one element as [1]", dims->name);
    }
    uint32_t set = 0;
    for (int i = 0; i < dims->count; i++) {
        int64_t dim = dims->ints[i];
        if (dim < -spec->rank || dim >= spec->rank) {
            return SB_REFUSE(why, "%s: %" PRId64 " is out of range for rank %d; use %d to %d%s",
                             dims->name, dim, spec->rank, -spec->rank, spec->rank - 1,
                             dim == spec->rank ? " (dims count from 0, not 1)" : "");
        }
        dim += dim < 0 ? spec->rank : 0;
        if (set >> dim & 1) {
            return SB_REFUSE(why, "%s: dim %" PRId64 " is named twice", dims->name, dim);
        }
        set |= 1U << dim;
    }
    sb_set_dims(dims, set);
    return true;
}

/* `sides` is 2 for pads and 1 for the rest. */
static bool complete_window(const sb_spec *spec, sb_param *param, int sides, sb_message *why) {
    int spatial = spec->rank - 2;
    if (param->count != 1 && param->count != spatial && param->count != sides * spatial) {
        return SB_REFUSE(why, "%s: %d numbers for %d spatial dim%s; give one, or one for each%s",
                         param->name, param->count, spatial, spatial == 1 ? "" : "s",
                         sides == 2 ? ", or all the begins and then all the ends" : "");
    }
    for (int i = param->count; i < sides * spatial; i++) {
        param->ints[i] = param->ints[i - param->count];
    }
    param->count = sides * spatial;
    return true;
}

static bool complete_word(const sb_param_info *info, sb_param *param, sb_message *why) {
    char choices[200] = "";
    for (const char *const *word = info->words; *word != NULL; word++) {
        if (param->word != NULL && strcmp(param->word, *word) == 0) {
            *param = (sb_param){.name = info->name, .word = *word};
            return true;
        }
        size_t used = strlen(choices);
        snprintf(choices + used, sizeof choices - used, "%s%s", used > 0 ? ", " : "", *word);
    }
    return SB_REFUSE(why, "%s: \"%s\" is not one of %s", info->name,
                     param->word != NULL ? param->word : "", choices);
}

static bool check_range(const sb_param_info *info, double value, sb_message *why) {
    if (!isfinite(value)) {
        return SB_REFUSE(why, "%s: %g is not a finite number", info->name, value);
    }
    if (info->low == info->high || (value >= info->low && value <= info->high)) {
        return true;
    }
    return SB_REFUSE(why, "%s: %.15g is too %s; it must be at %s %.15g", info->name, value,
                     value < info->low ? "small" : "large", value < info->low ? "least" : "most",
                     value < info->low ? info->low : info->high);
}

static bool complete_integers(const sb_spec *spec, const sb_param_info *info, sb_param *param,
                              sb_message *why) {
    if (param->count < 1 || param->count > SB_MAX_RANK) {
        return SB_REFUSE(why, "%s: %d numbers were given; it takes 1 to %d", info->name,
                         param->count, SB_MAX_RANK);
    }
    sb_param written = *param;
    *param = (sb_param){.name = info->name, .count = written.count};
    for (int i = 0; i < written.count; i++) {
        param->ints[i] = written.ints[i];
        if (!check_range(info, (double)written.ints[i], why)) {
            return false;
        }
    }
    if (info->kind == SB_PARAM_DIMS) {
        return complete_dims(spec, param, why);
    }
    if (info->kind == SB_PARAM_WINDOW || info->kind == SB_PARAM_PADS) {
        return complete_window(spec, param, info->kind == SB_PARAM_PADS ? 2 : 1, why);
    }
    if (param->count != 1) {
        return SB_REFUSE(why, "%s: it takes one value, not a list", info->name);
    }
    if (info->kind == SB_PARAM_FLAG && param->ints[0] != 0 && param->ints[0] != 1) {
        return SB_REFUSE(why, "%s: it must be true or false", info->name);
    }
    return true;
}

static bool complete_param(sb_spec *spec, int index, sb_message *why) {
    const sb_param_info *info = &spec->op->params[index];
    sb_param *param = &spec->params[index];
    if (!sb_is_given(spec, index)) {
        if (info->default_doc == NULL) {
            return SB_REFUSE(why, "%s: %s needs it (%s)", info->name, spec->op->name, info->doc);
        }
        *param = (sb_param){.word = info->kind == SB_PARAM_WORD ? info->words[(int)info->fallback]
                                                                : NULL,
                            .real = info->fallback,
                            .count = 1,
                            .ints = {(int64_t)info->fallback}};
    }
    if (info->kind == SB_PARAM_WORD) {
        return complete_word(info, param, why);
    }
    if (info->kind == SB_PARAM_REAL) {
        *param = (sb_param){.name = info->name, .real = param->real};
        return check_range(info, param->real, why);
    }
    return complete_integers(spec, info, param, why);
}

bool sb_complete_params(sb_spec *spec, sb_message *why) {
    for (int i = 0; i < spec->param_count; i++) {
        if (!complete_param(spec, i, why)) {
            return false;
        }
    }
    return true;
}
