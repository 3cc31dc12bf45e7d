#include "harness/supervisor/scheduler.h"

#include <math.h>
#include <stdlib.h>

/* Starting up and making a case's inputs are no kernel's doing, so --timeout does not cut them. */
static const double LEAST_TIME_OUTSIDE_JOBS = 300;
static const double SHORTEST_SUSPENSION = 1;
static const double QUICK_REQUEST = 2e-3;

/* A busy worker does not read, so what is sent ahead has to fit the socket's buffer. */
enum { MOST_BYTES_AHEAD = 8192 };

static void replace(char **text, const char *with) {
    free(*text);
    *text = with ? sb_strdup(with) : NULL;
}

static void replace_json(cJSON **json, cJSON *with) {
    cJSON_Delete(*json);
    *json = with;
}

static sb_activity activity_of(const sb_worker *worker) {
    return (sb_activity)sb_get_int(worker->phase, "activity");
}

static bool is_busy(const sb_worker *worker) {
    return worker->process.pid != 0 && (!worker->ready || worker->request != NULL);
}

static double time_limit(const sb_worker_pool *pool, const sb_worker *worker) {
    double least = worker->kernel != NULL ? 0 : LEAST_TIME_OUTSIDE_JOBS;
    if (worker->in_plugin) {
        least = sb_has_python_plugin(pool->setup) ? SB_LEAST_TIME_FOR_IMPORTS : 0;
    }
    return pool->timeout < least ? least : pool->timeout;
}

static void set_deadline(const sb_worker_pool *pool, sb_worker *worker) {
    worker->deadline = sb_now() + time_limit(pool, worker);
}

bool sb_is_overdue(const sb_worker *worker, double now) {
    return is_busy(worker) && worker->waiting_since == 0 && now > worker->deadline;
}

void sb_allow_for_suspension(sb_worker_pool *pool, double now) {
    double gap = pool->listened > 0 ? now - pool->listened : 0;
    for (size_t i = 0; i < pool->worker_count && gap > SHORTEST_SUSPENSION; i++) {
        sb_worker *worker = &pool->workers[i];
        worker->deadline = fmin(worker->deadline + gap, now + time_limit(pool, worker));
    }
    pool->listened = now;
}

static int stop(sb_worker *worker, double patience) {
    worker->ready = false;
    return sb_process_stop(&worker->process, patience);
}

void sb_stop_worker(sb_worker *worker) {
    if (worker->process.pid != 0) {
        stop(worker, is_busy(worker) ? 0 : SB_PATIENCE);
    }
}

static void end_job(sb_worker *worker) {
    replace(&worker->kernel, NULL);
    replace(&worker->reference, NULL);
    replace_json(&worker->phase, NULL);
    replace_json(&worker->plan, NULL);
}

void sb_forget_worker(sb_worker *worker) {
    end_job(worker);
    sb_request_free(worker->request);
    sb_request_free(worker->next.request);
    free(worker->problem);
}

/* If a new process has to take over the request, it leaves this job out. */
static void skip_job(sb_worker *worker) {
    sb_strings_add(&worker->request->skip, worker->kernel);
    end_job(worker);
}

/* The next request, or none, becomes the current one. A worker that is not ready gets it later. */
static void take_next(sb_worker *worker) {
    worker->request = worker->next.request;
    worker->tag = worker->next.tag;
    worker->dealt = sb_now();
    if (worker->request != NULL && worker->ready && !worker->next.sent) {
        sb_process_send(&worker->process, worker->request, SIZE_MAX);
    }
    worker->next.request = NULL;
    worker->next.sent = false;
}

static void finish_request(sb_worker *worker, const sb_work *work, const char *problem) {
    work->finished(work->context, worker->tag, problem ? problem : worker->problem);
    replace(&worker->problem, NULL);
    sb_request_free(worker->request);
    end_job(worker);
    worker->quick = sb_now() - worker->dealt < QUICK_REQUEST;
    take_next(worker);
}

