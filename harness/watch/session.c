#include "harness/watch/session.h"

#include "harness/base/paths.h"
#include "harness/result/report.h"
#include "harness/supervisor/session.h"
#include "harness/watch/program.h"
#include "harness/watch/records.h"
#include "harness/watch/view.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { USUAL_REPEATS = 10, USUAL_REPLAY_SECONDS = 5 };

/* It frees the value. NULL removes the variable, which an outer watch may have set. */
static void set_variable(const char *name, char *value) {
    if (value != NULL) {
        setenv(name, value, true);
    } else {
        unsetenv(name);
    }
    free(value);
}

/* Python imports the first `sitecustomize` on its path. Ours then imports the program's own. */
static bool load_into_python(const sb_settings *settings, sb_message *why) {
    char *folder = sb_data_path("watch/python");
    char *digest = sb_module_path("watch/digest", "watch_digest.so");
    bool found = folder != NULL && digest != NULL;
    bool usable = found && strchr(folder, ':') == NULL;
    if (usable) {
        const char *path = getenv("PYTHONPATH");
        set_variable("PYTHONPATH",
                     path && path[0] ? sb_format("%s:%s", folder, path) : sb_strdup(folder));
        set_variable("SAMEBITS_WATCH_DIGESTS", sb_format("%" PRId64, settings->digests));
        sb_text skipped = {0};
        sb_text_add_items(&skipped, settings->skipped_ops);
        set_variable("SAMEBITS_WATCH_SKIP", sb_text_take(&skipped));
        set_variable("SAMEBITS_WATCH_HOST_DIGEST", sb_strdup(digest));
        set_variable("SAMEBITS_WATCH_CUDA_DIGEST",
                     sb_module_path("watch/digest", "watch_digest_cuda.so"));
    }
    sb_say(why, SB_ERROR, "%s",
           found ? "PYTHONPATH cannot name samebits' folder, which has a ':' in its path"
                 : "this install lacks watch/python or watch_digest.so");
    free(folder);
    free(digest);
    return usable;
}

static void pass_settings(const sb_settings *settings, const sb_watch *watch, const char *folder) {
    double seconds = settings->replay_time > 0 ? settings->replay_time : USUAL_REPLAY_SECONDS;
    set_variable("SAMEBITS_WATCH_DIR", sb_strdup(folder));
    set_variable("SAMEBITS_WATCH_REPEATS", sb_format("%" PRId64, watch->repeats));
    set_variable("SAMEBITS_WATCH_SECONDS", sb_format("%g", seconds));
    set_variable("SAMEBITS_WATCH_CASES", settings->watch_cases ? sb_strdup("1") : NULL);
    set_variable("SAMEBITS_WATCH_TENSORS",
                 settings->keep_tensors ? sb_tensor_folder(settings->watch_cases) : NULL);
    set_variable("SAMEBITS_WATCH_KEEP_CALL", sb_format("%" PRId64, settings->keep_call));
    set_variable("SAMEBITS_WATCH_START", sb_format("%.6f", sb_now()));
}

/* The driver loads the one library that this variable names, as a profiler may have asked it to. */
static void load_into_cuda(sb_watch *watch, cJSON *incomplete) {
    const char *taken = getenv("CUDA_INJECTION64_PATH");
    char *library = sb_module_path("watch/cuda", "watch_cuda.so");
    if (taken != NULL && taken[0] != 0 && strcmp(basename(taken), "watch_cuda.so") != 0) {
        sb_remark(incomplete,
                  "a profiler is already attached (CUDA_INJECTION64_PATH is %s), so no kernel was "
                  "replayed. Run the program without the profiler",
                  taken);
        free(library);
        library = NULL;
    } else if (library != NULL) {
        set_variable("CUDA_INJECTION64_PATH", sb_strdup(library));
    } else if (access("/dev/nvidiactl", F_OK) == 0) {
        sb_watch_add_gap(watch, "any CUDA kernel, since samebits was built without CUPTI's headers",
                         1, true);
    }
    set_variable("SAMEBITS_WATCH_CUDA", library);
}

static sb_watch *new_watch(const sb_settings *settings) {
    sb_watch *watch = sb_schema_new(&sb_watch_schema);
    const cJSON *word;
    cJSON_ArrayForEach(word, settings->paths) {
        sb_strings_add(&watch->command, word->valuestring);
    }
    watch->repeats = settings->repeats > 0 ? settings->repeats : USUAL_REPEATS;
    watch->digests = settings->no_ops ? 0 : settings->digests;
    return watch;
}

static void save_cases(const sb_case_lines *cases, const char *path, sb_watch *watch, cJSON *head) {
    sb_message why;
    if (path != NULL && sb_write_cases(cases, path, &why)) {
        sb_assign(&watch->cases.file, path);
        watch->cases.count = (int64_t)cases->cases.count;
    } else if (path != NULL) {
        sb_append_string(sb_get(head, "incomplete"), why.text);
    }
}

static sb_exit run(const sb_settings *settings, const char *folder, sb_watch *watch, cJSON *head,
                   sb_message *why) {
    if (!settings->no_ops && !load_into_python(settings, why)) {
        return SB_EXIT_INCOMPLETE;
    }
    load_into_cuda(watch, sb_get(head, "incomplete"));
    pass_settings(settings, watch, folder);
    double start = sb_now();
    int status = 0;
    if (!sb_run_program(&watch->command, &status, why)) {
        return SB_EXIT_USAGE;
    }
    sb_set_measure(head, "seconds", sb_now() - start);
    watch->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    watch->exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
    sb_case_lines cases = {0};
    sb_read_watch_records(folder, watch, &cases, head);
    save_cases(&cases, settings->watch_cases, watch, head);
    sb_case_lines_free(&cases);
    sb_set_int(head, "exit", sb_judge_watch(watch, sb_get(head, "incomplete")));
    sb_set(head, "watch", sb_schema_write(&sb_watch_schema, watch));
    return SB_EXIT_OK;
}

sb_exit sb_watch_program(const sb_settings *settings, sb_report *report, sb_message *why) {
    cJSON *environment = sb_plain_environment();
    bool begun = sb_report_begin(report, "watch", environment, why);
    cJSON_Delete(environment);
    char *folder = begun ? sb_make_record_folder(why) : NULL;
    sb_exit exit = SB_EXIT_INCOMPLETE;
    if (folder != NULL) {
        sb_watch *watch = new_watch(settings);
        exit = run(settings, folder, watch, report->head, why);
        report->view = sb_watch_view(watch, report->head);
        sb_schema_free(&sb_watch_schema, watch);
        sb_remove_record_folder(folder);
    }
    free(folder);
    if (exit != SB_EXIT_OK) {
        sb_report_close(report);
    }
    return exit;
}
