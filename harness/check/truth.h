/* What outputs are held to: a truth, and a standard that says how far from it they may lie. */
#ifndef SB_CHECK_TRUTH_H
#define SB_CHECK_TRUTH_H

#include "harness/check/job.h"

/* The truth for these outputs. `low` and `high` are the same unless the runs varied. If the whole
 * truth is too large to keep, every element is judged here, and the truth holds samples and the
 * tiles in which the outputs are furthest off. */
sb_status sb_truth_for(sb_fixture *fixture, const sb_arrays *low, const sb_arrays *high,
                       sb_standard standard, const sb_eval **truth, sb_message *why);

/* The standard that a plan has to meet to get this grade. docs/bounds.md defines the grades. */
sb_standard sb_standard_at(sb_grade grade, const sb_plan *plan, const sb_spec *spec,
                           sb_bound_kind kind);
/* The standard that it has to meet to pass: `wide` if it or the case asks for that, and otherwise
 * `stepwise` with all that the plan declares. */
sb_standard sb_standard_of(const sb_plan *plan, const sb_case *c, sb_bound_kind kind);
/* That of the job's plan on the case as written. */
sb_standard sb_job_standard(const sb_job *job);

bool sb_outputs_are_right(const sb_eval *truth, const sb_arrays *outputs, sb_standard standard);

#endif
