/* The case with one input or parameter changed. */
#include "harness/check/related.h"

#include "harness/case/inputs.h"
#include "harness/check/mask.h"
#include "harness/exec/sample.h"

#include <inttypes.h>

/* Above this size only parameters are changed, and a routine job goes without the check. */
enum { LARGE = 1 << 14 };

static sb_status derive_input(const sb_fixture *parent, sb_fixture *derived, int64_t tensor) {
    sb_status status = sb_fixture_inherit(parent, derived, (int)tensor);
    if (status == SB_OK) {
        sb_input_clear(&derived->c.tensors[tensor].input);
        derived->c.spec.seed++;
        bool made = sb_generate_input(&derived->c, (int)tensor, &derived->inputs.at[tensor]);
        derived->c.spec.seed--;
        status = made ? SB_OK : SB_OUT_OF_MEMORY;
    }
    return status;
}

static void nudge(sb_param *param, const sb_param_info *info, int rank) {
    switch (info->kind) {
    case SB_PARAM_WORD: {
        int i = 0;
        while (strcmp(info->words[i], param->word) != 0) {
            i++;
        }
        param->word = info->words[info->words[i + 1] ? i + 1 : 0];
        break;
    }
    case SB_PARAM_REAL:
        param->real = param->real == 0.25 ? 0.75 : 0.25;
        break;
    case SB_PARAM_FLAG:
        param->ints[0] = !param->ints[0];
        break;
    case SB_PARAM_DIMS:
        param->ints[0] = rank > 0 ? (param->ints[0] + rank - 1) % rank : 0;
        break;
    case SB_PARAM_INT:
        param->ints[0] = param->ints[0] == 0;
        break;
    default:
        param->ints[0]++;
    }
}

/* Results can be compared only if the change leaves every shape as it was. */
static sb_status derive_param(const sb_fixture *parent, sb_fixture *derived, int64_t param) {
    sb_status status = sb_fixture_inherit(parent, derived, -1);
    sb_spec *spec = &derived->c.spec;
    if (status == SB_OK) {
        nudge(&spec->params[param], &spec->op->params[param], spec->rank);
        status = sb_fixture_resolve(derived);
    }
    for (int t = 0; t < spec->tensor_count && status == SB_OK; t++) {
        const sb_tensor *now = &spec->tensors[t];
        const sb_tensor *was = &parent->c.spec.tensors[t];
        const sb_array *input = &derived->inputs.at[t];
        bool same = now->rank == was->rank &&
                    memcmp(now->shape, was->shape, (size_t)now->rank * sizeof *now->shape) == 0;
        for (int64_t i = 0; same && sb_holds_indices(spec, t) && i < input->count; i++) {
            const sb_tensor_facts *facts = &spec->facts[t];
            int64_t index = (int64_t)sb_at(input, i);
            same = (index >= facts->first_index && index < facts->index_limit) ||
                   (facts->has_also_valid && index == facts->also_valid);
        }
        status = same ? SB_OK : SB_UNSUPPORTED;
    }
    return status;
}

static void report_dependence(sb_job *job, int t, const char *input, const sb_fixture *changed,
                              const sb_array *after) {
    const sb_array *before = &job->outcome.first.at[t];
    sb_differences moved = sb_differences_of(after, before, NULL);
    sb_finding *finding = SB_FINDING(job, SB_WRONG, sb_job_spec(job)->tensors[t].name,
                                     "%" PRId64 " of %" PRId64 " elements change with %s",
                                     moved.count, after->count, input);
    sb_show_difference(&finding->first, after, before, moved.first, "the case as written");
    sb_finding_extent(finding, moved.count, after->count, 1);
    sb_finding_from(finding, SB_CHECK_EFFECTS, changed);
    sb_explanation explanation =
        sb_explanation_of("spurious_input", "this output must not depend on %s", input);
    sb_explain_finding(finding, &explanation);
}

/* Of the outputs that depend on `what`, `unmoved` borrows those that stayed as they were, and
 * `unsteady` those that vary from run to run anyway. One that must not depend on it gets a finding
 * if it has moved. */
static void sort_outputs(sb_job *job, const char *what, const sb_related_outputs *run,
                         sb_arrays *unmoved, sb_arrays *unsteady) {
    bool steady = job->plan.promises & SB_RUN_TO_RUN && !job->outcome.varied;
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        const sb_array *output = &run->outputs->at[t];
        if (output->data == NULL || job->outcome.first.at[t].data == NULL) {
            continue;
        }
        const char *independent_of = sb_job_spec(job)->op->tensors[t].independent_of;
        bool moved = !sb_array_same(output, &job->outcome.first.at[t]);
        if (independent_of != NULL && strcmp(independent_of, what) == 0) {
            if (moved && steady && !sb_output_is_ruined(job, t)) {
                report_dependence(job, t, what, run->fixture, output);
            }
        } else if (!moved) {
            unmoved->at[t] = *output;
        } else if (sb_output_varied(&job->outcome, t) && !sb_job_is_routine(job)) {
            unsteady->at[t] = *output;
        }
    }
}

static bool has_any(const sb_arrays *arrays) {
    bool any = false;
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        any |= arrays->at[t].data != NULL;
    }
    return any;
}

