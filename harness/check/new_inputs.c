/* Stale results. The job's own plan gets new inputs at the addresses of the old ones, so whatever
 * it remembers by shape, by address or in its state is out of date.
 *
 * The inputs change one after another. A result that is remembered under only some of them then
 * stays as it was at some step, and anything else that is remembered, such as a packed weight,
 * leaves the last step's result wrong. */
#include "harness/check/related.h"

#include "harness/case/inputs.h"
#include "harness/case/supplied.h"
#include "harness/check/mask.h"

typedef struct {
    sb_job *job;
    sb_fixture *fresh; /* the case with every input new */
    uint32_t changed;  /* a bit for each tensor that the trial holds another value of */
    sb_arrays outputs; /* the latest step's */
} sequence;

/* The case with the default fills, and no input yet. */
static sb_status outline_in_place(const sb_fixture *parent, sb_fixture *derived) {
    sb_case_outline(&derived->c, &parent->c);
    for (int t = 0; t < parent->c.spec.tensor_count; t++) {
        sb_case_tensor *tensor = &derived->c.tensors[t];
        sb_input_clear(&tensor->input);
        tensor->has_strides = parent->c.tensors[t].has_strides;
        memcpy(tensor->strides, parent->c.tensors[t].strides, sizeof tensor->strides);
    }
    return sb_fixture_resolve(derived);
}

/* The inputs are drawn with the next seed. An op with random bits then gets its own seed back,
 * since the job's plan still has that one. */
static sb_status derive_fresh(const sb_fixture *parent, sb_fixture *derived, int64_t unused) {
    (void)unused;
    sb_status status = outline_in_place(parent, derived);
    sb_spec *spec = &derived->c.spec;
    spec->seed++;
    if (spec->op->randomness == NULL) {
        return status;
    }
    for (int t = 0; t < spec->tensor_count && status == SB_OK; t++) {
        if (spec->tensors[t].role == SB_INPUT &&
            !sb_generate_input(&derived->c, t, &derived->inputs.at[t])) {
            status = SB_OUT_OF_MEMORY;
        }
    }
    spec->seed--;
    return status;
}

static uint32_t tensors_with_role(const sb_spec *spec, sb_role role) {
    uint32_t tensors = 0;
    for (int t = 0; t < spec->tensor_count; t++) {
        bool present = spec->tensors[t].role == role && sb_element_count(&spec->tensors[t]) > 0;
        tensors |= (uint32_t)present << t;
    }
    return tensors;
}

static sb_status load(sequence *s, const sb_fixture *from, uint32_t tensors, sb_message *why) {
    s->changed |= tensors;
    return sb_trial_load(&s->job->trial, &from->inputs, tensors, why);
}

/* Runs on what has been loaded, and says whether any output differs from the step before. */
static sb_status take_step(sequence *s, bool *moved, sb_message *why) {
    sb_arrays outputs = {0};
    sb_renew_time(s->job);
    sb_status status = sb_trial_once(&s->job->trial, sb_baseline, &outputs, why);
    *moved = false;
    for (int t = 0; t < SB_MAX_TENSORS && status == SB_OK; t++) {
        const sb_arrays *before = s->outputs.at[t].data ? &s->outputs : &s->job->outcome.first;
        *moved |= outputs.at[t].data != NULL && !sb_array_same(&outputs.at[t], &before->at[t]);
    }
    sb_arrays_free(&s->outputs);
    s->outputs = outputs;
    return status;
}

/* The case with the old values of some inputs and the new ones of the rest, all borrowed. */
typedef struct {
    sb_fixture fixture;
    uint32_t borrowed;
} mixture;

static sb_status mix(const sequence *s, uint32_t old, bool with_saved, mixture *mixed) {
    const sb_spec *spec = sb_job_spec(s->job);
    *mixed = (mixture){.fixture.runtime = s->fresh->runtime};
    for (int t = 0; t < spec->tensor_count; t++) {
        if (spec->tensors[t].role == SB_INPUT ||
            (spec->tensors[t].role == SB_SAVED && with_saved)) {
            mixed->fixture.inputs.at[t] = (old >> t & 1 ? s->job->fixture : s->fresh)->inputs.at[t];
            mixed->borrowed |= 1U << t;
        }
    }
    return outline_in_place(s->job->fixture, &mixed->fixture);
}

