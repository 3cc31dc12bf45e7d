/* The JSON report. */
#include "harness/report/report.h"

#include "harness/base/paths.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

sb_report sb_report_of(sb_session *session, const char *command) {
    cJSON *head = cJSON_CreateObject();
    sb_set_int(head, "format", SB_REPORT_FORMAT);
    sb_set_string(head, "command", command);
    sb_set(head, "environment", cJSON_Duplicate(session->environment, true));
    cJSON *summary = sb_object_at(head, "summary");
    sb_set_int(summary, "pass", session->counts.pass);
    sb_set_int(summary, "fail", session->counts.fail);
    sb_set_int(summary, "known", session->counts.known);
    sb_set_int(summary, "unsupported", session->counts.unsupported);
    cJSON *cases = sb_object_at(head, "cases");
    sb_set_string(cases, "tier", sb_tier_name(session->settings->tier));
    sb_set_int(cases, "chosen", (int64_t)session->chosen_count);
    sb_set_int(cases, "run", (int64_t)session->cases_done);
    sb_set_int(cases, "above_tier", (int64_t)session->above_tier);
    sb_set_int(cases, "filtered_out", (int64_t)session->filtered_out);
    sb_set_int(cases, "in_other_shards", (int64_t)session->in_other_shards);
    sb_set_measure(head, "seconds", session->seconds);
    sb_set_int(head, "exit", sb_session_verdict(session));
    sb_set(head, "incomplete", cJSON_Duplicate(session->incomplete, true));
    sb_set(head, "warnings", cJSON_Duplicate(session->warnings, true));
    return (sb_report){head, &session->journal};
}

bool sb_is_standard_output(const char *path) {
    return path != NULL && sb_is_same_file(path, "/dev/stdout");
}

/* A device or a pipe is written in place. */
static bool is_special(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode);
}

static bool cannot_write(const char *path, int error, sb_message *why) {
    sb_say(why, SB_ERROR, "%s: cannot write: %s", path, strerror(error));
    return false;
}

bool sb_can_write(const char *path, sb_message *why) {
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
        return cannot_write(path, EISDIR, why);
    }
    if (sb_is_standard_output(path)) {
        return true;
    }
    char *copy = sb_strdup(path);
    char *folder = sb_format("%s/", dirname(copy));
    int error = access(is_special(path) ? path : folder, W_OK) == 0 ? 0 : errno;
    free(folder);
    free(copy);
    return error == 0 || cannot_write(path, error, why);
}

/* One result a line, so that the file suits grep and diff too. */
static bool print_json(FILE *out, const sb_report *report) {
    fputs("{\n", out);
    const cJSON *member;
    cJSON_ArrayForEach(member, report->head) {
        char *text = sb_json_text(member);
        fprintf(out, "\"%s\": %s,\n", member->string, text);
        free(text);
    }
    fputs("\"results\": [", out);
    for (size_t i = 0; i < report->results->count; i++) {
        cJSON *result = sb_journal_read(report->results, i);
        if (result == NULL) {
            errno = EIO;
            return false;
        }
        char *text = sb_json_text(result);
        fprintf(out, "%s\n%s", i ? "," : "", text);
        free(text);
        cJSON_Delete(result);
    }
    fputs("\n]\n}\n", out);
    return fflush(out) == 0 && !ferror(out);
}

bool sb_write_json(const sb_report *report, const char *path, sb_message *why) {
    if (sb_is_standard_output(path)) {
        return print_json(stdout, report) || cannot_write(path, errno, why);
    }
    bool in_place = is_special(path);
    char *resolved = in_place ? NULL : realpath(path, NULL);
    const char *target = resolved ? resolved : path;
    char *draft = in_place ? sb_strdup(path) : sb_format("%s.%ld.part", target, (long)getpid());
    FILE *out = fopen(draft, "we");
    bool written = out != NULL && print_json(out, report) && (in_place || fsync(fileno(out)) == 0);
    int error = errno;
    if (out != NULL && fclose(out) != 0 && written) {
        written = false;
        error = errno;
    }
    if (!in_place && written && rename(draft, target) != 0) {
        written = false;
        error = errno;
    }
    if (!in_place && !written) {
        unlink(draft);
    }
    free(draft);
    free(resolved);
    return written || cannot_write(path, error, why);
}
