#include "harness/check/mask.h"

#include "harness/check/checks.h"

#include <inttypes.h>
#include <stdlib.h>

double sb_drop_rate(const sb_spec *spec) {
    const sb_randomness *randomness = spec->op->randomness;
    return randomness ? spec->params[sb_op_param(spec->op, randomness->rate)].real : 0;
}

bool sb_draws_matter(const sb_spec *spec) {
    return sb_drop_rate(spec) > 0 && sb_drop_rate(spec) < 1;
}

bool sb_mask_is_own(const sb_job *job) {
    return sb_draws_matter(sb_job_spec(job)) && job->plan.generator != SB_PHILOX_GENERATOR;
}

static int mask_tensor(const sb_spec *spec) {
    return sb_op_tensor(spec->op, spec->op->randomness->mask);
}

/* The output that is nonzero for kept elements, among those that the plan gives; or -1. */
static int revealing_output(const sb_spec *spec, const sb_plan *plan) {
    const char *probe = spec->op->randomness->probe_output;
    if (sb_plan_gives(plan, spec, mask_tensor(spec))) {
        return mask_tensor(spec);
    }
    int t = probe ? sb_op_tensor(spec->op, probe) : -1;
    return t >= 0 && sb_plan_gives(plan, spec, t) ? t : -1;
}

sb_status sb_check_judgeable(sb_job *job, sb_message *why) {
    if (sb_mask_is_own(job) && revealing_output(sb_job_spec(job), &job->plan) < 0) {
        return sb_say(why, SB_UNSUPPORTED,
                      "with its own generator and no mask to show for it, a fused op can be judged "
                      "only when it drops nothing or everything");
    }
    return SB_OK;
}

bool sb_mask_is_readable(const sb_job *job) {
    int t = revealing_output(sb_job_spec(job), &job->plan);
    const sb_array *marks = t < 0 ? NULL : &job->unwritten.at[t];
    return marks != NULL && !sb_mask_varied(sb_job_spec(job), &job->outcome) &&
           (marks->data == NULL || memchr(marks->data, 1, (size_t)marks->count) == NULL);
}

/* A framework moves the offset past the words that a call has used, and keeps it a multiple of its
 * generator's block. */
static void advance_offset(sb_spec *spec, int64_t calls) {
    enum { BLOCK = 1024 };
    int param = sb_op_param(spec->op, spec->op->randomness->offset);
    int64_t words = (sb_element_count(&spec->tensors[mask_tensor(spec)]) / BLOCK + 1) * BLOCK;
    int64_t *offset = &spec->params[param].ints[0];
    bool fits = (double)*offset < spec->op->params[param].high / 2;
    *offset += fits ? calls * words : -calls * words;
}

/* The case with inputs of all ones. It keeps the strides and the alignment, since a generator may
 * hand out its draws by address. A positive step is in seeds, and a negative one in calls. */
static sb_status derive_probe(const sb_fixture *parent, sb_fixture *derived, int64_t step) {
    const sb_op *op = parent->c.spec.op;
    const char *probe = op->randomness->probe_input;
    int t = probe ? sb_op_tensor(op, probe) : -1;
    sb_status status = sb_fixture_inherit(parent, derived, t);
    if (status == SB_OK && t >= 0) {
        sb_input_clear(&derived->c.tensors[t].input);
        derived->c.tensors[t].input = (sb_input){.fill = SB_FILL_CONSTANT, .a = 1};
    }
    if (step < 0) {
        advance_offset(&derived->c.spec, -step);
    } else {
        derived->c.spec.seed += (uint64_t)step;
    }
    return status;
}

sb_status sb_recover_mask(sb_job *job, sb_advance advance, sb_array *mask, sb_message *why) {
    const sb_spec *spec = sb_job_spec(job);
    int t = revealing_output(spec, &job->plan);
    if (t < 0) {
        return SB_UNSUPPORTED;
    }
    sb_arrays probed = {0};
    const sb_array *revealed = &job->outcome.first.at[t];
    sb_status status = SB_OK;
    int step = advance.seeds - advance.calls;
    if (job->impl != NULL && (step != 0 || t != mask_tensor(spec))) {
        sb_fixture *probe;
        status = sb_fixture_derive(job->fixture, "ones", derive_probe, step, &probe, why);
        status = status == SB_OK ? sb_run_once(job->impl, probe, &probed, why) : status;
        revealed = &probed.at[t];
    }
    if (status == SB_OK && revealed->data == NULL) {
        status = SB_UNSUPPORTED;
        sb_say(why, status, "the kernel's outputs depend on the seed");
    }
    if (status == SB_OK && !sb_array_init(mask, &spec->tensors[t], SB_U8)) {
        status = sb_no_memory(why, "a mask");
    }
    for (int64_t i = 0; status == SB_OK && i < mask->count; i++) {
        sb_put(mask, i, sb_at(revealed, i) != 0);
    }
    sb_arrays_free(&probed);
    return status;
}

