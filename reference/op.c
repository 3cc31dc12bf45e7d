#include "reference/op.h"

#include "reference/shape.h"

#include <inttypes.h>
#include <math.h>

/* Far beyond any memory, and small enough that byte counts and window arithmetic cannot wrap. */
#define MAX_ELEMENTS (INT64_C(1) << 48)

/* This many multiply-adds take the reference about as long as one element of a softmax. */
enum { MULTIPLY_ADDS_PER_ELEMENT = 32 };

int sb_op_tensor(const sb_op *op, const char *name) {
    for (int t = 0; op->tensors[t].name != NULL; t++) {
        if (strcmp(op->tensors[t].name, name) == 0) {
            return t;
        }
    }
    return -1;
}

int sb_op_param(const sb_op *op, const char *name) {
    for (int i = 0; op->params[i].name != NULL; i++) {
        if (strcmp(op->params[i].name, name) == 0) {
            return i;
        }
    }
    return -1;
}

int sb_sharing_output(const sb_spec *spec, int input) {
    for (int t = 0; t < spec->tensor_count; t++) {
        if (sb_shared_input(spec, t) == input) {
            return t;
        }
    }
    return -1;
}

void sb_arrays_free(sb_arrays *arrays) {
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        sb_array_free(&arrays->at[t]);
    }
}

/* An empty dim counts as 1, since the strides multiply the others all the same. */
static bool check_size(const char *name, int rank, const int64_t *shape, sb_message *why) {
    int64_t count = 1;
    for (int d = 0; d < rank; d++) {
        if (shape[d] < 0) {
            return SB_REFUSE(why, "%s: dim %d has the negative size %" PRId64, name, d, shape[d]);
        }
        if (shape[d] > MAX_ELEMENTS / count) {
            return SB_REFUSE(why, "%s: the sizes multiply to more than 2^48", name);
        }
        count *= shape[d] > 0 ? shape[d] : 1;
    }
    return true;
}

static sb_dtype dtype_of(sb_content content, sb_dtype dtype) {
    switch (content) {
    case SB_STATISTIC:
        return sb_default_accumulator(dtype);
    case SB_INDEX:
        return SB_I64;
    case SB_MASK:
        return SB_U8;
    case SB_DATA:
        break;
    }
    return dtype;
}

static void apply_own_dtypes(sb_spec *spec) {
    for (int t = 0; t < spec->tensor_count; t++) {
        if (spec->own_dtypes >> t & 1) {
            spec->tensors[t].dtype = spec->dtypes[t];
        }
    }
}

static bool check_own_dtype(const sb_spec *spec, int t, sb_message *why) {
    const sb_tensor_info *info = &spec->op->tensors[t];
    const sb_dtype dtype = spec->dtypes[t];
    const bool fits = info->content == SB_INDEX  ? dtype == SB_I64 || dtype == SB_I32
                      : info->content == SB_MASK ? dtype == SB_U8
                                                 : sb_dtype_is_float(dtype);
    if (fits || (sb_is_user_op(spec->op) && sb_dtype_size(dtype) > 0)) {
        return true;
    }
    return SB_REFUSE(why, "dtypes: %s cannot be %s, since %s", info->name, sb_dtype_name(dtype),
                     info->content == SB_INDEX ? "it holds indices; use i32 or i64"
                     : info->content == SB_MASK
                         ? "it is a mask; use u8"
                         : "this op's bounds are for floats; define an op with @samebits.op");
}

/* Saved tensors come from `cpu`, which knows neither mixed dtypes nor 8-bit floats. */
static bool check_dtypes(const sb_spec *spec, sb_message *why) {
    bool has_saved = false;
    bool usual = !sb_dtype_is_fp8(spec->dtype);
    for (int t = 0; t < spec->tensor_count; t++) {
        const sb_tensor_info *info = &spec->op->tensors[t];
        has_saved |= info->role == SB_SAVED;
        if (spec->own_dtypes >> t & 1) {
            usual &= spec->dtypes[t] == dtype_of(info->content, spec->dtype);
            if (!check_own_dtype(spec, t, why)) {
                return false;
            }
        }
    }
    return usual || !has_saved ||
           SB_REFUSE(why,
                     "%s: %s reads results that %s saved, and samebits can make those only in one "
                     "dtype of 16 bits or more; define an op with @samebits.op",
                     sb_dtype_is_fp8(spec->dtype) ? "dtype" : "dtypes", spec->op->name,
                     spec->op->forward->name);
}

