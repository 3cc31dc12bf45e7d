/* Whether a case's fills, values and results fit its tensors. */
#include "harness/case/format.h"

#include <inttypes.h>
#include <math.h>

static bool is_whole(double value) {
    return fabs(value) <= 0x1p53 && value == trunc(value);
}

static bool fits_integer(sb_dtype dtype, double value) {
    double count = ldexp(1, 8 * sb_dtype_size(dtype));
    double lowest = sb_dtype_kind_of(dtype) == SB_KIND_SIGNED ? -count / 2 : 0;
    return is_whole(value) && value >= lowest && value < lowest + count;
}

bool sb_check_number(sb_dtype dtype, double value, sb_message *why) {
    if (!sb_dtype_is_float(dtype)) {
        return fits_integer(dtype, value) ||
               SB_REFUSE(why, "%.15g is not a whole number that fits in %s", value,
                         sb_dtype_name(dtype));
    }
    if (dtype == SB_E4M3 && !isnan(value) && isnan(sb_rounded(value, dtype))) {
        return SB_REFUSE(why, "%.15g is too large for e4m3, which ends at 448 and has no infinity",
                         value);
    }
    return isfinite(sb_rounded(value, dtype)) || !isfinite(value) ||
           SB_REFUSE(why, "%.15g is too large for %s; write \"%sinf\" if an infinity is meant",
                     value, sb_dtype_name(dtype), value < 0 ? "-" : "");
}

static int without_ones(const int64_t *shape, int rank, int64_t sizes[SB_MAX_RANK]) {
    int count = 0;
    for (int d = 0; d < rank; d++) {
        if (shape[d] != 1) {
            sizes[count++] = shape[d];
        }
        if (shape[d] == 0) { /* an empty list in JSON has no inner dims */
            break;
        }
    }
    return count;
}

bool sb_check_shape(const sb_tensor *tensor, const int64_t *shape, int rank, sb_message *why) {
    int64_t count = sb_element_count(tensor);
    int64_t given[SB_MAX_RANK];
    int64_t wanted[SB_MAX_RANK];
    int given_rank = without_ones(shape, rank, given);
    if ((rank == 1 && shape[0] == count) ||
        (given_rank == without_ones(tensor->shape, tensor->rank, wanted) &&
         memcmp(given, wanted, (size_t)given_rank * sizeof *given) == 0)) {
        return true;
    }
    sb_list_text own = sb_list(tensor->shape, tensor->rank);
    if (rank <= 1) {
        return SB_REFUSE(why, "%s has shape %s and needs %" PRId64 " values, not %" PRId64,
                         tensor->name, own.text, count, rank == 1 ? shape[0] : 1);
    }
    return SB_REFUSE(why,
                     "%s has shape %s but the values have shape %s; give them in its logical "
                     "shape, whatever the layout, or flat",
                     tensor->name, own.text, sb_list(shape, rank).text);
}

/* Every whole number from `low` to `high` must be a valid index. */
static bool check_indices(const sb_case *c, int t, double low, double high, sb_message *why) {
    const sb_tensor_facts *facts = &c->spec.facts[t];
    double first = (double)facts->first_index;
    double last = (double)(facts->index_limit - 1);
    double extra = facts->has_also_valid ? (double)facts->also_valid : NAN;
    double from = low == extra ? low + 1 : low;
    double to = high == extra ? high - 1 : high;
    if (from > to || (from >= first && to <= last)) {
        return true;
    }
    char others[40] = "";
    if (facts->has_also_valid) {
        snprintf(others, sizeof others, ", or %" PRId64, facts->also_valid);
    }
    return SB_REFUSE(why, "%.0f is out of range for %s; use %.0f to %.0f%s",
                     from < first ? from : to, c->spec.tensors[t].name, first, last, others);
}

static bool check_element(const sb_case *c, int t, double value, sb_message *why) {
    const sb_tensor *tensor = &c->spec.tensors[t];
    sb_message cause;
    if (!sb_check_number(tensor->dtype, value, &cause)) {
        return SB_REFUSE(why, "%s: %s", tensor->name, cause.text);
    }
    return !sb_holds_indices(&c->spec, t) || check_indices(c, t, value, value, why);
}

