#include "harness/check/coverage.h"

#include "harness/case/inputs.h"
#include "harness/case/supplied.h"
#include "harness/check/checks.h"

#include "reference/format.h"
#include "reference/steps.h"
#include "reference/whole.h"

void sb_drop_partial_traits(sb_job *job) {
    SB_EACH(sb_finding *, finding, job->result->findings) {
        if (finding->at_least) {
            sb_strings_free(&finding->traits.meets);
            finding->traits = (sb_traits){.input_magnitude = NAN, .bound_share = NAN};
        }
    }
}

void sb_count_undetermined(sb_job *job, uint32_t tensors) {
    int64_t undetermined = 0;
    int64_t known = 0;
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        const sb_truth *truth = &job->truth->truth[t];
        if ((tensors >> t & 1) == 0) {
            continue;
        }
        known += truth->sampled ? truth->sample_count : truth->count;
        if (truth->overflows == NULL) {
            continue;
        }
        const int64_t end = truth->count;
        for (int64_t i = 0; (i = sb_next_known(truth, i, end)) < end; i++) {
            undetermined += truth->overflows[i] == SB_UNDETERMINED;
        }
    }
    if (undetermined > 0) {
        job->result->undetermined = (sb_undetermined){.elements = undetermined, .of = known};
    }
}

void sb_leave_unjudged(sb_job *job, const char *reason) {
    sb_result *result = job->result;
    if (!sb_given(result->reason) && !sb_given(result->unchecked)) {
        sb_assign(job->troubled ? &result->unchecked : &result->reason, reason);
    }
}

static const char SUPPLIED_REMEDY[] =
    "check fewer steps at a time, or use a wider dtype or random arguments that cancel less";

static const char *remedy(const sb_job *job) {
    if (job->fixture->c.supplied != NULL) {
        return SUPPLIED_REMEDY;
    }
    const sb_dtype usual = sb_default_accumulator(sb_job_spec(job)->dtype);
    if (job->plan.precision != 0 ||
        sb_limits(job->plan.accumulator).roundoff > sb_limits(usual).roundoff) {
        return "declare less in the plan, or use a smaller case";
    }
    return sb_has_steps(sb_job_spec(job)) ? "use inputs that cancel less, such as ones nearer 0, "
                                            "or keep the kernel's steps in f32"
                                          : "use inputs that cancel less, such as ones nearer 0, "
                                            "or keep more digits in the kernel";
}

static const char *remedy_for_untested(const sb_job *job) {
    if (job->fixture->c.supplied != NULL) {
        return SUPPLIED_REMEDY;
    }
    if (sb_was_checked(job, SB_CHECK_REDRAWN)) {
        return "random inputs tell no more, so use another shape or a wider dtype";
    }
    return job->impl != NULL && !sb_job_wants(job, SB_CHECK_EXACT)
               ? "add exact to --checks, or use inputs that cancel less"
               : "use inputs that cancel less, such as the default fills";
}

/* How many elements of the truth are known, if each is 0 or NaN; otherwise 0. */
static int64_t count_zeros(const sb_job *job) {
    int64_t zeros = 0;
    for (int t = 0; t < sb_job_spec(job)->tensor_count; t++) {
        const sb_truth *truth = &job->truth->truth[t];
        const int64_t end = truth->count;
        for (int64_t i = 0; (i = sb_next_known(truth, i, end)) < end; i++, zeros++) {
            if (truth->value[i] != 0 && !isnan(truth->value[i])) {
                return 0;
            }
        }
    }
    return zeros;
}

/* A caller's inputs may be placeholders, on which almost any kernel gives the truth. */
static bool rests_on_zeros(const sb_job *job) {
    const sb_case *c = &job->fixture->c;
    if (c->supplied == NULL || !sb_has_reference(c) || job->truth == NULL ||
        sb_was_checked(job, SB_CHECK_NEW_INPUTS)) {
        return false;
    }
    return count_zeros(job) > 1;
}

static bool is_all_nan(const sb_truth *truth) {
    int64_t nans = 0;
    for (int64_t i = 0; (i = sb_next_known(truth, i, truth->count)) < truth->count; i++, nans++) {
        if (!isnan(truth->value[i])) {
            return false;
        }
    }
    return nans > 0;
}

/* Random inputs may lie outside the domain of a user's reference, as negative ones do for a sum of
 * logarithms, or never reach a threshold of its. A wrong kernel then gives NaN or 0 too. */
static void note_missed_domain(const sb_job *job, sb_message *reason) {
    enum { FEWEST_ZEROS = 32 }; /* fewer may be chance */
    const sb_case *c = &job->fixture->c;
    if (!sb_is_user_op(c->spec.op) || c->supplied != NULL || job->truth == NULL || job->troubled ||
        !sb_inputs_are_random(c)) {
        return;
    }
    const char *only = count_zeros(job) >= FEWEST_ZEROS ? "0" : NULL;
    const char *output = "its outputs";
    for (int t = 0; t < c->spec.tensor_count; t++) {
        if (c->spec.tensors[t].role == SB_INPUT && sb_element_count(&c->spec.tensors[t]) == 0) {
            return;
        }
        if (is_all_nan(&job->truth->truth[t])) {
            only = "NaN";
            output = c->spec.tensors[t].name;
        }
    }
    if (only != NULL) {
        sb_say(reason, SB_OK,
               "the reference gives only %s for %s, so nothing can be judged; give it inputs that "
               "suit it, with the case's \"inputs\", Tensor(positive=True) or `draw`",
               only, output);
    }
}

void sb_refuse_empty_pass(sb_job *job) {
    const sb_undetermined *count = &job->result->undetermined;
    sb_message reason = {0};
    if (count->of != 0 && count->elements == count->of) {
        sb_say(&reason, SB_OK,
               "on these inputs, overflow or rounding can make any value an honest one, so "
               "nothing can be judged");
    } else if (job->distance > SB_FARTHEST || job->blind) {
        sb_say(&reason, SB_OK,
               "the result is over %g%% off, but rounding could do that here, so it cannot be "
               "judged; %s",
               100 * SB_FARTHEST, remedy(job));
    } else if (job->untested != 0) {
        sb_say(&reason, SB_OK,
               "%s could be 0, negated or 10%% off and still pass here, so it cannot be judged; %s",
               sb_job_spec(job)->tensors[__builtin_ctz(job->untested)].name,
               remedy_for_untested(job));
    } else if (rests_on_zeros(job)) {
        sb_say(&reason, SB_OK,
               "every right result is 0 or NaN here, so it cannot be judged; use random arguments");
    } else {
        note_missed_domain(job, &reason);
    }
    if (reason.text[0] != '\0') {
        /* Neither declared variation nor an excused finding makes the job count as judged. */
        if (!job->troubled) {
            sb_schema_free_list(&sb_finding_schema, &job->result->findings);
        }
        sb_leave_unjudged(job, reason.text);
    }
    if (sb_given(job->result->reason)) {
        job->result->grade = SB_UNGRADED;
    }
}
