/* Beginning a session's journal, or going on with an earlier run's. */
#include "harness/supervisor/session.h"

#include "harness/base/file.h"
#include "harness/base/paths.h"
#include "harness/result/libraries.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

/* This covers the program, its modules and the plugins. sources.h covers what plugins load. */
static sb_digest digest_of_build(const sb_session *session) {
    sb_text all = {0};
    sb_text_add(&all, "%s", sb_digest_of_file(sb_program_link).hex);
    char *device = sb_module_path("harness/device", "device-cuda.so");
    if (device != NULL && sb_get(session->pool.ready, "gpu") != NULL) {
        sb_text_add(&all, "%s", sb_digest_of_file(device).hex);
    }
    free(device);
    const cJSON *backend;
    cJSON_ArrayForEach(backend, sb_get(session->pool.ready, "backends")) {
        const sb_builtin *builtin = sb_builtin_named(sb_get_string(backend, "name"));
        char *file = sb_format("%s.so", sb_get_string(backend, "name"));
        char *module = builtin ? sb_module_path(builtin->folder, file) : NULL;
        sb_text_add(&all, "%s", sb_digest_of_file(module ? module : "").hex);
        free(module);
        free(file);
    }
    cJSON_ArrayForEach(backend, sb_get(session->environment, "backends")) {
        sb_text_add(&all, "%s", sb_get_string(backend, "digest"));
    }
    sb_digest digest = sb_digest_of(all.chars, all.length);
    sb_text_free(&all);
    return digest;
}

/* A case's digest leaves out its name and its repeats, so its JSON is added. */
static sb_digest digest_of_cases(const sb_session *session) {
    sb_digest digest = {""};
    for (size_t i = 0; i < session->chosen_count; i++) {
        const sb_entry *entry = sb_chosen_case(session, i);
        char *link = sb_format("%s%s%s", digest.hex, entry->digest.hex, entry->json);
        digest = sb_digest_of(link, strlen(link));
        free(link);
    }
    return digest;
}

static void add_absent_folders(cJSON *identity, const char *search_path) {
    char *copy = sb_strdup(search_path);
    char *rest = copy;
    for (const char *folder; (folder = strsep(&rest, ":")) != NULL;) {
        if (folder[0] != '\0' && access(folder, F_OK) != 0) {
            sb_append_string(sb_array_at(identity, "what the search paths name in vain"), folder);
        }
    }
    free(copy);
}

/* Under other search paths, a name that a kernel loads later may lead to another file. */
static void add_search_paths(cJSON *identity) {
    static const char *const variables[] = {"LD_LIBRARY_PATH", "PYTHONPATH",
                                            "SAMEBITS_WHEEL_LIBRARIES", "SAMEBITS_WHEEL_PYTHON"};
    for (size_t i = 0; i < SB_COUNT(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value != NULL) {
            sb_set_string(identity, variables[i], value);
            add_absent_folders(identity, value);
        }
    }
}

static void add_fact(cJSON *identity, const cJSON *environment, const char *name) {
    sb_set(identity, name, cJSON_Duplicate(sb_get(environment, name), true));
}

/* A library that only some jobs load is left out, unless a backend lists it as a component. */
static void add_versions(cJSON *identity, const cJSON *environment) {
    static const char *const facts[] = {"opencl", "opencl_driver", "python", "variables"};
    for (const sb_library *library = sb_libraries; !library->on_demand; library++) {
        add_fact(identity, environment, library->name);
    }
    const cJSON *backend;
    cJSON_ArrayForEach(backend, sb_get(environment, "backends")) {
        const cJSON *component;
        cJSON_ArrayForEach(component, sb_get(backend, "components")) {
            add_fact(identity, environment, component->valuestring);
        }
    }
    for (size_t i = 0; i < SB_COUNT(facts); i++) {
        add_fact(identity, environment, facts[i]);
    }
}

/* What must be equal for two runs' results to share a report. Messages show these keys. */
static cJSON *describe_identity(const sb_session *session) {
    cJSON *identity = sb_describe_settings(session);
    cJSON_DeleteItemFromObjectCaseSensitive(identity, "timeout");
    sb_set_string(identity, "tier", sb_tier_name(session->settings->tier));
    sb_set_format(identity, "shard", "%" PRId64 "/%" PRId64, session->settings->shard,
                  session->settings->shard_count);
    sb_set_string(identity, "cases", digest_of_cases(session).hex);
    const cJSON *item;
    cJSON_ArrayForEach(item, sb_get(session->environment, "backends")) {
        if (sb_get_is(item, "state", "ready")) {
            sb_append_string(sb_array_at(identity, "backends"), sb_get_string(item, "name"));
        }
    }
    sb_set_string(identity, "build", digest_of_build(session).hex);
    for (size_t i = 0; i < session->pool_count; i++) {
        const sb_worker_pool *pool = session->pools[i];
        char *device = sb_format("%" PRId64 " %s", sb_get_int(pool->setup, "device"),
                                 sb_get_string(sb_get(pool->ready, "facts"), "device.name"));
        sb_append_string(sb_array_at(identity, "devices"), device);
        free(device);
    }
    add_versions(identity, session->environment);
    if (session->sources != NULL) {
        add_search_paths(identity);
        cJSON *loaded = sb_sources_take(session->sources);
        sb_set(identity, "loaded", loaded ? loaded : cJSON_CreateObject());
    }
    return identity;
}

