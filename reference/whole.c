#include "reference/whole.h"

#include "reference/rows.h"
#include "reference/yardstick.h"

#include <stdlib.h>

/* An honest result fails each test with odds below exp(-21), or 10^-9. */
static const double log_odds = 21;

/* Errors are never quite independent, since a 16-bit input has few distinct values. So an output
 * counts as at most this many independent errors, and no limit comes near what is predicted. */
static const double most_independent = 256;

/* A block of neighbouring elements may be this many times further off than the whole. */
static const double patch_allowance = 5;

/* With e an element's error and y its truth, each of these is summed over the elements. */
enum {
    COUNT,
    TRUTH,   /* y^2 */
    PRODUCT, /* e y */
    ERRORS,  /* e^2 */
    EXCESS,  /* the same, less what a wide kernel cannot help */
    FLOOR,   /* the square of the usual accumulator's bound */
    STEPS,   /* the square of the steps' bound */
    SEEN,    /* 1 if 0 would be wrong for a wide kernel */
    /* These two also count the elements that may be anything, or need not be finite. */
    ALL_TRUTH,  /* y^2 */
    ALL_ERRORS, /* e^2, less the final rounding */
    UNTIED,     /* e^2, less the final rounding and ties; only for a user's reference */
    /* With h the part of e's limit that may be common to all, s the deviation of the rest, and the
     * weight w = 1 / (h^2 + s^2). */
    WEIGHED,               /* 1 if w is finite */
    SQUARES,               /* w e^2 */
    OUTWARD,               /* 1 if e has the sign of y */
    FINAL,                 /* w |y| times the part of h that is for the final rounding */
    NEAREST,               /* w y times the error of rounding y to the nearest */
    BY_VALUE,              /* w e y, then w h |y|, (w s y)^2 and w y^2 */
    BY_ONE = BY_VALUE + 4, /* the same with 1 for y */
    SUMS = BY_ONE + 4
};

typedef struct {
    double at[SUMS];
    double outlier_share;
    int64_t outlier;
    double patch; /* the largest EXCESS of a block that is far off its own truth */
} sums;

typedef struct {
    sb_yardstick held;  /* the standard */
    sb_yardstick plain; /* that of a stepwise kernel on random inputs, with nothing declared */
    double unit;        /* scales values, so that their squares stay in range */
    double per_floor;   /* turns an error size into that of a truth that rounding may hide */
    bool tested;
    bool derived;      /* the truth comes from a user's reference */
    bool alternatives; /* elements that the op accepts in the place of the truth are left out */
} standards;

/* A block of a result. An element that does not count has 0 in each array. */
typedef struct {
    int64_t first;
    int count;
    double counts[SB_BLOCK], values[SB_BLOCK], errors[SB_BLOCK];
} block;

/* What `carried` comes to. */
static inline void find_carry(const sb_yardstick *y, const block *b, double *lean,
                              double *scatter) {
    const double *carried = sb_block_at(y, b->first).carried;
    const float *const *rounding = y->rounding;
    if (rounding[SB_CARRIED_LEAN] == NULL) {
#pragma omp simd
        for (int i = 0; i < b->count; i++) {
            lean[i] = y->per_carried * carried[i];
            scatter[i] = 0;
        }
        return;
    }
#pragma omp simd
    for (int i = 0; i < b->count; i++) {
        lean[i] = sb_smaller(y->per_carried * carried[i],
                             SB_SECOND_ORDER * rounding[SB_CARRIED_LEAN][b->first + i]);
        scatter[i] = rounding[SB_CARRIED_SCATTER][b->first + i];
    }
}

