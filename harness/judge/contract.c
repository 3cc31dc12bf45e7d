/* The dropout contract: what any generator must do, beyond the values under its own mask. */
#include "harness/judge/checks.h"

#include "harness/judge/mask.h"

#include <inttypes.h>

/* A generator that errs on one word in 2^25, as a test of curand_uniform against 1 does, survives
 * 2^28 draws 3 times in 10,000. Only a case of LARGE elements or more makes that many, since each
 * seed needs a plan of its own. */
enum { FEW_SEEDS = 4, LARGE = 1 << 20, GPU_DRAWS = 1 << 28, HOST_DRAWS = 1 << 24 };

void sb_report_mask(sb_job *job, sb_explanation tested) {
    if (!sb_cause_is(&tested, "unknown")) {
        cJSON *finding = SB_FINDING(job, "wrong", sb_job_spec(job)->op->randomness->mask,
                                    "the mask breaks the dropout contract");
        sb_set_string(finding, "check", "dropout_contract");
        sb_finding_explain(finding, &tested);
    }
}

static sb_status test_generator(sb_job *job, sb_message *why) {
    const sb_spec *spec = sb_job_spec(job);
    double keep_rate = 1 - sb_drop_rate(spec);
    sb_explanation found = sb_test_mask(&job->mask, keep_rate);
    sb_status status = SB_OK;
    if (sb_cause_is(&found, "unknown")) {
        sb_array other = {0};
        status = sb_recover_mask(job, 1, &other, why);
        found = status == SB_OK ? sb_test_two_seeds(&job->mask, &other, keep_rate) : found;
        sb_array_free(&other);
    }
    sb_report_mask(job, found);
    sb_set_int(job->result, "draws", (status == SB_OK ? 2 : 1) * job->mask.count);
    return status;
}

static sb_status judge_seed(sb_job *job, uint64_t seed, sb_message *why) {
    sb_arrays outputs = {0};
    sb_message context;
    sb_say(&context, SB_OK, "with seed %" PRIu64 ", ", seed);
    sb_explanation endpoint = sb_explanation_of(
        "rng_endpoint", "at p = %g the draws must not matter", sb_drop_rate(sb_job_spec(job)));
    sb_related_outputs related = {job->fixture,       &outputs,     SB_WORST_CASE,
                                  "dropout_contract", context.text, &endpoint};
    sb_status status = sb_trial_read(&job->trial, false, &outputs, why);
    status = status == SB_OK ? sb_check_related(job, &related, why) : status;
    sb_arrays_free(&outputs);
    return status;
}

/* The result must be the first run's whatever the seed, so only a run with another hash is read. */
static sb_status try_fresh_seeds(sb_job *job, sb_message *why) {
    int64_t size = sb_fixture_size(job->fixture);
    int64_t wanted = job->subject->module->api->device == SB_CUDA ? GPU_DRAWS : HOST_DRAWS;
    int64_t seeds = size >= LARGE ? (wanted + size - 1) / size : FEW_SEEDS;
    seeds = job->subject->module->scalar ? 1 : seeds;
    int64_t draws = size;
    sb_status status = SB_OK;
    for (int64_t i = 1; i <= seeds && status == SB_OK && !job->troubled; i++) {
        uint64_t seed = sb_mix(sb_job_spec(job)->seed, (uint64_t)i);
        sb_tally tally;
        status = sb_trial_reseed(&job->trial, seed, why);
        if (status == SB_OK) {
            status = sb_trial_run(&job->trial, &sb_baseline, 1, true, &tally, why);
        }
        if (status == SB_OK && tally.hash != job->outcome.first_tally.hash) {
            status = judge_seed(job, seed, why);
        }
        draws += status == SB_OK ? size : 0;
    }
    sb_set_int(job->result, "draws", draws);
    return status;
}

sb_status sb_check_contract(sb_job *job, sb_message *why) {
    const sb_spec *spec = sb_job_spec(job);
    if (spec->op->randomness == NULL || sb_fixture_size(job->fixture) == 0 ||
        (sb_draws_matter(spec) && !sb_mask_is_own(job))) {
        return SB_UNSUPPORTED;
    }
    sb_status status = sb_draws_matter(spec) ? test_generator(job, why) : try_fresh_seeds(job, why);
    if (status == SB_OK) {
        sb_note_check(job, "dropout_contract");
    }
    return status;
}
