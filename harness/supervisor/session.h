/* One command's run, from the settings to a filled journal:
 *
 *     load    cases and known-finding rules, and the choice among the cases
 *     open    workers and the journal
 *     run     every chosen case
 *
 * A step that fails prints why and returns the exit code. Close the session in any event. */
#ifndef SB_SUPERVISOR_SESSION_H
#define SB_SUPERVISOR_SESSION_H

#include "harness/case/suite.h"
#include "harness/result/ledger.h"
#include "harness/result/report.h"
#include "harness/result/rules.h"
#include "harness/supervisor/definer.h"
#include "harness/supervisor/settings.h"
#include "harness/supervisor/standby.h"
#include "harness/supervisor/worker_pool.h"

/* What an earlier run left of one case on one device. */
typedef struct {
    bool done;
    sb_strings kernels; /* that have a result, if it is not done */
    char *under_way;    /* the kernel that had started */
} sb_earlier;

/* Set the first group of fields, and zero the rest. */
typedef struct {
    const sb_settings *settings;
    bool without_opencl;       /* unless it is named; it spends most of its time copying tensors */
    bool specimens_by_default; /* with no backend named, run those that `run` leaves out */
    bool only_reads;           /* so a plugin runs only if --plugin names it */
    bool expects_failures;     /* so it pays to keep workers on `standby` */

    sb_definer *definers;
    bool asked_plugins;  /* for the ops that they define */
    cJSON *case_plugins; /* those that were loaded because a case file names them; or NULL */
    sb_suite suite;
    bool shipped;   /* the suite is the shipped one */
    size_t *chosen; /* places in the suite */
    size_t chosen_count;
    size_t above_tier, filtered_out, in_other_shards;
    sb_digest unsharded; /* with --shard: of the names and contents of all shards' cases */
    sb_known known;

    cJSON *setup;
    sb_worker_pool pool;
    sb_worker_pool **pools; /* one for each GPU in use, and `pool` is the first */
    size_t pool_count;
    sb_standby standby; /* for reruns on the first GPU */
    cJSON *environment;
    sb_journal journal;
    sb_sources *sources; /* NULL unless there are plugins, and a journal or a shard */
    sb_earlier *earlier; /* by rank; NULL unless a journal was resumed */
    size_t resumed;      /* results that it held */
    /* Every request starts as a copy of this. A command may change it after opening. */
    sb_request *base_request;

    sb_counts counts;
    size_t cases_done;
    sb_strings own_backends; /* the names of the user's plugins */
    sb_ledger *ledger;
    cJSON *incomplete;   /* sentences: what was asked and did not run */
    int missed_backends; /* how many of those say that a backend could not be opened */
    cJSON *warnings;
    double started, seconds;
    double startup_seconds; /* spent in opening */
} sb_session;

/* With no paths in the settings, loads the shipped data of this name, such as "cases". */
sb_exit sb_session_load(sb_session *session, const char *shipped);
/* Registers the ops that the user's plugins define. Loading does so only if it needs them. */
sb_exit sb_session_define_ops(sb_session *session);
sb_exit sb_session_open(sb_session *session);
void sb_session_run(sb_session *session);
void sb_session_close(sb_session *session);

/* Why an open session does not run one of its settings' `installs`; NULL if it does. */
const char *sb_why_not_loaded(const sb_session *session, const cJSON *install);

/* The exit code that the results call for. */
sb_exit sb_session_verdict(const sb_session *session);

/* A session's report. It borrows the session's journal, so freeing the head is enough. */
sb_report sb_report_of(sb_session *session, const char *command);

/* The report's "settings", for the caller to free. */
cJSON *sb_describe_settings(const sb_session *session);

/* Pieces of sb_session_run, for commands that run cases of their own. */

/* A copy of `base_request` for one case. */
sb_request *sb_request_for(const sb_session *session, const char *case_json);
/* Turns a worker's result into a report's: names, status, known reasons, reproduce line. */
void sb_complete_result(sb_session *session, const sb_entry *entry, sb_result *result);
/* Writes a completed result to the journal and counts it, or else lists it as incomplete. */
void sb_record_result(sb_session *session, size_t rank, const sb_result *result);
/* The command that reproduces one result. The caller frees it. */
char *sb_reproduce_line(const sb_session *session, const sb_entry *entry, const sb_result *result);
/* These add a sentence to `incomplete` and to `warnings`. */
__attribute__((format(printf, 2, 3))) void sb_session_missed(sb_session *session,
                                                             const char *format, ...);
__attribute__((format(printf, 2, 3))) void sb_session_warn(sb_session *session, const char *format,
                                                           ...);

static inline const sb_entry *sb_chosen_case(const sb_session *session, size_t tag) {
    return &session->suite.entries[session->chosen[tag]];
}

/* For the session's own files. */

/* A tag is a place in `chosen`. A rank is the place in the report of one pool's results for it. */
static inline size_t sb_session_rank(const sb_session *session, size_t tag, size_t pool) {
    return tag * session->pool_count + pool;
}
static inline const sb_entry *sb_case_of_rank(const sb_session *session, size_t rank) {
    return sb_chosen_case(session, rank / session->pool_count);
}

/* choose.c: fills `chosen`, by the options that are globs over cases, the tier and the shard. */
typedef enum { SB_BY_NAME, SB_BY_OP, SB_BY_DTYPE, SB_FILTERS } sb_filter;
extern const char *const sb_filter_options[SB_FILTERS];
const cJSON *sb_filter_globs(const sb_settings *settings, sb_filter filter);
const char *sb_filtered_text(const sb_entry *entry, sb_filter filter);
void sb_choose_cases(sb_session *session);
/* owner.c: marks what is the user's, once the suite is loaded and once the pool is open. */
void sb_mark_own_cases(sb_session *session, const char *shipped);
void sb_mark_own_plugins(sb_session *session);
bool sb_is_own_kernel(const sb_session *session, const char *kernel);
/* account.c: fills `ledger`. `ended` says, by rank, whether each of a case's jobs has a result. */
void sb_fill_ledger(sb_session *session, const bool *ended);
/* record.c: the counting half of sb_record_result. */
void sb_count_result(sb_session *session, const sb_result *result);
/* devices.c: fills `pools`, once `pool` is open, and checks --expect-devices. */
void sb_open_devices(sb_session *session);
void sb_close_devices(sb_session *session);
/* resume.c. The first comes before any worker starts. The second opens the journal, and with
 * --resume takes over what it holds. */
bool sb_watch_sources(sb_session *session, sb_message *why);
bool sb_begin_journal(sb_session *session, sb_message *why);
void sb_forget_earlier(sb_session *session);
/* shard.c: narrows `chosen` to the settings' shard. */
void sb_keep_shard(sb_session *session);
/* environment.c: the report's "environment", from an open pool; another pool's GPU; and the
 * libraries that a pool's workers have loaded by now. */
cJSON *sb_describe_environment(const sb_worker_pool *pool);
void sb_note_device(cJSON *environment, const sb_worker_pool *pool);
void sb_note_libraries(cJSON *environment, const sb_worker_pool *pool);
/* The part that needs no worker: our version, the host and the variables that are set. */
cJSON *sb_plain_environment(void);
/* stale.c: reruns a wrong job in a new worker, to see whether earlier jobs are to blame. `reruns`
 * is empty at first, and counts them so that they stay few. */
void sb_check_for_stale_state(sb_session *session, const sb_worker_pool *pool,
                              const sb_entry *entry, sb_result *result, sb_table *reruns);

#endif
