/* Filling a session's ledger from its journal, once the jobs have ended. */
#include "harness/supervisor/session.h"

#include "harness/case/format.h"

#include <stdlib.h>

typedef struct {
    sb_session *session;
    sb_ledger *ledger;
    bool any_named; /* if not, every backend is under test */
    bool any_ready; /* among those under test */
} account;

/* A Python plugin with no kernel is there only for the ops that it defines. */
static bool only_defines(const cJSON *backend) {
    char *file = sb_python_plugin_file(sb_get_string(backend, "plugin"));
    bool python = file != NULL;
    free(file);
    return python && cJSON_GetArraySize(sb_get(backend, "kernels")) == 0;
}

static bool is_named(const sb_session *session, const cJSON *backend) {
    const char *name = sb_get_string(backend, "name");
    bool named_plugin =
        sb_strings_hold(session->settings->plugins, sb_get_string(backend, "plugin")) &&
        !only_defines(backend);
    return sb_get_flag(backend, "chosen") &&
           (named_plugin || sb_get(session->settings->installs, name) != NULL ||
            sb_strings_hold(session->settings->backends, name));
}

static bool is_under_test(const account *a, const cJSON *backend) {
    return a->any_named ? is_named(a->session, backend) : sb_get_flag(backend, "chosen");
}

static bool is_of_backend(const char *kernel, const cJSON *backend) {
    const char *name = sb_get_string(backend, "name");
    return strncmp(kernel, name, strlen(name)) == 0 && kernel[strlen(name)] == '/';
}

static const cJSON *backends_of(const account *a) {
    return sb_get(a->session->pool.ready, "backends");
}

static void open_globs(account *a, const char *option, const cJSON *globs) {
    const cJSON *glob;
    cJSON_ArrayForEach(glob, globs) {
        sb_ledger_glob(a->ledger, option, glob->valuestring);
    }
}

static void credit_globs(account *a, const char *option, const cJSON *globs, const char *text) {
    const cJSON *glob;
    cJSON_ArrayForEach(glob, globs) {
        if (sb_glob_matches(glob->valuestring, text)) {
            sb_ledger_glob(a->ledger, option, glob->valuestring)->judged++;
        }
    }
}

static bool has_varied(const sb_result *result) {
    bool varied = result->distinct > 1;
    SB_EACH(const sb_finding *, finding, result->findings) {
        varied |= finding->kind == SB_NONDETERMINISTIC;
    }
    return varied && result->status == SB_KNOWN && !(result->promises.bits & SB_RUN_TO_RUN);
}

static void enter_result(account *a, const sb_entry *entry, const sb_result *result) {
    sb_ledger_line *line = sb_ledger_kernel(a->ledger, result->kernel, result->op);
    if (result->status == SB_NOT_JUDGED) {
        if (line->declined++ == 0) {
            sb_assign(&line->reason, result->reason);
        }
        /* A kernel that ran did not decline, so no other kernel's verdict makes up for its own. */
        if (entry->own && result->runs > 0 && (entry->require != 0 || result->own_kernel)) {
            sb_ledger_unjudged(a->ledger, entry->name, result->kernel, result->reason);
        }
        return;
    }
    line->judged++;
    line->varied += has_varied(result);
    sb_add_new_names(&line->not_given, &result->not_given);
    for (int bit = 0; sb_promise_words[bit] != NULL; bit++) {
        if ((result->unchecked_promises.bits >> bit & 1) &&
            !sb_strings_have(&line->unchecked_promises, sb_promise_words[bit])) {
            sb_strings_add(&line->unchecked_promises, sb_promise_words[bit]);
        }
    }
    credit_globs(a, "--kernel", a->session->settings->kernels, result->kernel);
}

/* With no path and no filter, the user asks about every kernel of their plugins. */
static bool awaits_a_case_file(const sb_session *session, const char *op_name) {
    const sb_op *op = sb_op_named(op_name);
    return session->shipped && session->settings->ops == NULL &&
           session->settings->filters == NULL && (op == NULL || sb_is_user_op(op));
}

/* Enters the user's kernels that --kernel allows, because one that its plugin offers for no case
 * has no result. With an `op`, only those for it are entered, and as `asked`. Returns whether the
 * backend has any kernel for the op. */
static bool enter_catalogue(account *a, const cJSON *backend, const char *op) {
    const cJSON *globs = a->session->settings->kernels;
    bool any = false;
    const cJSON *kernel;
    cJSON_ArrayForEach(kernel, sb_get(backend, "kernels")) {
        if (op != NULL && !sb_get_is(kernel, "op", op)) {
            continue;
        }
        any = true;
        char *name =
            sb_format("%s/%s", sb_get_string(backend, "name"), sb_get_string(kernel, "variant"));
        if (sb_is_own_kernel(a->session, name) && (!globs || sb_globs_match(globs, name))) {
            sb_ledger_line *line = sb_ledger_kernel(a->ledger, name, sb_get_string(kernel, "op"));
            line->own = true;
            line->asked |= op != NULL;
            if (op == NULL && awaits_a_case_file(a->session, line->op)) {
                line->asked = true;
                sb_assign(&line->reason,
                          "no shipped case is for an op of your own; name a case file");
            }
        }
        free(name);
    }
    return any;
}

/* Whether the part of some --kernel before its slash allows this backend. */
static bool globs_allow(const cJSON *globs, const char *backend) {
    bool allowed = false;
    const cJSON *glob;
    cJSON_ArrayForEach(glob, globs) {
        char *part = sb_format("%.*s", (int)strcspn(glob->valuestring, "/"), glob->valuestring);
        allowed |= sb_glob_matches(part, backend);
        free(part);
    }
    return allowed;
}