sb_explanation sb_test_observed_mask(const sb_job *job) {
    const sb_spec *spec = sb_job_spec(job);
    sb_array shown = job->mask;
    if (revealing_output(spec, &job->plan) != mask_tensor(spec)) {
        const sb_array *input =
            &job->fixture->inputs.at[sb_op_tensor(spec->op, spec->op->randomness->probe_input)];
        shown =
            (sb_array){.dtype = SB_U8, .rank = 1, .data = sb_calloc((size_t)input->count + 1, 1)};
        for (int64_t i = 0; i < input->count; i++) {
            if (sb_at(input, i) != 0) {
                sb_put(&shown, shown.count++, sb_at(&job->mask, i));
            }
        }
        shown.shape[0] = shown.count;
    }
    sb_explanation tested =
        sb_test_mask(shown.count == job->mask.count ? &job->mask : &shown, 1 - sb_drop_rate(spec));
    if (shown.data != job->mask.data) {
        free(shown.data);
    }
    return tested;
}

static sb_status evaluate_own_mask(sb_job *job, sb_message *why) {
    sb_status status = sb_recover_mask(job, (sb_advance){0}, &job->mask, why);
    if (status == SB_OK) {
        job->own_truth = (sb_eval){
            .spec = sb_job_spec(job), .inputs = job->fixture->inputs.at, .mask = job->mask.data};
        status = sb_evaluate(&job->own_truth) ? SB_OK : sb_no_memory(why, "the reference");
    }
    return status;
}

sb_status sb_find_truth(sb_job *job, sb_message *why) {
    if (!sb_mask_is_own(job)) {
        return sb_truth_for(job->fixture, sb_low_outputs(&job->outcome),
                            sb_high_outputs(&job->outcome), sb_job_standard(job), &job->truth, why);
    }
    job->truth = &job->own_truth;
    return evaluate_own_mask(job, why);
}

bool sb_mask_varied(const sb_spec *spec, const sb_outcome *outcome) {
    if (!sb_draws_matter(spec)) {
        return false;
    }
    const char *probe = spec->op->randomness->probe_output;
    int t = mask_tensor(spec);
    t = outcome->low.at[t].data == NULL && probe != NULL ? sb_op_tensor(spec->op, probe) : t;
    for (int64_t i = 0; outcome->low.at[t].data != NULL && i < outcome->low.at[t].count; i++) {
        if ((sb_at(&outcome->low.at[t], i) == 0) != (sb_at(&outcome->high.at[t], i) == 0)) {
            return true;
        }
    }
    return false;
}

static sb_explanation explain_own_mask(const sb_job *job) {
    double rate = sb_drop_rate(sb_job_spec(job));
    if (rate > 0 && rate < 1) {
        sb_explanation tested = sb_test_mask(&job->mask, 1 - rate);
        return sb_has_cause(&tested)
                   ? tested
                   : sb_explanation_of("rng_mask", "the values fit the kernel's mask, but that is "
                                                   "not the Philox mask that it declares");
    }
    int64_t exceptions = 0;
    for (int64_t i = 0; i < job->mask.count; i++) {
        exceptions += sb_at(&job->mask, i) == rate;
    }
    return sb_explanation_of("rng_endpoint", "it %s %" PRId64 " of %" PRId64 " elements at p = %g",
                             rate == 0 ? "drops" : "keeps", exceptions, job->mask.count, rate);
}

/* At p = 0 and at p = 1, the truth does not depend on the seed. */
static sb_status is_right_with_next_seed(sb_job *job, bool *right, sb_message *why) {
    sb_arrays outputs = {0};
    uint64_t seed = sb_job_spec(job)->seed;
    sb_status status = sb_trial_reseed(&job->trial, seed + 1, why);
    status = status == SB_OK ? sb_trial_once(&job->trial, sb_baseline, &outputs, why) : status;
    *right = status == SB_OK && sb_outputs_are_right(job->truth, &outputs, sb_job_standard(job));
    sb_arrays_free(&outputs);
    return status == SB_OK || status == SB_UNSUPPORTED ? sb_trial_reseed(&job->trial, seed, why)
                                                       : status;
}

sb_status sb_explain_mask(sb_job *job, sb_explanation *explanation, sb_message *why) {
    const sb_spec *spec = sb_job_spec(job);
    if (spec->op->randomness == NULL || sb_mask_is_own(job) || job->truth->is_sampled) {
        return SB_OK;
    }
    sb_status status = evaluate_own_mask(job, why);
    bool right = status == SB_OK &&
                 sb_outputs_are_right(&job->own_truth, &job->outcome.first, sb_job_standard(job));
    if (right) {
        *explanation = explain_own_mask(job);
        return SB_OK;
    }
    status = status == SB_UNSUPPORTED ? SB_OK : status;
    if (status == SB_OK && job->impl != NULL && !sb_draws_matter(spec)) {
        status = is_right_with_next_seed(job, &right, why);
    }
    if (right) {
        *explanation = sb_explanation_of("rng_endpoint",
                                         "it is right with another seed, though at p = %g the "
                                         "draws must not matter",
                                         sb_drop_rate(spec));
    }
    return status;
}
