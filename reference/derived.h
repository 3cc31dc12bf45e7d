/* A truth whose error sizes were derived elsewhere, from the steps of a user's reference.
 * python/samebits/_reference/truth.py fills this struct, and docs/bounds.md gives the method. */
#ifndef SB_REFERENCE_DERIVED_H
#define SB_REFERENCE_DERIVED_H

#include "reference/truth.h"

/* The arrays are as in sb_truth, except that every error is absolute. Any but `value` may be NULL.
 * The errors allow for what the inputs are, so they hold whether or not those are random. */
typedef struct {
    int64_t count, pool_count;
    double together, together_in_factor;
    bool has_no_sum;
    const double *value;
    const double *arithmetic; /* in the default accumulator */
    const double *narrow;     /* the same with sums in 16 bits, but in roundoffs of those sums */
    const double *carried;
    const float *rounding[SB_ROUNDING_ARRAYS];
    const float *ties, *carried_ties;
    const uint8_t *overflows;
    const int64_t *first, *end;
    const double *pool;
} sb_derived;

/* Gives an output its truth, as a copy. False if memory ran out, or if the count is not the
 * tensor's. */
bool sb_truth_from_derived(sb_eval *eval, int tensor, const sb_derived *derived);
/* For an op with no reference: gives every output a truth that any value meets. */
bool sb_demand_nothing(sb_eval *eval);

#endif
