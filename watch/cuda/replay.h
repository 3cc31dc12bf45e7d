/* Running a launch again from a snapshot, after the program's own launch has ended. */
#ifndef SB_WATCH_REPLAY_H
#define SB_WATCH_REPLAY_H

#include "watch/cuda/launch.h"
#include "watch/cuda/mask.h"

typedef struct {
    snapshot *shot;
    const launch *launch;
    CUgraphExec graph;   /* of which it is a node, or NULL */
    skip_reason failure; /* once it is set, nothing more is run */
    /* What the repeats found. */
    int runs, differing_runs;
    address_list outcomes; /* the hashes of those other than the program's own */
    mask difference;       /* of one of them; empty if there was no room */
} replay;

/* Waits for what has been started on our stream. If that waits for other work, it is set free. */
void replay_wait(replay *r, bool started);

/* Adds the memory just past the launch's pointers to the snapshot's near pages. */
void replay_choose_near(replay *r);
/* One run from the saved memory, changed by the mask if there is one. Scans the near pages. */
void replay_once(replay *r, const mask *change);
/* Many runs from the saved memory, each compared with the program's own. */
void replay_repeat(replay *r);
/* How many words the program's own launch changed. */
uint64_t replay_written_words(replay *r);
void replay_free(replay *r);

#endif
