/* Which dtype each rounding in a bound belongs to. An op's tensors need not share one.
 *
 * - An output is rounded to its own dtype, and so is a saved result that a gradient reads.
 * - An input is exact in its own dtype. It is rounded only if the accumulator is coarser.
 * - The default accumulator follows from the case's dtype. Saved statistics are kept in it.
 * - A step inside the op may be rounded to the dtype of any of its floating-point tensors, so the
 *   coarsest of them counts. Nothing is computed in an 8-bit float: such a tensor has no say, and
 *   such a case's dtype counts as bf16. */
#ifndef SB_REFERENCE_PRECISION_H
#define SB_REFERENCE_PRECISION_H

#include "reference/format.h"
#include "reference/op.h"

typedef struct {
    sb_dtype step_dtype;
    /* That dtype's roundoff, with the range that all the tensors' dtypes have in common. */
    sb_format_limits step;
    double finest_input, coarsest_input; /* the roundoffs of those inputs' dtypes */
    bool has_steps; /* a step is coarser than the default accumulator, and so widens the bounds */
    bool has_f64;   /* so double is not wide enough for the reference */
} sb_precision;

sb_precision sb_precision_of(const sb_spec *spec);

static inline bool sb_has_steps(const sb_spec *spec) {
    return sb_precision_of(spec).has_steps;
}

#endif