static void deliver(const sb_worker_pool *pool, sb_worker *worker, const sb_work *work,
                    sb_result *result) {
    result->device = sb_get_int(pool->setup, "device");
    sb_assign(&result->kernel, worker->kernel);
    skip_job(worker);
    work->result(work->context, worker->tag, result);
}

/* A worker that cannot start is a failure only if it holds a request or is the last one. */
static void fail_to_start(sb_worker_pool *pool, sb_worker *worker, const char *why) {
    worker->dismissed = true;
    bool others = false;
    for (size_t i = 0; i < pool->worker_count; i++) {
        others |= !pool->workers[i].dismissed;
    }
    if (!others || worker->request != NULL) {
        sb_say(&pool->failure, SB_ERROR, "%s", why);
    }
}

void sb_start_worker(sb_worker_pool *pool, sb_worker *worker) {
    sb_message why;
    end_job(worker);
    worker->waiting_since = 0;
    worker->jobs_started = 0;
    worker->in_plugin = false;
    worker->next.sent = false;
    if (sb_process_start(&worker->process, pool, &why)) {
        set_deadline(pool, worker);
    } else {
        fail_to_start(pool, worker, why.text);
    }
}

static void warn(const sb_worker_pool *pool, const char *text) {
    if (pool->warnings != NULL && !sb_strings_hold(pool->warnings, text)) {
        sb_append_string(pool->warnings, text);
    }
}

/* The worker has been stopped for lack of memory, and a new one will get its request. Earlier jobs
 * may have held the memory, so a job is given up only once it has been a worker's first. */
static void retry_or_give_up(sb_worker_pool *pool, sb_worker *worker, const sb_work *work,
                             const char *why) {
    if (worker->jobs_started > (worker->kernel != NULL)) {
        warn(pool, "a worker ran out of memory or was killed, and a new one tried its job again; "
                   "a kernel may be leaking memory, or --jobs may be too high");
        end_job(worker);
    } else if (worker->kernel != NULL) {
        replace(&worker->problem, why);
        skip_job(worker);
    } else {
        finish_request(worker, work, why);
    }
}

static sb_message describe_loss(const sb_worker_pool *pool, const sb_worker *worker, int status,
                                bool timed_out) {
    sb_message what = sb_describe_ending(status);
    if (timed_out) {
        sb_say(&what, SB_ERROR, "the worker did not answer within %g s (see --timeout)",
               time_limit(pool, worker));
    }
    const char *phase =
        worker->reference ? worker->reference : sb_get_string(worker->phase, "text");
    sb_message how;
    sb_say(&how, SB_ERROR, "%s%s%s", what.text, phase[0] ? ", while " : "", phase);
    return how;
}

/* The result of a job that crashed or hung. */
static sb_result *result_of_loss(const sb_worker *worker, sb_kind kind, const char *how) {
    sb_result *result = sb_schema_read(&sb_result_schema, worker->plan);
    sb_finding *finding = sb_new_finding(&result->findings, kind, NULL, "%s", how);
    sb_assign(&finding->phase, sb_get_string(worker->phase, "text"));
    finding->origin = activity_of(worker) == SB_RUNNING_EXACT_INPUTS   ? SB_ON_EXACT_INPUTS
                      : activity_of(worker) == SB_RUNNING_RELATED_CASE ? SB_ON_RELATED_CASE
                                                                       : SB_AS_WRITTEN;
    if (!sb_has_own_plan(finding)) {
        replace_json(&result->errata, NULL);
    }
    return result;
}

/* The reference would end every other job of the case too. What had been found still counts. */
static void blame_reference(const sb_worker_pool *pool, sb_worker *worker, const sb_work *work,
                            const char *how) {
    if (worker->kernel != NULL && cJSON_GetArraySize(sb_get(worker->plan, "findings")) > 0) {
        deliver(pool, worker, work, sb_schema_read(&sb_result_schema, worker->plan));
    }
    finish_request(worker, work, how);
}

