/* A report, and its renderings. docs/reports.md describes the JSON form. */
#ifndef SB_REPORT_H
#define SB_REPORT_H

#include "harness/run/session.h"

enum { SB_REPORT_FORMAT = 1 };

typedef struct {
    cJSON *head; /* every member but "results" */
    sb_journal *results;
} sb_report;

/* The caller frees the head. */
sb_report sb_report_of(sb_session *session, const char *command);

/* Whether a file can be written at `path`, so that a run does not find out at its end. */
bool sb_can_write(const char *path, sb_message *why);
/* Whether `path`, which may be NULL, is where standard output goes. */
bool sb_is_standard_output(const char *path);
/* Replaces the file whole, or leaves it as it was. */
bool sb_write_json(const sb_report *report, const char *path, sb_message *why);

/* The terminal summary. `program` stands for "samebits" in reproduce lines. */
void sb_print_summary(FILE *out, const sb_report *report, const char *program, bool verbose);

/* Its parts, for other commands. */
void sb_print_environment(FILE *out, const cJSON *environment);
void sb_print_result(FILE *out, const cJSON *result, const char *program);
/* What did not run, and the warnings. */
void sb_print_remarks(FILE *out, const cJSON *head);

/* fprintf, with control characters other than newlines written out, since names come from users. */
__attribute__((format(printf, 2, 3))) void sb_print(FILE *out, const char *format, ...);
/* The same for one line: newlines are written out too, and a real one ends it. */
__attribute__((format(printf, 2, 3))) void sb_print_line(FILE *out, const char *format, ...);

#endif