/* The user's part of `spec`, with every tensor in the spec's shape. */
static void start(sb_spec *fresh, const sb_spec *spec, uint32_t given) {
    memset(fresh, 0, sizeof *fresh);
    fresh->op = spec->op;
    fresh->dtype = spec->dtype;
    fresh->seed = spec->seed;
    fresh->rank = spec->rank;
    fresh->given = given;
    fresh->scalar = spec->scalar & given;
    fresh->own_dtypes = spec->own_dtypes;
    memcpy(fresh->dtypes, spec->dtypes, sizeof fresh->dtypes);
    memcpy(fresh->shape, spec->shape, (size_t)spec->rank * sizeof *spec->shape);
    for (; spec->op->params[fresh->param_count].name != NULL; fresh->param_count++) {
        fresh->params[fresh->param_count] = spec->params[fresh->param_count];
    }
    for (const sb_tensor_info *info = spec->op->tensors; info->name != NULL; info++) {
        fresh->facts[fresh->tensor_count].batch_dim = -1;
        fresh->shares[fresh->tensor_count] =
            info->shares ? sb_op_tensor(spec->op, info->shares) : -1;
        sb_tensor *tensor = &fresh->tensors[fresh->tensor_count++];
        tensor->name = info->name;
        tensor->role = info->role;
        tensor->dtype = dtype_of(info->content, spec->dtype);
        tensor->rank = spec->rank;
        tensor->alignment = 256;
        memcpy(tensor->shape, fresh->shape, sizeof tensor->shape);
    }
    fresh->batch_dim = -1;
    apply_own_dtypes(fresh);
}

static bool same_value(const sb_param *a, const sb_param *b) {
    if (a->word != NULL || b->word != NULL) {
        return a->word != NULL && b->word != NULL && strcmp(a->word, b->word) == 0;
    }
    return sb_f64_bits(a->real) == sb_f64_bits(b->real) && a->count == b->count &&
           memcmp(a->ints, b->ints, (size_t)a->count * sizeof *a->ints) == 0;
}

static bool has_default(const sb_spec *spec, int p) {
    return spec->defaults[p].name != NULL && same_value(&spec->defaults[p], &spec->params[p]);
}

/* The parameters that are given, less the later ones that are to keep following their defaults. */
static uint32_t chosen_params(const sb_spec *spec) {
    uint32_t chosen = spec->given;
    for (int p = 0; spec->op->params[p].name != NULL; p++) {
        if (spec->op->params[p].later && has_default(spec, p)) {
            chosen &= ~(1U << p);
        }
    }
    return chosen;
}

/* Only the shape rule knows a default for sure, so it is asked again without the parameter. */
static void find_defaults(sb_spec *fresh, const sb_spec *spec, uint32_t chosen) {
    for (int p = 0; p < fresh->param_count; p++) {
        if (!spec->op->params[p].later) {
            continue;
        }
        if (chosen >> p & 1) {
            sb_spec without;
            sb_message ignored;
            start(&without, spec, chosen & ~(1U << p));
            if (spec->op->resolve(&without, &ignored)) {
                fresh->defaults[p] = without.params[p];
            }
        } else {
            fresh->defaults[p] = fresh->params[p];
        }
        fresh->later_in_use |= has_default(fresh, p) ? 0 : 1U << p;
    }
}

/* An absent output becomes an optional one, which no plan gives. */
static void leave_out_later_tensors(sb_spec *spec) {
    for (int t = 0; t < spec->tensor_count; t++) {
        const char *param = spec->op->tensors[t].brought_by;
        if (param != NULL && sb_is_unused_later(spec, sb_op_param(spec->op, param))) {
            sb_tensor *tensor = &spec->tensors[t];
            tensor->role = tensor->role == SB_OUTPUT ? SB_OPTIONAL_OUTPUT : tensor->role;
            tensor->rank = 1;
            memset(tensor->shape, 0, sizeof tensor->shape);
            spec->facts[t] = (sb_tensor_facts){.batch_dim = -1, .absent_without = param};
        }
    }
}

