/* How far each output is from the truth, in a unit that no grade or declaration changes. Nothing is
 * judged by it: it is there so that two runs can be compared. */
#include "harness/check/describe.h"

#include "harness/check/checks.h"
#include "reference/format.h"

enum { BLOCK = 256 };

/* The sums of the truth's squares, and of the errors' squares and fourth powers. */
typedef struct {
    double truth, squares, fourths;
} sums;

static bool counts(const sb_job *job, int t, int64_t index, double got) {
    const sb_eval *eval = job->truth;
    const sb_truth *truth = &eval->truth[t];
    const sb_op *op = eval->spec->op;
    if (!sb_is_known(truth, index) || !isfinite(truth->value[index]) ||
        (truth->overflows != NULL && truth->overflows[index] == SB_UNDETERMINED)) {
        return false;
    }
    if (sb_dtype_is_fp8(truth->dtype) &&
        fabs(truth->value[index]) > sb_limits(truth->dtype).largest) {
        return false; /* saturating is no error of arithmetic */
    }
    return isfinite(got) ? op->also_right == NULL || !op->also_right(eval, t, index, got)
                         : sb_share(eval, t, index, got, sb_job_standard(job)) > 1;
}

static sums sums_of_block(const sb_job *job, int t, int64_t first) {
    const sb_truth *truth = &job->truth->truth[t];
    const int count = truth->count - first < BLOCK ? (int)(truth->count - first) : BLOCK;
    sums s = {0};
    if (sb_next_known(truth, first, first + count) >= first + count) {
        return s;
    }
    double got[BLOCK];
    sb_array_read(&job->outcome.first.at[t], first, 1, count, got);
    for (int i = 0; i < count && !isnan(s.squares); i++) {
        if (counts(job, t, first + i, got[i])) {
            const double value = truth->value[first + i];
            const double square = (got[i] - value) * (got[i] - value);
            s.truth += value * value;
            s.squares += square;
            s.fourths += square * square;
        }
    }
    return s;
}

static void note_error(sb_job *job, int t) {
    const sb_array *got = &job->outcome.first.at[t];
    double truth = 0, squares = 0, fourths = 0;
#pragma omp parallel for reduction(+ : truth, squares, fourths) if (got->count > 1 << 20)
    for (int64_t first = 0; first < got->count; first += BLOCK) {
        const sums s = sums_of_block(job, t, first);
        truth += s.truth;
        squares += s.squares;
        fourths += s.fourths;
    }
    if (isfinite(squares) && !isnormal(truth)) {
        return; /* there is no size to measure the errors by */
    }
    const double elements = squares * squares / fourths;
    sb_output_error *error = sb_schema_append(&sb_output_error_schema, &job->result->errors);
    sb_assign(&error->tensor, sb_job_spec(job)->tensors[t].name);
    error->roundoffs = sb_measured(sqrt(squares / truth) / sb_limits(got->dtype).roundoff);
    error->spread_over = sb_some(isnormal(elements) ? llround(elements) : got->count);
}

void sb_note_errors(sb_job *job) {
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        const sb_array *got = &job->outcome.first.at[t];
        if (got->data != NULL && sb_dtype_is_float(got->dtype)) {
            note_error(job, t);
        }
    }
}
