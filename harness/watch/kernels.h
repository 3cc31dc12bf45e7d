/* What replaying a program's CUDA launches showed: a watch's member "kernels". */
#ifndef SB_WATCH_KERNELS_H
#define SB_WATCH_KERNELS_H

#include "harness/watch/site.h"

/* What became of the bytes that varied, from the least serious to the most. */
typedef enum {
    SB_FATE_NONE,
    SB_FATE_OVERWRITTEN, /* or freed */
    SB_FATE_UNREAD,      /* they changed nothing for as long as they were followed */
    SB_FATE_MIXED,       /* a kernel that also varies may have read them */
    SB_FATE_LOST,        /* they could not be followed */
    SB_FATE_SPREAD,      /* this and the rest make a finding */
    SB_FATE_COPIED,
    SB_FATE_HOST,
    SB_FATE_RESULT,
    SB_FATES
} sb_fate;

extern const char *const sb_fate_names[];

/* A kernel that gave different results from the same memory, at one call site. */
typedef struct {
    cJSON *other;
    const char *kernel, *library;
    sb_watch_site site;
    /* Of the launch whose varying bytes went furthest. */
    sb_numbers grid, block;
    int64_t shared_bytes;
    bool in_graph;
    int64_t outcomes;                       /* how many different results it gave */
    int64_t differing_words, written_words; /* of 4 bytes */
    bool rounding; /* they differ as floating-point sums do, and were magnified to be followed */
    sb_fate fate;
    const char *spread_by; /* the first kernel whose results those bytes changed */
    /* Of all its launches that were seen to vary. */
    int64_t instance; /* which launch of its kind the first was, from 1 */
    int64_t at;       /* and when, in microseconds since the program began */
    int64_t launches, runs, differing_runs;
    const char *remedy;
} sb_varying_kernel;

typedef SB_LIST(sb_varying_kernel *) sb_varying_kernels;

/* A kernel with distinct launches that were never replayed, for one reason. */
typedef struct {
    cJSON *other;
    const char *kernel, *reason;
    int64_t count;
} sb_skipped_kernel;

typedef struct {
    cJSON *other;
    int64_t examined;       /* distinct launches that were replayed */
    int64_t launches, runs; /* their instances that were, and how many replays that made */
    int64_t milliseconds;   /* that it took, in all processes that ended normally */
    sb_numbers replayed_at; /* when each of those instances was, as in a varying kernel's `at` */
    sb_varying_kernels findings;
    sb_varying_kernels others; /* those that vary, and were not shown to matter */
    SB_LIST(sb_skipped_kernel *) skipped;
} sb_watch_kernels;

extern const sb_schema sb_watch_kernels_schema, sb_varying_kernel_schema;

/* Takes it, and merges it with any of the same kernel and site. */
void sb_add_varying_kernel(sb_watch_kernels *kernels, sb_varying_kernel *added);
void sb_add_skipped_kernel(sb_watch_kernels *kernels, const char *kernel, const char *reason);
/* Adds a sentence if a kernel varies and it is not known whether that matters. */
void sb_add_undecided_kernels(const sb_watch_kernels *kernels, cJSON *incomplete);

#endif
