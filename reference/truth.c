#include "reference/truth.h"

#include "reference/blocks.h"
#include "reference/format.h"
#include "reference/lanes.h"
#include "reference/rows.h"

#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Threads take a portion of an output at a time, and compare it a block at a time. */
enum { PORTION = 1 << 15, BLOCK = SB_MOST_SHARES };

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

SB_VECTORISED static int count_of(sb_summing kind, const uint8_t *summing, int count) {
    _Static_assert(PORTION <= UINT16_MAX, "a portion is counted in 16-bit lanes");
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
        for (int64_t first = 0; first < count; first += PORTION) {
            int length = (int)least(PORTION, count - first);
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
        free(truth->overflows);
        free(truth->summing);
        *truth = (sb_truth){0};
    }
}

/* A standard applied to one output: all that its elements' bounds have in common. */
typedef struct {
    const sb_eval *eval;
    int tensor;
    const sb_truth *truth;
    sb_format_limits output;
    const double *sizes; /* NULL if only the final rounding is allowed */
    double per_size, per_carried;
    double per_value; /* narrowing the inputs to the accumulator */
    double underflow; /* of an accumulator with less range than the error sizes assume */
    double half_step; /* the final rounding, relative to the power of two below */
    sb_allowance methods;
} yardstick;

/* Covers the products of errors, which the first-order sizes leave out. */
static const double second_order = 1.01;

sb_dtype sb_narrowest_sum(sb_standard standard, sb_dtype dtype) {
    bool narrower = sb_limits(dtype).roundoff > sb_limits(standard.accumulator).roundoff;
    return standard.precision & SB_REDUCED_SUMS && narrower ? dtype : standard.accumulator;
}

static yardstick yardstick_for(const sb_eval *eval, int tensor, sb_standard standard) {
    if (eval->spec->op->scale == NULL) {
        standard.accumulator = sb_narrowest_sum(standard, eval->spec->dtype);
    }
    const sb_truth *truth = &eval->truth[tensor];
    sb_format_limits storage = sb_limits(eval->spec->dtype);
    sb_format_limits usual = sb_limits(sb_default_accumulator(eval->spec->dtype));
    sb_format_limits declared = sb_limits(standard.accumulator);
    yardstick y = {eval, tensor, truth, sb_limits(truth->dtype)};
    /* Whether errors are random depends on the accumulator, and was decided for the usual one. */
    bool typical = standard.kind == SB_TYPICAL && declared.roundoff <= usual.roundoff;
    y.sizes = standard.kind == SB_EXACT ? NULL : typical ? truth->typical : truth->worst;
    /* Saved tensors were computed in the usual accumulator, however wide the kernel's own is. */
    bool has_saved = eval->spec->op->forward != NULL;
    y.per_size = second_order * sb_larger(declared.roundoff, has_saved ? usual.roundoff : 0);
    y.per_carried = second_order * storage.roundoff;
    if (declared.roundoff > storage.roundoff) {
        y.per_size *= 2;
        y.per_value = declared.roundoff;
    }
    /* The reference of a narrower case adds in double, so it may err as much as such a kernel. */
    if (standard.accumulator == SB_F64 && eval->spec->dtype != SB_F64 && !has_saved) {
        y.per_size *= 2;
    }
    y.underflow = declared.smallest > usual.smallest ? declared.smallest : 0;
    /* An f64 truth has been rounded too. Other outputs may be rounded twice, by way of f32. */
    y.half_step = y.output.roundoff * (truth->dtype == SB_F64 ? 2 : 1 + 0x1p-12);
    if (standard.precision != 0 && standard.kind != SB_EXACT) {
        y.methods = sb_allowance_for(&eval->scale, standard.precision, eval->spec->dtype,
                                     standard.accumulator, typical);
    }
    return y;
}

static inline double error_of(const yardstick *y, double value, double size, double carried) {
    double error = y->per_size * size + y->per_value * fabs(value) + y->methods.error +
                   y->per_carried * carried;
    /* An f64 size can be so small that its error underflows, and must not pass for exact. */
    return sb_choose((error > 0) | (size > 0), error + y->underflow + DBL_TRUE_MIN, error);
}

/* The error allowed before the final rounding. */
static inline double arithmetic_error(const yardstick *y, int64_t index) {
    const sb_truth *truth = y->truth;
    return y->sizes == NULL ? 0
                            : error_of(y, truth->value[index], y->sizes[index],
                                       truth->carried != NULL ? truth->carried[index] : 0);
}

