/* Writing findings into a result. */
#ifndef SB_CHECK_FINDING_H
#define SB_CHECK_FINDING_H

#include "harness/check/job.h"

#include <math.h>

/* As sb_new_finding, for a job, which it marks as troubled. */
#define SB_FINDING(job, ...)                                                                       \
    ((job)->troubled = true, sb_new_finding(&(job)->result->findings, __VA_ARGS__))

static inline void sb_explain_finding(sb_finding *finding, const sb_explanation *explanation) {
    sb_set_cause(finding, explanation->cause, explanation->sentence);
    sb_assign(&finding->model, explanation->model);
    finding->needs_load = explanation->needs_load;
}

/* Notes in the result that a check was made. */
static inline void sb_note_check(sb_job *job, sb_check check) {
    job->result->checks.bits |= 1U << check;
}

static inline bool sb_was_checked(const sb_job *job, sb_check check) {
    return job->result->checks.bits >> check & 1;
}

/* In a result NaN means "absent", so a measure that came out as NaN is stored as INFINITY. */
static inline double sb_measured(double value) {
    return isnan(value) ? INFINITY : value;
}

/* Says that the finding comes from that check's related case, not from the case as written. */
void sb_finding_from(sb_finding *finding, sb_check check, const sb_fixture *related);
/* Adds the related case itself, as JSON text, unless its values make it long. */
void sb_finding_set_case(sb_finding *finding, const sb_fixture *related);
/* Sets how many elements the finding concerns, out of how many, and in how many runs. */
void sb_finding_extent(sb_finding *finding, int64_t elements, int64_t total, int64_t runs);
/* Extends the finding's `results` to the outcome's first `most` distinct ones. */
void sb_list_results(sb_finding *finding, const sb_outcome *outcome, size_t most);

void sb_set_value(sb_value *value, const sb_array *array, int64_t index);
/* Shows one element of `got` beside the same element of `other`, which `other_is` describes. */
void sb_show_difference(sb_element *element, const sb_array *got, const sb_array *other,
                        int64_t index, const char *other_is);
/* Shows one element beside its true value, if that is known. */
void sb_show_error(sb_element *element, const sb_array *got, const sb_truth *truth, int64_t index);

typedef struct {
    int64_t count, first;
} sb_differences;

/* Where two arrays' bits differ. Elements marked in `skip`, which may be absent, do not count. */
sb_differences sb_differences_of(const sb_array *got, const sb_array *other, const sb_array *skip);

#endif
