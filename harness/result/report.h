/* A report. docs/reports.md describes its JSON form. */
#ifndef SB_RESULT_REPORT_H
#define SB_RESULT_REPORT_H

#include "harness/base/file.h"
#include "harness/result/journal.h"

enum { SB_REPORT_FORMAT = 1 };

typedef struct {
    int64_t pass, fail, known, unsupported;
} sb_counts;

/* Results stay in a file: read them with sb_journal_read_result(report->results, n), for n below
 * report->results->count, or a case at a time with sb_journal_results_of_case. */
typedef struct {
    cJSON *head; /* every member but "results" and "changes" */
    sb_journal *results;
    bool owns_results;
    sb_journal *changes; /* a diff's, kept as results are; NULL in other reports */
    /* How a watch report is shown: {"headline", "sections", "rows"}. It is made from the head, and
     * is not saved. NULL in other reports. */
    cJSON *view;
} sb_report;

/* Whether it comes from `samebits watch`, or from a diff of two that did. */
static inline bool sb_is_watch_report(const cJSON *head) {
    return sb_get(head, "watch") != NULL || sb_get(head, "watch_diff") != NULL;
}

/* Opens a saved report, in any spacing and order of members; a pipe will do. It holds the file open
 * and 24 bytes for each result, which come in the file's order.
 *
 * On success "format" is one that this program reads; "environment" and "summary", if present, are
 * objects, and "incomplete" and "warnings" lists of strings. Each result has the strings "case" and
 * "kernel" and a valid "status"; its "findings", if present, are a list of objects, and its
 * "digests" an object of strings. Each change is an object. Anything else may be missing or of any
 * type.
 *
 * On failure `why` is "PATH:LINE: cause", and the report is left closed. */
bool sb_report_open(sb_report *report, const char *path, sb_message *why);

/* Begins a report of results that no session ran. The head gets "format", "command", a copy of the
 * environment, a "summary" of zeros, "exit": 0, and empty "incomplete" and "warnings". The caller
 * sets "exit" and whatever else it has. On failure the report is left closed. */
bool sb_report_begin(sb_report *report, const char *command, const cJSON *environment,
                     sb_message *why);
/* Adds a copy of a result and counts it in "summary". Results come back by `rank`, then in the
 * order added; give those of one case one rank. If the copy cannot be stored,
 * report->results->error is set and sb_write_json fails. */
void sb_report_add(sb_report *report, size_t rank, const sb_result *result);
/* Gives a report an empty list of `changes`, to be filled with sb_journal_result. */
bool sb_report_begin_changes(sb_report *report, sb_message *why);
void sb_report_drop_changes(sb_report *report);

/* The run's own "incomplete" or "warnings", without what a diff of it added. */
const cJSON *sb_own_remarks(const cJSON *head, const char *key);
/* Appends a sentence to such a list. */
__attribute__((format(printf, 2, 3))) void sb_remark(cJSON *list, const char *format, ...);

/* format1.c: prepares a shard's head for merging. It removes the remarks that only restate the
 * ledger. It returns, for the caller to free, a list of those of the others which say only that
 * something had nothing to do in this shard. */
cJSON *sb_update_shard(cJSON *head);

/* Frees any report, also one that is all zero or whose head is NULL. */
void sb_report_close(sb_report *report);

#endif
