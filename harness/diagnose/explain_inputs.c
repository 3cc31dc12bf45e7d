/* Hypotheses in which the kernel leaves out or alters some of what it reads. */
#include "harness/diagnose/explain_search.h"
#include "reference/shape.h"

#include <inttypes.h>
#include <stdlib.h>

static void try_constant(sb_search *s, int t, double value, const char *as) {
    sb_hypothesis h = sb_hypothesis_of(s);
    sb_array *array = sb_own_input(&h, t);
    for (int64_t i = 0; array != NULL && i < array->count; i++) {
        sb_put(array, i, value);
    }
    sb_try(&h, "ignored_input", "matches %s with %s ignored, %s", sb_subject(s),
           s->spec->tensors[t].name, as);
}

/* A mask is not an input of the definition, so it is replaced apart from the others. */
static void try_masks(sb_search *s) {
    int t = sb_op_tensor(s->spec->op, s->spec->op->randomness->mask);
    for (int inverted = 0; inverted < 2; inverted++) {
        sb_hypothesis h = sb_hypothesis_of(s);
        sb_array *mask = sb_own_input(&h, t);
        for (int64_t i = 0; mask != NULL && i < mask->count; i++) {
            sb_put(mask, i, !inverted || sb_at(mask, i) == 0);
        }
        h.abandoned = mask == NULL;
        h.mask = h.inputs[t].data;
        sb_try(&h, inverted ? "wrong_convention" : "ignored_input", "matches %s with the mask %s",
               sb_subject(s), inverted ? "inverted" : "ignored");
    }
}

void sb_try_ignored_inputs(sb_search *s) {
    for (int t = s->spec->tensor_count - 1; t > 0; t--) {
        if (s->spec->tensors[t].role != SB_INPUT) {
            continue;
        }
        try_constant(s, t, 0, "as if all 0");
        if (sb_is_float_input(s, t)) {
            try_constant(s, t, 1, "as if all 1");
        } else {
            try_constant(s, t, s->spec->facts[t].also_valid == -1 ? -2 : -1,
                         "as if naming nothing");
        }
    }
    if (s->spec->op->randomness != NULL && s->spec->op->forward != NULL) {
        try_masks(s);
    }
}

typedef double replacement(double value, double with);

/* As `with`, this stands for the dtype of each input in turn. */
static const double OWN_DTYPE = NAN;

static double nan_as(double value, double with) {
    return isnan(value) ? with : value;
}

static double clamped(double value, double dtype) {
    return isinf(value) ? copysign(sb_limits((sb_dtype)dtype).largest, value) : value;
}

static double flushed(double value, double dtype) {
    return fabs(value) < sb_limits((sb_dtype)dtype).smallest ? 0 : value;
}

static double narrowed(double value, double dtype) {
    return sb_rounded(value, (sb_dtype)dtype);
}

static double truncated(double value, double digits) {
    int exponent;
    double fraction = frexp(value, &exponent);
    return isfinite(value) ? ldexp(trunc(ldexp(fraction, (int)digits)), exponent - (int)digits)
                           : value;
}

static void try_replacing(sb_search *s, replacement *replace, double with, const char *cause,
                          const char *model, const char *what) {
    sb_hypothesis h = sb_hypothesis_of(s);
    h.model = model;
    for (int t = 0; t < s->spec->tensor_count && !h.abandoned; t++) {
        sb_array *array = NULL;
        for (int64_t i = 0; sb_is_float_input(s, t) && i < s->inputs[t].count; i++) {
            double value = sb_at(&s->inputs[t], i);
            double other = replace(value, isnan(with) ? s->inputs[t].dtype : with);
            if (other != value && !isnan(other)) {
                if (array == NULL && (array = sb_own_input(&h, t)) == NULL) {
                    break;
                }
                sb_put(array, i, other);
            }
        }
    }
    h.abandoned = h.abandoned || h.owned == 0;
    h.trusts_zero = true;
    sb_try(&h, cause, "matches %s with %s", sb_subject(s), what);
}

void sb_try_replaced_values(sb_search *s) {
    try_replacing(s, nan_as, -INFINITY, "nan_handling", NULL, "each NaN skipped, as if -inf");
    try_replacing(s, nan_as, INFINITY, "nan_handling", NULL, "each NaN taken as +inf");
    try_replacing(s, nan_as, 0, "nan_handling", NULL, "each NaN taken as 0");
    try_replacing(s, clamped, OWN_DTYPE, "nan_handling", NULL,
                  "infinities taken as the largest finite values");
    try_replacing(s, flushed, OWN_DTYPE, "low_precision", "flushed_inputs",
                  "subnormal inputs flushed to 0");
    try_replacing(s, narrowed, SB_F32, "low_precision", "f32_inputs", "its inputs rounded to f32");
    try_replacing(s, narrowed, SB_F16, "low_precision", "tf32_inputs",
                  "its inputs rounded to f16 or TF32");
    try_replacing(s, narrowed, SB_BF16, "low_precision", "bf16_inputs",
                  "its inputs rounded to bf16");
    try_replacing(s, truncated, 11, "low_precision", "tf32_inputs", "its inputs cut to TF32");
    try_replacing(s, truncated, 8, "low_precision", "bf16_inputs", "its inputs cut to bf16");
}

typedef struct {
    sb_row_walk rows;
    const char *name; /* of one of these rows */
    int64_t length;   /* of the tail */
    int tensor;
    double filler; /* NaN: the row starts over */
} tail;

/* The tail's terms are left out by giving them a neutral value. The outputs in the tail's own
 * places may hold anything. */