/* On entry the block holds the result in `errors`, and the truth in `values`. */
SB_WIDELY_VECTORISED static void find_errors(const standards *s, block *b, double *to) {
    static const uint8_t in_range[SB_BLOCK];
    const sb_yardstick y = s->plain;
    const double unit = s->unit;
    const uint8_t *ranges = y.truth->overflows != NULL ? y.truth->overflows + b->first : in_range;
#pragma omp simd
    for (int i = 0; i < b->count; i++) {
        b->counts[i] = ranges[i] != SB_UNDETERMINED;
    }
    /* An 8-bit float may saturate, which says no more than an infinity does. */
    for (int i = 0; sb_dtype_is_fp8(y.truth->dtype) && i < b->count; i++) {
        b->errors[i] = fabs(b->values[i]) > y.output.largest ? INFINITY : b->errors[i];
    }
    double count = 0, squares = 0, errors = 0;
#pragma omp simd reduction(+ : count, squares, errors)
    for (int i = 0; i < b->count; i++) {
        double e = b->errors[i] - b->values[i];
        double value = sb_choose(fabs(b->values[i]) < y.output.largest, b->values[i], 0);
        double off = sb_choose(fabs(e) < INFINITY, fabs(e), fabs(value));
        off = unit * sb_larger(0, off - sb_with_final_rounding(&y, value, 0));
        squares += (unit * value) * (unit * value);
        errors += off * off;
        bool counts = (b->counts[i] > 0) & (fabs(e) < INFINITY);
        b->values[i] = sb_choose(counts, b->values[i], 0);
        b->errors[i] = sb_choose(counts, e, 0);
        count += b->counts[i] = sb_choose(counts, 1, 0);
    }
    to[COUNT] += count;
    to[ALL_TRUTH] += squares;
    to[ALL_ERRORS] += errors;
}

SB_WIDELY_VECTORISED static void add_distances(const standards *s, const block *b, sums *to) {
    const sb_yardstick y = s->plain;
    const sb_block_of_truth truth = sb_block_at(&y, b->first);
    const double unit = s->unit;
    const double per_floor = s->per_floor;
    const double negligible = y.truth->natural > 0 ? SB_FARTHEST * y.truth->natural : INFINITY;
    double lean[SB_BLOCK];
    double scatter[SB_BLOCK];
    find_carry(&y, b, lean, scatter);
    for (int i = 0; y.truth->ties != NULL && i < b->count; i++) {
        lean[i] += y.truth->ties[b->first + i];
    }
    double squares = 0, product = 0, errors = 0, excess = 0, floor = 0, steps = 0, seen = 0;
#pragma omp simd reduction(+ : squares, product, errors, excess, floor, steps, seen)
    for (int i = 0; i < b->count; i++) {
        bool counts = b->counts[i] > 0;
        double size = fabs(b->values[i]);
        bool cancels = size < sb_smaller(per_floor * truth.sizes[i], negligible);
        double excused = sb_with_final_rounding(&y, size, lean[i] + 3 * scatter[i]) +
                         sb_choose(cancels, negligible, 0);
        double beyond = sb_choose(counts, unit * sb_larger(0, fabs(b->errors[i]) - excused), 0);
        double arithmetic = sb_choose(counts, unit * y.per_size * truth.sizes[i], 0);
        double stepped =
            sb_choose(counts, unit * (truth.lean[i] + 3 * (double)truth.scatter[i] + lean[i]), 0);
        double value = unit * b->values[i];
        double e = unit * b->errors[i];
        squares += value * value;
        product += e * value;
        errors += e * e;
        excess += beyond * beyond;
        floor += arithmetic * arithmetic;
        steps += stepped * stepped;
        seen += sb_choose(size > excused, 1, 0);
    }
    const double found[] = {0, squares, product, errors, excess, floor, steps, seen};
    for (int k = TRUTH; k <= SEEN; k++) {
        to->at[k] += found[k];
    }
    const double farthest = patch_allowance * SB_FARTHEST;
    to->patch = excess > farthest * farthest * squares ? fmax(to->patch, excess) : to->patch;
}

static void add_untied(const standards *s, const block *b, sums *to) {
    const float *ties = s->plain.truth->ties;
    const float *carried = s->plain.truth->carried_ties;
    for (int i = 0; i < b->count; i++) {
        const double tied = (ties != NULL ? ties[b->first + i] : 0.0) +
                            (carried != NULL ? carried[b->first + i] : 0.0);
        const double excused = sb_with_final_rounding(&s->plain, b->values[i], tied);
        const double beyond = s->unit * fmax(0, fabs(b->errors[i]) - excused);
        to->at[UNTIED] += beyond * beyond;
    }
}