static char *text_of(const cJSON *item) {
    return item != NULL ? sb_json_text(item) : sb_strdup("not given");
}

static void add_difference(sb_text *text, const char *key, const cJSON *then, const cJSON *now) {
    if (strcmp(key, "loaded") == 0) {
        sb_add_changed_source(text, sb_get(then, key), sb_get(now, key));
        return;
    }
    static const char *const digests[][2] = {
        {"cases", "the cases differ"},
        {"build", "the build of samebits or of a plugin differs"},
        {"known", "the known-finding rules differ"}};
    char *was = text_of(sb_get(then, key));
    char *is = text_of(sb_get(now, key));
    const char *phrase = NULL;
    for (size_t i = 0; i < SB_COUNT(digests); i++) {
        phrase = strcmp(key, digests[i][0]) == 0 ? digests[i][1] : phrase;
    }
    if (strcmp(was, is) != 0 && phrase != NULL) {
        sb_text_add(text, "; %s", phrase);
    } else if (strcmp(was, is) != 0) {
        sb_text_add(text, "; %s was %s, and is %s", key, was, is);
    }
    free(was);
    free(is);
}

/* If there are differences, `why` lists them. This frees them. */
static bool has_none(sb_text *differences, const char *path, sb_message *why) {
    bool same = differences->length == 0;
    sb_say(why, SB_ERROR, "%s: cannot resume another run; leave out --resume to start anew: %s",
           path, same ? "" : differences->chars + 2);
    sb_text_free(differences);
    return same;
}

static bool is_same_run(const cJSON *head, const cJSON *now, const char *path, sb_message *why) {
    const cJSON *then = sb_get(head, "run");
    if (sb_get_number(head, "format") > SB_JOURNAL_FORMAT) {
        sb_say(why, SB_ERROR, "%s:1: this journal is from a newer samebits", path);
        return false;
    }
    if (sb_get_number(head, "format") != SB_JOURNAL_FORMAT || !cJSON_IsObject(then)) {
        sb_say(why, SB_ERROR, "%s:1: not a samebits journal, so --resume leaves it alone", path);
        return false;
    }
    sb_text differences = {0};
    const cJSON *item;
    cJSON_ArrayForEach(item, now) {
        add_difference(&differences, item->string, then, now);
    }
    cJSON_ArrayForEach(item, then) {
        if (sb_get(now, item->string) == NULL) {
            add_difference(&differences, item->string, then, now);
        }
    }
    return has_none(&differences, path, why);
}

/* The rank of a line's case and device; false if this run has no such thing. */
static bool find_rank(const sb_session *session, const sb_names *names, const cJSON *job,
                      size_t *rank) {
    size_t tag = sb_name_find(names, sb_get_string(job, "case"));
    for (size_t i = 0; tag != SIZE_MAX && i < session->pool_count; i++) {
        if (sb_get_int(session->pools[i]->setup, "device") == sb_get_int(job, "device")) {
            *rank = sb_session_rank(session, tag, i);
            return true;
        }
    }
    return false;
}

/* False if it is not a valid result. Otherwise it counts as if this run had made it. */
static bool replay_result(sb_session *session, const cJSON *json, sb_journal_place place) {
    if (place.length == 0 || sb_fault_in_result(json) != NULL) {
        return false;
    }
    sb_result *result = sb_read_result(json);
    sb_strings_add(&session->earlier[place.rank].kernels, result->kernel);
    sb_count_result(session, result);
    sb_journal_index(&session->journal, place);
    /* The rules see it again, so that one which matched only before the resume is not idle. */
    if (result->status != SB_NOT_JUDGED) {
        sb_assign(&result->reason, NULL);
        sb_set_status(result, sb_case_of_rank(session, place.rank)->json, &session->known,
                      session->environment, false);
    }
    sb_result_free(result);
    return true;
}

static void forget(sb_earlier *earlier) {
    sb_strings_free(&earlier->kernels);
    free(earlier->under_way);
    earlier->under_way = NULL;
}

/* False if the line is not one that this run could have written next. */
static bool replay_line(sb_session *session, const sb_names *names, const cJSON *line,
                        sb_journal_place place) {
    const cJSON *job = cJSON_IsObject(line) ? line->child : NULL;
    if (job == NULL || !find_rank(session, names, job, &place.rank)) {
        return false;
    }
    sb_earlier *earlier = &session->earlier[place.rank];
    const char *kernel = sb_get_string(job, "kernel");
    if (earlier->done || sb_strings_have(&earlier->kernels, kernel)) {
        return false;
    }
    free(earlier->under_way);
    earlier->under_way = NULL;
    if (strcmp(job->string, "start") == 0) {
        earlier->under_way = sb_strdup(kernel);
    } else if (strcmp(job->string, "done") == 0) {
        earlier->done = true;
        forget(earlier);
    } else {
        return replay_result(session, job, place);
    }
    return true;
}

