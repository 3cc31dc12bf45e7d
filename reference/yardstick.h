/* A standard applied to one output: all that its elements' bounds have in common. Private to the
 * files that compare results with a truth. */
#ifndef SB_REFERENCE_YARDSTICK_H
#define SB_REFERENCE_YARDSTICK_H

#include "reference/truth.h"

#include <math.h>

/* Threads take a portion of an output at a time, and compare it a block at a time. */
enum { SB_PORTION = 1 << 15, SB_BLOCK = SB_MOST_SHARES };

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
    bool stepwise;
    const float *rounding[SB_ROUNDING_ARRAYS]; /* those of the truth's that apply */
} sb_yardstick;

/* Covers the products of errors, which the first-order sizes leave out. */
#define SB_SECOND_ORDER 1.01

sb_yardstick sb_yardstick_for(const sb_eval *eval, int tensor, sb_standard standard);

/* Where in the pool of a tied index this value is, or -1 if the index may not have it. */
static inline int64_t sb_place_among_ties(const sb_truth *truth, int64_t index, double got) {
    const int64_t end = truth->tied.pool != NULL ? truth->tied.end[index] : 0;
    for (int64_t i = end > 0 ? truth->tied.first[index] : 0; i < end; i++) {
        if (truth->tied.pool[i] == got) {
            return i;
        }
    }
    return -1;
}

/* Whether the op accepts this value in the place of the truth. */
static inline bool sb_is_alternative(const sb_yardstick *y, int64_t index, double got) {
    const sb_op *op = y->eval->spec->op;
    return sb_place_among_ties(y->truth, index, got) >= 0 ||
           (op->also_right != NULL && op->also_right(y->eval, y->tensor, index, got)) ||
           (y->stepwise && op->also_stepwise != NULL &&
            op->also_stepwise(y->eval, y->tensor, index, got));
}

/* The entries from `first` on of arrays that may be NULL, for up to a block of elements. */
typedef struct {
    const double *values, *sizes, *carried;
    const float *worst, *lean, *scatter; /* of the steps; the lean is the worst if that is all */
} sb_block_of_truth;

sb_block_of_truth sb_block_at(const sb_yardstick *y, int64_t first);

/* How many known elements follow one another from `first` on, up to a block and before `end`. */
int sb_block_length(const sb_truth *truth, int64_t first, int64_t end);

/* The error allowed before the final rounding. `stored` is that of steps and saved tensors. */
static inline double sb_error_of(const sb_yardstick *y, double value, double size, double stored) {
    double error = y->per_size * size + y->per_value * fabs(value) + y->methods.error + stored;
    /* An f64 size can be so small that its error underflows, and must not pass for exact. */
    return sb_choose((error > 0) | (size > 0), error + y->underflow + DBL_TRUE_MIN, error);
}

static inline double sb_error_in_block(const sb_yardstick *y, const sb_block_of_truth *b, int i) {
    double steps = sb_smaller(b->worst[i], b->lean[i] + SB_DEVIATIONS * (double)b->scatter[i]);
    return sb_error_of(y, b->values[i], b->sizes[i],
                       y->per_carried * b->carried[i] + SB_SECOND_ORDER * steps);
}

static inline double sb_with_final_rounding(const sb_yardstick *y, double value, double error) {
    double power = sb_f64_from_bits(sb_f64_bits(fabs(value) + error) & 0x7FF0000000000000ULL);
    return error + y->half_step * (power > y->output.smallest ? power : y->output.smallest);
}

#endif
