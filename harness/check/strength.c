/* How strongly a pass shows that the kernel repeats. A weak one is followed up at larger sizes. */
#include "harness/check/related.h"

#include "harness/case/inputs.h"
#include "harness/check/cause.h"
#include "harness/check/mask.h"
#include "harness/diagnose/varying.h"
#include "harness/exec/sample.h"

enum { FEW_RUNS = 30, SMALL = 1 << 16, GPU_RUNS = 20, HOST_RUNS = 6 };

/* Races between blocks need many blocks: some kernels first vary near 400,000 elements. */
static const int64_t sizes[] = {1 << 14, 1 << 19, 1 << 22};

/* Why repeats of this case could have missed a fault in ordering; NULL if there is no reason. */
static const char *weakness(const sb_job *job) {
    if (job->outcome.runs < 2) {
        return "one run has nothing to differ from";
    }
    if (job->truth->sums > 0 && job->truth->order_sensitive == 0) {
        return "no sum on these inputs depends on its order";
    }
    if (sb_fixture_size(job->fixture) < SMALL) {
        return "too small to keep a GPU's blocks competing";
    }
    return job->outcome.runs < FEW_RUNS ? "too few runs" : NULL;
}

/* Doubles the shortest dim until the case is large enough. */
static sb_status derive_larger(const sb_fixture *parent, sb_fixture *derived, int64_t size) {
    sb_case_outline(&derived->c, &parent->c);
    sb_spec *spec = &derived->c.spec;
    for (int t = 0; t < spec->tensor_count; t++) {
        sb_input_clear(&derived->c.tensors[t].input);
    }
    while (spec->rank > 0 && sb_spec_size(spec) < size) {
        int shortest = 0;
        for (int d = 1; d < spec->rank; d++) {
            shortest = spec->shape[d] <= spec->shape[shortest] ? d : shortest;
        }
        spec->shape[shortest] *= 2;
    }
    return sb_fixture_resolve(derived);
}

/* A kernel that does not promise to repeat may sum in any order, but may not lose terms. */
static sb_status check_extremes(sb_job *job, sb_trial *trial, const sb_outcome *outcome,
                                const sb_explanation *explanation, sb_message *why) {
    sb_related_outputs related = {.fixture = trial->fixture,
                                  .outputs = &outcome->low,
                                  .bound = SB_WORST_CASE,
                                  .check = SB_CHECK_ESCALATION,
                                  .context = "in some run at that size, ",
                                  .explanation = explanation,
                                  .regenerable = true,
                                  .plan = &trial->plan};
    /* A kernel that varies on the case as written has had its rounding judged there. */
    sb_severity least = job->outcome.varied ? SB_GROSS_ERROR : SB_ANY_ERROR;
    sb_status status = sb_check_further(job, &related, least, why);
    related.outputs = &outcome->high;
    return status == SB_OK ? sb_check_further(job, &related, least, why) : status;
}

static sb_status report_larger(sb_job *job, sb_trial *trial, const sb_outcome *outcome,
                               bool varied_before, sb_message *why) {
    const sb_case *c = &trial->fixture->c;
    const sb_bound_kind kind = sb_inputs_are_random(c) ? SB_TYPICAL : SB_WORST_CASE;
    sb_variation variation = {.trial = trial,
                              .outcome = outcome,
                              .standard = sb_standard_of(&trial->plan, c, kind),
                              .budget = sb_job_budget(job, c),
                              .mask_varied = sb_mask_varied(&trial->spec, outcome)};
    sb_explanation explanation = sb_unexplained;
    sb_status status = sb_fixture_truth(trial->fixture, &variation.truth, why);
    status = status == SB_OK ? sb_explain_variation(&variation, &explanation, why) : status;
    /* A library may choose a kernel with other promises at this size. */
    uint32_t promises = job->plan.promises;
    job->plan.promises = trial->plan.promises | sb_job_required(job);
    bool declared = !(job->plan.promises & SB_RUN_TO_RUN);
    if (!declared || !varied_before) {
        sb_report_variation(job, outcome, trial->fixture, &explanation);
    }
    job->plan.promises = promises;
    bool suspect = status == SB_OK && declared && !sb_mask_is_own(job) &&
                   !sb_cause_is(&explanation, "summation_order");
    return suspect ? check_extremes(job, trial, outcome, &explanation, why) : status;
}

