/* Loading, opening and closing a session. */
#include "harness/supervisor/session.h"

#include "harness/base/paths.h"
#include "harness/case/json.h"
#include "harness/result/libraries.h"

#include <glob.h>
#include <malloc.h>
#include <stdlib.h>

static void add_all(sb_strings *list, const cJSON *texts) {
    const cJSON *text;
    cJSON_ArrayForEach(text, texts) {
        sb_strings_add(list, text->valuestring);
    }
}

static bool define_ops(sb_session *session, const cJSON *plugins) {
    sb_message why;
    bool ok = sb_define_ops(&session->definers, plugins, session->settings->timeout, &why);
    if (!ok) {
        sb_print_line(stderr, "samebits: %s", why.text);
    }
    return ok;
}

sb_exit sb_session_define_ops(sb_session *session) {
    bool ok = session->asked_plugins || define_ops(session, session->settings->plugins);
    session->asked_plugins = true;
    return ok ? SB_EXIT_OK : SB_EXIT_USAGE;
}

static bool names_plugin(const cJSON *plugins, const char *file) {
    const cJSON *plugin = plugins != NULL ? plugins->child : NULL;
    while (plugin != NULL && !sb_is_same_file(plugin->valuestring, file)) {
        plugin = plugin->next;
    }
    return plugin != NULL;
}

static bool define_for_cases(void *context, const char *plugin) {
    sb_session *session = context;
    if (plugin == NULL) {
        return sb_session_define_ops(session) == SB_EXIT_OK;
    }
    if (names_plugin(session->settings->plugins, plugin) ||
        names_plugin(session->case_plugins, plugin)) {
        return true;
    }
    if (session->only_reads) {
        sb_print_line(stderr,
                      "samebits: a case file needs the plugin %s, and this command runs no code "
                      "unasked; name it with --plugin if you trust it",
                      plugin);
        return false;
    }
    sb_print_line(stderr, "samebits: running the plugin %s, which a case file names", plugin);
    session->case_plugins = session->case_plugins ? session->case_plugins : cJSON_CreateArray();
    sb_append_string(session->case_plugins, plugin);
    cJSON *alone = cJSON_CreateStringArray(&plugin, 1);
    bool ok = define_ops(session, alone);
    cJSON_Delete(alone);
    return ok;
}