static bool check_values(const sb_tensor *tensor, const sb_values *values, sb_dtype dtype,
                         sb_message *why) {
    const sb_array *array = &values->array;
    if (array->data != NULL && array->dtype == dtype && array->rank == tensor->rank &&
        memcmp(array->shape, tensor->shape, (size_t)tensor->rank * sizeof(int64_t)) == 0) {
        return true;
    }
    return SB_REFUSE(why, "%s needs %s values of shape %s, not %s of shape %s", tensor->name,
                     sb_dtype_name(dtype), sb_list(tensor->shape, tensor->rank).text,
                     sb_dtype_name(array->dtype), sb_list(array->shape, array->rank).text);
}

static bool check_fill_numbers(const sb_tensor *tensor, const sb_input *in, sb_message *why) {
    const sb_fill_form *form = &sb_fill_forms[in->fill];
    if (form->keys[1] != NULL && !(isfinite(in->a) && isfinite(in->b))) {
        return SB_REFUSE(why, "%s: %s and %s must be finite; use \"set\" for single special values",
                         tensor->name, form->keys[0], form->keys[1]);
    }
    if (in->fill == SB_FILL_NORMAL && in->b < 0) {
        return SB_REFUSE(why, "%s: std is %.15g; it must be 0 or more", tensor->name, in->b);
    }
    if ((in->fill == SB_FILL_UNIFORM || in->fill == SB_FILL_INTEGERS) && in->a > in->b) {
        return SB_REFUSE(why, "%s: low, %.15g, is above high, %.15g; swap them", tensor->name,
                         in->a, in->b);
    }
    if (in->fill == SB_FILL_INTEGERS && !(is_whole(in->a) && is_whole(in->b))) {
        return SB_REFUSE(why, "%s: low and high must be whole numbers up to 2^53; or use uniform",
                         tensor->name);
    }
    sb_message cause;
    for (int i = 0; i < 2 && form->keys[i] != NULL; i++) {
        /* An unsigned ramp may step down. */
        bool is_step = i == 1 && in->fill == SB_FILL_RAMP && !sb_dtype_is_float(tensor->dtype);
        if (!sb_check_number(is_step ? SB_I64 : tensor->dtype, i == 0 ? in->a : in->b, &cause)) {
            return SB_REFUSE(why, "%s: %s %s", tensor->name, form->keys[i], cause.text);
        }
    }
    const int64_t count = sb_element_count(tensor);
    if (in->fill == SB_FILL_RAMP && !sb_dtype_is_float(tensor->dtype) && count > 0 &&
        !sb_check_number(tensor->dtype, in->a + in->b * (double)(count - 1), &cause)) {
        return SB_REFUSE(why, "%s: the ramp's last value %s", tensor->name, cause.text);
    }
    return true;
}

static bool check_index_fill(const sb_case *c, int t, sb_message *why) {
    const sb_tensor *tensor = &c->spec.tensors[t];
    const sb_tensor_facts *facts = &c->spec.facts[t];
    const sb_input *in = &c->tensors[t].input;
    int64_t count = sb_element_count(tensor);
    if (count == 0) {
        return true;
    }
    sb_message cause;
    if (in->fill == SB_FILL_DEFAULT && tensor->dtype != SB_I64 &&
        !sb_check_number(tensor->dtype,
                         facts->index_limit > 0 ? (double)(facts->index_limit - 1)
                                                : (double)facts->also_valid,
                         &cause)) {
        return SB_REFUSE(why, "%s: the index %s", tensor->name, cause.text);
    }
    double last = in->a + in->b * (double)(count - 1);
    switch (in->fill) {
    case SB_FILL_DEFAULT:
        return facts->index_limit > facts->first_index || facts->has_also_valid ||
               SB_REFUSE(why, "%s indexes an empty dim, so no value is valid", tensor->name);
    case SB_FILL_CONSTANT:
        return check_indices(c, t, in->a, in->a, why);
    case SB_FILL_INTEGERS:
        return check_indices(c, t, in->a, in->b, why);
    default:
        return check_indices(c, t, fmin(in->a, last), fmax(in->a, last), why);
    }
}

