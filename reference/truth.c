#include "reference/truth.h"

#include "reference/blocks.h"
#include "reference/rows.h"
#include "reference/yardstick.h"

#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>

SB_VECTORISED static int count_of(sb_summing kind, const uint8_t *summing, int count) {
    _Static_assert(SB_PORTION <= UINT16_MAX, "a portion is counted in 16-bit lanes");
    uint16_t found = 0;
#pragma omp simd reduction(+ : found)
    for (int i = 0; i < count; i++) {
        found += summing[i] == (uint8_t)kind;
    }
    return found;
}

bool sb_evaluate(sb_eval *eval) {
    if (!eval->spec->op->evaluate(eval)) {
        return false;
    }
    int64_t sums = 0;
    int64_t order_sensitive = 0;
    for (int t = 0; t < eval->spec->tensor_count; t++) {
        const sb_truth *truth = &eval->truth[t];
        const int64_t count = truth->summing != NULL ? truth->count : 0;
#pragma omp parallel for reduction(+ : sums, order_sensitive) if (count >= 16 * (int64_t)SB_PARALLEL_WORK)
        for (int64_t first = 0; first < count; first += SB_PORTION) {
            int length = (int)sb_least(SB_PORTION, count - first);
            sums += length - count_of(SB_NO_SUM, truth->summing + first, length);
            order_sensitive += count_of(SB_ORDER_SENSITIVE, truth->summing + first, length);
        }
    }
    if (eval->spec->op->scale != NULL) {
        eval->scale = eval->spec->op->scale(eval);
    }
    eval->sums = sums;
    eval->order_sensitive = order_sensitive;
    return true;
}

void sb_eval_free(sb_eval *eval) {
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        sb_truth *truth = &eval->truth[t];
        if (truth->sampled != NULL) {
            munmap(truth->sampled, truth->reserved_bytes);
            *truth = (sb_truth){0};
        }
        sb_block_give(truth->value);
        sb_block_give(truth->worst);
        sb_block_give(truth->typical);
        sb_block_give(truth->carried);
        for (int k = 0; k < SB_ROUNDING_ARRAYS; k++) {
            sb_block_give(truth->rounding[k]);
        }
        sb_block_give(truth->ties);
        sb_block_give(truth->carried_ties);
        sb_block_give(truth->narrow);
        sb_block_give(truth->tied.first);
        sb_block_give(truth->tied.end);
        sb_block_give(truth->tied.pool);
        free(truth->overflows);
        free(truth->summing);
        *truth = (sb_truth){0};
    }
}

sb_dtype sb_narrowest_sum(sb_standard standard, sb_dtype dtype) {
    bool narrower = sb_limits(dtype).roundoff > sb_limits(standard.accumulator).roundoff;
    return standard.precision & SB_REDUCED_SUMS && narrower ? dtype : standard.accumulator;
}

sb_yardstick sb_yardstick_for(const sb_eval *eval, int tensor, sb_standard standard) {
    const sb_precision precision = sb_precision_for(eval, tensor);
    if (eval->spec->op->scale == NULL) {
        standard.accumulator = sb_narrowest_sum(standard, precision.step_dtype);
    }
    const sb_truth *truth = &eval->truth[tensor];
    sb_format_limits usual = sb_limits(sb_default_accumulator(eval->spec->dtype));
    sb_format_limits declared = sb_limits(standard.accumulator);
    declared = truth->has_no_sum && declared.roundoff > usual.roundoff ? usual : declared;
    const bool is_narrow = truth->narrow != NULL && sb_dtype_size(standard.accumulator) == 2;
    const double *worst = is_narrow && !truth->has_no_sum ? truth->narrow : truth->worst;
    sb_yardstick y = {eval, tensor, truth, sb_limits(truth->dtype)};
    /* Whether errors are random depends on the accumulator, and was decided for the usual one. */
    bool typical = standard.kind == SB_TYPICAL && declared.roundoff <= usual.roundoff;
    y.sizes = standard.kind == SB_EXACT ? NULL : typical ? truth->typical : worst;
    /* Saved tensors were computed in the usual accumulator, however wide the kernel's own is. */
    bool has_saved = eval->spec->op->forward != NULL;
    y.per_size = SB_SECOND_ORDER * sb_larger(declared.roundoff, has_saved ? usual.roundoff : 0);
    y.per_carried = SB_SECOND_ORDER * precision.step.roundoff;
    /* An input that is finer than the accumulator is rounded as it is read. */
    if (declared.roundoff > precision.finest_input) {
        y.per_size *= 2;
        y.per_value = declared.roundoff;
    }
    /* With no f64 tensor the reference adds in double, so it may err as much as such a kernel. */
    if (standard.accumulator == SB_F64 && !precision.has_f64 && !has_saved) {
        y.per_size *= 2;
    }
    y.underflow = declared.smallest > usual.smallest ? declared.smallest : 0;
    /* An f64 truth has been rounded too. Other outputs may be rounded twice, by way of f32. */
    y.half_step = y.output.roundoff * (truth->dtype == SB_F64 ? 2 : 1 + 0x1p-12);
    if (standard.precision != 0 && standard.kind != SB_EXACT) {
        y.methods = sb_allowance_for(&eval->scale, standard.precision, precision.step_dtype,
                                     standard.accumulator, typical);
    }
    y.stepwise = standard.stepwise && truth->rounding[SB_STEPS_WORST] != NULL;
    for (int k = 0; k < SB_ROUNDING_ARRAYS && y.sizes != NULL; k++) {
        bool applies =
            (standard.stepwise || k >= SB_CARRIED_LEAN) && (typical || k == SB_STEPS_WORST);
        y.rounding[k] = applies ? truth->rounding[k] : NULL;
    }
    return y;
}

