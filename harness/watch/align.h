/* Lining up the calls that one thread made in two runs, whose ops may differ a little. */
#ifndef SB_WATCH_ALIGN_H
#define SB_WATCH_ALIGN_H

#include "harness/watch/watch.h"

typedef struct sb_step sb_step;
struct sb_step {
    const sb_watch_call *call;
    const sb_call_form *form;
    sb_step *partner; /* the same call in the other run, or NULL */
    bool same_inputs; /* as its partner: tensors and other arguments, but perhaps not the seed */
};

/* These are for a step that has a partner. */
static inline bool sb_same_results(const sb_step *step) {
    return strcmp(step->call->results, step->partner->call->results) == 0;
}

static inline bool sb_is_blank(const sb_step *step) {
    return step->call->blank || step->partner->call->blank;
}

typedef struct {
    sb_step *items;
    size_t count;
} sb_steps;

/* The caller frees the items. */
sb_steps sb_steps_of(const sb_watch_process *process, const char *thread);

/* Gives partners first to calls with the same inputs, in order and then out of order. Between
 * those, it pairs calls of the same op and shapes. Lines play no part, since an upgrade moves them.
 */
void sb_align(sb_steps old, sb_steps new);

#endif