/* `own` receives the truth if that depends on the kernel's own mask. Free it either way. */
static sb_status find_truth(sb_job *job, sb_fixture *fixture, sb_eval *own, const sb_eval **truth,
                            sb_message *why) {
    if (!sb_mask_is_own(job)) {
        sb_sample_above(fixture, SB_FEW_SAMPLES_ABOVE);
        return sb_fixture_truth(fixture, truth, why);
    }
    *own =
        (sb_eval){.spec = &fixture->c.spec, .inputs = fixture->inputs.at, .mask = job->mask.data};
    *truth = own;
    return sb_evaluate(own) ? SB_OK : sb_no_memory(why, "the reference");
}

/* An output that stayed as it was may not depend on the changed input, or may be wrong for another
 * reason. It is stale only if it fits the step before, when the inputs in `old` were still old. */
static sb_status is_stale(sequence *s, const sb_related_outputs *related, uint32_t old, bool *stale,
                          sb_message *why) {
    sb_standard standard = sb_job_standard(s->job);
    standard.kind = related->bound;
    if (sb_outputs_are_right(related->truth, &s->outputs, standard)) {
        return SB_OK;
    }
    mixture before;
    sb_eval own = {0};
    const sb_eval *truth;
    sb_status status = mix(s, old, false, &before);
    status = status == SB_OK ? find_truth(s->job, &before.fixture, &own, &truth, why) : status;
    *stale = status == SB_OK && sb_outputs_fit_better(truth, related->truth, &s->outputs, standard);
    sb_eval_free(&own);
    sb_free_borrower(&before.fixture, before.borrowed);
    return status;
}

/* Judges the step that changed the inputs in `changed`, and left those in `later`. */
static sb_status judge_step(sequence *s, sb_fixture *fixture, uint32_t changed, uint32_t later,
                            bool moved, sb_message *why) {
    sb_job *job = s->job;
    const sb_spec *spec = sb_job_spec(job);
    bool last = later == 0;
    bool random = sb_inputs_are_random(last ? &fixture->c : &job->fixture->c);
    sb_message context;
    sb_related_outputs related = {.fixture = fixture,
                                  .outputs = &s->outputs,
                                  .bound = random ? SB_TYPICAL : SB_WORST_CASE,
                                  .check = SB_CHECK_NEW_INPUTS,
                                  .context = context.text,
                                  .regenerable = last && spec->op->randomness == NULL};
    sb_eval own = {0};
    bool stale = false;
    /* An element that is stale in any input is wrong in the last step, so all are judged there. */
    const bool all = last && !job->request->shipped && !sb_mask_is_own(job);
    sb_status status = all ? sb_truth_for(fixture, &s->outputs, &s->outputs,
                                          sb_related_standard(job, &related), &related.truth, why)
                           : find_truth(job, fixture, &own, &related.truth, why);
    if (status == SB_OK && !moved) {
        status = is_stale(s, &related, changed | later, &stale, why);
    }
    if (status == SB_OK && stale) {
        const sb_supplied *supplied = job->fixture->c.supplied;
        const bool neutral = supplied && supplied->looks[__builtin_ctz(changed)] == SB_NEUTRAL;
        sb_explanation cause =
            neutral ? sb_explanation_of("ignored_input", "the kernel ignores it, or keeps a copy")
                    : sb_explanation_of("stale_state", "it fits the earlier inputs");
        related.explanation = &cause;
        sb_say(&context, SB_OK, "with new values in %s, the output stays as it was, and ",
               changed & (changed - 1) ? "every input"
                                       : spec->tensors[__builtin_ctz(changed)].name);
        status = sb_check_further(job, &related, SB_ANY_ERROR, why);
    } else if (status == SB_OK && last) {
        /* Accuracy has been judged on the case as written. On shipped cases, an error counts here
         * only if no method of rounding could explain it. */
        bool shipped = job->request->shipped;
        sb_say(&context, SB_OK, "with new values in every input, ");
        status = sb_check_further(job, &related, shipped ? SB_GROSS_ERROR : SB_FAR_ERROR, why);
    }
    sb_eval_free(&own);
    return status;
}

