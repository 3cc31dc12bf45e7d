/* Changes to the map of memory, which also concern the suspects. */
#ifndef SB_WATCH_ALLOCATIONS_H
#define SB_WATCH_ALLOCATIONS_H

#include "watch/cuda/memory.h"

/* Whatever the map had in its range is gone. */
void allocation_made(block made);
void allocation_freed(uint64_t address);
/* Its memory ends with it, and so does all that we had in it. */
void context_ends(CUcontext context);

#endif