void sb_handle_loss(sb_worker_pool *pool, sb_worker *worker, const sb_work *work, bool timed_out) {
    bool was_ready = worker->ready;
    int status = stop(worker, timed_out ? 0 : SB_PATIENCE);
    sb_message how = describe_loss(pool, worker, status, timed_out);
    sb_ending ending = timed_out ? SB_END_CRASHED : sb_ending_of(status);
    if (!was_ready) {
        pool->plugin_failed = ending == SB_END_CRASHED && activity_of(worker) == SB_LOADING_PLUGIN;
        pool->failed_builtin = sb_builtin_named(sb_get_string(worker->phase, "backend"));
        fail_to_start(pool, worker, how.text);
    } else if (worker->reference != NULL && worker->request != NULL && ending == SB_END_CRASHED) {
        blame_reference(pool, worker, work, how.text);
    } else if (worker->kernel != NULL && ending == SB_END_CRASHED) {
        deliver(pool, worker, work,
                result_of_loss(worker, timed_out ? SB_TIMEOUT : SB_CRASH, how.text));
    } else if (worker->request != NULL && ending == SB_END_STARVED) {
        retry_or_give_up(pool, worker, work, how.text);
    } else if (worker->request != NULL) {
        finish_request(worker, work, how.text);
    }
}

/* A later worker has to offer what the first did, or jobs would go missing unnoticed. */
static bool offers_the_same(const cJSON *first, const cJSON *ready, sb_message *why) {
    const cJSON *now = sb_get(ready, "backends") ? sb_get(ready, "backends")->child : NULL;
    const cJSON *was;
    cJSON_ArrayForEach(was, sb_get(first, "backends")) {
        if (!sb_get_is(now, "state", sb_get_string(was, "state"))) {
            sb_say(why, SB_ERROR, "a new worker cannot use %s: %s", sb_get_string(was, "name"),
                   sb_get_string(now, "reason"));
            return false;
        }
        now = now ? now->next : NULL;
    }
    return true;
}

static void handle_ready(sb_worker_pool *pool, sb_worker *worker, const cJSON *ready) {
    sb_message why;
    if (pool->ready == NULL) {
        pool->ready = cJSON_Duplicate(ready, true);
    } else if (!offers_the_same(pool->ready, ready, &why)) {
        stop(worker, 0);
        fail_to_start(pool, worker, why.text);
        return;
    }
    worker->ready = true;
    worker->in_plugin = false;
    replace_json(&worker->phase, NULL);
    if (worker->request != NULL) {
        sb_process_send(&worker->process, worker->request, SIZE_MAX);
    }
}

/* Plugins come after the built-in backends. The GPU may be opened between loading a plugin and
 * opening it, and the time for that is not the plugin's. */
static void handle_phase(const sb_worker_pool *pool, sb_worker *worker, cJSON *phase) {
    replace_json(&worker->phase, phase);
    if (pool->ready == NULL) {
        worker->reached_plugins |= activity_of(worker) == SB_LOADING_PLUGIN;
        worker->in_plugin = worker->reached_plugins && activity_of(worker) != SB_OPENING_GPU;
        set_deadline(pool, worker);
    }
}

static void handle_reference(const sb_worker_pool *pool, sb_worker *worker, const char *doing) {
    replace(&worker->reference, doing[0] != '\0' ? doing : NULL);
    if (worker->reference != NULL) {
        worker->time_left = worker->deadline - sb_now();
        set_deadline(pool, worker);
    } else {
        worker->deadline = sb_now() + worker->time_left;
    }
}

static void handle_facts(sb_worker_pool *pool, const cJSON *facts) {
    const cJSON *fact;
    cJSON_ArrayForEach(fact, facts) {
        if (fact->string != NULL && cJSON_IsString(fact) && pool->ready != NULL) {
            sb_set_string(sb_object_at(pool->ready, "facts"), fact->string, fact->valuestring);
        }
    }
}

