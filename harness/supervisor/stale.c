/* Finding faults that depend on earlier jobs, such as a plan cached under too small a key.
 *
 * The rerun only names the cause. The job has failed, and stays failed. */
#include "harness/supervisor/session.h"

#include "harness/render/rows.h"

#include <inttypes.h>
#include <stdlib.h>

/* A new worker takes about a second on a GPU, so a kernel's first few failures on an op decide for
 * the rest. The reruns end once the kernel fails one, or has passed this many. */
enum { CONVINCING = 4, NOT_STALE };
/* A library may have hundreds of kernels for an op, and the other workers wait for each rerun. So
 * once this many of a backend's kernels have failed their reruns, its others get none. */
enum { MOST_VAIN_RERUNS = 2 };
/* If starting takes this many seconds, as when a framework is imported, that limit spans all ops.
 */
static const double SLOW_START = 2;

static bool could_be_stale(const sb_result *result) {
    bool repeatable = true;
    SB_EACH(const sb_finding *, finding, result->findings) {
        repeatable &= finding->kind != SB_NONDETERMINISTIC;
    }
    const sb_finding *first = result->findings.items[0];
    bool rerunnable = first->check == SB_NO_CHECK || sb_given(first->related_case);
    return repeatable && rerunnable && (result->checks.bits >> SB_CHECK_MEMORY & 1) &&
           (first->kind == SB_WRONG || first->kind == SB_UNWRITTEN ||
            (first->kind == SB_OUT_OF_BOUNDS && first->runs == result->runs));
}

static sb_request *request_of_one_run(sb_session *session, const char *case_json,
                                      const char *kernel, bool exact) {
    sb_request *request = sb_request_for(session, case_json);
    request->plain = !exact;
    request->checks.bits = 1U << SB_CHECK_CORE | 1U << SB_CHECK_EXACT;
    request->peers = false;
    request->host_repeats = 0;
    request->repeats = 1;
    sb_strings_free(&request->kernels);
    sb_strings_add(&request->kernels, kernel);
    return request;
}

/* Whether the job fails in a new worker that has run nothing but one earlier case. */
static bool fails_after(sb_session *session, const sb_worker_pool *model, const sb_entry *earlier,
                        const sb_entry *entry, const char *kernel) {
    sb_worker_pool pool = {.setup = model->setup, .timeout = model->timeout};
    sb_message why;
    sb_results results =
        sb_ask_pool(&pool, request_of_one_run(session, earlier->json, kernel, false), &why);
    sb_results_free(&results);
    results = sb_ask_pool(&pool, request_of_one_run(session, entry->json, kernel, false), &why);
    const bool fails = results.count > 0 && results.items[0]->findings.count > 0;
    sb_results_free(&results);
    sb_pool_close(&pool);
    return fails;
}

/* An earlier case that is enough to make the job fail, or NULL. A cache keeps either its latest
 * entry or its first, so those two cases of the op are tried. */
static const sb_entry *find_culprit(sb_session *session, const sb_worker_pool *model,
                                    const sb_entry *entry, const char *kernel) {
    const sb_entry *first = NULL;
    const sb_entry *latest = NULL;
    for (size_t i = 0; i < session->chosen_count && sb_chosen_case(session, i) != entry; i++) {
        if (sb_chosen_case(session, i)->op == entry->op) {
            latest = sb_chosen_case(session, i);
            first = first != NULL ? first : latest;
        }
    }
    if (latest != NULL && fails_after(session, model, latest, entry, kernel)) {
        return latest;
    }
    return first != latest && fails_after(session, model, first, entry, kernel) ? first : NULL;
}

/* Runs the case that showed the first finding in a new worker. A case of small integers is held to
 * the exact bound only by the check of that name, so then that check has to be made. */
static bool is_clean_alone(sb_session *session, const sb_worker_pool *model, const sb_entry *entry,
                           const sb_result *result) {
    const sb_finding *first = result->findings.items[0];
    bool exact = first->check == SB_CHECK_EXACT;
    sb_request *request = request_of_one_run(
        session, first->related_case[0] ? first->related_case : entry->json, result->kernel, exact);
    sb_worker_pool pool = {.setup = model->setup, .timeout = model->timeout};
    sb_message why;
    sb_results results = session->expects_failures && model == &session->pool
                             ? sb_ask_standby(&session->standby, model, request, &why)
                             : sb_ask_pool(&pool, request, &why);
    const sb_result *alone = results.count > 0 ? results.items[0] : NULL;
    bool clean = alone != NULL && !sb_given(alone->reason) && alone->findings.count == 0 &&
                 (!exact || (alone->checks.bits >> SB_CHECK_EXACT & 1));
    sb_results_free(&results);
    sb_pool_close(&pool);
    return clean;
}

static void blame_earlier_jobs(sb_session *session, const sb_entry *entry, sb_result *result,
                               const char *evidence, const sb_entry *culprit) {
    char *sentence =
        culprit != NULL
            ? sb_format("%s in a new process, and wrong there after the case %s", evidence,
                        culprit->name)
            : sb_format("%s in a new process, so earlier runs left something behind", evidence);
    SB_EACH(sb_finding *, finding, result->findings) {
        sb_set_cause(finding, "stale_state", sentence);
    }
    free(sentence);
    if (result->findings.items[0]->related_case[0] == '\0') {
        result->needs_earlier_jobs = true;
        char *line = sb_reproduce_line(session, entry, result);
        sb_assign(&result->reproduce, line);
        free(line);
    }
}

void sb_check_for_stale_state(sb_session *session, const sb_worker_pool *pool,
                              const sb_entry *entry, sb_result *result, sb_table *reruns) {
    if (result->status != SB_FAIL || !could_be_stale(result) ||
        (session->chosen_count < 2 && result->findings.items[0]->related_case[0] == '\0')) {
        return;
    }
    const char *kernel = result->kernel;
    size_t *passed =
        &sb_table_at_format(reruns, "%s %s %" PRId64, result->op, kernel, result->device)->number;
    const char *op = session->startup_seconds < SLOW_START ? result->op : "";
    size_t *vain =
        &sb_table_at_format(reruns, "%s %.*s", op, (int)strcspn(kernel, "/"), kernel)->number;
    bool costly = !session->expects_failures && sb_runs_on_gpu(session->environment, kernel);
    if (*passed == NOT_STALE || (*passed == 0 && costly && *vain >= MOST_VAIN_RERUNS)) {
        return;
    }
    if (*passed == CONVINCING) {
        blame_earlier_jobs(session, entry, result, "this kernel's first failures were all right",
                           NULL);
    } else if (is_clean_alone(session, pool, entry, result)) {
        /* Each try takes a new worker, so only a kernel's first failure on an op gets them. */
        const bool searches = ++*passed == 1 && !session->expects_failures &&
                              result->findings.items[0]->check == SB_NO_CHECK;
        blame_earlier_jobs(session, entry, result, "it is right",
                           searches ? find_culprit(session, pool, entry, kernel) : NULL);
    } else {
        *passed = NOT_STALE;
        ++*vain;
    }
}
