/* Checking that a job's memory is there before any of it is filled. A system that overcommits
 * grants every request, and later kills a process instead. */
#ifndef SB_EXEC_CAPACITY_H
#define SB_EXEC_CAPACITY_H

#include "harness/exec/fixture.h"

/* SB_OUT_OF_MEMORY, with the figures, unless the host has this many bytes free. */
sb_status sb_need_host_memory(double bytes, const char *what, sb_message *why);

/* The elements of all the outputs together. */
int64_t sb_output_elements(const sb_spec *spec);
/* The bytes of a whole truth. */
double sb_truth_bytes(const sb_spec *spec);

/* Checks that the host and the GPU have the memory that a job needs at least, beyond what the
 * fixture holds already. `impl` may be NULL. Workspaces, and the arrays for the lowest and highest
 * values of runs that vary, are checked later. */
sb_status sb_check_capacity(sb_fixture *fixture, const sb_impl *impl, bool judged, sb_message *why);

#endif
