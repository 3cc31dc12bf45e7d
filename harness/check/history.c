/* Stale results, without a reference. New inputs at the addresses of the old ones have to give the
 * bits that they give anywhere else. */
#include "harness/check/checks.h"

#include "harness/case/supplied.h"

#include <inttypes.h>

static sb_status derive_other(const sb_fixture *parent, sb_fixture *derived, int64_t unused) {
    (void)unused;
    const bool copied = sb_case_copy(&derived->c, &parent->c);
    derived->c.spec.seed++;
    return copied ? SB_OK : SB_OUT_OF_MEMORY;
}

static void report_stale(sb_job *job, const sb_fixture *other, const sb_arrays *here,
                         const sb_arrays *elsewhere) {
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        const sb_array *got = &here->at[t];
        const sb_differences changed = sb_differences_of(got, &elsewhere->at[t], NULL);
        if (changed.count == 0) {
            continue;
        }
        sb_finding *finding =
            SB_FINDING(job, SB_WRONG, sb_job_spec(job)->tensors[t].name,
                       "with new values at the addresses of the old ones, %" PRId64 " of %" PRId64
                       " elements differ",
                       changed.count, got->count);
        sb_show_difference(&finding->first, got, &elsewhere->at[t], changed.first,
                           "at other addresses");
        sb_finding_extent(finding, changed.count, got->count, 1);
        sb_finding_from(finding, SB_CHECK_NEW_INPUTS, other);
        sb_set_cause(finding, "stale_state", "the result depends on an earlier call");
    }
}

sb_status sb_check_history(sb_job *job, sb_message *why) {
    const sb_case *c = &job->fixture->c;
    if (sb_has_reference(c) || !sb_any_input_can_change(c) || job->outcome.varied ||
        !(job->plan.promises & SB_RUN_TO_RUN)) {
        return SB_UNSUPPORTED;
    }
    sb_fixture *other;
    sb_arrays here = {0};
    sb_arrays elsewhere = {0};
    sb_status status =
        sb_fixture_derive(job->fixture, "other inputs", derive_other, 0, &other, why);
    if (status != SB_OK) {
        return status;
    }
    /* A kernel may remember only its latest call. */
    status = sb_trial_finish(&job->trial, sb_trial_warm(&job->trial, why), why);
    status = status == SB_OK ? sb_trial_load(&job->trial, &other->inputs, UINT32_MAX, why) : status;
    status = status == SB_OK ? sb_trial_once(&job->trial, sb_baseline, &here, why) : status;
    status = status == SB_OK ? sb_run_once(job->impl, other, &elsewhere, why) : status;
    if (status == SB_OK) {
        sb_note_check(job, SB_CHECK_NEW_INPUTS);
        report_stale(job, other, &here, &elsewhere);
    }
    sb_arrays_free(&here);
    sb_arrays_free(&elsewhere);
    sb_message unrestored;
    if (!job->trial.ctx->lost &&
        sb_trial_load(&job->trial, &job->fixture->inputs, UINT32_MAX, &unrestored) != SB_OK) {
        *why = unrestored;
        return SB_OUT_OF_MEMORY;
    }
    return status;
}