static bool find_features(sb_spec *spec, sb_message *why) {
    for (int t = 0; t < spec->tensor_count; t++) {
        const sb_tensor *tensor = &spec->tensors[t];
        bool present = spec->facts[t].absent_without == NULL;
        if (present && tensor->dtype != dtype_of(spec->op->tensors[t].content, spec->dtype)) {
            spec->features |= SB_MIXED_DTYPES;
        }
        if (!present || spec->shares[t] < 0 || spec->facts[spec->shares[t]].absent_without) {
            spec->shares[t] = -1;
            continue;
        }
        const sb_tensor *input = &spec->tensors[spec->shares[t]];
        if (input->dtype != tensor->dtype || input->rank != tensor->rank ||
            memcmp(input->shape, tensor->shape, (size_t)input->rank * sizeof *input->shape) != 0) {
            return SB_REFUSE(why,
                             "%s: it shares the memory of %s, so it needs that shape and dtype",
                             tensor->name, input->name);
        }
        spec->features |= SB_IN_PLACE;
    }
    return true;
}

static bool refuse_dtype(sb_message *why) {
    sb_say(why, SB_ERROR, "dtype: it must be %s", sb_dtype_words[0]);
    for (const char *const *word = sb_dtype_words + 1; *word != NULL; word++) {
        size_t used = strlen(why->text);
        snprintf(why->text + used, sizeof why->text - used, word[1] ? ", %s" : " or %s", *word);
    }
    return false;
}

bool sb_resolve(sb_spec *spec, sb_message *why) {
    if (spec->op == NULL) {
        return SB_REFUSE(why, "op: none was given");
    }
    if (!sb_dtype_is_float(spec->dtype)) {
        return refuse_dtype(why);
    }
    if (spec->rank < 0 || spec->rank > SB_MAX_RANK) {
        return SB_REFUSE(why, "shape: rank %d is not within 0 to %d", spec->rank, SB_MAX_RANK);
    }
    sb_spec fresh;
    const uint32_t chosen = chosen_params(spec);
    start(&fresh, spec, chosen);
    if (!(sb_is_user_op(fresh.op) || check_size("shape", fresh.rank, fresh.shape, why)) ||
        !check_dtypes(&fresh, why) || !fresh.op->resolve(&fresh, why)) {
        return false;
    }
    apply_own_dtypes(&fresh); /* they outrank any that the shape rule chose */
    find_defaults(&fresh, spec, chosen);
    leave_out_later_tensors(&fresh);
    if (!find_features(&fresh, why)) {
        return false;
    }
    for (int t = 0; t < fresh.tensor_count; t++) {
        sb_tensor *tensor = &fresh.tensors[t];
        if (!check_size(tensor->name, tensor->rank, tensor->shape, why)) {
            return false;
        }
        int64_t stride = 1;
        for (int d = tensor->rank - 1; d >= 0; d--) {
            tensor->strides[d] = stride;
            stride *= tensor->shape[d] > 0 ? tensor->shape[d] : 1;
        }
    }
    fresh.given = (1U << fresh.param_count) - 1;
    fresh.scalar = 0;
    memcpy(spec, &fresh, sizeof fresh);
    return true;
}

int64_t sb_spec_size(const sb_spec *spec) {
    double size = 1;
    for (int d = 0; d < spec->rank; d++) {
        size *= (double)spec->shape[d];
    }
    sb_spec resolved = *spec;
    sb_message why;
    if (size > 0 && sb_resolve(&resolved, &why)) {
        size = sb_is_user_op(spec->op) ? 0 : size;
        if (spec->op->multiply_adds != NULL) {
            size = fmax(size, spec->op->multiply_adds(&resolved) / MULTIPLY_ADDS_PER_ELEMENT);
        }
        for (int t = 0; t < resolved.tensor_count; t++) {
            size = fmax(size, (double)sb_element_count(&resolved.tensors[t]));
        }
    }
    return (int64_t)fmin(size, 0x1p62);
}