/* Adds the four sums of a test of the errors' part along `direction`. */
static inline void add_along(const block *b, const double *direction, const double *weights,
                             const double *common, const double *deviations, double *to) {
    double along = 0, most = 0, variance = 0, norm = 0;
#pragma omp simd reduction(+ : along, most, variance, norm)
    for (int i = 0; i < b->count; i++) {
        double weight = weights[i] * direction[i];
        along += weight * b->errors[i];
        most += fabs(weight) * common[i];
        variance += (weight * deviations[i]) * (weight * deviations[i]);
        norm += weight * direction[i];
    }
    to[0] += along;
    to[1] += most;
    to[2] += variance;
    to[3] += norm;
}

static inline void add_final_roundings(const sb_yardstick *y, const block *b, const double *weights,
                                       double *to) {
    double outward = 0, final = 0, nearest = 0;
#pragma omp simd reduction(+ : outward, final, nearest)
    for (int i = 0; i < b->count; i++) {
        const double value = b->values[i];
        const double half_step = sb_with_final_rounding(y, value, 0);
        /* Adding and subtracting this rounds a value to the output's spacing. */
        const double shifter = 0x3p52 * y->output.roundoff * (half_step / y->half_step);
        outward += sb_choose(b->errors[i] * value > 0, 1, 0);
        final += weights[i] * fabs(value) * half_step;
        nearest += weights[i] * value * (((value + shifter) - shifter) - value);
    }
    to[OUTWARD] += outward;
    to[FINAL] += final;
    to[NEAREST] += nearest;
}

SB_WIDELY_VECTORISED static void add_tests(const sb_yardstick *shared, const block *b, sums *to) {
    const sb_yardstick y = *shared;
    const sb_block_of_truth truth = sb_block_at(&y, b->first);
    double common[SB_BLOCK], deviations[SB_BLOCK], weights[SB_BLOCK], shares[SB_BLOCK];
    find_carry(&y, b, common, deviations);
    double weighed = 0, squares = 0, largest = 0;
#pragma omp simd reduction(+ : weighed, squares) reduction(max : largest)
    for (int i = 0; i < b->count; i++) {
        double lean = common[i] + SB_SECOND_ORDER * sb_smaller(truth.worst[i], truth.lean[i]);
        double h = sb_with_final_rounding(&y, b->values[i],
                                          sb_error_of(&y, b->values[i], truth.sizes[i], lean));
        double variance =
            deviations[i] * deviations[i] + (double)truth.scatter[i] * truth.scatter[i];
        bool counts = (b->counts[i] > 0) & (h * h + variance < INFINITY);
        common[i] = sb_choose(counts, h, 1);
        deviations[i] = sb_choose(counts, sqrt(variance), 0);
        weights[i] = sb_choose(counts, 1 / (h * h + variance), 0);
        shares[i] = sb_choose(counts, fabs(b->errors[i]) / (h + SB_DEVIATIONS * deviations[i]), 0);
        weighed += sb_choose(counts, 1, 0);
        squares += weights[i] * b->errors[i] * b->errors[i];
        largest = sb_larger(largest, shares[i]);
    }
    to->at[WEIGHED] += weighed;
    to->at[SQUARES] += squares;
    add_along(b, b->values, weights, common, deviations, to->at + BY_VALUE);
    add_along(b, b->counts, weights, common, deviations, to->at + BY_ONE);
    if (y.truth->together_in_factor > 0) {
        add_final_roundings(&y, b, weights, to->at);
    }
    for (int i = 0; largest > to->outlier_share && i < b->count; i++) {
        if (shares[i] == largest) {
            to->outlier_share = largest;
            to->outlier = b->first + i;
        }
    }
}