sb_block_of_truth sb_block_at(const sb_yardstick *y, int64_t first) {
    static const double zeros[SB_BLOCK];
    static const float none[SB_BLOCK];
    const float *const *steps = y->rounding;
    const float *worst = steps[SB_STEPS_WORST] != NULL ? steps[SB_STEPS_WORST] + first : none;
    bool random = steps[SB_STEPS_LEAN] != NULL;
    return (sb_block_of_truth){y->truth->value + first,
                               y->sizes != NULL ? y->sizes + first : zeros,
                               y->truth->carried != NULL ? y->truth->carried + first : zeros,
                               worst,
                               random ? steps[SB_STEPS_LEAN] + first : worst,
                               random ? steps[SB_STEPS_SCATTER] + first : none};
}

int sb_block_length(const sb_truth *truth, int64_t first, int64_t end) {
    const int most = (int)sb_least(SB_BLOCK, end - first);
    int count = truth->sampled == NULL ? most : 1;
    while (count < most && sb_is_known(truth, first + count)) {
        count++;
    }
    return count;
}

/* The error allowed before the final rounding. */
static inline double arithmetic_error(const sb_yardstick *y, int64_t index) {
    const sb_block_of_truth block = sb_block_at(y, index);
    return y->sizes == NULL ? 0 : sb_error_in_block(y, &block, 0);
}

double sb_bound(const sb_eval *eval, int tensor, int64_t index, sb_standard standard) {
    if (!sb_is_known(&eval->truth[tensor], index)) {
        return INFINITY;
    }
    sb_yardstick y = sb_yardstick_for(eval, tensor, standard);
    double value = y.truth->value[index];
    if (y.truth->overflows != NULL && y.truth->overflows[index] == SB_UNDETERMINED) {
        return INFINITY;
    }
    if (!isfinite(value)) {
        return 0;
    }
    double error = arithmetic_error(&y, index);
    double rounded = sb_rounded(value, y.truth->dtype); /* NaN if it overflows e4m3 */
    return error == 0 ? (isnan(rounded) ? 0 : fabs(rounded - value))
                      : sb_with_final_rounding(&y, value, error);
}

static inline double plain_share(const sb_yardstick *y, int64_t index, double got) {
    double value = y->truth->value[index];
    if (!isfinite(value)) {
        return got == value || (isnan(got) && isnan(value)) ? 0 : INFINITY;
    }
    double error = arithmetic_error(y, index);
    if (error == 0) {
        return got == sb_rounded(value, y->truth->dtype) ? 0 : INFINITY;
    }
    if (!isfinite(got)) {
        return sb_rounded(value + copysign(error, got), y->truth->dtype) == got ? 0 : INFINITY;
    }
    double bound = sb_with_final_rounding(y, value, error);
    if (bound < INFINITY) {
        return fabs(got - value) / bound;
    }
    return isnan(bound) && got != value ? INFINITY : 0;
}

/* Conversions to an 8-bit float differ on overflow: a GPU's saturate, and others give an infinity,
 * or NaN in e4m3. */
static bool overflows_fp8(const sb_yardstick *y, int64_t index, double got) {
    const sb_dtype dtype = y->truth->dtype;
    const double value = y->truth->value[index];
    if (!sb_dtype_is_fp8(dtype) || isnan(value)) {
        return false;
    }
    if (isnan(got)) {
        const double error = isfinite(value) ? arithmetic_error(y, index) : 0;
        return isnan(sb_rounded(fabs(value) + error, dtype));
    }
    return fabs(value) > y->output.largest && got == sb_saturated(value, dtype);
}

