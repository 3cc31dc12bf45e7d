/* The command line that runs one job again. */
#include "harness/result/backends.h"
#include "harness/result/libraries.h"
#include "harness/supervisor/session.h"

#include <inttypes.h>
#include <stdlib.h>

static void add_option(sb_text *text, const char *option, const char *value) {
    sb_text_add(text, " %s ", option);
    sb_text_add_shell_word(text, value);
}

static void add_options(sb_text *text, const char *option, const cJSON *values) {
    const cJSON *value;
    cJSON_ArrayForEach(value, values) {
        add_option(text, option, value->valuestring);
    }
}

static void add_backend(sb_text *text, const sb_session *session, const sb_op *op,
                        const char *kernel) {
    const char *definition = sb_defining_plugin(session->definers, op);
    const cJSON *backend;
    cJSON_ArrayForEach(backend, sb_get(session->environment, "backends")) {
        const char *name = sb_get_string(backend, "name");
        if (sb_same_backend(kernel, name)) {
            bool is_plugin = sb_get(backend, "plugin") != NULL;
            add_option(text, is_plugin ? "--plugin" : "--backend",
                       is_plugin ? sb_get_string(backend, "plugin") : name);
            if (definition != NULL && sb_get_is(backend, "plugin", definition)) {
                definition = NULL;
            }
            const cJSON *install = sb_install_for(session->settings->installs, backend);
            if (install != NULL) {
                char *both = sb_format("%s=%s", install->string, install->valuestring);
                add_option(text, "--library", both);
                free(both);
            }
        }
    }
    if (definition != NULL) {
        add_option(text, "--plugin", definition);
    }
    add_option(text, "--kernel", kernel);
}

static void add_settings(sb_text *text, const sb_settings *settings, const sb_result *result,
                         bool needs_seed) {
    if (result->device != 0) {
        sb_text_add(text, " --device %" PRId64, result->device);
    }
    if (settings->repeats != 0) {
        sb_text_add(text, " --repeat %" PRId64, settings->repeats);
    }
    if (settings->has_seed && needs_seed) {
        sb_text_add(text, " --seed %" PRIu64, settings->seed);
    }
    add_options(text, "--require", settings->required);
    add_options(text, "--known", settings->known);
    sb_text_add(text, "%s", settings->strict ? " --strict" : "");
    sb_text_add(text, "%s", settings->exact_allocations ? " --exact-allocations" : "");
}

/* A fault that needs the jobs before it shows only in a run of them, in one worker. */
static void add_run_of_op(sb_text *text, const sb_session *session, const sb_entry *entry,
                          const sb_result *result) {
    const sb_settings *settings = session->settings;
    sb_text_add(text, "samebits run --jobs 1 --tier %s --op %s", sb_tier_name(settings->tier),
                entry->op->name);
    add_backend(text, session, entry->op, result->kernel);
    add_settings(text, settings, result, true);
    if (settings->paths != NULL) {
        sb_text_add(text, " --");
    }
    const cJSON *path;
    cJSON_ArrayForEach(path, settings->paths) {
        sb_text_add(text, " ");
        sb_text_add_shell_word(text, path->valuestring);
    }
}

char *sb_reproduce_line(const sb_session *session, const sb_entry *entry, const sb_result *result) {
    sb_text text = {0};
    if (result->needs_earlier_jobs) {
        add_run_of_op(&text, session, entry, result);
        return sb_text_take(&text);
    }
    sb_text operands = {0};
    sb_text_add_shell_word(&operands, entry->name);
    if (!session->shipped) {
        sb_text_add(&operands, " ");
        sb_text_add_shell_word(&operands, entry->file);
    }
    bool like_an_option = entry->name[0] == '-' || (!session->shipped && entry->file[0] == '-');
    sb_text_add(&text, "samebits triage%s%s", like_an_option ? "" : " ",
                like_an_option ? "" : sb_text_view(&operands));
    add_backend(&text, session, entry->op, result->kernel);
    add_settings(&text, session->settings, result, !entry->own_seed);
    if (result->findings.count > 0 && result->findings.items[0]->kind == SB_TIMEOUT) {
        sb_text_add(&text, " --timeout %g", session->settings->timeout);
    }
    if (like_an_option) {
        sb_text_add(&text, " -- %s", sb_text_view(&operands));
    }
    sb_text_free(&operands);
    return sb_text_take(&text);
}