bool sb_check_fill(const sb_case *c, int t, sb_message *why) {
    const sb_tensor *tensor = &c->spec.tensors[t];
    const sb_input *in = &c->tensors[t].input;
    bool index = sb_holds_indices(&c->spec, t);
    if (in->fill == SB_FILL_VALUES) {
        bool ok = check_values(tensor, &in->values, tensor->dtype, why);
        for (int64_t i = 0; ok && index && i < in->values.array.count; i++) {
            ok = check_element(c, t, sb_at(&in->values.array, i), why);
        }
        return ok;
    }
    if (!sb_dtype_is_float(tensor->dtype) &&
        (in->fill == SB_FILL_NORMAL || in->fill == SB_FILL_UNIFORM ||
         in->fill == SB_FILL_SPECIAL)) {
        return SB_REFUSE(why,
                         "%s holds %s, which the fill \"%s\" cannot give; use integers, "
                         "constant, ramp or the default",
                         tensor->name, index ? "indices" : "integers",
                         sb_fill_forms[in->fill].name);
    }
    return check_fill_numbers(tensor, in, why) && (!index || check_index_fill(c, t, why));
}

bool sb_check_override(const sb_case *c, int t, const sb_override *set, sb_message *why) {
    const sb_tensor *tensor = &c->spec.tensors[t];
    for (int d = 0; d < tensor->rank; d++) {
        if (set->at[d] < 0 || set->at[d] >= tensor->shape[d]) {
            return SB_REFUSE(why, "at %s is outside %s, of shape %s; coordinates count from 0",
                             sb_list(set->at, tensor->rank).text, tensor->name,
                             sb_list(tensor->shape, tensor->rank).text);
        }
    }
    return check_element(c, t, set->value, why);
}

bool sb_check_results(const sb_case *c, int t, sb_message *why) {
    const sb_tensor *tensor = &c->spec.tensors[t];
    const sb_case_tensor *given = &c->tensors[t];
    if (given->expected.array.data != NULL &&
        !check_values(tensor, &given->expected, SB_F64, why)) {
        return false;
    }
    if (given->has_tolerance &&
        !(given->rtol >= 0 && given->atol >= 0 && isfinite(given->rtol + given->atol))) {
        return SB_REFUSE(why, "%s: rtol and atol must be finite, and 0 or more", tensor->name);
    }
    for (size_t i = 0; i < given->observed_count; i++) {
        if (!check_values(tensor, &given->observed[i], tensor->dtype, why)) {
            return false;
        }
    }
    for (int other = 0; other < t && given->observed_count > 0; other++) {
        size_t runs = c->tensors[other].observed_count;
        if (runs > 0 && runs != given->observed_count) {
            return SB_REFUSE(why, "%s was observed in %zu runs but %s in %zu; give each for all",
                             c->spec.tensors[other].name, runs, tensor->name,
                             given->observed_count);
        }
    }
    return true;
}

static bool check_content(const sb_case *c, int t, sb_message *why) {
    if (c->spec.tensors[t].role != SB_INPUT) {
        return sb_check_results(c, t, why);
    }
    const sb_input *input = &c->tensors[t].input;
    bool ok = sb_check_fill(c, t, why);
    for (size_t i = 0; ok && i < input->set_count; i++) {
        ok = sb_check_override(c, t, &input->set[i], why);
    }
    return ok;
}

bool sb_case_resolve(sb_case *c, sb_message *why) {
    if (c->repeats < 0 || c->repeats > SB_MAX_REPEATS) {
        return SB_REFUSE(why, "repeats must be from 1 to %d", SB_MAX_REPEATS);
    }
    bool ok = sb_resolve(&c->spec, why);
    for (int t = 0; ok && t < c->spec.tensor_count; t++) {
        if (c->spec.facts[t].absent_without != NULL) {
            sb_input_clear(&c->tensors[t].input);
            c->tensors[t].has_strides = false;
            c->tensors[t].offset = 0;
        }
        ok = sb_check_size(&c->spec.tensors[t], why) && sb_place_tensor(c, t, why) &&
             check_content(c, t, why);
    }
    return ok;
}
