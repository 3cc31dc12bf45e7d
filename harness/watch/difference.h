/* Where two runs of a thread first part, and why. */
#ifndef SB_WATCH_DIFFERENCE_H
#define SB_WATCH_DIFFERENCE_H

#include "harness/watch/align.h"

typedef enum {
    SB_NO_DIFFERENCE,
    SB_OP_CHANGED,        /* the same inputs gave other results */
    SB_OPS_REPLACED,      /* the runs called different ops, and got different values */
    SB_SEED_DIFFERS,      /* a random op began from another state */
    SB_DATA_DIFFERS,      /* an input differs that no op with digests made */
    SB_ARGUMENTS_DIFFER,  /* the tensors agree, and another argument does not */
    SB_UNKNOWN_DIFFERENCE /* of a later release */
} sb_difference_cause;

extern const char *const sb_difference_names[];

/* A call in one of the runs. It is empty where a run has no call to match the other's. */
typedef struct {
    cJSON *other;
    int64_t number; /* among its thread's calls, from 1 */
    int64_t at;
    sb_call_form *form;
    const char *scalars;
    sb_strings ops; /* those in a row, up to this one, that only this run called */
} sb_differing_call;

typedef struct {
    cJSON *other;
    sb_difference_cause cause;
    const char *process, *thread;
    sb_differing_call old, new;
    int64_t input; /* for data: the first that differs, from 1 */
    bool blank;    /* the op wrote into memory from `empty`, and may have left some unwritten */
    bool varies;   /* the op also varied within one of the runs */
} sb_watch_difference;

extern const sb_schema sb_watch_difference_schema;

/* The steps have been aligned. NULL if they do not differ; the caller frees it. */
sb_watch_difference *sb_first_difference(sb_steps old, sb_steps new);

#endif
