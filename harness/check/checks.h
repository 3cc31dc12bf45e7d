/* The checks, in the order that a job makes them. docs/checks.md says what each one proves.
 *
 * A check that needs a related case returns SB_UNSUPPORTED if there is none or if the kernel
 * declines it; the job then goes on, and the result does not list that check. */
#ifndef SB_CHECK_CHECKS_H
#define SB_CHECK_CHECKS_H

#include "harness/check/finding.h"
#include "harness/check/policy.h"
#include "harness/check/truth.h"

/* On the case as written. */
sb_job_fn sb_find_unwritten;  /* memory.c */
sb_job_fn sb_find_truth;      /* mask.c */
sb_job_fn sb_check_unwritten; /* memory.c */
sb_job_fn sb_check_bytes;     /* bytes.c */
sb_job_fn sb_check_values;    /* values.c */
sb_job_fn sb_check_guards;    /* memory.c */
sb_job_fn sb_check_portable;  /* promises.c */

/* On related cases. */
sb_job_fn sb_check_exact;          /* exact.c */
sb_job_fn sb_check_decisive;       /* decisive.c */
sb_job_fn sb_check_lost_terms;     /* decisive.c */
sb_job_fn sb_check_redrawn;        /* redrawn.c */
sb_job_fn sb_check_effects;        /* effects.c */
sb_job_fn sb_check_new_inputs;     /* new_inputs.c */
sb_job_fn sb_check_history;        /* history.c */
sb_job_fn sb_check_special_values; /* special.c */
sb_job_fn sb_check_batch;          /* batch.c */
sb_job_fn sb_check_contract;       /* contract.c */
sb_job_fn sb_check_strength;       /* strength.c */

#endif
