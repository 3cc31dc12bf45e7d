/* Host work that is done on other threads while a GPU repeats a large case. */
#include "harness/judge/checks.h"

#include "harness/judge/mask.h"
#include "harness/run/sample.h"

#include <fenv.h>
#include <pthread.h>

/* In elements. Below this, starting the threads takes as long as the work. */
enum { WORTH_THREADS = 1 << 20 };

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

/* If the truth cannot be had, the job asks again later and reports that. */
static void *compare_first_run(void *context) {
    sb_job *job = context;
    sb_fixture *fixture = job->fixture;
    fesetenv(FE_DFL_ENV);
    sb_message ignored;
    if (!fixture->has_truth && sb_fixture_evaluate(fixture, &ignored) != SB_OK) {
        return NULL;
    }
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        const sb_array *output = &job->outcome.first.at[t];
        if (output->data != NULL) {
            job->first_shares[t] =
                sb_compare(&fixture->eval, t, output, sb_job_standard(job)).share;
        }
    }
    job->has_first_shares = true;
    return NULL;
}

sb_status sb_with_host_work(sb_check_fn *on_gpu, sb_job *job, sb_message *why) {
    sb_fixture *fixture = job->fixture;
    if (job->subject->module->api->device == SB_HOST || sb_fixture_size(fixture) < WORTH_THREADS) {
        return on_gpu(job, why);
    }
    /* Samples are cases of their own, which only the worker's main thread may make. */
    bool comparable = !sb_mask_is_own(job) && !sb_is_sampled(fixture);
    pthread_t threads[2];
    int count = 0;
    count += pthread_create(&threads[count], NULL, take_digests, job) == 0;
    count += comparable && pthread_create(&threads[count], NULL, compare_first_run, job) == 0;
    sb_status status = on_gpu(job, why);
    sb_site_yield(job->trial.site);
    while (count > 0) {
        pthread_join(threads[--count], NULL);
    }
    return status;
}