static void load_rules(sb_session *session, sb_text *errors) {
    char *folder = sb_data_path("cases/known");
    sb_text pattern = {0};
    for (const char *c = folder ? folder : ""; *c != '\0'; c++) {
        sb_text_add(&pattern, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
    }
    sb_text_add(&pattern, "/*.json");
    glob_t files = {0};
    if (folder != NULL && glob(sb_text_view(&pattern), 0, NULL, &files) == 0) {
        for (size_t i = 0; i < files.gl_pathc; i++) {
            sb_known_load(&session->known, files.gl_pathv[i], true, errors);
        }
    }
    const cJSON *path;
    cJSON_ArrayForEach(path, session->settings->known) {
        sb_known_load(&session->known, path->valuestring, false, errors);
    }
    session->known.promises_required = session->settings->require != 0;
    globfree(&files);
    sb_text_free(&pattern);
    free(folder);
}

const char *sb_output_at(const sb_settings *settings, const char *path) {
    const char *outputs[] = {settings->report, settings->junit,   settings->markdown,
                             settings->html,   settings->journal, settings->draft_rules};
    for (size_t i = 0; i < SB_COUNT(outputs); i++) {
        if (outputs[i] != NULL && sb_is_same_file(outputs[i], path)) {
            return outputs[i];
        }
    }
    return NULL;
}

/* options.c has checked the files that the user named. This checks those found in folders. */
static void keep_outputs_off_cases(const sb_session *session, sb_text *errors) {
    for (size_t i = 0; i < session->suite.file_count; i++) {
        const char *output = sb_output_at(session->settings, session->suite.files[i]);
        if (output != NULL) {
            sb_text_add_mistake(errors, output, 0,
                                "an output would overwrite this case file; name another");
        }
    }
}

static bool load_cases(sb_session *session, const char *shipped, sb_text *errors) {
    sb_strings paths = {0};
    add_all(&paths, session->settings->paths);
    session->shipped = paths.count == 0;
    char *found = session->shipped ? sb_data_path(shipped) : NULL;
    if (found != NULL) {
        sb_strings_add(&paths, found);
    }
    session->suite.default_seed = session->settings->seed;
    session->suite.require = session->settings->require;
    session->suite.define = define_for_cases;
    session->suite.context = session;
    if (paths.count == 0) {
        sb_text_add(errors, "samebits: cannot find the shipped %s; name a file or a folder\n",
                    shipped);
    } else if (!sb_suite_load(&session->suite, paths.items, paths.count)) {
        sb_text_add(errors, "%s", sb_text_view(&session->suite.errors));
    } else {
        keep_outputs_off_cases(session, errors);
    }
    free(found);
    sb_strings_free(&paths);
    return session->suite.error_count == 0;
}

static void begin(sb_session *session) {
    if (session->incomplete == NULL) {
        session->started = sb_now();
        session->incomplete = cJSON_CreateArray();
        session->warnings = cJSON_CreateArray();
        session->ledger = sb_read_ledger(NULL);
        session->ledger->allow_untested = session->settings->allow_untested;
    }
}

sb_exit sb_session_load(sb_session *session, const char *shipped) {
    begin(session);
    sb_text errors = {0};
    bool ok = load_cases(session, shipped, &errors);
    if (session->settings->known != NULL) { /* a rule may name an op that no case does */
        ok = sb_session_define_ops(session) == SB_EXIT_OK && ok;
    }
    load_rules(session, &errors);
    malloc_trim(0); /* a large file's tree is far bigger than the cases that are kept */
    fputs(sb_text_view(&errors), stderr);
    sb_exit exit = errors.length || !ok ? SB_EXIT_USAGE : SB_EXIT_OK;
    sb_text_free(&errors);
    if (exit == SB_EXIT_OK) {
        sb_mark_own_cases(session, shipped);
        sb_choose_cases(session);
    }
    return exit;
}

static bool runs_by_default(const sb_session *session, const sb_builtin *builtin) {
    return builtin->by_default != session->specimens_by_default &&
           !(session->without_opencl && strcmp(builtin->name, "opencl") == 0);
}

static cJSON *make_setup(const sb_session *session) {
    const sb_settings *settings = session->settings;
    cJSON *setup = cJSON_CreateObject();
    cJSON *backends = sb_array_at(setup, "backends");
    bool defaults = settings->backends == NULL && settings->plugins == NULL;
    for (const sb_builtin *builtin = sb_builtins; builtin->name != NULL; builtin++) {
        if (defaults ? runs_by_default(session, builtin)
                     : sb_strings_hold(settings->backends, builtin->name)) {
            sb_append_string(backends, builtin->name);
        }
    }
    if (settings->plugins != NULL) {
        sb_set(setup, "plugins", cJSON_Duplicate(settings->plugins, true));
    }
    const cJSON *plugin;
    cJSON_ArrayForEach(plugin, session->case_plugins) {
        sb_append_string(sb_array_at(setup, "plugins"), plugin->valuestring);
    }
    if (settings->installs != NULL) {
        sb_set(setup, "installs", cJSON_Duplicate(settings->installs, true));
    }
    sb_set_int(setup, "device", settings->device);
    sb_set_flag(setup, "exact_allocations", settings->exact_allocations);
    return setup;
}

static sb_exit check_backends(sb_session *session) {
    const sb_settings *settings = session->settings;
    sb_exit exit = SB_EXIT_OK;
    cJSON *names = cJSON_CreateArray();
    const cJSON *backend;
    cJSON_ArrayForEach(backend, sb_get(session->pool.ready, "backends")) {
        const char *name = sb_get_string(backend, "name");
        const char *reason = sb_get_string(backend, "reason");
        bool asked_for = sb_get(backend, "plugin") || sb_strings_hold(settings->backends, name) ||
                         !sb_get_flag(backend, "chosen") || sb_get(session->setup, name) != NULL;
        sb_append_string(names, name);
        if (sb_get_is(backend, "state", "bad")) {
            sb_print(stderr, "samebits: bad plugin %s: %s\n", sb_get_string(backend, "plugin"),
                     reason);
            exit = SB_EXIT_USAGE;
        } else if (sb_get_is(backend, "state", "broken") ||
                   (sb_get_is(backend, "state", "absent") && asked_for)) {
            sb_session_missed(session, "%s did not run: %s", name, reason);
            session->missed_backends++;
        }
    }
    const cJSON *gpu = sb_get(session->pool.ready, "gpu");
    if (settings->device != 0 && sb_get_is(gpu, "state", "absent")) {
        sb_session_missed(session, "--device names a GPU that is not there: %s",
                          sb_get_string(gpu, "reason"));
    }
    const cJSON *name;
    cJSON_ArrayForEach(name, settings->backends) {
        if (exit == SB_EXIT_OK && !sb_strings_hold(names, name->valuestring)) {
            sb_print(stderr, "samebits: unknown backend \"%s\"; the built-in ones are",
                     name->valuestring);
            for (const sb_builtin *builtin = sb_builtins; builtin->name != NULL; builtin++) {
                fprintf(stderr, "%s %s", builtin == sb_builtins ? "" : ",", builtin->name);
            }
            fputs("\n", stderr);
            exit = SB_EXIT_USAGE;
        }
    }
    cJSON_Delete(names);
    return exit;
}

/* A machine's OpenCL is often half installed, and may end the worker that merely looks at it. */
static bool open_pool(sb_session *session) {
    sb_worker_pool *pool = &session->pool;
    bool opened = sb_pool_open(pool);
    if (opened || session->settings->backends != NULL || sb_interrupted() ||
        pool->failed_builtin != sb_builtin_named("opencl")) {
        return opened;
    }
    sb_session_warn(session, "opencl did not run: %s", pool->failure.text);
    cJSON *backends = sb_get(session->setup, "backends");
    for (int i = cJSON_GetArraySize(backends) - 1; i >= 0; i--) {
        if (strcmp(cJSON_GetArrayItem(backends, i)->valuestring, "opencl") == 0) {
            cJSON_DeleteItemFromArray(backends, i);
        }
    }
    sb_pool_close(pool);
    pool->failure.text[0] = '\0';
    return sb_pool_open(pool);
}

static sb_request *make_request(const sb_session *session) {
    const sb_settings *settings = session->settings;
    sb_request *request = sb_request_new();
    request->repeats = settings->repeats;
    request->timeout = settings->timeout;
    request->escalate = settings->tier > SB_SMOKE;
    /* A run sets this for each case. Triage has just the one. */
    request->shipped = session->chosen_count ? !sb_chosen_case(session, 0)->own : session->shipped;
    SB_EACH(const sb_rule *, rule, session->known.rules) {
        sb_add_new_names(&request->excusable, &rule->kernel);
    }
    request->checks.given = settings->checks != NULL;
    for (int check = SB_CHECK_CORE; check < SB_LATER_CHECK; check++) {
        request->checks.bits |= sb_strings_hold(settings->checks, sb_check_names[check]) << check;
    }
    add_all(&request->kernels, settings->kernels);
    /* OpenCL copies every tensor both ways in each run, which would take most of a plain run. */
    if (session->shipped && session->chosen_count > 1 && settings->backends == NULL &&
        settings->repeats == 0 && sb_get(session->environment, "opencl_type") != NULL) {
        request->host_repeats = 5;
    }
    return request;
}

const char *sb_why_not_loaded(const sb_session *session, const cJSON *install) {
    bool loaded = false;
    const cJSON *backend;
    cJSON_ArrayForEach(backend, sb_get(session->environment, "backends")) {
        if (sb_install_for(session->settings->installs, backend) != install) {
            continue;
        }
        if (!sb_get_is(backend, "state", "ready")) {
            return sb_get_string(backend, "reason");
        }
        loaded = sb_get_string(session->environment, install->string)[0] != '\0';
    }
    return loaded ? NULL : "none of the chosen backends loads it";
}

static void check_installs(sb_session *session) {
    const cJSON *install;
    cJSON_ArrayForEach(install, session->settings->installs) {
        const char *reason = sb_why_not_loaded(session, install);
        if (reason != NULL && session->incomplete->child == NULL) {
            sb_session_missed(session, "cannot test %s from %s: %s",
                              sb_library_title(install->string), install->valuestring, reason);
        }
    }
}

sb_exit sb_session_open(sb_session *session) {
    const sb_settings *settings = session->settings;
    begin(session);
    double started = sb_now();
    sb_catch_interruptions();
    session->pool.setup = session->setup = make_setup(session);
    session->pool.timeout = settings->timeout;
    session->pool.warnings = session->warnings;
    if (!sb_watch_sources(session, &session->pool.failure) || !open_pool(session)) {
        sb_print(stderr, "samebits: %s\n", session->pool.failure.text);
        return session->pool.plugin_failed ? SB_EXIT_USAGE : SB_EXIT_INCOMPLETE;
    }
    sb_exit exit = check_backends(session);
    if (exit != SB_EXIT_OK) {
        return exit;
    }
    const cJSON *scalar = sb_get(session->pool.ready, "backends")->child;
    if (!sb_get_is(scalar, "state", "ready")) {
        sb_print(stderr, "samebits: nothing can run without the cpu backend: %s\n",
                 sb_get_string(scalar, "reason"));
        return SB_EXIT_INCOMPLETE;
    }
    sb_mark_own_plugins(session);
    session->environment = sb_describe_environment(&session->pool);
    check_installs(session);
    sb_open_devices(session);
    sb_survive_failed_writes();
    sb_message why;
    if (!sb_begin_journal(session, &why)) {
        sb_print_line(stderr, "samebits: %s", why.text);
        return settings->journal ? SB_EXIT_USAGE : SB_EXIT_INCOMPLETE;
    }

    session->base_request = make_request(session);
    session->startup_seconds = sb_now() - started;
    return SB_EXIT_OK;
}

void sb_session_close(sb_session *session) {
    sb_forget_earlier(session);
    sb_standby_close(&session->standby);
    sb_close_devices(session);
    sb_pool_close(&session->pool);
    sb_journal_close(&session->journal);
    sb_sources_close(session->sources);
    sb_known_free(&session->known);
    sb_suite_free(&session->suite);
    sb_close_definers(session->definers);
    cJSON_Delete(session->case_plugins);
    free(session->chosen);
    sb_request_free(session->base_request);
    sb_strings_free(&session->own_backends);
    sb_ledger_free(session->ledger);
    cJSON_Delete(session->setup);
    cJSON_Delete(session->environment);
    cJSON_Delete(session->incomplete);
    cJSON_Delete(session->warnings);
}
