/* The decisions of a pool: which worker gets which request, what is tried again after a crash or a
 * lack of memory, and when a worker has taken too long. worker_pool.c tells it what happens, and it
 * acts only through process.h. */
#ifndef SB_SUPERVISOR_SCHEDULER_H
#define SB_SUPERVISOR_SCHEDULER_H

#include "harness/supervisor/process.h"

/* A place in the pool. It keeps its requests when a new process replaces the old one. */
struct sb_worker {
    sb_process process;
    bool ready;
    bool dismissed;                  /* it could not start, and others carry on without it */
    bool reached_plugins, in_plugin; /* while the pool's first worker starts up */
    sb_request *request;             /* the current one; NULL if the worker is idle */
    size_t tag;
    double dealt; /* when it became the current one */
    bool quick;   /* the last request was so short that the next is worth sending ahead */
    struct {
        sb_request *request; /* NULL, or the one to follow */
        size_t tag;
        bool sent;
    } next;
    char *problem;        /* why an earlier process gave up a job of this request; or NULL */
    int64_t jobs_started; /* by this process */
    char *kernel;         /* of the job under way; or NULL */
    cJSON *phase, *plan;  /* the latest such messages; or NULL */
    char *reference;      /* what a user's reference is doing, if one is running; or NULL */
    double deadline;
    double time_left;     /* to the job, when that reference began */
    double waiting_since; /* for the GPU lock; 0 if it is not waiting */
    double next_look;     /* when to check again that the process is alive */
};

void sb_start_worker(sb_worker_pool *pool, sb_worker *worker);
/* A busy worker is killed at once, and an idle one gets time to end. */
void sb_stop_worker(sb_worker *worker);
/* Frees what a stopped worker holds. */
void sb_forget_worker(sb_worker *worker);

/* Gives requests to the idle ones among the first `workers` workers, and starts those that are
 * needed. False once all the work is done. */
bool sb_deal_requests(sb_worker_pool *pool, size_t workers, const sb_work *work);
/* Acts on a message of protocol.h, and may take parts out of it. */
void sb_handle_message(sb_worker_pool *pool, sb_worker *worker, const sb_work *work,
                       cJSON *message);
/* Deals with a worker that has closed its socket, or that is overdue if `timed_out`. */
void sb_handle_loss(sb_worker_pool *pool, sb_worker *worker, const sb_work *work, bool timed_out);
bool sb_is_overdue(const sb_worker *worker, double now);
/* Call this each time that the sockets are read. A long gap between two calls means that the
 * supervisor was suspended, as by Ctrl-Z, and most likely its workers too. They get that time back.
 */
void sb_allow_for_suspension(sb_worker_pool *pool, double now);

#endif