typedef enum { LEFT_OUT, NOT_JUDGED, JUDGED } fate;

/* Says in `why` what kept the backend from judging the case. */
static fate enter_backend(account *a, const cJSON *backend, const sb_entry *entry,
                          const sb_results *results, sb_text *why) {
    const char *name = sb_get_string(backend, "name");
    sb_ledger_line *line = sb_ledger_backend(a->ledger, name);
    bool has_kernel = enter_catalogue(a, backend, entry->op->name);
    const sb_result *declined = NULL;
    SB_EACH(const sb_result *, result, *results) {
        if (!is_of_backend(result->kernel, backend)) {
            continue;
        }
        if (result->status != SB_NOT_JUDGED) {
            line->judged++;
            return JUDGED;
        }
        declined = declined ? declined : result;
    }
    const cJSON *globs = a->session->settings->kernels;
    if (declined == NULL && globs != NULL && (has_kernel || !globs_allow(globs, name))) {
        return LEFT_OUT;
    }
    ++*(declined || has_kernel ? &line->declined : &line->no_kernel);
    if (declined != NULL) {
        sb_text_add(why, "%s: %s", declined->kernel, declined->reason);
    } else if (has_kernel) {
        sb_text_add(why, "%s offers none of its kernels for it", name);
    } else {
        sb_text_add(why, "%s has no kernel for %s", name, entry->op->name);
    }
    return NOT_JUDGED;
}

/* Outputs that the case itself holds are the user's work, so judging them tests the case. But if a
 * backend was named, checking `expected` against the reference does not. */
static bool is_judged_as_given(const account *a, const sb_results *results) {
    SB_EACH(const sb_result *, result, *results) {
        if (result->status != SB_NOT_JUDGED &&
            (strcmp(result->kernel, "observed/default") == 0 ||
             (strcmp(result->kernel, "reference/f64") == 0 && !a->any_named))) {
            return true;
        }
    }
    return false;
}

static fate enter_backends(account *a, const sb_entry *entry, const sb_results *results,
                           sb_text *reasons) {
    fate best = is_judged_as_given(a, results) ? JUDGED : LEFT_OUT;
    const cJSON *backend;
    cJSON_ArrayForEach(backend, backends_of(a)) {
        if (!sb_get_flag(backend, "chosen") || !sb_get_is(backend, "state", "ready") ||
            (a->any_named && only_defines(backend))) {
            continue;
        }
        sb_text why = {0};
        fate own = enter_backend(a, backend, entry, results, &why);
        if (is_under_test(a, backend)) {
            best = own > best ? own : best;
            sb_text_add(reasons, "%s%s", reasons->length && why.length ? "; " : "",
                        sb_text_view(&why));
        }
        sb_text_free(&why);
    }
    return best;
}

/* `ended` is whether all the case's jobs have a result. If not, the run is incomplete already. */
static void enter_case(account *a, const sb_entry *entry, const sb_results *results, bool ended) {
    const sb_settings *settings = a->session->settings;
    SB_EACH(const sb_result *, result, *results) {
        enter_result(a, entry, result);
    }
    if (!ended || !a->any_ready) {
        sb_ledger_untested(a->ledger, entry->name, false,
                           ended ? "nothing under test can run here" : "its jobs did not all end");
    }
    if (!ended && results->count == 0) {
        return;
    }
    sb_text reasons = {0};
    fate best = enter_backends(a, entry, results, &reasons);
    for (sb_filter filter = 0; filter < SB_FILTERS && best == JUDGED; filter++) {
        credit_globs(a, sb_filter_options[filter], sb_filter_globs(settings, filter),
                     sb_filtered_text(entry, filter));
    }
    if (best != JUDGED && ended && a->any_ready) {
        sb_ledger_untested(a->ledger, entry->name, entry->own && best == NOT_JUDGED,
                           best == NOT_JUDGED ? sb_text_view(&reasons) : "--kernel left it out");
    }
    sb_text_free(&reasons);
}

static void open_account(account *a) {
    const sb_settings *settings = a->session->settings;
    const cJSON *backend;
    cJSON_ArrayForEach(backend, backends_of(a)) {
        a->any_named |= is_named(a->session, backend);
    }
    cJSON_ArrayForEach(backend, backends_of(a)) {
        if (sb_get_flag(backend, "chosen") && sb_get_is(backend, "state", "ready")) {
            sb_ledger_backend(a->ledger, sb_get_string(backend, "name"))->named =
                sb_some(is_named(a->session, backend));
            enter_catalogue(a, backend, NULL);
            a->any_ready |= is_under_test(a, backend);
        }
    }
    open_globs(a, "--kernel", settings->kernels);
    for (sb_filter filter = 0; filter < SB_FILTERS; filter++) {
        open_globs(a, sb_filter_options[filter], sb_filter_globs(settings, filter));
    }
}

void sb_fill_ledger(sb_session *session, const bool *ended) {
    account a = {session, session->ledger};
    open_account(&a);
    sb_journal *journal = &session->journal;
    sb_journal_sort(journal);
    size_t next = 0;
    for (size_t rank = 0; rank < session->chosen_count * session->pool_count; rank++) {
        bool has_results = next < journal->count && journal->results[next].rank == rank;
        sb_results results =
            has_results ? sb_journal_results_of_case(journal, &next) : (sb_results){0};
        enter_case(&a, sb_case_of_rank(session, rank), &results, ended[rank]);
        sb_results_free(&results);
    }
    sb_ledger_close(a.ledger);
}
