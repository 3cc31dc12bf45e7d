#include "reference/derived.h"

#include "reference/blocks.h"
#include "reference/estimate.h"
#include "reference/rows.h"

#include <string.h>

/* The copy of NULL is NULL. `*ok` is cleared if memory ran out. */
static void *copy_of(const void *array, int64_t count, size_t size, bool *ok) {
    void *copy = array != NULL ? sb_block_take((size_t)(count + 1) * size) : NULL;
    *ok = *ok && (array == NULL || copy != NULL);
    return copy != NULL ? sb_block_copy(copy, array, (size_t)count * size) : NULL;
}

/* An error that is not a number belongs to an element of which nothing is demanded. */
static void set_in_roundoffs(double *sizes, const double *errors, int64_t count, double roundoff) {
#pragma omp parallel for if (count >= 16 * (int64_t)SB_PARALLEL_WORK)
    for (int64_t i = 0; i < count; i++) {
        sizes[i] = errors != NULL && errors[i] > 0 ? errors[i] / roundoff : 0;
    }
}

/* An op with no 16-bit tensor has no stepwise grade. If its reference casts to 16 bits all the
 * same, those steps are allowed to every kernel. */
static void carry_steps(sb_truth *truth, const float *steps) {
    for (int64_t i = 0; i < truth->count; i++) {
        truth->carried[i] += steps[i] > 0 ? steps[i] / truth->precision.step.roundoff : 0;
    }
}

static bool set_errors(sb_truth *truth, const sb_derived *from, double accumulator_roundoff) {
    const float *steps = from->rounding[SB_STEPS_WORST];
    const bool carries_steps = steps != NULL && !truth->precision.has_steps;
    /* A float cannot hold the errors of an f64 op. */
    const bool has_scatter = !carries_steps && accumulator_roundoff > DBL_EPSILON;
    bool ok = true;
    set_in_roundoffs(truth->worst, from->arithmetic, truth->count, accumulator_roundoff);
    sb_block_copy(truth->typical, truth->worst, (size_t)truth->count * sizeof *truth->worst);
    if (truth->carried != NULL) {
        set_in_roundoffs(truth->carried, from->carried, truth->count,
                         truth->precision.step.roundoff);
        if (carries_steps) {
            carry_steps(truth, steps);
        }
    }
    for (int k = 0; k < SB_ROUNDING_ARRAYS && has_scatter; k++) {
        truth->rounding[k] = copy_of(from->rounding[k], truth->count, sizeof(float), &ok);
    }
    truth->ties = copy_of(has_scatter ? from->ties : NULL, truth->count, sizeof(float), &ok);
    truth->carried_ties = copy_of(from->carried_ties, truth->count, sizeof(float), &ok);
    truth->narrow = copy_of(from->narrow, truth->count, sizeof(double), &ok);
    truth->has_no_sum = from->has_no_sum;
    if (from->overflows != NULL) {
        memcpy(truth->overflows, from->overflows, (size_t)truth->count);
    }
    return ok;
}

bool sb_truth_from_derived(sb_eval *eval, int tensor, const sb_derived *derived) {
    if (derived->count != sb_element_count(&eval->spec->tensors[tensor])) {
        return false;
    }
    const bool has_steps = derived->rounding[SB_STEPS_WORST] != NULL;
    const bool carries = derived->carried != NULL || (has_steps && !sb_has_steps(eval->spec));
    const bool computed = derived->arithmetic != NULL || has_steps || derived->overflows != NULL;
    const sb_origin origin = carries    ? SB_COMPUTED_FROM_SAVED
                             : computed ? SB_COMPUTED
                                        : SB_SELECTED;
    sb_truth *truth = sb_truth_start(eval, tensor, origin);
    if (truth == NULL) {
        return false;
    }
    sb_block_copy(truth->value, derived->value, (size_t)truth->count * sizeof *truth->value);
    truth->together = derived->together;
    truth->together_in_factor = derived->together_in_factor;
    bool ok =
        origin == SB_SELECTED || set_errors(truth, derived, sb_arithmetic_of(eval->spec).roundoff);
    truth->tied.first = copy_of(derived->first, truth->count, sizeof(int64_t), &ok);
    truth->tied.end = copy_of(derived->end, truth->count, sizeof(int64_t), &ok);
    truth->tied.count = derived->pool_count;
    truth->tied.pool = copy_of(derived->pool, derived->pool_count, sizeof(double), &ok);
    return ok;
}

bool sb_demand_nothing(sb_eval *eval) {
    for (int t = 0; t < eval->spec->tensor_count; t++) {
        if (!sb_is_output(eval->spec->tensors[t].role)) {
            continue;
        }
        sb_truth *truth = sb_truth_start(eval, t, SB_COMPUTED);
        if (truth == NULL) {
            return false;
        }
#pragma omp parallel for if (truth->count >= 16 * (int64_t)SB_PARALLEL_WORK)
        for (int64_t i = 0; i < truth->count; i++) {
            sb_truth_set(truth, i, &(sb_estimate){.range = SB_UNDETERMINED});
        }
    }
    return true;
}
