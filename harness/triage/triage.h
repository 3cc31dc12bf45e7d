/* The supervisor's side of `samebits triage`, which docs/triage.md describes:
 *
 *     load       find the one case
 *     examine    judge the chosen kernels, then run the default backends as witnesses
 *     shrink     look for a smaller case with the lead finding
 *     save       have the workers write that case's tensors and a reproducer
 *     sanitize   rerun it under compute-sanitizer
 *
 * What a step cannot do becomes a sentence in the session's `incomplete`. */
#ifndef SB_TRIAGE_H
#define SB_TRIAGE_H

#include "harness/supervisor/session.h"
#include "harness/triage/shrink.h"

/* Start from {0}, and close it even if loading fails. It must not be moved once loaded. */
typedef struct {
    sb_settings settings; /* the user's, with CASE taken out of the paths */
    sb_session session;
    const sb_entry *entry;
    sb_case c;

    sb_settings witness_settings;
    sb_session witness; /* all zero unless witnesses were run */
    bool exclusive;     /* the GPU takes one process at a time, so only one session runs at once */

    sb_results results, witnesses;
    const sb_result *lead;     /* the result with the finding to shrink; NULL if there is none */
    const sb_finding *finding; /* that finding */

    sb_shrunk shrunk;
    const char *smallest; /* the shrunk case's JSON, or else that of the case as written */
    cJSON *notes;         /* the members that triage adds to a report */
} sb_triage;

/* choose.c. It prints why it fails. */
sb_exit sb_triage_load(sb_triage *triage, const sb_settings *settings);
void sb_triage_close(sb_triage *triage);

/* examine.c */
void sb_triage_examine(sb_triage *triage);
/* A request that judges a case as written, with no related cases. `kernel` NULL stands for the
 * session's kernels, and `repeats` 0 for the case's own. */
sb_request *sb_triage_request(const sb_session *session, const char *case_json, const char *kernel,
                              int64_t repeats);
/* The result with this kernel, or NULL. */
const sb_result *sb_result_of(const sb_results *results, const char *kernel);
/* Whether a result is a kernel's, and not that of the case's `observed` or `expected` values. */
bool sb_result_was_run(const sb_result *result);

/* blame.c: adds "blame" to the notes. */
void sb_triage_blame(sb_triage *triage);

/* smallest.c: fills `shrunk`, replaces `smallest`, and adds "shrinking" to the notes. */
void sb_triage_shrink(sb_triage *triage);

/* save.c: adds "folder", "files" and perhaps "reproducer" to the notes. */
void sb_triage_save(sb_triage *triage);

/* sanitize.c. The tool's path, for the caller to free, or NULL. */
char *sb_find_sanitizer(void);
/* Adds "sanitizer" to the notes, and returns whether the tool found errors. */
bool sb_triage_sanitize(sb_triage *triage, const char *tool);

/* show.c and show_finding.c: the terminal's account, in the order of the steps. */
void sb_show_case(FILE *out, sb_triage *triage); /* it adds its lines to the notes, as "resolved" */
void sb_show_headline(FILE *out, const sb_triage *triage);
void sb_show_kernels(FILE *out, const sb_triage *triage);
void sb_show_result(FILE *out, const sb_result *result, bool verbose);
void sb_show_finding(FILE *out, const sb_finding *finding, bool verbose);
void sb_show_smallest(FILE *out, const sb_triage *triage);
void sb_show_files(FILE *out, const sb_triage *triage);
void sb_show_sanitizer(FILE *out, const sb_triage *triage);

#endif
