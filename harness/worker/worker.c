/* The worker process: it opens the backends once, then judges one case after another. */
#include "harness/worker/worker.h"

#include "harness/check/job.h"
#include "harness/exec/capacity.h"
#include "harness/exec/module.h"
#include "harness/exec/notify.h"
#include "harness/exec/versions.h"
#include "harness/selftest/peers.h"
#include "harness/worker/evidence.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/stat.h>

/* What the backends have recorded. Some libraries load only when a kernel first needs them. */
static cJSON *facts;

static void tell_new_facts(void) {
    static int told;
    sb_note_library_versions(facts);
    if (cJSON_GetArraySize(facts) > told) {
        told = cJSON_GetArraySize(facts);
        sb_worker_tell("facts", cJSON_Duplicate(facts, true));
    }
}

static cJSON *receive(void) {
    cJSON *message = sb_channel_take(&sb_supervisor);
    while (message == NULL && sb_channel_read(&sb_supervisor)) {
        message = sb_channel_take(&sb_supervisor);
    }
    return message;
}

static void tell_so_far(const sb_result *result) {
    sb_worker_plan(sb_result_json(result));
}

/* One request's state. */
typedef struct {
    sb_request *request;
    sb_fixture fixture;
    bool fill_tried, filled;
    sb_message problem; /* why some job could not run; empty if all did */
} task;

static void note_problem(task *t, sb_status status, const char *kernel, const sb_message *why) {
    sb_say(&t->problem, status, "%s: %s", kernel, why->text);
    if (status == SB_OUT_OF_MEMORY) {
        sb_worker_tell("no_memory", cJSON_CreateString(t->problem.text));
    }
}

static void run_job(task *t, const char *kernel, const sb_impl *impl, sb_job_fn *judge) {
    const sb_strings *globs = &t->request->kernels;
    if (t->fixture.runtime->gpu.lost || (globs->given && !sb_strings_match(globs, kernel)) ||
        sb_strings_have(&t->request->skip, kernel)) {
        return;
    }
    sb_message why = {""};
    if (sb_check_capacity(&t->fixture, impl, judge != sb_time_kernel, &why) != SB_OK) {
        note_problem(t, SB_OUT_OF_MEMORY, kernel, &why);
        return;
    }
    if (!t->fill_tried) {
        sb_status filling = sb_fixture_fill(&t->fixture, &t->problem);
        t->fill_tried = true;
        t->filled = filling == SB_OK;
        if (filling == SB_OUT_OF_MEMORY) {
            sb_worker_tell("no_memory", cJSON_CreateString(t->problem.text));
        }
    }
    if (!t->filled) {
        return;
    }
    sb_worker_tell("start", cJSON_CreateString(kernel));
    sb_job job = {.request = t->request,
                  .impl = impl,
                  .fixture = &t->fixture,
                  .result = sb_result_new(),
                  .before_runs = t->request->peers ? sb_judge_as_peers : NULL,
                  .tell_so_far = tell_so_far};
    double started = sb_now();
    sb_status status = sb_judge_with_evidence(&job, judge, &why);
    sb_job_free(&job);
    if (impl != NULL) {
        sb_reset_float_modes_after(impl->module); /* prepare and release can change them too */
    }
    sb_context_unlock(&t->fixture.runtime->gpu);
    tell_new_facts();
    if (status == SB_OK) {
        job.result->seconds = sb_now() - started;
        cJSON *json = sb_result_json(job.result);
        if (t->fixture.runtime->gpu.lost) {
            sb_set_flag(json, "retire", true);
        }
        sb_worker_tell("result", json);
    } else {
        note_problem(t, status, kernel, &why);
    }
    sb_result_free(job.result);
}

static sb_job_fn *kernel_judge = sb_judge_kernel;

void sb_set_kernel_judge(sb_job_fn *judge) {
    kernel_judge = judge;
}

