/* Judging every element of a case whose whole truth is too large to keep, a tile at a time.
 * docs/large-cases.md describes the method. */
#ifndef SB_EXEC_TILES_H
#define SB_EXEC_TILES_H

#include "harness/exec/fixture.h"

typedef struct {
    const sb_arrays *low, *high; /* each element's extremes; the same if the runs agree */
    sb_standard standard;
} sb_large_outputs;

/* For a fixture whose truth is sampled. Holds every element to its bound, and adds to that truth
 * the tiles in which these outputs are furthest off. So an output is wrong against the truth if it
 * is wrong anywhere. The tiles stay until the next call, and do not depend on earlier ones.
 * SB_UNSUPPORTED means that some elements could not be judged. */
sb_status sb_judge_tiles(sb_fixture *fixture, const sb_large_outputs *outputs, sb_message *why);

#endif