static inline double share_of(const sb_yardstick *y, int64_t index, double got) {
    double share = plain_share(y, index, got);
    if (share <= 1) {
        return share;
    }
    sb_range range = y->truth->overflows != NULL ? y->truth->overflows[index] : SB_IN_RANGE;
    bool may_overflow = range == SB_MAY_OVERFLOW || y->methods.may_overflow;
    bool excused = range == SB_UNDETERMINED || (may_overflow && !isfinite(got)) ||
                   overflows_fp8(y, index, got) || sb_is_alternative(y, index, got);
    return excused ? 0 : share;
}

double sb_share(const sb_eval *eval, int tensor, int64_t index, double got, sb_standard standard) {
    if (!sb_is_known(&eval->truth[tensor], index)) {
        return 0;
    }
    sb_yardstick y = sb_yardstick_for(eval, tensor, standard);
    return share_of(&y, index, got);
}

static void merge(sb_comparison *all, const sb_comparison *part) {
    all->wrong += part->wrong;
    if (part->first >= 0 && (all->first < 0 || part->first < all->first)) {
        all->first = part->first;
    }
    if (part->worst >= 0 && (all->worst < 0 || part->share > all->share ||
                             (part->share == all->share && part->worst < all->worst))) {
        all->worst = part->worst;
        all->share = part->share;
    }
}

/* Gives each element its share where none of the rules for special values applies, and otherwise
 * INFINITY. Returns how many get more than `limit`. */
SB_WIDELY_VECTORISED static int64_t find_plain_shares(const sb_yardstick *shared, int64_t first,
                                                      int count, const double *got, double limit,
                                                      double *shares) {
    const sb_yardstick y = *shared;
    const double *values = y.truth->value + first;
    int64_t above = 0;
    if (y.sizes == NULL) {
#pragma omp simd reduction(+ : above)
        for (int i = 0; i < count; i++) {
            shares[i] = got[i] == values[i] ? 0 : INFINITY;
            above += shares[i] > limit;
        }
        return above;
    }
    const sb_block_of_truth block = sb_block_at(&y, first);
#pragma omp simd reduction(+ : above)
    for (int i = 0; i < count; i++) {
        double error = sb_error_in_block(&y, &block, i);
        double share = fabs(got[i] - values[i]) / sb_with_final_rounding(&y, values[i], error);
        share = sb_choose((error > 0) & (share <= 1), share, INFINITY);
        shares[i] = sb_choose(got[i] == values[i], 0, share);
        above += shares[i] > limit;
    }
    return above;
}

void sb_shares(const sb_eval *eval, int tensor, const sb_array *got, int64_t first, int count,
               sb_standard standard, double shares[SB_MOST_SHARES]) {
    const sb_yardstick y = sb_yardstick_for(eval, tensor, standard);
    double values[SB_BLOCK];
    sb_array_read(got, first, 1, count, values);
    find_plain_shares(&y, first, count, values, 1, shares);
    for (int i = 0; i < count; i++) {
        if (!sb_is_known(y.truth, first + i)) {
            shares[i] = 0;
        } else if (shares[i] > 1) {
            shares[i] = share_of(&y, first + i, values[i]);
        }
    }
}

static void compare_block(const sb_yardstick *y, const sb_array *array, int64_t first, int count,
                          sb_comparison *part) {
    double got[SB_BLOCK];
    double shares[SB_BLOCK];
    sb_array_read(array, first, 1, count, got);
    double limit = part->worst < 0 ? -1 : part->share < 1 ? part->share : 1;
    if (find_plain_shares(y, first, count, got, limit, shares) == 0) {
        return;
    }
    for (int i = 0; i < count; i++) {
        double share = shares[i] <= 1 ? shares[i] : share_of(y, first + i, got[i]);
        if (share > 1 && part->wrong++ == 0) {
            part->first = first + i;
        }
        if (share > part->share || part->worst < 0) {
            part->worst = first + i;
            part->share = share;
        }
    }
}

/* `part` must hold no later element. */
static void compare_portion(const sb_yardstick *y, const sb_array *got, int64_t first,
                            sb_comparison *part) {
    const int64_t end = sb_least(first + SB_PORTION, y->truth->count);
    for (int count; (first = sb_next_known(y->truth, first, end)) < end; first += count) {
        count = sb_block_length(y->truth, first, end);
        compare_block(y, got, first, count, part);
    }
}

sb_comparison sb_compare(const sb_eval *eval, int tensor, const sb_array *got,
                         sb_standard standard) {
    const sb_yardstick y = sb_yardstick_for(eval, tensor, standard);
    sb_comparison all = {.first = -1, .worst = -1};
#pragma omp parallel if (y.truth->count >= SB_PARALLEL_WORK)
    {
        sb_comparison part = {.first = -1, .worst = -1};
#pragma omp for schedule(monotonic : dynamic) nowait
        for (int64_t first = 0; first < y.truth->count; first += SB_PORTION) {
            compare_portion(&y, got, first, &part);
        }
#pragma omp critical
        merge(&all, &part);
    }
    return all;
}
