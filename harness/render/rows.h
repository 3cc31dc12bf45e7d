/* Any kind of report as a list of rows, each with a verdict of its own. JUnit, Markdown and HTML
 * are all made from these, so they agree on what failed.
 *
 *     run, merge, bench, triage    a row is a result
 *     diff, compare, --baseline    a change, with the new run's result
 *     selftest                     a specimen, or a false alarm
 *     fleet                        a GPU, or a failure that all of them share
 *     watch                        an op or a kernel of the program */
#ifndef SB_RENDER_ROWS_H
#define SB_RENDER_ROWS_H

#include "harness/render/render.h"

typedef enum {
    SB_RUN_REPORT,
    SB_BENCH_REPORT,
    SB_TRIAGE_REPORT,
    SB_SELFTEST_REPORT,
    SB_DIFF_REPORT,
    SB_FLEET_REPORT,
    SB_WATCH_REPORT /* or a diff of two; its rows, sections and headline are in its `view` */
} sb_report_kind;

sb_report_kind sb_kind_of(const cJSON *head);

/* The entry for a kernel's backend in a report's environment, or NULL. */
const cJSON *sb_backend_entry(const cJSON *environment, const char *kernel);
/* Whether that backend runs on a GPU. */
bool sb_runs_on_gpu(const cJSON *environment, const char *kernel);

/* How a row counts, with the most urgent first. */
typedef enum {
    SB_ROW_FAILS,   /* it counts toward exit 1 */
    SB_ROW_NOTED,   /* a change that does not */
    SB_ROW_EXCUSED, /* known, or failing as it did before */
    SB_ROW_PASSES,
    SB_ROW_UNTESTED,
    SB_TONES
} sb_tone;

/* No string is NULL, and none has been escaped. A row is valid only until its visitor returns. */
typedef struct {
    const char *name, *op, *kernel;
    int64_t device;
    sb_tone tone;
    const char *status;      /* a result's status, a change's class, "caught", "differs" */
    const char *message;     /* one sentence */
    const char *group;       /* the sentence that rows with one cause share; "" for a plain pass */
    double share, old_share; /* of the error bound; NAN if there is none */
    const sb_result *result; /* an empty one, with no status, if the row has none */
    const cJSON *record;     /* the change, specimen or GPU; NULL if the row is just a result */
} sb_row;

/* Whether a row neither fails nor stands for a kernel that passed. */
static inline bool sb_row_is_skipped(const sb_row *row) {
    return row->tone == SB_ROW_NOTED ? row->result->status != SB_PASS
                                     : row->tone != SB_ROW_FAILS && row->tone != SB_ROW_PASSES;
}

typedef void sb_row_visitor(void *context, const sb_row *row);

/* Returns false, with errno set, if some of the report cannot be read back. */
bool sb_visit_rows(const sb_report *report, sb_row_visitor *visit, void *context);

/* All that is known of a row, as lines of plain text. The caller frees it. */
char *sb_row_account(const sb_row *row);

#endif
