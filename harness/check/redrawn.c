/* Related inputs on the same shape, drawn at random.
 *
 * On inputs that are not random, every rounding may go the same way, so the case is held to the
 * worst-case bound. If its errors are larger than random inputs would allow, this check finds out
 * whether the kernel is at fault. It also stands in for a case whose bounds say little, as they do
 * where the terms cancel. */
#include "harness/check/related.h"

#include "harness/case/inputs.h"
#include "harness/check/grades.h"
#include "harness/check/mask.h"

static sb_standard typical_of(const sb_job *job) {
    return sb_standard_of(&job->plan, &job->fixture->c, SB_TYPICAL);
}

static bool is_suspect(const sb_job *job) {
    const bool says_little = job->excused || job->untested != 0;
    if (sb_job_standard(job).kind == SB_TYPICAL) {
        return says_little;
    }
    bool suspect = says_little || job->distance > SB_FARTHEST;
    for (int t = 0; t < SB_MAX_TENSORS && !suspect; t++) {
        const sb_array *output = &job->outcome.first.at[t];
        if (output->data != NULL && sb_has_scatter(&job->truth->truth[t])) {
            const sb_whole whole = sb_compare_whole(job->truth, t, output, typical_of(job));
            suspect = sb_whole_is_wrong(&whole);
        }
    }
    return suspect;
}

static sb_status derive_random(const sb_fixture *parent, sb_fixture *derived, int64_t unused) {
    (void)unused;
    if (!sb_case_copy(&derived->c, &parent->c)) {
        return SB_OUT_OF_MEMORY;
    }
    for (int t = 0; t < derived->c.spec.tensor_count; t++) {
        const sb_tensor *tensor = &derived->c.spec.tensors[t];
        if (tensor->role == SB_INPUT && sb_dtype_is_float(tensor->dtype)) {
            sb_input_clear(&derived->c.tensors[t].input);
        }
    }
    derived->c.spec.seed += sb_inputs_are_random(&parent->c);
    sb_status status = sb_fixture_resolve(derived);
    return status == SB_OK && !sb_inputs_are_random(&derived->c) ? SB_UNSUPPORTED : status;
}

/* The verdict rests on these outputs, so they must be near their truth too, and their standard must
 * refuse a wrong factor. */
static void stand_in(sb_job *job, const sb_related_outputs *related) {
    bool astray = false;
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        const sb_array *output = &related->outputs->at[t];
        const bool untested = job->untested >> t & 1;
        if (output->data == NULL || !(job->blind || untested)) {
            continue;
        }
        const sb_whole whole = sb_compare_whole(related->truth, t, output, typical_of(job));
        job->distance = fmax(job->distance, whole.distance);
        astray |= whole.astray;
        if (untested && !sb_passes_wrong_factor(related->truth, t, output, typical_of(job))) {
            job->untested &= ~(1U << t);
        }
    }
    job->blind = astray;
}

sb_status sb_check_redrawn(sb_job *job, sb_message *why) {
    if (sb_mask_is_own(job) || job->fixture->c.supplied != NULL ||
        !sb_can_run_twice(sb_job_spec(job)) || !is_suspect(job)) {
        return SB_UNSUPPORTED;
    }
    sb_arrays outputs = {0};
    sb_related_outputs related = {.outputs = &outputs,
                                  .bound = SB_TYPICAL,
                                  .check = SB_CHECK_REDRAWN,
                                  .context = "on random inputs, ",
                                  .together = true};
    sb_status status =
        sb_fixture_derive(job->fixture, "random inputs", derive_random, 0, &related.fixture, why);
    status = status == SB_OK ? sb_run_once(job->impl, related.fixture, &outputs, why) : status;
    if (status == SB_OK) {
        sb_note_check(job, SB_CHECK_REDRAWN);
        status =
            sb_truth_for(related.fixture, &outputs, &outputs, typical_of(job), &related.truth, why);
    }
    status = status == SB_OK ? sb_check_unrepeated(job, &related, why) : status;
    if (status == SB_OK) {
        stand_in(job, &related);
    }
    sb_arrays_free(&outputs);
    return status;
}
