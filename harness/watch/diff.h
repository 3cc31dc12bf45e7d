/* The diff of two watch reports: a report's member "watch_diff". */
#ifndef SB_WATCH_DIFF_H
#define SB_WATCH_DIFF_H

#include "harness/watch/difference.h"

typedef struct {
    cJSON *other;
    const char *old, *new;      /* the reports' paths */
    int64_t paired;             /* calls that both runs made */
    int64_t only_old, only_new; /* the others */
    int64_t blank;      /* paired calls that differ in results which may hold unwritten memory */
    cJSON *environment; /* what changed in it */
    /* The first difference of each thread that has one, the earliest first. */
    SB_LIST(sb_watch_difference *) differences;
} sb_watch_diff;

extern const sb_schema sb_watch_diff_schema;

/* Compares the heads of two watch reports. Adds to the new report's head, `head`, the reasons why
 * agreement would claim too much. The caller frees the result. */
sb_watch_diff *sb_diff_watches(const cJSON *old_head, const cJSON *new_head, cJSON *head);

/* diff_view.c: the same as a report's `view`, for the caller to free. */
cJSON *sb_watch_diff_view(const sb_watch_diff *diff);

#endif