static void add_portion(const standards *s, const sb_array *got, int64_t first, sums *to) {
    const sb_truth *truth = s->held.truth;
    const int64_t end = first + SB_PORTION < truth->count ? first + SB_PORTION : truth->count;
    block b;
    for (; (first = sb_next_known(truth, first, end)) < end; first += b.count) {
        b.first = first;
        b.count = sb_block_length(truth, first, end);
        sb_array_read(got, first, 1, b.count, b.errors);
        memcpy(b.values, truth->value + first, (size_t)b.count * sizeof *b.values);
        for (int i = 0; s->alternatives && i < b.count; i++) {
            b.values[i] = sb_is_alternative(&s->held, first + i, b.errors[i]) ? NAN : b.values[i];
        }
        find_errors(s, &b, to->at);
        add_distances(s, &b, to);
        if (s->derived) {
            add_untied(s, &b, to);
        }
        if (s->tested) {
            add_tests(&s->held, &b, to);
        }
    }
}

static sums sums_of(const standards *s, const sb_array *got) {
    sums all = {0};
#pragma omp parallel if (s->held.truth->count >= SB_PARALLEL_WORK)
    {
        sums part = {0};
#pragma omp for schedule(monotonic : dynamic) nowait
        for (int64_t first = 0; first < s->held.truth->count; first += SB_PORTION) {
            add_portion(s, got, first, &part);
        }
#pragma omp critical
        {
            for (int k = 0; k < SUMS; k++) {
                all.at[k] += part.at[k];
            }
            all.patch = fmax(all.patch, part.patch);
            if (part.outlier_share > all.outlier_share ||
                (part.outlier_share == all.outlier_share && part.outlier < all.outlier)) {
                all.outlier_share = part.outlier_share;
                all.outlier = part.outlier;
            }
        }
    }
    return all;
}

static bool has_centred_operands(const sb_eval *eval) {
    return sb_is_centred(&eval->scale.left) && sb_is_centred(&eval->scale.right);
}

/* An operand's mean gives the other's rounding errors to every sum that it is in. */
static double independent_errors(const sb_eval *eval, double together, double count) {
    bool shared = eval->spec->op->scale != NULL && !has_centred_operands(eval);
    return shared ? 1 : fmax(1, fmin(count / fmax(together, 1), most_independent));
}

/* `unused` is a part of the limit that this result has no claim to. */
static double share_along(const double *along, double together, double unused) {
    double limit = along[1] - unused + sqrt(2 * (log_odds + 1) * along[2] * together);
    return limit > 0 ? fabs(along[0]) / limit : 0;
}

/* The final roundings count as if all went one way. But errors that are hardly ever away from 0 do
 * not come from rounding to the nearest, beyond what that does to the truth itself. */
static double unused_rounding(const double *at) {
    const bool is_inward = at[WEIGHED] >= 4 * most_independent &&
                           at[OUTWARD] <= at[WEIGHED] / most_independent && at[BY_VALUE] < 0;
    return is_inward ? fmax(0, at[FINAL] - fabs(at[NEAREST])) : 0;
}

static void apply_tests(const sb_yardstick *y, const sums *s, sb_whole *whole) {
    const double count = s->at[WEIGHED];
    const double independent = independent_errors(y->eval, y->truth->together, count);
    const double own = y->truth->together_in_factor;
    const double in_factor = own > 0 ? independent_errors(y->eval, own, count) : independent;
    /* Laurent and Massart's bound on the tail of a chi-squared variable. */
    const double limit = 1 + 2 * sqrt(log_odds / independent) + 2 * log_odds / independent;
    whole->tested = true;
    whole->shares[SB_MEAN_SQUARE] = sqrt(s->at[SQUARES] / count / limit);
    whole->shares[SB_FACTOR] =
        share_along(s->at + BY_VALUE, count / in_factor, unused_rounding(s->at));
    whole->shares[SB_OFFSET] = share_along(s->at + BY_ONE, count / independent, 0);
    whole->shares[SB_OUTLIER] = s->outlier_share;
    whole->outlier = s->outlier_share > 0 ? s->outlier : whole->outlier;
    whole->factor = 1 + s->at[BY_VALUE] / s->at[BY_VALUE + 3];
    whole->offset = s->at[BY_ONE] / s->at[BY_ONE + 3];
}

/* However coarse a method, its errors are noise, and do not follow the values closely. Only sums of
 * one sign can lose or gain a common factor, by stalling, and that factor is positive. */
