#include "harness/check/truth.h"

#include "harness/case/inputs.h"
#include "harness/exec/tiles.h"
#include "reference/steps.h"

sb_status sb_truth_for(sb_fixture *fixture, const sb_arrays *low, const sb_arrays *high,
                       sb_standard standard, const sb_eval **truth, sb_message *why) {
    sb_status status = sb_fixture_truth(fixture, truth, why);
    return status == SB_OK && (*truth)->is_sampled
               ? sb_judge_tiles(fixture, &(sb_large_outputs){low, high, standard}, why)
               : status;
}

static bool is_coarser(sb_dtype a, sb_dtype b) {
    return sb_limits(a).roundoff > sb_limits(b).roundoff;
}

sb_standard sb_standard_at(sb_grade grade, const sb_plan *plan, const sb_spec *spec,
                           sb_bound_kind kind) {
    const sb_dtype usual = sb_default_accumulator(spec->dtype);
    sb_standard standard = {plan->accumulator, kind, plan->precision,
                            grade != SB_WIDE_GRADE && sb_has_steps(spec)};
    if (grade == SB_NARROW_GRADE) {
        const sb_dtype narrow = sb_computed_in(spec->dtype);
        bool coarser = is_coarser(narrow, plan->accumulator) && sb_has_steps(spec);
        standard.accumulator = coarser ? narrow : plan->accumulator;
        return standard;
    }
    standard.accumulator = is_coarser(plan->accumulator, usual) ? usual : plan->accumulator;
    standard.precision &= ~(uint32_t)SB_REDUCED_SUMS;
    /* In a 16-bit case, most of a transform's allowance is for keeping its results in 16 bits. */
    if (grade == SB_WIDE_GRADE && sb_has_steps(spec)) {
        standard.precision &= ~(uint32_t)(SB_FFT | SB_WINOGRAD);
    }
    return standard;
}

sb_standard sb_standard_of(const sb_plan *plan, const sb_case *c, sb_bound_kind kind) {
    return (plan->promises | c->require) & SB_WIDE
               ? sb_standard_at(SB_WIDE_GRADE, plan, &c->spec, kind)
               : (sb_standard){plan->accumulator, kind, plan->precision, sb_has_steps(&c->spec)};
}

sb_standard sb_job_standard(const sb_job *job) {
    const sb_case *c = &job->fixture->c;
    return sb_standard_of(&job->plan, c, sb_inputs_are_random(c) ? SB_TYPICAL : SB_WORST_CASE);
}

bool sb_outputs_are_right(const sb_eval *truth, const sb_arrays *outputs, sb_standard standard) {
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        if (outputs->at[t].data != NULL && sb_compare(truth, t, &outputs->at[t], standard).wrong) {
            return false;
        }
    }
    return true;
}
