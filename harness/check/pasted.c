/* Outputs observed elsewhere can be wrong through the way they reached the case file. */
#include "harness/check/cause.h"

#include "harness/case/inputs.h"
#include "harness/check/checks.h"

#include <stdlib.h>

/* Values with fewer digits are round numbers, which a kernel may well give. */
enum { FEWEST_DIGITS = 3, MOST_DIGITS = 12 };

static bool survives_printing(double value, int digits, sb_dtype dtype) {
    char text[32];
    snprintf(text, sizeof text, "%.*g", digits, value);
    return sb_rounded(strtod(text, NULL), dtype) == value;
}

/* The significant digits that the values were cut to, or 0 if they do not look cut. */
static int printed_digits(const sb_array *array) {
    /* A dtype that holds no more than the fewest digits looks cut whatever was done to it. */
    int held = (int)-log10(2 * sb_limits(array->dtype).roundoff);
    int most =
        sb_dtype_is_float(array->dtype) && held > FEWEST_DIGITS ? (int)fmin(held, MOST_DIGITS) : 0;
    int digits = 1;
    for (int64_t i = 0; i < array->count && digits <= most; i++) {
        double value = sb_at(array, i);
        while (isfinite(value) && digits <= most &&
               !survives_printing(value, digits, array->dtype)) {
            digits++;
        }
    }
    return digits >= FEWEST_DIGITS && digits <= most ? digits : 0;
}

/* Printing often keeps a fixed number of places, so the largest value sets the last place. */
static double largest_in(const sb_array *array) {
    double largest = 0;
    for (int64_t i = 0; i < array->count; i++) {
        largest = isfinite(sb_at(array, i)) ? fmax(largest, fabs(sb_at(array, i))) : largest;
    }
    return largest;
}

static bool agrees_to(const sb_job *job, int t, const sb_array *got, int digits) {
    const double largest = largest_in(got);
    bool agrees = true;
    for (int64_t i = 0; i < got->count && agrees; i++) {
        double value = sb_at(got, i);
        agrees = fabs(value - job->truth->truth[t].value[i]) <= largest * pow(10, 1 - digits) ||
                 sb_share(job->truth, t, i, value, sb_job_standard(job)) <= 1;
    }
    return agrees;
}

/* Moves each element of the inputs that look printed by half of the last place, up or down. Returns
 * the most digits that any of those inputs has, or 0. The caller frees `moved`. */
static int move_last_digits(const sb_job *job, unsigned *seed, sb_arrays *moved) {
    int most = 0;
    for (int t = 0; t < sb_job_spec(job)->tensor_count; t++) {
        const sb_array *input = &job->truth->inputs[t];
        if (sb_job_spec(job)->tensors[t].role != SB_INPUT) {
            continue;
        }
        if (!sb_array_copy(&moved->at[t], input)) {
            return 0;
        }
        const int digits = printed_digits(input);
        const double half = pow(10, floor(log10(largest_in(input))) + 1 - digits) / 2;
        for (int64_t i = 0; digits > 0 && i < input->count; i++) {
            sb_put(&moved->at[t], i,
                   sb_at(input, i) + (rand_r(seed) > RAND_MAX / 2 ? half : -half));
        }
        most = digits > most ? digits : most;
    }
    return most;
}

/* The inputs' digits, if those that printing lost could account for every error; otherwise 0. */
static int digits_that_excuse(const sb_job *job, int t) {
    enum { TRIALS = 12, MARGIN = 2, LARGEST = 1 << 16 };
    const sb_truth *truth = &job->truth->truth[t];
    if (job->truth->is_sampled || sb_spec_size(sb_job_spec(job)) > LARGEST) {
        return 0;
    }
    double *reach = sb_calloc((size_t)truth->count + 1, sizeof *reach);
    unsigned seed = 0;
    int digits = 1;
    for (int trial = 0; trial < TRIALS && digits > 0; trial++) {
        sb_arrays moved = {0};
        sb_eval eval = {job->truth->spec, moved.at, job->truth->mask};
        digits = move_last_digits(job, &seed, &moved);
        digits = digits > 0 && sb_evaluate(&eval) ? digits : 0;
        for (int64_t i = 0; digits > 0 && i < truth->count; i++) {
            reach[i] = fmax(reach[i], fabs(eval.truth[t].value[i] - truth->value[i]));
        }
        sb_eval_free(&eval);
        sb_arrays_free(&moved);
    }
    const sb_array *got = &job->outcome.first.at[t];
    const int shown = printed_digits(got);
    const double last_place = shown > 0 ? largest_in(got) * pow(10, 1 - shown) : 0;
    for (int64_t i = 0; digits > 0 && i < truth->count; i++) {
        const double allowed =
            MARGIN * reach[i] + last_place + sb_bound(job->truth, t, i, sb_job_standard(job));
        if (sb_share(job->truth, t, i, sb_at(got, i), sb_job_standard(job)) > 1 &&
            !(fabs(sb_at(got, i) - truth->value[i]) <= allowed)) {
            digits = 0;
        }
    }
    free(reach);
    return digits;
}

static sb_explanation explain_pasted(const sb_job *job, int t, const sb_finding *finding) {
    const bool unexplained = strcmp(finding->cause, SB_UNKNOWN_CAUSE) == 0;
    const sb_outcome *outcome = &job->outcome;
    int digits = printed_digits(&outcome->first.at[t]);
    if (digits > 0 && agrees_to(job, t, &outcome->low.at[t], digits) &&
        agrees_to(job, t, &outcome->high.at[t], digits)) {
        return sb_explanation_of("rounded_values",
                                 "the values have only %d digits, as if printed, and are right "
                                 "that far; give inputs and outputs in full, or as .npy files",
                                 digits);
    }
    const int given = unexplained && !outcome->varied ? digits_that_excuse(job, t) : 0;
    if (given > 0) {
        return sb_explanation_of(
            "rounded_values",
            "the inputs have only %d digits, as if printed, and the digits that were lost could "
            "move the results this far; give inputs and outputs in full, or as .npy files",
            given);
    }
    if (digits > 0 && unexplained) {
        sb_explanation rough = sb_job_explain(job, job->fixture, job->truth, &outcome->first,
                                              (sb_standard){SB_F16, SB_WORST_CASE});
        if (sb_has_cause(&rough) && !sb_cause_is(&rough, "low_precision")) {
            return sb_explanation_of(rough.cause, "to about the %d digits given, %s", digits,
                                     rough.sentence);
        }
    }
    if (unexplained && sb_inputs_are_random(&job->fixture->c)) {
        return sb_explanation_of(SB_UNKNOWN_CAUSE,
                                 "%s%sthe case draws its inputs at random; if these outputs "
                                 "came from others, give those under `inputs`",
                                 finding->explanation, sb_given(finding->explanation) ? "; " : "");
    }
    return sb_unexplained;
}

void sb_suspect_pasting(sb_job *job) {
    SB_EACH(sb_finding *, finding, job->result->findings) {
        bool unexplained = strcmp(finding->cause, SB_UNKNOWN_CAUSE) == 0;
        if (finding->kind == SB_WRONG &&
            (unexplained || strcmp(finding->cause, "low_precision") == 0)) {
            int t = sb_op_tensor(sb_job_spec(job)->op, finding->tensor);
            sb_explanation explanation = explain_pasted(job, t, finding);
            if (explanation.sentence[0] != '\0') {
                sb_explain_finding(finding, &explanation);
            }
        }
    }
}
