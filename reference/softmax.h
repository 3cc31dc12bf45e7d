/* One row's softmax, for the ops that are built on it. */
#ifndef SB_REFERENCE_SOFTMAX_H
#define SB_REFERENCE_SOFTMAX_H

#include "reference/estimate.h"
#include "reference/rows.h"

/* What all of an evaluation's rows share. */
typedef struct {
    sb_eval *eval;
    sb_rows rows;
    sb_arithmetic arithmetic;
    sb_format_limits storage;
    size_t scratch_bytes;       /* that sb_softmax_row needs */
    const sb_truth *prefetched; /* if not NULL, each row is about to write a run of this */
} sb_softmax_job;

typedef struct {
    const sb_softmax_job *job;
    int64_t start;
    const double *x;
    const double *exps;       /* exp(x - max) */
    const sb_real *wide_exps; /* the same in an f64 case; otherwise NULL */
    double max;
    sb_real sum, log_sum;   /* NaN in a row with a NaN, a +inf or only -inf */
    double offset;          /* the part of |max| that a kernel need not remove before rounding */
    double error[SB_KINDS]; /* the relative error that all the row's probabilities share */
    double spacing;         /* of the accumulator's values near the sum */
    double absorbed;        /* the part of it from terms too small to change a running sum */
    sb_summing summing;
} sb_softmax;

/* For an op whose first tensor is the logits and whose first parameter is `dims`. */
sb_softmax_job sb_softmax_job_for(sb_eval *eval);
sb_softmax sb_softmax_row(const sb_softmax_job *job, int64_t row, void *scratch);

/* Element `j` of the row. `carried` is the error of rounding it to the case's dtype. */
sb_estimate sb_probability(const sb_softmax *row, int64_t j);
sb_estimate sb_log_probability(const sb_softmax *row, int64_t j);

/* Sets the row's elements of an output to its probabilities. */
void sb_set_probabilities(const sb_softmax *row, sb_truth *truth);

#endif