/* An output that varies has ignored the change if it still fits the case as written. */
static sb_status judge_unsteady(sb_job *job, sb_related_outputs related, sb_message *why) {
    sb_standard standard = sb_related_standard(job, &related);
    sb_status status = sb_fixture_truth(related.fixture, &related.truth, why);
    return status == SB_OK &&
                   sb_outputs_fit_better(job->truth, related.truth, related.outputs, standard)
               ? sb_check_further(job, &related, SB_FAR_ERROR, why)
               : status;
}

/* The reference is needed only for outputs that did not move, to say whether they should have.
 * `explanation` may be NULL. */
static sb_status check_change(sb_job *job, const char *what, sb_fixture *changed, bool of_input,
                              const sb_explanation *explanation, sb_message *why) {
    sb_arrays outputs = {0};
    sb_arrays unmoved = {0};
    sb_arrays unsteady = {0};
    sb_message context;
    sb_say(&context, SB_OK, "with %s changed, the output is not, and ", what);
    sb_plan plan;
    sb_related_outputs related = {.fixture = changed,
                                  .outputs = &outputs,
                                  .plan = &plan,
                                  .bound = SB_WORST_CASE,
                                  .check = SB_CHECK_EFFECTS,
                                  .context = context.text,
                                  .explanation = explanation,
                                  .regenerable = !of_input};
    sb_renew_time(job);
    sb_status status = sb_run_planned(job->impl, changed, &outputs, &plan, why);
    if (status == SB_OK) {
        sort_outputs(job, what, &related, &unmoved, &unsteady);
    }
    if (has_any(&unmoved)) {
        related.outputs = &unmoved;
        status = sb_check_further(job, &related, SB_ANY_ERROR, why);
    }
    /* For a changed input, sb_check_new_inputs judges the outputs that vary. */
    if (status == SB_OK && !of_input && has_any(&unsteady)) {
        related.outputs = &unsteady;
        status = judge_unsteady(job, related, why);
    }
    sb_arrays_free(&outputs);
    return status;
}

static sb_status change_input(sb_job *job, int t, sb_message *why) {
    const char *name = sb_job_spec(job)->tensors[t].name;
    sb_explanation ignored = sb_explanation_of("ignored_input", "the kernel ignores %s", name);
    sb_fixture *changed;
    sb_status status =
        sb_fixture_derive(job->fixture, "a changed input", derive_input, t, &changed, why);
    return status == SB_OK ? check_change(job, name, changed, true, &ignored, why) : status;
}

static sb_status change_param(sb_job *job, int param, sb_message *why) {
    sb_fixture *changed;
    sb_status status =
        sb_fixture_derive(job->fixture, "a changed parameter", derive_param, param, &changed, why);
    return status == SB_OK
               ? check_change(job, sb_job_spec(job)->params[param].name, changed, false, NULL, why)
               : status;
}

/* The changed case is not kept, and its reference computes only samples. */
static sb_status change_large_param(sb_job *job, int param, sb_message *why) {
    const char *name = sb_job_spec(job)->params[param].name;
    const sb_randomness *randomness = sb_job_spec(job)->op->randomness;
    bool is_offset = randomness != NULL && strcmp(name, randomness->offset) == 0;
    sb_explanation same_mask =
        sb_explanation_of("rng_offset", "the mask is that of the case as written");
    sb_fixture changed;
    sb_status status = sb_derive_unshared(job, derive_param, param, &changed, why);
    if (status == SB_OK) {
        sb_sample_above(&changed, SB_FEW_SAMPLES_ABOVE);
        status = check_change(job, name, &changed, false, is_offset ? &same_mask : NULL, why);
    }
    sb_fixture_free(&changed);
    return status;
}

/* A large case's inputs, and supplied ones, are left to sb_check_new_inputs, which changes each of
 * them too. */
sb_status sb_check_effects(sb_job *job, sb_message *why) {
    const sb_spec *spec = sb_job_spec(job);
    bool large = sb_fixture_size(job->fixture) > LARGE &&
                 (!job->request->thorough || sb_is_large(job->fixture));
    int params = sb_job_thrift(job) == SB_ALL_RELATED ? spec->param_count : 0;
    if (sb_fixture_size(job->fixture) == 0 || sb_mask_is_own(job) || job->fixture->c.supplied ||
        (large && (params == 0 || sb_job_is_routine(job)))) {
        return SB_UNSUPPORTED;
    }
    sb_status status = SB_OK;
    for (int t = 0; t < spec->tensor_count && status == SB_OK && !large; t++) {
        if (spec->tensors[t].role == SB_INPUT && spec->facts[t].absent_without == NULL) {
            status = sb_go_on(job, change_input(job, t, why), why);
        }
    }
    const sb_randomness *randomness = spec->op->randomness;
    bool own_generator = randomness != NULL && job->plan.generator != SB_PHILOX_GENERATOR;
    for (int p = 0; p < params && status == SB_OK; p++) {
        const char *name = spec->params[p].name;
        if (!own_generator || strcmp(name, randomness->rate) != 0) {
            status = sb_go_on(job, (large ? change_large_param : change_param)(job, p, why), why);
        }
    }
    sb_note_check(job, SB_CHECK_EFFECTS);
    return status;
}
