/* Host work that is done while a GPU repeats a large case. */
#include "harness/judge/checks.h"

#include "harness/judge/mask.h"
#include "harness/run/sample.h"

#include <pthread.h>

/* In elements. A smaller case does not make up for giving its turn away. */
enum { LARGE = 1 << 20 };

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
 * touch the turn on the GPU, which is not this thread's to use just now. */
static void compare_first_run(sb_job *job) {
    sb_fixture *fixture = job->fixture;
    sb_message ignored;
    if (sb_mask_is_own(job) || sb_is_sampled(fixture) ||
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

/* A digest takes one thread, so it goes beside the rest. */
static void work(void *context) {
    sb_job *job = context;
    sb_reset_float_modes_after(job->subject->module);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, take_digests, job) == 0;
    compare_first_run(job);
    if (started) {
        pthread_join(thread, NULL);
    }
}

void sb_work_during_next_runs(sb_job *job) {
    if (job->subject->module->api->device != SB_HOST && sb_fixture_size(job->fixture) >= LARGE) {
        job->trial.meanwhile = work;
        job->trial.meanwhile_context = job;
    }
}