static sb_status repeat_larger(sb_job *job, int64_t size, bool *varied, sb_message *why) {
    sb_fixture *larger;
    sb_trial trial = {0};
    sb_outcome outcome = {0};
    int64_t runs = job->impl->module->api->device == SB_CUDA ? GPU_RUNS : HOST_RUNS;
    sb_status status =
        sb_fixture_derive(job->fixture, "a larger shape", derive_larger, size, &larger, why);
    sb_renew_time(job);
    status = status == SB_OK ? sb_trial_open(&trial, job->impl, larger, why) : status;
    status = status == SB_OK ? sb_repeat_first(&trial, &outcome, why) : status;
    status = status == SB_OK ? sb_repeat_rest(&trial, runs, &outcome, why) : status;
    if (status == SB_OK) {
        sb_escalation *step = sb_schema_append(&sb_escalation_schema, &job->result->escalation);
        sb_assign_numbers(&step->shape, larger->c.spec.shape, (size_t)larger->c.spec.rank);
        step->runs = outcome.runs;
        step->distinct = (int64_t)outcome.distinct_count;
        sb_note_check(job, SB_CHECK_ESCALATION);
        status = outcome.varied ? report_larger(job, &trial, &outcome, *varied, why) : SB_OK;
        *varied |= outcome.varied;
    }
    sb_outcome_free(&outcome);
    sb_trial_close(&trial);
    return status;
}

static sb_status escalate(sb_job *job, sb_message *why) {
    size_t steps = SB_COUNT(sizes) - !job->request->thorough;
    int64_t size = sb_fixture_size(job->fixture);
    bool varied = job->outcome.varied;
    sb_status status = SB_OK;
    for (size_t i = 0; i < steps && status == SB_OK; i++) {
        /* A case that is large already still gets one step, for its real-valued inputs. */
        if ((sizes[i] > size && sb_job_thrift(job) == SB_ALL_RELATED) || i + 1 == steps) {
            status = repeat_larger(job, sizes[i], &varied, why);
            status = status == SB_ERROR ? sb_go_on(job, status, why) : status;
        }
        bool goes_on = job->troubled ? sb_check_reports_all(job) : sb_check_goes_on(job);
        if (varied && !job->outcome.varied && !goes_on) {
            break;
        }
    }
    return status;
}

static void describe_strength(sb_job *job, const char *weak) {
    sb_strength *strength = &job->result->strength;
    /* Each run after the first is one more chance to differ from it. */
    double chances = (double)job->outcome.runs - 1;
    strength->flake_rate_below = chances > 0 ? 1 - pow(0.05, 1 / chances) : 1;
    strength->order_sensitive_sums = sb_some(job->truth->order_sensitive);
    strength->weak = sb_some(weak != NULL);
    sb_assign(&strength->why, weak);
}

/* After a finding, a larger size says something new unless the kernel has broken its promise to
 * repeat, or gives values that may well come from the wrong memory. */
static bool can_show_more(const sb_job *job) {
    bool ruined = job->outcome.varied && job->plan.promises & SB_RUN_TO_RUN;
    for (int t = 0; t < sb_job_spec(job)->tensor_count && !ruined; t++) {
        ruined = sb_output_is_ruined(job, t);
    }
    return !ruined && !sb_job_is_routine(job);
}

sb_status sb_check_strength(sb_job *job, sb_message *why) {
    if (job->impl->module->scalar || job->result->runs_wanted != 0) {
        return SB_OK;
    }
    const char *weak = weakness(job);
    bool clean = !job->troubled && !job->outcome.varied;
    if (clean) {
        describe_strength(job, weak);
    }
    bool worthwhile = sb_job_wants(job, SB_CHECK_ESCALATION) &&
                      sb_job_thrift(job) != SB_NO_RELATED && !job->slow &&
                      !sb_is_large(job->fixture) && sb_fixture_size(job->fixture) > 0 &&
                      (weak != NULL || job->request->thorough);
    return worthwhile && job->request->escalate && (clean || can_show_more(job))
               ? escalate(job, why)
               : SB_OK;
}