static void try_tail(sb_search *s, const tail *t) {
    const sb_tensor *x = &s->spec->tensors[0];
    int64_t head = t->rows.length - t->length;
    sb_hypothesis h = sb_hypothesis_of(s);
    sb_array *array = sb_own_input(&h, t->tensor);
    int64_t *sources[SB_MAX_TENSORS] = {0};
    for (int o = 0; o < s->spec->tensor_count; o++) {
        sources[o] = sb_same_shape(&s->spec->tensors[o], x) ? sb_own_source(&h, o) : NULL;
    }
    for (int64_t row = 0; !h.abandoned && row < t->rows.count; row++) {
        int64_t start = sb_row_start(&t->rows, row);
        for (int64_t j = head; j < t->rows.length; j++) {
            int64_t index = sb_row_element(&t->rows, start, j);
            sb_put(array, index,
                   isnan(t->filler) ? sb_at(array, sb_row_element(&t->rows, start, j % head))
                                    : t->filler);
            for (int o = 0; o < s->spec->tensor_count; o++) {
                if (sources[o] != NULL) {
                    sources[o][index] = SB_ANYTHING;
                }
            }
        }
    }
    h.has_holes = true;
    sb_try(&h, "dropped_tail",
           "matches %s that uses only the first %" PRId64 " of the %" PRId64 " %s in %s",
           sb_subject(s), head, t->rows.length, t->name, s->spec->tensors[t->tensor].name);
}

static void try_tails_along(sb_search *s, uint32_t set, const char *name) {
    static const double fillers[] = {0, -INFINITY, INFINITY, NAN};
    sb_param dims = {0};
    sb_set_dims(&dims, set);
    tail t = {sb_rows_of(s->spec, &dims), name};
    int64_t lengths[SB_MAX_AMOUNTS];
    int count = sb_amounts_for(s, SB_EACH_TAIL, t.rows.length, lengths);
    for (size_t f = 0; f < SB_COUNT(fillers); f++) {
        t.filler = fillers[f];
        for (t.tensor = s->spec->tensor_count - 1; t.tensor >= 0; t.tensor--) {
            bool whole = sb_is_float_input(s, t.tensor) &&
                         sb_same_shape(&s->spec->tensors[t.tensor], &s->spec->tensors[0]);
            for (int i = 0; whole && (t.tensor == 0 || t.filler == 0) && i < count; i++) {
                t.length = lengths[i];
                try_tail(s, &t);
            }
        }
    }
}

/* The same op on rows that are `change` longer along `dim`, with zeros past their true end. */
static void try_length(sb_search *s, int dim, int64_t change) {
    sb_hypothesis h = sb_hypothesis_of(s);
    sb_message why;
    h.spec.shape[dim] += change;
    if (h.abandoned || !sb_resolve(&h.spec, &why) ||
        sb_element_count(&h.spec.tensors[0]) > 64 * s->cost + 4096) {
        return;
    }
    sb_match_shapes(&h, true, 0);
    h.has_holes = true;
    for (int t = 0; t < s->spec->tensor_count; t++) {
        for (int64_t i = 0; h.source[t] != NULL && i < s->outputs[t].count; i++) {
            h.source[t][i] = h.source[t][i] == SB_NOT_WRITTEN ? SB_ANYTHING : h.source[t][i];
        }
    }
    sb_try(&h, "dropped_tail", "matches %s with dim %d %s %" PRId64 "; its size is %" PRId64,
           sb_subject(s), dim, change < 0 ? "cut to" : "filled with zeros up to", h.spec.shape[dim],
           s->spec->shape[dim]);
}

/* Leaves the last rows out of a sum over rows, by giving them the index that the op ignores. */
static void try_skipped_rows(sb_search *s, int t) {
    int64_t lengths[SB_MAX_AMOUNTS];
    int64_t rows = s->inputs[t].count;
    int count = sb_amounts_for(s, SB_EACH_TAIL, rows, lengths);
    for (int i = 0; i < count; i++) {
        sb_hypothesis h = sb_hypothesis_of(s);
        sb_array *array = sb_own_input(&h, t);
        for (int64_t row = rows - lengths[i]; array != NULL && row < rows; row++) {
            sb_put(array, row, (double)s->spec->facts[t].also_valid);
        }
        sb_try(&h, "dropped_tail", "matches %s over only the first %" PRId64 " of %" PRId64 " rows",
               sb_subject(s), rows - lengths[i], rows);
    }
}

void sb_try_tails(sb_search *s) {
    int param = sb_param_of_kind(s->spec->op, SB_PARAM_DIMS);
    if (param < 0 || s->inputs[0].count == 0) {
        return;
    }
    const sb_param *dims = &s->spec->params[param];
    uint32_t set = sb_dim_set(dims);
    bool across_rows = false;
    for (int t = 0; t < s->spec->tensor_count; t++) {
        across_rows = across_rows || (s->wrong[t] != NULL && s->spec->facts[t].batch_dim < 0);
    }
    for (int t = 0; across_rows && t < s->spec->tensor_count; t++) {
        if (s->spec->facts[t].has_also_valid) {
            try_skipped_rows(s, t);
        }
    }
    if (across_rows) {
        try_tails_along(s, ~set & ((1U << s->spec->rank) - 1), "rows");
    }
    try_tails_along(s, set, "terms of each row");
    int last = (int)dims->ints[dims->count - 1];
    for (sb_amounts kind = SB_EACH_TAIL; kind <= SB_EACH_PADDING && s->spec->op->randomness == NULL;
         kind++) {
        int64_t amounts[SB_MAX_AMOUNTS];
        int count = sb_amounts_for(s, kind, s->spec->shape[last], amounts);
        for (int i = 0; i < count; i++) {
            try_length(s, last, kind == SB_EACH_TAIL ? -amounts[i] : amounts[i]);
        }
    }
}
