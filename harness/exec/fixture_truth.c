/* A fixture's truth: whole, or from samples if that would take too much memory. */
#include "harness/exec/capacity.h"
#include "harness/exec/sample.h"

static sb_status evaluate_whole(sb_eval *eval, sb_message *why) {
    sb_status status = sb_need_host_memory(sb_truth_bytes(eval->spec), "the reference", why);
    return status != SB_OK || sb_evaluate(eval) ? status : sb_no_truth(eval->spec, why);
}

/* For a large case. Half of the free memory is left for the kernels and the related cases. */
static bool whole_fits(const sb_spec *spec) {
    sb_message ignored;
    return sb_output_elements(spec) <= sb_sampling_threshold() &&
           sb_need_host_memory(2 * sb_truth_bytes(spec), "", &ignored) == SB_OK;
}

sb_status sb_fixture_evaluate(sb_fixture *fixture, sb_message *why) {
    fixture->eval = (sb_eval){.spec = &fixture->c.spec, .inputs = fixture->inputs.at};
    bool sampled =
        sb_is_large(fixture) && (fixture->samples_suffice || !whole_fits(&fixture->c.spec));
    sb_fixture_stop_clock(fixture, true);
    sb_status status =
        sampled ? sb_sample_truth(fixture, why) : evaluate_whole(&fixture->eval, why);
    sb_fixture_stop_clock(fixture, false);
    if (status != SB_OK) {
        sb_eval_free(&fixture->eval);
    }
    fixture->has_truth = status == SB_OK;
    return status;
}

sb_status sb_fixture_truth(sb_fixture *fixture, const sb_eval **truth, sb_message *why) {
    sb_fixture_unlock_if_large(fixture);
    sb_status status = fixture->has_truth ? SB_OK : sb_fixture_evaluate(fixture, why);
    if (status == SB_OK) {
        *truth = &fixture->eval;
    }
    return status;
}
