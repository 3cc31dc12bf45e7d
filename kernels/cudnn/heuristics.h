/* The engines and settings that cuDNN's heuristics propose for a graph. */
#ifndef SB_CUDNN_HEURISTICS_H
#define SB_CUDNN_HEURISTICS_H

#include "kernels/cudnn/engine.h"

/* A finalized operation graph. */
typedef struct {
    sb_script *setup; /* the calls that made it */
    sb_arg descriptor;
    const char *text; /* those calls in full: equal only for equal graphs */
} sb_described;

enum { SB_MAX_PROPOSALS = 160 };

typedef struct {
    sb_status status; /* of the first list that could not be had, unless a later one fared worse */
    sb_message why;
    int count;
    struct {
        sb_engine engine;
        sb_notes notes;
    } items[SB_MAX_PROPOSALS];
} sb_proposals;

/* What frameworks ask for: mode A's list, the best first, and then the fallback list. Asking takes
 * tens of milliseconds, so the last few answers are kept. The result lasts until the next call. */
const sb_proposals *sb_ask_heuristics(const sb_described *graph);

/* Keeps the first failure, unless it was only a refusal and this one is worse. */
void sb_keep_worst(sb_status *worst, sb_message *why, sb_status status, const sb_message *failure);

#endif
