/* The steps around one of the program's launches. The program's own launch always runs first, and
 * its outcome is what memory ends with. So a launch is run again only once it has been seen to end
 * by itself and to change nothing that cannot be restored. */
#ifndef SB_WATCH_EXAMINE_H
#define SB_WATCH_EXAMINE_H

#include "watch/cuda/follow.h"
#include "watch/cuda/schedule.h"

typedef struct {
    snapshot shot;
    bool listening; /* for what kernels print */
    double start;
} examination;

/* The handles of the program's surfaces. */
extern address_list surfaces;

/* Why this launch cannot be replayed, if there is a reason. */
skip_reason examine_obstacle(const gpu *g, const kernel *k, const launch *l);

/* Why this instance of a launch, which has been counted, should be replayed. */
occasion examine_occasion(distinct *d, const history *instances);

/* Before the program's launch, with all earlier work ended. */
skip_reason examine_before(examination *e, gpu *g, const address_list *pointers, bool may_print,
                           bool thorough);
/* Scans and saves the memory. */
skip_reason examine_save(snapshot *shot);
/* After the program's launch. */
skip_reason examine_after(examination *e);
/* Repeats the launch if it is due, follows the suspects through it, and puts its outcome back. */
skip_reason examine_launch(examination *e, const launch *l, distinct *d, bool due,
                           CUgraphExec graph);
void examine_end(examination *e);

#endif
