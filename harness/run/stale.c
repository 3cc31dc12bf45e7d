/* Finding faults that depend on earlier jobs, as a plan cached under too small a key does.
 *
 * The rerun only names the cause. The job has failed, and stays failed. */
#include "harness/run/session.h"

#include "harness/judge/finding.h"

#include <stdlib.h>

/* A new worker takes about a second on a GPU, so a kernel's failures are rerun only for as long as
 * each has turned out to be of this kind. */
enum { MOST_RERUNS = 16 };

static bool could_be_stale(const cJSON *result) {
    const cJSON *first = sb_get(result, "findings")->child;
    bool repeatable = true;
    const cJSON *finding;
    cJSON_ArrayForEach(finding, sb_get(result, "findings")) {
        repeatable &= !sb_get_is(finding, "kind", "nondeterministic");
    }
    return sb_get_is(result, "status", "fail") && repeatable &&
           sb_strings_hold(sb_get(result, "checks"), "memory") &&
           (sb_get_is(first, "kind", "wrong") || sb_get_is(first, "kind", "unwritten") ||
            (sb_get_is(first, "kind", "out_of_bounds") &&
             sb_get_int(first, "runs") == sb_get_int(result, "runs")));
}

static bool is_clean_alone(sb_session *session, const sb_entry *entry, const char *kernel) {
    sb_crew crew = {.setup = session->setup, .timeout = session->crew.timeout};
    cJSON *request = sb_session_request(session, entry->json);
    sb_append_string(sb_set(request, "kernels", cJSON_CreateArray()), kernel);
    sb_message why;
    cJSON *results = sb_crew_ask(&crew, request, &why);
    const cJSON *alone = results ? results->child : NULL;
    bool clean = alone && sb_get(alone, "reason") == NULL && sb_get(alone, "findings") == NULL;
    cJSON_Delete(results);
    sb_crew_close(&crew);
    return clean;
}

void sb_check_for_stale_state(sb_session *session, const sb_entry *entry, cJSON *result,
                              cJSON *history) {
    if (session->chosen_count < 2 || !could_be_stale(result)) {
        return;
    }
    const char *kernel = sb_get_string(result, "kernel");
    char *key = sb_format("%s %s", entry->op->name, kernel);
    int64_t reruns = sb_get_int(history, key);
    bool stale = reruns < MOST_RERUNS && is_clean_alone(session, entry, kernel);
    sb_set_int(history, key, stale ? reruns + 1 : MOST_RERUNS);
    free(key);
    if (!stale) {
        return;
    }
    sb_explanation explanation = sb_explanation_of(
        "stale_state", "the case passes in a new process, so earlier jobs left something behind");
    cJSON *finding;
    cJSON_ArrayForEach(finding, sb_get(result, "findings")) {
        sb_finding_explain(finding, &explanation);
    }
    sb_set_flag(result, "needs_earlier_jobs", true);
    char *command = sb_reproduce_command(session, entry, result);
    sb_set_string(result, "reproduce", command);
    free(command);
}