static void run_jobs(task *t) {
    const sb_case *c = &t->fixture.c;
    bool bench = t->request->bench;
    bool expected = false;
    bool observed = false;
    for (int i = 0; i < c->spec.tensor_count && !bench; i++) {
        expected |= c->tensors[i].expected.array.data != NULL;
        observed |= c->tensors[i].observed_count > 0;
    }
    if (expected) {
        run_job(t, "reference/f64", NULL, sb_judge_expected);
    }
    if (observed) {
        run_job(t, "observed/default", NULL, sb_judge_observed);
    }
    const sb_runtime *runtime = t->fixture.runtime;
    sb_problem problem = sb_spec_problem(&c->spec);
    problem.effort = t->request->thorough   ? SB_EFFORT_TRIAGE
                     : t->request->escalate ? SB_EFFORT_FULL
                                            : SB_EFFORT_SMOKE;
    sb_impls impls = {0};
    for (size_t m = 0; m < runtime->module_count; m++) {
        if (runtime->modules[m].chosen) {
            sb_list_requested_impls(&runtime->modules[m], &problem, &t->request->kernels, &impls);
        }
    }
    for (size_t i = 0; i < impls.count; i++) {
        const sb_impl *impl = &impls.items[i];
        run_job(t, impl->name, impl, bench ? sb_time_kernel : kernel_judge);
    }
    sb_impls_free(&impls);
}

static void serve(sb_runtime *runtime, const cJSON *request) {
    task *t = sb_calloc(1, sizeof *t);
    t->request = sb_schema_read(&sb_request_schema, request);
    t->fixture.runtime = runtime;
    sb_message why = {""};
    if (sb_case_from_json(&t->fixture.c, t->request->case_json, &why)) {
        run_jobs(t);
    } else {
        t->problem = why;
    }
    if (!runtime->gpu.lost) {
        sb_worker_tell("done", cJSON_CreateString(t->problem.text));
    }
    sb_fixture_free(&t->fixture);
    sb_request_free(t->request);
    free(t);
}

sb_exit sb_worker_main(void) {
    struct stat socket;
    if (fstat(SB_WORKER_SOCKET, &socket) != 0 || !S_ISSOCK(socket.st_mode)) {
        fputs("samebits: `worker` is started by samebits itself\n", stderr);
        return SB_EXIT_USAGE;
    }
    fcntl(SB_WORKER_SOCKET, F_SETFD, FD_CLOEXEC);
    fcntl(SB_WORKER_GPU_LOCK, F_SETFD, FD_CLOEXEC);
    fcntl(SB_WORKER_SOURCES, F_SETFD, FD_CLOEXEC);
    sb_supervisor.socket = SB_WORKER_SOCKET;
    sb_out_of_memory_status = SB_WORKER_OUT_OF_MEMORY;
    /* What a plugin prints just before it crashes is what its author most wants to see. */
    setvbuf(stdout, NULL, _IONBF, 0);
    /* Tensors come and go with every case. Keeping their pages saves faulting them in again. */
    if (!mallopt(M_MMAP_THRESHOLD, 128 << 20)) { /* glibc before 2.35 refuses that much */
        mallopt(M_MMAP_THRESHOLD, 32 << 20);
    }
    mallopt(M_TRIM_THRESHOLD, 512 << 20);

    cJSON *setup = receive();
    if (setup == NULL) {
        return SB_EXIT_INCOMPLETE;
    }
    sb_runtime runtime;
    cJSON *ready = sb_runtime_open(&runtime, setup);
    facts = sb_object_at(ready, "facts");
    sb_note_library_versions(facts);
    sb_worker_tell("ready", cJSON_Duplicate(ready, true));
    cJSON *request;
    while (!runtime.gpu.lost && (request = receive()) != NULL) {
        serve(&runtime, request);
        cJSON_Delete(request);
    }
    sb_runtime_close(&runtime);
    cJSON_Delete(ready);
    cJSON_Delete(setup);
    sb_channel_close(&sb_supervisor);
    return SB_EXIT_OK;
}
