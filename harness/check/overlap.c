/* Host work that is done while a GPU repeats a case. */
#include "harness/check/describe.h"

#include "harness/check/mask.h"
#include "harness/check/truth.h"
#include "harness/exec/sample.h"

#include <pthread.h>

/* These are in elements. Only a large case's work is worth releasing the GPU lock for, and only a
 * small case's is short enough to do while holding it. */
enum { LARGE = 1 << 20, SMALL = 1 << 12 };

void sb_take_digests(sb_job *job) {
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        const sb_array *output = &job->outcome.first.at[t];
        if (output->data != NULL && job->digests[t].hex[0] == '\0') {
            job->digests[t] = sb_digest_of(output->data, sb_array_bytes(output));
        }
    }
}

static void *take_digests(void *job) {
    sb_take_digests(job);
    return NULL;
}

/* If the truth cannot be had, the job asks again later and reports that. Making samples would
 * use the GPU lock, which this thread must leave alone just now. */
static void compare_first_run(sb_job *job) {
    sb_fixture *fixture = job->fixture;
    sb_message ignored;
    if (sb_mask_is_own(job) || sb_is_large(fixture) ||
        (!fixture->has_truth && sb_fixture_evaluate(fixture, &ignored) != SB_OK)) {
        return;
    }
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        const sb_array *output = &job->outcome.first.at[t];
        if (output->data != NULL) {
            job->first_shares[t] =
                sb_compare(&fixture->eval, t, output, sb_job_standard(job)).share;
        }
    }
    job->has_first_shares = true;
}

/* A digest can use only one thread, so it is taken while the others compare. */
static void work_on_large_case(void *context) {
    sb_job *job = context;
    sb_context_unlock_when_idle(job->trial.ctx);
    sb_reset_float_modes_after(job->impl->module);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, take_digests, job) == 0;
    compare_first_run(job);
    if (started) {
        pthread_join(thread, NULL);
    }
}

static void work_on_small_case(void *context) {
    sb_job *job = context;
    sb_reset_float_modes_after(job->impl->module);
    sb_take_digests(job);
    compare_first_run(job);
}

void sb_work_during_next_runs(sb_job *job) {
    if (job->impl->module->api->device == SB_HOST) {
        return;
    }
    /* Only replayed runs of a small case are queued faster than the GPU gets through them. */
    int64_t size = sb_fixture_size(job->fixture);
    bool replayed = job->outcome.calm && job->plan.replayable;
    job->trial.overlapped = size >= LARGE               ? work_on_large_case
                            : size <= SMALL && replayed ? work_on_small_case
                                                        : NULL;
    job->trial.overlapped_context = job;
}
