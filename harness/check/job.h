/* A job is one kernel on one case. Checks read it and add findings to its result. The supervisor
 * decides later whether a rule excuses them. */
#ifndef SB_CHECK_JOB_H
#define SB_CHECK_JOB_H

#include "harness/diagnose/explain.h"
#include "harness/exec/repeats.h"
#include "harness/result/protocol.h"
#include "harness/result/request.h"
#include "harness/result/result.h"

typedef struct sb_job sb_job;
typedef sb_status sb_job_fn(sb_job *job, sb_message *why);

struct sb_job {
    /* The caller sets these, and keeps ownership of them. */
    const sb_request *request;
    const sb_impl *impl; /* NULL for outputs that were observed elsewhere */
    sb_fixture *fixture;
    sb_result *result;
    sb_job_fn *before_runs; /* an optional extra step, taken once the kernel has a plan */
    /* Receives what the result should hold if the kernel goes on to hang or to end the process. */
    void (*tell_so_far)(const sb_result *result);

    /* The runs of the case as written. */
    sb_trial trial, neighbour;
    sb_plan plan;         /* with the promises that the case requires added */
    cJSON *failure_facts; /* the plan's, kept until the verdict is in */
    sb_outcome outcome;
    sb_digest digests[SB_MAX_TENSORS];   /* of the first run's outputs */
    double first_shares[SB_MAX_TENSORS]; /* their largest shares of the bound, if found early */
    bool has_first_shares;
    bool slow; /* its plan is thrifty and slow, so it gets fewer runs, and is not timed or grown */

    const sb_eval *truth; /* the fixture's, or own_truth */
    sb_eval own_truth;    /* the truth under the kernel's own random mask */
    sb_array mask;        /* that mask, once recovered */

    /* Signs that a pass would say little. reference/whole.h defines the first three. */
    double distance;     /* from the truth, of outputs that met their standard */
    bool excused, blind; /* true of some output, and no check on other inputs has made up for it */
    uint32_t untested; /* outputs for which a wrong factor would have passed on all inputs so far */

    /* What has been found. */
    sb_arrays unwritten;      /* u8: 1 for each element that the kernel does not write */
    int64_t varying;          /* how many of the written elements varied */
    sb_explanation variation; /* why, if any did */
    bool troubled;            /* there is a finding other than variation that the kernel declares */
    double reported_gross[SB_MAX_TENSORS]; /* the grossly wrong fraction in a related finding */
    uint32_t reported_nonfinite;           /* outputs that had wrong NaNs or infinities in one */
    sb_strings errors;                     /* the kernel's messages that have a finding */
    sb_message no_batches;                 /* why no other batch was compared, if none was */

    /* The step under way, which an error is blamed on. */
    const char *doing;
    sb_activity activity;
    sb_check check; /* if it is an optional one */
    bool step_has_error;
    bool timing;         /* its runs are not judged */
    double time_renewed; /* when --timeout last began to count */
};

/* Each of these fills job->result. Anything but SB_OK means that the job could not be run, through
 * no fault of the kernel's. */
sb_job_fn sb_judge_kernel, sb_time_kernel, sb_judge_observed, sb_judge_expected;
/* Judges job->outcome against job->plan, for a job that has no kernel to run. */
sb_job_fn sb_judge_outcome;

void sb_job_free(sb_job *job);

static inline const sb_spec *sb_job_spec(const sb_job *job) {
    return &job->fixture->c.spec;
}

/* Each element's lowest and highest value over the runs. They are one set if no run differed. */
static inline const sb_arrays *sb_low_outputs(const sb_outcome *outcome) {
    return outcome->varied ? &outcome->low : &outcome->first;
}

static inline const sb_arrays *sb_high_outputs(const sb_outcome *outcome) {
    return outcome->varied ? &outcome->high : &outcome->first;
}

static inline bool sb_output_varied(const sb_outcome *outcome, int tensor) {
    return outcome->varied && !sb_array_same(&outcome->low.at[tensor], &outcome->high.at[tensor]);
}

#endif
