/* The memory before and after one launch. Only pages that changed since the last snapshot are
 * copied, and a page that repeats one word is not copied at all. */
#ifndef SB_WATCH_SNAPSHOT_H
#define SB_WATCH_SNAPSHOT_H

#include "watch/cuda/memory.h"

typedef struct {
    gpu *gpu;
    page_list all;     /* what can be restored */
    page_list guarded; /* what cannot, so that a launch which changes it is not replayed */
    page_list near;    /* what replays are likely to write; only these are scanned after each */
    page_list kept;    /* the pages that have `kept` contents */
    bool in_graph;
} snapshot;

/* Lists the pages, going by the blocks' `named`. Large pinned blocks are slow to read, so they
 * are guarded only if `thorough`. */
void snapshot_open(snapshot *shot, gpu *g, bool thorough);
void snapshot_close(snapshot *shot);

/* Brings the pages' `now` up to date. */
void pages_scan(gpu *g, const page_list *pages);

/* Saves the memory, which has just been scanned. False if there is no room. */
bool snapshot_save(snapshot *shot);
/* Saves what the launch that has just ended changed, and puts those pages in `near`. */
skip_reason snapshot_save_outcome(snapshot *shot);
void snapshot_add_near(snapshot *shot, page *p);
/* Scans all that is not near, and adds what changed to `near`. True if anything had. */
bool snapshot_find_strays(snapshot *shot);

static inline const contents *page_after(const page *p) {
    return p->outcome.valid ? &p->outcome : &p->saved;
}

/* Puts back what the near pages held before the launch. */
void snapshot_rewind(snapshot *shot);
/* Puts back the launch's own outcome, which becomes what is saved. */
void snapshot_finish(snapshot *shot);

/* Sets a graph's outcome aside and rewinds, so that its nodes can each have snapshots. */
void snapshot_enter_graph(snapshot *shot);
/* What a page held after the program's launch of the graph. */
static inline const contents *page_after_graph(const page *p) {
    return p->kept.valid ? &p->kept : &p->saved;
}
/* Puts the graph's outcome back. The memory must have just been scanned. */
void snapshot_leave_graph(snapshot *shot);

/* Writes the program's own outcome over all that replays may have changed, without scanning. */
void snapshot_force_outcome(snapshot *shot);

#endif
