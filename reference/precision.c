#include "reference/precision.h"

_Static_assert(SB_DTYPE_COUNT <= 32, "a set of dtypes fits in 32 bits");

sb_precision sb_precision_of(const sb_spec *spec) {
    uint32_t of_any = 0; /* bit d is set if some tensor has dtype d */
    uint32_t of_inputs = 0;
    for (int t = 0; t < spec->tensor_count; t++) {
        const uint32_t bit = (uint32_t)(spec->facts[t].absent_without == NULL)
                             << spec->tensors[t].dtype;
        of_any |= bit;
        of_inputs |= spec->tensors[t].role == SB_INPUT ? bit : 0;
    }
    if (sb_dtype_is_fp8(spec->dtype)) {
        of_any |= 1U << sb_computed_in(spec->dtype);
    }
    const sb_dtype accumulator = sb_default_accumulator(spec->dtype);
    sb_precision p = {SB_F64, sb_limits(SB_F64), .finest_input = 1,
                      .has_f64 = accumulator == SB_F64 || of_any >> SB_F64 & 1};
    for (int d = 0; d < SB_DTYPE_COUNT; d++) {
        if (!(of_any >> d & 1) || !sb_dtype_is_float((sb_dtype)d)) {
            continue;
        }
        const sb_format_limits own = sb_limits((sb_dtype)d);
        if (!sb_dtype_is_fp8((sb_dtype)d)) {
            p.step_dtype = own.roundoff > p.step.roundoff ? (sb_dtype)d : p.step_dtype;
            p.step = (sb_format_limits){sb_larger(p.step.roundoff, own.roundoff),
                                        sb_larger(p.step.smallest, own.smallest),
                                        sb_smaller(p.step.largest, own.largest)};
        }
        if (of_inputs >> d & 1) {
            p.finest_input = sb_smaller(p.finest_input, own.roundoff);
            p.coarsest_input = sb_larger(p.coarsest_input, own.roundoff);
        }
    }
    p.has_steps = p.step.roundoff > sb_limits(accumulator).roundoff;
    return p;
}
