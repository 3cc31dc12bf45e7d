/* Special values for supplied inputs, which are seldom anything but normal draws: zeros, values
 * small enough for an epsilon to count, and values large enough to overflow exp, or a square in
 * f16.
 *
 * Honest kernels differ on NaN and infinity, so those are never put in, and nothing is asked of an
 * element whose truth is not finite, or of integers, which may wrap or saturate. Accuracy has been
 * judged on the case as written, so only gross errors count. */
#include "harness/check/related.h"

#include "harness/case/supplied.h"
#include "reference/whole.h"

/* Above LARGE elements, or after the first input, only results that stop being finite are judged,
 * since the reference is then needed only on suspicion. */
enum { LARGE = 1 << 20, MOST_INPUTS = 3 };

typedef struct {
    sb_look needs;
    double largest; /* the input's largest magnitude comes to lie between half of this and this */
} probe;

static const probe probes[] = {{SB_UNBOUNDED, 0x1p9}, {SB_CENTRED, 0x1p-7}, {SB_CENTRED, 0}};

static bool is_finite(const sb_array *array) {
    enum { CHUNK = 512 };
    double sum = 0;
#pragma omp parallel for reduction(+ : sum) if (array->count > LARGE)
    for (int64_t first = 0; first < array->count; first += CHUNK) {
        double values[CHUNK];
        const int64_t count = array->count - first < CHUNK ? array->count - first : CHUNK;
        sb_array_read(array, first, 1, count, values);
        for (int64_t i = 0; i < count; i++) {
            sum += values[i] - values[i];
        }
    }
    return sum == 0;
}

static bool all_are_finite(const sb_arrays *outputs) {
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        if (outputs->at[t].data != NULL && !is_finite(&outputs->at[t])) {
            return false;
        }
    }
    return true;
}

/* Gives the elements of which nothing is asked their true values. Returns whether any other element
 * is not finite. */
static bool excuse(const sb_eval *truth, sb_arrays *outputs, bool finite_ones) {
    bool any = false;
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        sb_array *got = &outputs->at[t];
        for (int64_t i = 0; got->data != NULL && i < got->count; i++) {
            const double value = truth->truth[t].value[i];
            const bool finite = isfinite(sb_at(got, i));
            const bool asked =
                sb_dtype_is_float(got->dtype) && isfinite(sb_rounded(value, got->dtype));
            any |= asked && !finite;
            if (!asked || (finite_ones && finite)) {
                sb_put(got, i, value);
            }
        }
    }
    return any;
}

/* Large values have wide bounds, so an output that is far off as a whole may be close to them. */
static bool is_far_off(const sb_job *job, const sb_related_outputs *related) {
    const sb_standard standard = sb_related_standard(job, related);
    bool far = false;
    for (int t = 0; t < SB_MAX_TENSORS && !far; t++) {
        const sb_array *got = &related->outputs->at[t];
        far = got->data != NULL && sb_compare(related->truth, t, got, standard).wrong > 0 &&
              sb_compare_whole(related->truth, t, got, standard).astray;
    }
    return far;
}

static sb_status judge(sb_job *job, sb_related_outputs related, sb_arrays *outputs, double factor,
                       bool closely, sb_message *why) {
    const sb_explanation overflow =
        sb_explanation_of("overflow", "some are NaN or infinite, where the reference's are finite");
    sb_status status = sb_fixture_truth(related.fixture, &related.truth, why);
    if (status != SB_OK) {
        return status;
    }
    const bool nonfinite = excuse(related.truth, outputs, !closely);
    related.explanation = nonfinite && factor > 1 ? &overflow : NULL;
    if (closely) {
        const bool far = factor > 1 && is_far_off(job, &related);
        status = sb_check_further(job, &related, far ? SB_ANY_ERROR : SB_GROSS_ERROR, why);
    }
    if (status == SB_OK && nonfinite && !job->troubled) {
        excuse(related.truth, outputs, true);
        status = sb_check_further(job, &related, SB_FAR_ERROR, why);
    }
    return status;
}

static sb_status run_scaled(sb_job *job, int t, double factor, bool closely, sb_message *why) {
    const char *name = sb_job_spec(job)->tensors[t].name;
    sb_fixture scaled = {.runtime = job->fixture->runtime, .inputs = job->fixture->inputs};
    sb_arrays outputs = {0};
    sb_message context;
    if (factor == 0) {
        sb_say(&context, SB_OK, "with %s all 0, ", name);
    } else {
        sb_say(&context, SB_OK, "with %s times 2**%d, ", name, ilogb(factor));
    }
    bool copied = sb_array_copy(&scaled.inputs.at[t], &job->fixture->inputs.at[t]);
    copied = sb_case_copy(&scaled.c, &job->fixture->c) && copied;
    sb_status status = copied ? SB_OK : sb_no_memory(why, "special values");
    if (status == SB_OK) {
        sb_scale_array(&scaled.inputs.at[t], factor);
        status = sb_run_once(job->impl, &scaled, &outputs, why);
    }
    if (status == SB_OK) {
        sb_note_check(job, SB_CHECK_SPECIAL_VALUES);
    }
    if (status == SB_OK && (closely || !all_are_finite(&outputs))) {
        sb_related_outputs related = {.fixture = &scaled,
                                      .outputs = &outputs,
                                      .bound = SB_WORST_CASE,
                                      .check = SB_CHECK_SPECIAL_VALUES,
                                      .context = context.text};
        status = judge(job, related, &outputs, factor, closely, why);
    }
    sb_arrays_free(&outputs);
    sb_free_borrower(&scaled, ~(1U << t));
    return status;
}

/* At 0 a gradient is often a matter of convention, so zeros are never judged closely. */
static sb_status probe_input(sb_job *job, int t, bool closely, sb_message *why) {
    const sb_supplied *supplied = job->fixture->c.supplied;
    sb_status status = SB_OK;
    for (size_t i = 0; i < SB_COUNT(probes) && status == SB_OK && !job->troubled; i++) {
        const probe *p = &probes[i];
        const double factor = ldexp(p->largest, -1 - ilogb(supplied->largest[t]));
        if (supplied->looks[t] >= p->needs && (p->largest > 1 ? factor > 1 : factor < 1)) {
            status = sb_go_on(job, run_scaled(job, t, factor, closely && factor != 0, why), why);
        }
    }
    return status;
}

sb_status sb_check_special_values(sb_job *job, sb_message *why) {
    const sb_case *c = &job->fixture->c;
    if (c->supplied == NULL || !sb_has_reference(c) || job->troubled) {
        return SB_UNSUPPORTED;
    }
    const bool large = sb_fixture_size(job->fixture) > LARGE;
    const int most = large ? 1 : MOST_INPUTS;
    sb_status status = SB_OK;
    for (int t = 0, tried = 0; t < c->spec.tensor_count && tried < most && status == SB_OK; t++) {
        if (c->supplied->looks[t] >= SB_CENTRED) {
            status = probe_input(job, t, !large && tried == 0, why);
            tried++;
        }
    }
    return status;
}
