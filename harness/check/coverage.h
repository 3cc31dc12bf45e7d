/* What a job could not judge, and keeping it from passing where that matters. */
#ifndef SB_CHECK_COVERAGE_H
#define SB_CHECK_COVERAGE_H

#include "harness/check/job.h"

/* A rule takes a finding's traits to hold for every wrong element, so this removes them where the
 * truth lacks some of those elements. */
void sb_drop_partial_traits(sb_job *job);
/* Notes how many elements of these outputs would pass with any value. Each output has a bit. */
void sb_count_undetermined(sb_job *job, uint32_t tensors);
/* Keeps the job from passing, even if rules excuse all its findings. */
void sb_leave_unjudged(sb_job *job, const char *reason);
/* Does that to a finished job if a badly wrong result would have passed too. */
void sb_refuse_empty_pass(sb_job *job);

/* promises.c: does that to a finished job if a promise that the case requires was not checked. */
void sb_demand_required(sb_job *job);
/* Lists in `unchecked_promises` the plan's promises whose checks were wanted and not made. A
 * routine job leaves some checks to other jobs, and lists none. */
void sb_note_unchecked_promises(sb_job *job);

#endif
