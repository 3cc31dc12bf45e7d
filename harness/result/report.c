#include "harness/result/report.h"

#include <stdlib.h>

bool sb_report_begin(sb_report *report, const char *command, const cJSON *environment,
                     sb_message *why) {
    *report = (sb_report){cJSON_CreateObject(), sb_calloc(1, sizeof(sb_journal)), true};
    cJSON *head = report->head;
    sb_set_int(head, "format", SB_REPORT_FORMAT);
    sb_set_string(head, "command", command);
    sb_set(head, "environment",
           environment ? cJSON_Duplicate(environment, true) : cJSON_CreateObject());
    for (sb_verdict status = SB_PASS; status < SB_BAD_VERDICT; status++) {
        sb_set_int(sb_object_at(head, "summary"), sb_verdict_names[status], 0);
    }
    sb_set_int(head, "exit", SB_EXIT_OK);
    sb_array_at(head, "incomplete");
    sb_array_at(head, "warnings");
    if (!sb_journal_open(report->results, NULL, why)) {
        sb_report_close(report);
        return false;
    }
    return true;
}

void sb_report_add(sb_report *report, size_t rank, const sb_result *result) {
    cJSON *summary = sb_object_at(report->head, "summary");
    const char *status = sb_verdict_names[result->status];
    sb_set_int(summary, status, sb_get_int(summary, status) + 1);
    sb_journal_add_result(report->results, rank, result);
}

bool sb_report_begin_changes(sb_report *report, sb_message *why) {
    report->changes = sb_calloc(1, sizeof *report->changes);
    return sb_journal_open(report->changes, NULL, why);
}

const cJSON *sb_own_remarks(const cJSON *head, const char *key) {
    const cJSON *own = sb_get(sb_get(sb_get(head, "diff"), "new"), key);
    return sb_is_list_of(own, cJSON_IsString) ? own : sb_get(head, key);
}

void sb_remark(cJSON *list, const char *format, ...) {
    sb_text text = {0};
    SB_TEXT_ADD_ARGUMENTS(&text, format);
    sb_append_string(list, sb_text_view(&text));
    sb_text_free(&text);
}

void sb_report_drop_changes(sb_report *report) {
    if (report->changes != NULL) {
        sb_journal_close(report->changes);
        free(report->changes);
        report->changes = NULL;
    }
}

void sb_report_close(sb_report *report) {
    sb_report_drop_changes(report);
    cJSON_Delete(report->head);
    cJSON_Delete(report->view);
    if (report->owns_results) {
        sb_journal_close(report->results);
        free(report->results);
    }
    *report = (sb_report){0};
}