static bool is_rescaled(const sb_eval *eval, const double *at) {
    enum { FEWEST = 16 };
    const double factor = 1 + at[PRODUCT] / at[TRUTH];
    const double followed = at[PRODUCT] * at[PRODUCT] / at[TRUTH];
    const bool may_stall = eval->spec->op->scale == NULL || !has_centred_operands(eval);
    return at[COUNT] >= FEWEST && followed > 0.99 * at[ERRORS] &&
           followed > 4 * (at[STEPS] + at[FLOOR]) && (factor <= 0 || !may_stall);
}

/* A few rows that are far off hardly move the norm of a large output, so each block counts too. */
static double distance_of(const sums *s) {
    if (s->at[EXCESS] == 0) {
        return 0;
    }
    const double patch = s->patch * s->at[COUNT] / SB_BLOCK / (patch_allowance * patch_allowance);
    return fmin(sqrt(fmax(s->at[EXCESS], patch) / s->at[TRUTH]), FLT_MAX);
}

/* Only an f64 has squares that a double cannot hold. */
static double unit_of(const sb_truth *truth) {
    const int64_t end = truth->dtype == SB_F64 ? truth->count : 0;
    double largest = 0;
    for (int64_t i = 0; (i = sb_next_known(truth, i, end)) < end; i++) {
        largest = isfinite(truth->value[i]) ? sb_larger(largest, fabs(truth->value[i])) : largest;
    }
    return largest > 0 ? 1 / fmin(fmax(largest, 0x1p-1000), 0x1p1000) : 1;
}

/* A truth that is far below one rounding is 0 for all purposes, and so is a right result. But a
 * derived bound grows with each of many steps, and can dwarf a truth that is not small at all. */
static bool is_zero(const standards *s, const double *at) {
    const double noise = 0x1p-30 * s->unit;
    return at[ALL_TRUTH] <= 0x1p-20 * at[FLOOR] &&
           (!s->derived || at[ALL_TRUTH] <= noise * noise * at[COUNT]);
}

static sb_whole compare(const standards *s, const sb_array *got, sb_bound_kind kind) {
    const sb_truth *truth = s->held.truth;
    const sums all = sums_of(s, got);
    sb_whole whole = {.judged = (int64_t)all.at[COUNT],
                      .outlier = sb_next_known(truth, 0, truth->count),
                      .factor = 1};
    if (all.at[WEIGHED] > 0) {
        apply_tests(&s->held, &all, &whole);
    }
    whole.distance = distance_of(&all);
    const bool off = all.at[ALL_ERRORS] > SB_FARTHEST * SB_FARTHEST * all.at[ALL_TRUTH];
    whole.excused = off || (all.at[SEEN] == 0 && all.at[COUNT] > 0);
    whole.off = off && !is_zero(s, all.at);
    whole.astray = whole.off && all.at[UNTIED] > SB_FARTHEST * SB_FARTHEST * all.at[ALL_TRUTH];
    whole.blind = whole.off && all.at[SEEN] == 0;
    whole.rescaled =
        whole.distance > SB_FARTHEST && kind == SB_TYPICAL && is_rescaled(s->held.eval, all.at);
    whole.factor = whole.rescaled ? 1 + all.at[PRODUCT] / all.at[TRUTH] : whole.factor;
    return whole;
}

/* Tied elements may come in any order, but each only once. Gives a second use of one, or -1. Such a
 * use has another truth than the first, unless the reference itself repeats its indices. */
static int64_t find_repeated_index(const sb_truth *truth, const sb_array *got) {
    int64_t *takers = calloc((size_t)truth->tied.count + 1, sizeof *takers); /* each plus 1 */
    int64_t found = -1;
    for (int64_t i = 0; takers != NULL && found < 0 && i < truth->count; i++) {
        const int64_t place = sb_place_among_ties(truth, i, sb_at(got, i));
        if (place >= 0 && (truth->overflows == NULL || truth->overflows[i] != SB_UNDETERMINED)) {
            found = takers[place] && truth->value[takers[place] - 1] != truth->value[i] ? i : -1;
            takers[place] = i + 1;
        }
    }
    free(takers);
    return found;
}