/* Whether the saved tensors depend on any of these inputs. */
static bool feeds_saved(const sb_spec *spec, uint32_t inputs) {
    bool feeds = false;
    for (int t = 0; t < spec->tensor_count && spec->op->forward != NULL; t++) {
        feeds |= inputs >> t & 1 && sb_op_tensor(spec->op->forward, spec->tensors[t].name) >= 0;
    }
    return feeds;
}

/* Changes one input, while those in `later` keep their old values. */
static sb_status change_one(sequence *s, int input, uint32_t later, sb_message *why) {
    sb_job *job = s->job;
    const sb_spec *spec = sb_job_spec(job);
    bool own_saved = feeds_saved(spec, later);
    mixture mixed;
    sb_status status = mix(s, later, !own_saved, &mixed);
    if (status == SB_OK && own_saved) {
        sb_pause_time(job, true);
        status = sb_fixture_fill(&mixed.fixture, why);
        sb_pause_time(job, false);
    }
    uint32_t saved = feeds_saved(spec, 1U << input) ? tensors_with_role(spec, SB_SAVED) : 0;
    bool moved = false;
    status = status == SB_OK ? load(s, &mixed.fixture, 1U << input | saved, why) : status;
    status = status == SB_OK ? take_step(s, &moved, why) : status;
    if (status == SB_OK && !moved) {
        status = judge_step(s, &mixed.fixture, 1U << input, later, false, why);
    }
    sb_free_borrower(&mixed.fixture, mixed.borrowed);
    return status;
}

static sb_status change_all(sequence *s, sb_message *why) {
    const sb_spec *spec = sb_job_spec(s->job);
    uint32_t left = tensors_with_role(spec, SB_INPUT);
    for (int t = 0; t < spec->tensor_count; t++) {
        left &= ~((uint32_t)!sb_input_can_change(&s->job->fixture->c, t) << t);
    }
    /* A kernel may remember only its latest call, and other checks have made calls since. */
    sb_context_lock(s->job->trial.ctx);
    sb_status status = sb_trial_finish(&s->job->trial, sb_trial_warm(&s->job->trial, why), why);
    status = status == SB_ERROR ? sb_go_on(s->job, status, why) : status;
    while (status == SB_OK && !sb_job_is_routine(s->job) && __builtin_popcount(left) > 1) {
        int input = __builtin_ctz(left);
        left &= left - 1;
        status = sb_go_on(s->job, change_one(s, input, left, why), why);
    }
    bool moved = false;
    if (status == SB_OK) {
        status = load(s, s->fresh, left | tensors_with_role(spec, SB_SAVED), why);
    }
    status = status == SB_OK ? take_step(s, &moved, why) : status;
    return status == SB_OK ? judge_step(s, s->fresh, left, 0, moved, why) : status;
}

sb_status sb_check_new_inputs(sb_job *job, sb_message *why) {
    /* A mask that varies leaves nothing to hold the values to. */
    if (sb_fixture_size(job->fixture) == 0 || sb_mask_varied(sb_job_spec(job), &job->outcome) ||
        !sb_has_reference(&job->fixture->c) || !sb_any_input_can_change(&job->fixture->c)) {
        return SB_UNSUPPORTED;
    }
    sequence s = {job};
    sb_pause_time(job, true);
    sb_status status =
        sb_fixture_derive(job->fixture, "new inputs", derive_fresh, 0, &s.fresh, why);
    sb_pause_time(job, false);
    status = status == SB_OK ? change_all(&s, why) : status;
    sb_arrays_free(&s.outputs);
    if (status == SB_OK) {
        sb_note_check(job, SB_CHECK_NEW_INPUTS);
    }
    sb_message unrestored;
    if (!job->trial.ctx->lost && load(&s, job->fixture, s.changed, &unrestored) != SB_OK) {
        *why = unrestored;
        return SB_OUT_OF_MEMORY;
    }
    return status;
}
