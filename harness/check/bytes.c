/* Whether the kernel repeats: the bytes of every output are compared over all runs. */
#include "harness/check/related.h"

#include "harness/check/cause.h"
#include "harness/check/mask.h"
#include "harness/diagnose/varying.h"

#include <inttypes.h>

enum { LISTED_RESULTS = 8 };

void sb_report_variation(sb_job *job, const sb_outcome *outcome, const sb_fixture *related,
                         const sb_explanation *explanation) {
    for (int t = 0; t < SB_MAX_TENSORS && outcome->varied; t++) {
        const sb_array *low = &outcome->low.at[t];
        const sb_array *high = &outcome->high.at[t];
        const sb_array *skip = related ? NULL : &job->unwritten.at[t];
        sb_differences varying = sb_differences_of(low, high, skip);
        if (varying.count == 0) {
            continue;
        }
        sb_text context = {0};
        if (related != NULL) {
            sb_text_add(&context, "with real-valued inputs of ");
            sb_text_add_extent(&context, &related->c.spec);
            sb_text_add(&context, ", ");
        }
        int64_t differing = outcome->runs - outcome->distinct[0].runs;
        sb_finding *finding = sb_new_finding(
            &job->result->findings, SB_NONDETERMINISTIC, sb_job_spec(job)->tensors[t].name,
            "%s%" PRId64 " of %" PRId64 " elements vary; %" PRId64 " of %" PRId64
            " runs differ from the first, with %zu distinct results",
            sb_text_view(&context), varying.count, low->count, differing, outcome->runs,
            outcome->distinct_count);
        sb_text_free(&context);
        sb_show_difference(&finding->first, low, high, varying.first, "another run");
        sb_finding_extent(finding, varying.count, low->count, differing);
        sb_list_results(finding, outcome, LISTED_RESULTS);
        sb_explain_finding(finding, explanation);
        if (related != NULL) {
            sb_finding_from(finding, SB_CHECK_ESCALATION, related);
            sb_finding_set_case(finding, related);
        }
        /* A kernel without the promise may sum in any order, but its mask must follow its seed. */
        finding->declared =
            !(job->plan.promises & SB_RUN_TO_RUN) && !sb_cause_is(explanation, "rng_seed");
        job->troubled |= !finding->declared;
    }
}

sb_status sb_check_bytes(sb_job *job, sb_message *why) {
    const sb_outcome *outcome = &job->outcome;
    if (outcome->runs > 1) {
        sb_note_check(job, SB_CHECK_REPEATS);
    }
    for (int t = 0; t < SB_MAX_TENSORS && outcome->varied; t++) {
        job->varying +=
            sb_differences_of(&outcome->low.at[t], &outcome->high.at[t], &job->unwritten.at[t])
                .count;
    }
    if (job->varying == 0) {
        return SB_OK;
    }
    sb_variation variation = {.trial = job->impl ? &job->trial : NULL,
                              .outcome = outcome,
                              .truth = job->truth,
                              .standard = sb_job_standard(job),
                              .budget = sb_job_budget(job, &job->fixture->c),
                              .mask_varied = sb_mask_varied(sb_job_spec(job), outcome)};
    sb_status status = sb_explain_variation(&variation, &job->variation, why);
    if (status == SB_OK && sb_cause_is(&job->variation, "overread")) {
        sb_suspect_alignment(job, &job->variation);
    }
    sb_report_variation(job, outcome, NULL, &job->variation);
    return status;
}