sb_whole sb_compare_whole(const sb_eval *eval, int tensor, const sb_array *got,
                          sb_standard standard) {
    const sb_standard plain = {sb_default_accumulator(eval->spec->dtype), SB_TYPICAL, 0, true};
    standards s = {sb_yardstick_for(eval, tensor, standard), sb_yardstick_for(eval, tensor, plain)};
    if (s.held.truth->tied.pool != NULL) {
        const int64_t repeated = find_repeated_index(s.held.truth, got);
        return (sb_whole){
            .factor = 1, .outlier = repeated < 0 ? 0 : repeated, .repeated = repeated >= 0};
    }
    if (s.held.sizes == NULL) {
        return (sb_whole){.factor = 1};
    }
    s.unit = unit_of(s.held.truth);
    s.derived = sb_is_user_op(eval->spec->op);
    /* The bound of a very long sum can exceed it, though its terms do not cancel. */
    const double length = (double)sb_spec_size(eval->spec) / (double)s.held.truth->count;
    s.per_floor = s.plain.per_size / fmax(1, length / 0x1p16);
    s.tested = s.held.rounding[SB_STEPS_LEAN] != NULL || s.held.rounding[SB_CARRIED_LEAN] != NULL;
    const sb_whole whole = compare(&s, got, standard.kind);
    /* Asking the op about each element is slow, and seldom needed. */
    const sb_op *op = eval->spec->op;
    s.alternatives = (op->also_right != NULL || op->also_stepwise != NULL) &&
                     (sb_whole_is_wrong(&whole) || whole.distance > SB_FARTHEST || whole.excused);
    sb_whole rest = s.alternatives ? compare(&s, got, standard.kind) : whole;
    rest.excused |= whole.excused;
    return rest;
}

bool sb_whole_is_wrong(const sb_whole *whole) {
    bool wrong = whole->rescaled || whole->repeated;
    for (int k = 0; k < SB_WHOLE_TESTS; k++) {
        wrong |= whole->shares[k] > 1;
    }
    return wrong;
}

/* Most bounds refuse a wrong factor within a few elements, which spares a pass over all of them. */
static bool is_refused_early(const sb_eval *eval, int tensor, double factor, sb_standard standard) {
    const sb_truth *truth = &eval->truth[tensor];
    const int64_t step = truth->count / SB_BLOCK | 1;
    for (int64_t i = 0; (i = sb_next_known(truth, i, truth->count)) < truth->count; i += step) {
        const double got = sb_rounded(factor * truth->value[i], truth->dtype);
        if (isfinite(truth->value[i]) && sb_share(eval, tensor, i, got, standard) > 1) {
            return true;
        }
    }
    return false;
}

static bool passes_times(const sb_eval *eval, int tensor, double factor, sb_array *scaled,
                         sb_standard standard) {
    const sb_truth *truth = &eval->truth[tensor];
    for (int64_t i = 0; (i = sb_next_known(truth, i, truth->count)) < truth->count; i++) {
        sb_put(scaled, i, isfinite(truth->value[i]) ? factor * truth->value[i] : truth->value[i]);
    }
    if (sb_compare(eval, tensor, scaled, standard).wrong > 0) {
        return false;
    }
    const sb_whole whole = sb_compare_whole(eval, tensor, scaled, standard);
    return whole.off && whole.distance <= SB_FARTHEST && !sb_whole_is_wrong(&whole);
}

bool sb_passes_wrong_factor(const sb_eval *eval, int tensor, const sb_array *like,
                            sb_standard standard) {
    static const double factors[] = {1.1, 0.9, 0, -1};
    sb_array scaled = {0};
    bool passes = false;
    for (size_t k = 0; k < sizeof factors / sizeof *factors && !passes; k++) {
        if (sb_dtype_is_float(like->dtype) &&
            !is_refused_early(eval, tensor, factors[k], standard)) {
            passes = (scaled.data == NULL && !sb_array_copy(&scaled, like)) ||
                     passes_times(eval, tensor, factors[k], &scaled, standard);
        }
    }
    sb_array_free(&scaled);
    return passes;
}
