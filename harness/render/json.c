/* The JSON report. */
#include "harness/render/render.h"

#include <stdlib.h>
#include <sys/stat.h>

static void print_item(FILE *out, const char *before, const cJSON *item) {
    char *text = sb_json_text(item);
    fprintf(out, "%s%s", before, text);
    free(text);
}

/* Lists of objects get a line for each, so that the file suits grep and diff too. */
static void print_member(FILE *out, const cJSON *member) {
    cJSON *key = cJSON_CreateString(member->string);
    print_item(out, "", key);
    cJSON_Delete(key);
    if (cJSON_IsArray(member) && cJSON_IsObject(member->child)) {
        const cJSON *item;
        cJSON_ArrayForEach(item, member) {
            print_item(out, item == member->child ? ": [\n" : ",\n", item);
        }
        fputs("\n]", out);
    } else {
        print_item(out, ": ", member);
    }
    fputs(",\n", out);
}

static char *text_of_item(sb_journal *list, size_t n) {
    if (!list->foreign) {
        return sb_journal_read_text(list, n);
    }
    cJSON *item = sb_journal_read(list, n);
    char *text = item ? sb_json_text(item) : NULL;
    cJSON_Delete(item);
    return text;
}

/* Returns 0, or the errno of why the items could not be kept or read back. */
static int print_list(FILE *out, const char *key, sb_journal *list, const char *end) {
    fprintf(out, "\"%s\": [", key);
    for (size_t i = 0; i < list->count && !ferror(out); i++) {
        char *text = text_of_item(list, i);
        if (text == NULL) {
            return list->error;
        }
        fputs(i ? ",\n" : "\n", out);
        fputs(text, out);
        free(text);
    }
    fprintf(out, "\n]%s", end);
    return 0;
}

static bool write_file(const sb_report *report, const char *path, sb_message *why) {
    sb_draft draft;
    if (!sb_draft_open(&draft, path, why)) {
        return false;
    }
    fputs("{\n", draft.out);
    const cJSON *member;
    cJSON_ArrayForEach(member, report->head) {
        print_member(draft.out, member);
    }
    /* A session whose journal failed says so in its report. */
    int error = report->owns_results ? report->results->error : 0;
    if (error == 0 && report->changes != NULL) {
        error = report->changes->error;
        error = error ? error : print_list(draft.out, "changes", report->changes, ",\n");
    }
    error = error ? error : print_list(draft.out, "results", report->results, "\n}\n");
    if (error != 0) {
        sb_say(why, SB_ERROR, "%s: cannot write: the results could not be kept or read back: %s",
               path, strerror(error));
        sb_draft_discard(&draft);
        return false;
    }
    return sb_draft_commit(&draft, why);
}

/* A diff's report counts as finished if its new run is, even if the diff reached no verdict. */
static bool is_unfinished(const cJSON *head) {
    const cJSON *cases = sb_get(head, "cases");
    const cJSON *run = sb_get(head, "diff") ? sb_get(sb_get(head, "diff"), "new") : head;
    const cJSON *program = sb_get(head, "watch");
    return sb_get_int(program, "exit_status") != 0 || sb_get_int(program, "signal") != 0 ||
           sb_get_int(cases, "run") < sb_get_int(cases, "chosen") ||
           cJSON_GetArraySize(sb_get(run, "incomplete")) > 0;
}

/* Any file is worth keeping, except the report of another unfinished run. */
static bool is_worth_keeping(const char *path) {
    struct stat status;
    if (sb_is_standard_output(path) || stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_size == 0) {
        return false;
    }
    sb_report old;
    sb_message ignored;
    bool worth = !sb_report_open(&old, path, &ignored) || !is_unfinished(old.head);
    sb_report_close(&old);
    return worth;
}

bool sb_write_json(const sb_report *report, const char *path, sb_message *why) {
    if (!is_unfinished(report->head) || !is_worth_keeping(path)) {
        return write_file(report, path, why);
    }
    char *aside = sb_format("%s.partial", path);
    if (write_file(report, aside, why)) {
        sb_say(why, SB_ERROR, "%s is left as it was; the unfinished run's report is in %s", path,
               aside);
    }
    free(aside);
    return false;
}
