/* Stale results, without a reference. New inputs at the addresses of the old ones have to give the
 * bits that they give anywhere else, and not just the old result. */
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

/* A count, a mask or a constant may well be the same on other inputs. */
static bool holds_measures(const sb_array *array) {
    enum { FEWEST = 4, MOST = 4096 };
    int fractions = 0;
    for (int64_t i = 1; i < array->count && i < MOST; i++) {
        const double value = sb_at(array, i);
        fractions += isfinite(value) && value != rint(value) && value != sb_at(array, i - 1);
    }
    return fractions >= FEWEST;
}

/* An output need not depend on the inputs that can change, or on the order of their values. So this
 * asks that every input has got other values. */
static void report_unmoved(sb_job *job, const sb_fixture *other, const sb_arrays *outputs) {
    const sb_case *c = &job->fixture->c;
    int shown = -1;
    for (int t = c->spec.tensor_count - 1; t >= 0; t--) {
        const sb_array *got = &outputs->at[t];
        if (c->spec.tensors[t].role == SB_INPUT
                ? sb_is_supplied(c, t) && c->supplied->looks[t] < SB_CENTRED
                : !sb_array_same(got, &job->outcome.first.at[t])) {
            return;
        }
        shown = holds_measures(got) ? t : shown;
    }
    if (shown >= 0) {
        const int64_t count = outputs->at[shown].count;
        sb_finding *finding =
            SB_FINDING(job, SB_WRONG, c->spec.tensors[shown].name,
                       "with new values in every input, the output stays as it was");
        sb_finding_extent(finding, count, count, 1);
        sb_finding_from(finding, SB_CHECK_NEW_INPUTS, other);
        sb_set_cause(finding, "stale_state", "");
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
    if (status == SB_OK && !job->troubled) {
        report_unmoved(job, other, &here);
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