static inline double with_final_rounding(const yardstick *y, double value, double error) {
    double power = sb_f64_from_bits(sb_f64_bits(fabs(value) + error) & 0x7FF0000000000000ULL);
    return error + y->half_step * (power > y->output.smallest ? power : y->output.smallest);
}

double sb_bound(const sb_eval *eval, int tensor, int64_t index, sb_standard standard) {
    if (!sb_is_known(&eval->truth[tensor], index)) {
        return INFINITY;
    }
    yardstick y = yardstick_for(eval, tensor, standard);
    double value = y.truth->value[index];
    if (y.truth->overflows != NULL && y.truth->overflows[index] == SB_UNDETERMINED) {
        return INFINITY;
    }
    if (!isfinite(value)) {
        return 0;
    }
    double error = arithmetic_error(&y, index);
    return error == 0 ? fabs(sb_rounded(value, y.truth->dtype) - value)
                      : with_final_rounding(&y, value, error);
}

static inline double plain_share(const yardstick *y, int64_t index, double got) {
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
    double bound = with_final_rounding(y, value, error);
    if (bound < INFINITY) {
        return fabs(got - value) / bound;
    }
    return isnan(bound) && got != value ? INFINITY : 0;
}

static inline double share_of(const yardstick *y, int64_t index, double got) {
    double share = plain_share(y, index, got);
    if (share <= 1) {
        return share;
    }
    sb_range range = y->truth->overflows != NULL ? y->truth->overflows[index] : SB_IN_RANGE;
    const sb_op *op = y->eval->spec->op;
    bool may_overflow = range == SB_MAY_OVERFLOW || y->methods.may_overflow;
    bool excused = range == SB_UNDETERMINED || (may_overflow && !isfinite(got)) ||
                   (op->also_right != NULL && op->also_right(y->eval, y->tensor, index, got));
    return excused ? 0 : share;
}

double sb_share(const sb_eval *eval, int tensor, int64_t index, double got, sb_standard standard) {
    if (!sb_is_known(&eval->truth[tensor], index)) {
        return 0;
    }
    yardstick y = yardstick_for(eval, tensor, standard);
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
SB_WIDELY_VECTORISED static int64_t find_plain_shares(const yardstick *shared, int64_t first,
                                                      int count, const double *got, double limit,
                                                      double *shares) {
    static const double zeros[BLOCK];
    const yardstick y = *shared;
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
    const double *sizes = y.sizes + first;
    const double *carried = y.truth->carried != NULL ? y.truth->carried + first : zeros;
#pragma omp simd reduction(+ : above)
    for (int i = 0; i < count; i++) {
        double error = error_of(&y, values[i], sizes[i], carried[i]);
        double share = fabs(got[i] - values[i]) / with_final_rounding(&y, values[i], error);
        share = sb_choose((error > 0) & (share <= 1), share, INFINITY);
        shares[i] = sb_choose(got[i] == values[i], 0, share);
        above += shares[i] > limit;
    }
    return above;
}

void sb_shares(const sb_eval *eval, int tensor, const sb_array *got, int64_t first, int count,
               sb_standard standard, double shares[SB_MOST_SHARES]) {
    const yardstick y = yardstick_for(eval, tensor, standard);
    double values[BLOCK];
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

static void compare_block(const yardstick *y, const sb_array *array, int64_t first, int count,
                          sb_comparison *part) {
    double got[BLOCK];
    double shares[BLOCK];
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
static void compare_portion(const yardstick *y, const sb_array *got, int64_t first,
                            sb_comparison *part) {
    const int64_t end = least(first + PORTION, y->truth->count);
    for (int count; (first = sb_next_known(y->truth, first, end)) < end; first += count) {
        const int most = (int)least(BLOCK, end - first);
        count = y->truth->sampled == NULL ? most : 1;
        while (count < most && sb_is_known(y->truth, first + count)) {
            count++;
        }
        compare_block(y, got, first, count, part);
    }
}

sb_comparison sb_compare(const sb_eval *eval, int tensor, const sb_array *got,
                         sb_standard standard) {
    const yardstick y = yardstick_for(eval, tensor, standard);
    sb_comparison all = {.first = -1, .worst = -1};
#pragma omp parallel if (y.truth->count >= SB_PARALLEL_WORK)
    {
        sb_comparison part = {.first = -1, .worst = -1};
#pragma omp for schedule(monotonic : dynamic) nowait
        for (int64_t first = 0; first < y.truth->count; first += PORTION) {
            compare_portion(&y, got, first, &part);
        }
#pragma omp critical
        merge(&all, &part);
    }
    return all;
}
