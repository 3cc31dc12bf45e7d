/* Small integers on the case's shape, whose sums need no rounding. */
#include "harness/check/related.h"

#include "harness/check/grades.h"
#include "harness/check/mask.h"

enum { LARGEST_INTEGER = 15 };
/* Above this size the inputs go into the job's own arena, and a routine job makes no check. */
enum { LARGE = 1 << 23 };

static sb_status derive_integers(const sb_fixture *parent, sb_fixture *derived, int64_t limit) {
    if (!sb_case_copy(&derived->c, &parent->c)) {
        return SB_OUT_OF_MEMORY;
    }
    for (int t = 0; t < derived->c.spec.tensor_count; t++) {
        const sb_tensor *tensor = &derived->c.spec.tensors[t];
        if (tensor->role == SB_INPUT && sb_dtype_is_float(tensor->dtype)) {
            sb_input *input = &derived->c.tensors[t].input;
            sb_input_clear(input);
            double low = derived->c.spec.facts[t].positive ? 1 : (double)-limit;
            *input = (sb_input){.fill = SB_FILL_INTEGERS, .a = low, .b = (double)limit};
        }
    }
    return sb_fixture_resolve(derived);
}

static sb_status share_integers(sb_job *job, int limit, sb_fixture **integers, sb_message *why) {
    sb_pause_time(job, true);
    sb_status status =
        sb_fixture_derive(job->fixture, "exact inputs", derive_integers, limit, integers, why);
    sb_pause_time(job, false);
    return status;
}

/* A second arena for a large case might not fit, so its integers go into the job's own. */
static sb_status run_in_place(sb_job *job, const sb_fixture *integers, sb_arrays *outputs,
                              sb_message *why) {
    sb_renew_time(job);
    sb_status status = sb_trial_load(&job->trial, &integers->inputs, UINT32_MAX, why);
    status = status == SB_OK ? sb_trial_once(&job->trial, sb_baseline, outputs, why) : status;
    sb_message later;
    bool restored = job->trial.ctx->lost ||
                    sb_trial_load(&job->trial, &job->fixture->inputs, UINT32_MAX, &later) == SB_OK;
    return restored ? status : sb_no_memory(why, "the inputs");
}

sb_status sb_check_exact(sb_job *job, sb_message *why) {
    const sb_spec *spec = sb_job_spec(job);
    bool transforms = job->plan.precision & (SB_FFT | SB_WINOGRAD);
    sb_dtype sums = sb_narrowest_sum(sb_job_standard(job), sb_precision_of(spec).step_dtype);
    int limit = spec->op->exact_limit && !transforms ? spec->op->exact_limit(spec, sums) : 0;
    limit = limit < LARGEST_INTEGER ? limit : LARGEST_INTEGER;
    /* An 8-bit float does not hold every integer up to that. */
    while (limit * sb_precision_of(spec).coarsest_input > 1) {
        limit--;
    }
    int64_t size = sb_fixture_size(job->fixture);
    bool large = size > LARGE;
    if (limit == 0 || size == 0 || (large && sb_job_is_routine(job)) || sb_mask_is_own(job)) {
        return SB_UNSUPPORTED;
    }
    sb_arrays outputs = {0};
    sb_fixture unshared = {0};
    sb_related_outputs related = {.fixture = &unshared,
                                  .outputs = &outputs,
                                  .bound = SB_EXACT,
                                  .check = SB_CHECK_EXACT,
                                  .regenerable = true,
                                  .context = "on small integers, which need no rounding, "};
    const bool shared = sb_can_run_twice(spec);
    sb_status status = shared ? share_integers(job, limit, &related.fixture, why)
                              : sb_derive_unshared(job, derive_integers, limit, &unshared, why);
    if (status == SB_OK && large) {
        status = run_in_place(job, related.fixture, &outputs, why);
    } else if (status == SB_OK) {
        status = sb_run_once(job->impl, related.fixture, &outputs, why);
    }
    if (status == SB_OK) {
        sb_note_check(job, SB_CHECK_EXACT);
        status = sb_check_further(job, &related, SB_ANY_ERROR, why);
    }
    sb_arrays_free(&outputs);
    sb_fixture_free(&unshared);
    return status;
}
