/* Running the smallest case's worker under NVIDIA's compute-sanitizer. */
#include "harness/triage/triage.h"

#include "harness/triage/folder.h"

#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

/* The tools slow a kernel down by a large factor, and need no more runs than this. */
enum { RUNS = 2, SLOWDOWN = 10, KEPT_LINES = 200 };

char *sb_find_sanitizer(void) {
    const char *path = getenv("PATH");
    const char *home = getenv("CUDA_HOME");
    char *folders = sb_format("%s:%s%s", path ? path : "", home ? home : "", home ? "/bin" : "");
    char *rest = NULL;
    char *found = NULL;
    for (char *folder = strtok_r(folders, ":", &rest); folder != NULL && found == NULL;
         folder = strtok_r(NULL, ":", &rest)) {
        found = sb_format("%s/compute-sanitizer", folder);
        if (access(found, X_OK) != 0) {
            free(found);
            found = NULL;
        }
    }
    free(folders);
    return found;
}

typedef struct {
    sb_text text;
    cJSON *lines;
    int64_t errors;
    int logs, summaries;
} findings;

/* A worker that loses its GPU is killed before the summary, so its reports are counted instead. */
static void read_log(const char *path, findings *found) {
    FILE *in = fopen(path, "re");
    char *line = NULL;
    size_t capacity = 0;
    int64_t errors = 0;
    found->logs++;
    while (in != NULL && getline(&line, &capacity, in) > 0) {
        sb_text_add(&found->text, "%s", line);
        line[strcspn(line, "\n")] = '\0';
        const char *words = line + strspn(line, "=");
        words += *words == ' ';
        const char *summary = strstr(words, "SUMMARY: ");
        if (summary != NULL) {
            const char *of_hazards = strchr(summary, '(');
            errors = strtoll(of_hazards ? of_hazards + 1 : strchr(summary, ' '), NULL, 10);
            found->summaries++;
        }
        errors += strncmp(words, "Invalid ", strlen("Invalid ")) == 0;
        if (*words != '\0' && strstr(words, "Host Frame") == NULL &&
            cJSON_GetArraySize(found->lines) < KEPT_LINES) {
            sb_append_string(found->lines, words);
        }
    }
    found->errors += errors;
    free(line);
    if (in != NULL) {
        fclose(in);
    }
}

static void take_logs(const char *folder, findings *found) {
    struct dirent **names = NULL;
    int count = scandir(folder, &names, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        char *path = sb_format("%s/%s", folder, names[i]->d_name);
        if (names[i]->d_name[0] != '.') {
            read_log(path, found);
            unlink(path);
        }
        free(path);
        free(names[i]);
    }
    free(names);
    rmdir(folder);
}

/* Each worker gets a log of its own, since one that crashes is followed by another. */
static void run_under(sb_triage *triage, const char *program, const char *tool, findings *found,
                      sb_message *why) {
    const char *temporary = getenv("TMPDIR");
    char *folder = sb_format("%s/samebits-XXXXXX", temporary ? temporary : "/tmp");
    if (mkdtemp(folder) == NULL) {
        sb_say(why, SB_ERROR, "cannot make the folder %s", folder);
        free(folder);
        return;
    }
    char *log = sb_format("%s/%%p.log", folder);
    const char *wrapper[] = {
        program, "--tool", tool, "--log-file", log, "--print-limit", "20", "--report-api-errors",
        "no",    NULL};
    cJSON *setup = cJSON_Duplicate(triage->session.setup, true);
    sb_set_flag(setup, "exact_allocations", true);
    sb_crew crew = {
        .setup = setup, .timeout = SLOWDOWN * triage->settings.timeout, .wrapper = wrapper};
    const char *kernel = triage->lead ? sb_get_string(triage->lead, "kernel") : NULL;
    cJSON *request = sb_triage_request(&triage->session, triage->smallest, kernel, RUNS);
    sb_set_flag(request, "thorough", false);
    cJSON_Delete(sb_crew_ask(&crew, request, why));
    sb_crew_close(&crew);
    take_logs(folder, found);
    cJSON_Delete(setup);
    free(log);
    free(folder);
}

static void save_log(sb_triage *triage, const char *tool, const char *text, cJSON *account) {
    const char *folder = sb_get_string(triage->notes, "folder");
    char *name = sb_format("%s.log", tool);
    sb_message why;
    if (folder[0] != '\0' && sb_folder_write_text(folder, name, text, &why)) {
        sb_set_string(account, "file", name);
        sb_append_string(sb_get(triage->notes, "files"), name);
    } else if (folder[0] != '\0') {
        sb_session_missed(&triage->session, "%s", why.text);
    }
    free(name);
}

bool sb_triage_sanitize(sb_triage *triage, const char *program) {
    static const char *const tools[] = {"memcheck", "racecheck"};
    if (triage->lead != NULL && !sb_result_was_run(triage->lead)) {
        sb_session_missed(&triage->session, "--sanitize: %s is not a kernel that can be run",
                          sb_get_string(triage->lead, "kernel"));
        return false;
    }
    bool any = false;
    for (size_t i = 0; i < SB_COUNT(tools); i++) {
        cJSON *account = sb_append_object(sb_array_at(triage->notes, "sanitizer"));
        sb_set_string(account, "tool", tools[i]);
        findings found = {.lines = sb_array_at(account, "lines")};
        sb_message why = {""};
        run_under(triage, program, tools[i], &found, &why);
        bool finished = why.text[0] == '\0' && found.logs > 0 && found.summaries >= found.logs;
        sb_set_int(account, "errors", found.errors);
        sb_set_flag(account, "finished", finished);
        if (!finished && found.errors == 0) {
            sb_session_missed(&triage->session, "compute-sanitizer's %s did not finish: %s",
                              tools[i], why.text[0] ? why.text : "its log has no summary");
        }
        save_log(triage, tools[i], sb_text_view(&found.text), account);
        sb_text_free(&found.text);
        any |= found.errors > 0;
    }
    return any;
}