/* False if the line is not about the plugins' code. */
static bool replay_sources(sb_session *session, const cJSON *line, sb_text *differences) {
    sb_add_changed_source(differences, sb_get(line, "loaded"), NULL);
    if (session->sources != NULL && session->sources->named != NULL) {
        sb_join_named_code(session->sources->named->all, sb_get(line, "code"));
    }
    return cJSON_IsObject(sb_get(line, "loaded")) || cJSON_IsObject(sb_get(line, "code"));
}

/* False, with the file left as it was, if its results came from code that has since changed. */
static bool replay(sb_session *session, sb_message *why) {
    sb_names names = {0};
    for (size_t i = 0; i < session->chosen_count; i++) {
        sb_name_number(&names, sb_chosen_case(session, i)->name);
    }
    session->earlier = sb_calloc(session->chosen_count * session->pool_count, sizeof(sb_earlier));
    sb_journal *journal = &session->journal;
    sb_text differences = {0};
    for (size_t number = 2; differences.length == 0; number++) {
        int64_t valid_length = journal->length;
        sb_journal_place place;
        cJSON *line = sb_journal_next(journal, &place);
        bool fits = replay_sources(session, line, &differences) ||
                    (line != NULL && replay_line(session, &names, line, place));
        if (line != NULL && !fits) {
            sb_session_warn(session,
                            "%s:%zu: the journal is damaged here; what followed was run again",
                            session->settings->journal, number);
        }
        cJSON_Delete(line);
        if (!fits) {
            sb_journal_cut(journal, valid_length);
            break;
        }
    }
    sb_names_free(&names);
    return has_none(&differences, session->settings->journal, why);
}

static void add_machine(sb_text *text, const cJSON *environment) {
    sb_text_add(text, "%s", sb_get_string(environment, "host"));
    const cJSON *device;
    cJSON_ArrayForEach(device, sb_get(environment, "devices")) {
        sb_text_add(text, " %s", sb_get_string(device, "uuid"));
    }
}

/* An unfinished job may have taken its machine down, and results may come from another card. */
static void warn_of_earlier_run(sb_session *session, const cJSON *environment) {
    enum { MOST_LISTED = 20 };
    size_t listed = 0;
    for (size_t rank = 0; rank < session->chosen_count * session->pool_count; rank++) {
        const char *kernel = session->earlier[rank].under_way;
        if (kernel != NULL && listed++ < MOST_LISTED) {
            sb_session_warn(
                session, "case %s: %s was under way when the earlier run ended, and was run again",
                sb_case_of_rank(session, rank)->name, kernel);
        }
    }
    sb_text then = {0};
    sb_text now = {0};
    add_machine(&then, environment);
    add_machine(&now, session->environment);
    if (session->journal.count > 0 && strcmp(then.chars, now.chars) != 0) {
        sb_session_warn(session, "resumed on another machine: this run began on %s", then.chars);
    }
    sb_text_free(&then);
    sb_text_free(&now);
}

bool sb_watch_sources(sb_session *session, sb_message *why) {
    const sb_settings *settings = session->settings;
    const cJSON *plugins = sb_get(session->setup, "plugins");
    if ((settings->journal == NULL && settings->shard_count == 0) || plugins == NULL) {
        return true;
    }
    session->pool.sources = session->sources = sb_sources_open();
    if (session->sources == NULL) {
        sb_say(why, SB_ERROR, "cannot keep track of the plugins' files: %s", strerror(errno));
    } else if (settings->shard_count > 0) {
        session->sources->named = sb_named_code_open(plugins);
    }
    return session->sources != NULL;
}

bool sb_begin_journal(sb_session *session, sb_message *why) {
    const char *path = session->settings->journal;
    sb_journal *journal = &session->journal;
    bool resume = session->settings->resume && path != NULL;
    if (!(resume ? sb_journal_reopen(journal, path, why) : sb_journal_open(journal, path, why))) {
        return false;
    }
    journal->sources = session->sources;
    cJSON *identity = path != NULL ? describe_identity(session) : cJSON_CreateObject();
    sb_journal_place place;
    cJSON *head = resume ? sb_journal_next(journal, &place) : NULL;
    bool begun = head == NULL || (is_same_run(head, identity, path, why) && replay(session, why));
    if (head == NULL) {
        sb_journal_begin(journal, session->environment, identity);
    } else if (begun) {
        session->resumed = journal->count;
        warn_of_earlier_run(session, sb_get(head, "environment"));
    }
    cJSON_Delete(head);
    cJSON_Delete(identity);
    return begun;
}

void sb_forget_earlier(sb_session *session) {
    for (size_t i = 0; session->earlier && i < session->chosen_count * session->pool_count; i++) {
        forget(&session->earlier[i]);
    }
    free(session->earlier);
}
