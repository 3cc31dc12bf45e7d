/* The grades, and the tightest of them that a job's outputs meet. docs/bounds.md defines them. */
#ifndef SB_CHECK_GRADES_H
#define SB_CHECK_GRADES_H

#include "harness/check/job.h"
#include "reference/whole.h"

/* How the outputs compare with one standard. */
typedef struct {
    bool met;
    double shares[SB_MAX_TENSORS];  /* of the elements' bounds: the largest in any run */
    sb_whole whole[SB_MAX_TENSORS]; /* of the first run, where no element is wrong */
} sb_measurement;

typedef struct {
    sb_grade grade;
    /* If the job passes, this is against its grade's standard, and otherwise against its own. */
    sb_measurement measured;
} sb_grading;

sb_grading sb_grade_outputs(const sb_job *job);
/* Sets the result's `grade` and `whole_shares`, and how far off the job's outputs are. */
void sb_report_grading(sb_job *job, const sb_grading *grading);

/* One run's outputs, with what they are held to. */
typedef struct {
    sb_fixture *fixture;
    const sb_eval *truth;
    const sb_arrays *outputs;
    sb_standard standard;
    const char *context; /* begins the message */
} sb_held_outputs;

/* advice.c: lists in a `wrong` finding's `traits.meets` the undeclared methods whose bounds the
 * output meets. `outputs` and `high` hold each element's extremes over the runs. */
void sb_list_methods_met(const sb_held_outputs *outputs, const sb_arrays *high, int tensor,
                         sb_finding *finding);
/* Then adds the grade that the job meets, and says in `advice` what to do next. */
void sb_advise(const sb_job *job, sb_grade grade, sb_finding *finding);

/* Adds a `wrong` finding for an output whose errors fail a test together, and explains it. */
sb_finding *sb_report_whole(sb_job *job, const sb_held_outputs *held, int tensor,
                            const sb_whole *whole);

/* Whether the case is small enough for a second set of inputs, outputs and truths. */
static inline bool sb_can_run_twice(const sb_spec *spec) {
    bool small = true;
    for (int t = 0; t < spec->tensor_count; t++) {
        small = small && sb_element_count(&spec->tensors[t]) <= 1 << 27;
    }
    return small;
}

#endif