static void handle_result(const sb_worker_pool *pool, sb_worker *worker, const sb_work *work,
                          cJSON *json) {
    if (sb_get_flag(json, "retire")) {
        cJSON_DeleteItemFromObjectCaseSensitive(json, "retire");
        /* A wrapper writes the end of its log once the worker has left. */
        stop(worker, pool->wrapper != NULL ? SB_PATIENCE : 0);
    }
    deliver(pool, worker, work, sb_schema_read(&sb_result_schema, json));
}

static void handle_progress(sb_worker_pool *pool, sb_worker *worker, const sb_work *work,
                            cJSON *message) {
    /* If a worker has started no job yet, a new one would have no more memory to offer. */
    if (sb_get(message, "no_memory") != NULL && worker->jobs_started > 0) {
        stop(worker, 0);
        retry_or_give_up(pool, worker, work, sb_get_string(message, "no_memory"));
    } else if (sb_get(message, "start") != NULL) {
        replace(&worker->kernel, sb_get_string(message, "start"));
        replace_json(&worker->plan, NULL);
        worker->jobs_started++;
        if (work->started != NULL) {
            work->started(work->context, worker->tag, worker->kernel);
        }
    } else if (sb_get(message, "result") != NULL && worker->kernel != NULL) {
        handle_result(pool, worker, work, sb_get(message, "result"));
    } else if (sb_get(message, "done") != NULL) {
        const char *problem = sb_get_string(message, "done");
        finish_request(worker, work, problem[0] ? problem : NULL);
    }
}

void sb_handle_message(sb_worker_pool *pool, sb_worker *worker, const sb_work *work,
                       cJSON *message) {
    handle_facts(pool, sb_get(message, "facts"));
    if (sb_get(message, "phase") != NULL) {
        handle_phase(pool, worker, cJSON_DetachItemFromObjectCaseSensitive(message, "phase"));
    } else if (sb_get(message, "plan") != NULL) {
        replace_json(&worker->plan, cJSON_DetachItemFromObjectCaseSensitive(message, "plan"));
    } else if (sb_get(message, "reference") != NULL) {
        handle_reference(pool, worker, sb_get_string(message, "reference"));
    } else if (sb_get(message, "waiting") != NULL) {
        worker->deadline += worker->waiting_since ? sb_now() - worker->waiting_since : 0;
        worker->waiting_since = sb_get_flag(message, "waiting") ? sb_now() : 0;
    } else if (sb_get(message, "ready") != NULL) {
        handle_ready(pool, worker, sb_get(message, "ready"));
        set_deadline(pool, worker);
    } else if (sb_get(message, "warning") != NULL) {
        warn(pool, sb_get_string(message, "warning"));
        set_deadline(pool, worker);
    } else if (worker->request != NULL) {
        handle_progress(pool, worker, work, message);
        set_deadline(pool, worker);
    }
}

/* Whether the worker, which had no next request, now has one. */
static bool draw_next(sb_worker_pool *pool, size_t index, const sb_work *work) {
    sb_worker *worker = &pool->workers[index];
    if (!pool->more || worker->next.request != NULL) {
        return false;
    }
    worker->next.request = work->next(work->context, index, &worker->next.tag);
    pool->more = worker->next.request != NULL;
    return pool->more;
}

bool sb_deal_requests(sb_worker_pool *pool, size_t workers, const sb_work *work) {
    bool unfinished = false;
    for (size_t i = 0; i < workers; i++) {
        sb_worker *worker = &pool->workers[i];
        if (worker->ready && worker->request == NULL && draw_next(pool, i, work)) {
            take_next(worker);
            set_deadline(pool, worker);
        }
        if (worker->ready && worker->quick && draw_next(pool, i, work)) {
            worker->next.sent =
                sb_process_send(&worker->process, worker->next.request, MOST_BYTES_AHEAD);
        }
        if (worker->process.pid == 0 && !worker->dismissed &&
            (pool->more || worker->request != NULL)) {
            sb_start_worker(pool, worker);
        }
        unfinished |= worker->request != NULL;
    }
    return pool->more || unfinished;
}
