#include "harness/check/related.h"

#include "harness/check/mask.h"
#include "harness/exec/notify.h"
#include "harness/exec/places.h"

/* An element is grossly wrong if it is FAR bounds out, and its error is above 1 / PART of the mean
 * true magnitude. An output is, if 1 / MANY of its elements are. */
enum { FAR = 8, PART = 8, MANY = 16, MORE_THAN_BEFORE = 8 };

static double mean_magnitude(const sb_truth *truth) {
    double sum = 0;
    int64_t count = 0;
    for (int64_t i = 0; (i = sb_next_known(truth, i, truth->count)) < truth->count; i++) {
        if (isfinite(truth->value[i])) {
            sum += fabs(truth->value[i]);
            count++;
        }
    }
    return count > 0 ? sum / (double)count : 0;
}

/* The fraction of grossly wrong elements. Right zeros are not counted: a sparse output that is
 * wholly wrong still has many. */
static double gross_fraction(const sb_eval *eval, int t, const sb_array *got,
                             sb_standard standard) {
    const sb_truth *truth = &eval->truth[t];
    double tolerated = mean_magnitude(truth) / PART;
    int64_t gross = 0;
    int64_t counted = 0;
    for (int64_t i = 0; (i = sb_next_known(truth, i, got->count)) < got->count; i++) {
        double value = sb_at(got, i);
        bool near = fabs(value - truth->value[i]) <= tolerated;
        gross += !near && sb_share(eval, t, i, value, standard) > FAR;
        counted += value != 0 || truth->value[i] != 0;
    }
    return gross > 0 ? (double)gross / (double)counted : 0;
}

static double gross_as_written(const sb_job *job, int t) {
    const sb_outcome *outcome = &job->outcome;
    sb_standard standard = sb_job_standard(job);
    if (outcome->first.at[t].data == NULL) {
        return 0;
    }
    return outcome->varied ? fmax(gross_fraction(job->truth, t, &outcome->low.at[t], standard),
                                  gross_fraction(job->truth, t, &outcome->high.at[t], standard))
                           : gross_fraction(job->truth, t, &outcome->first.at[t], standard);
}

bool sb_outputs_fit_better(const sb_eval *before, const sb_eval *now, const sb_arrays *outputs,
                           sb_standard standard) {
    bool better = false;
    for (int t = 0; t < SB_MAX_TENSORS && !better; t++) {
        const sb_array *got = &outputs->at[t];
        if (got->data == NULL) {
            continue;
        }
        double share = sb_compare(now, t, got, standard).share;
        better =
            share > 1 &&
            (share > FAR * sb_compare(before, t, got, standard).share ||
             gross_fraction(now, t, got, standard) >
                 fmax(1.0 / MANY, MORE_THAN_BEFORE * gross_fraction(before, t, got, standard)));
    }
    return better;
}

static bool has_finding(const sb_job *job, int tensor, sb_kind kind) {
    bool has = false;
    SB_EACH(const sb_finding *, finding, job->result->findings) {
        has |= finding->kind == kind && !finding->declared &&
               strcmp(finding->tensor, sb_job_spec(job)->tensors[tensor].name) == 0;
    }
    return has;
}

static bool has_bad_values(const sb_job *job, int tensor) {
    return has_finding(job, tensor, SB_WRONG) || has_finding(job, tensor, SB_UNWRITTEN);
}

/* Whether a finding says that this output is wrong or unwritten, or varies against a promise. */
static bool is_faulted(const sb_job *job, int tensor) {
    return has_bad_values(job, tensor) || has_finding(job, tensor, SB_NONDETERMINISTIC);
}

bool sb_output_is_ruined(const sb_job *job, int tensor) {
    return is_faulted(job, tensor) && gross_as_written(job, tensor) > 0;
}

static bool has_wrong_nonfinite(const sb_eval *eval, int t, const sb_array *got,
                                sb_standard standard) {
    for (int64_t i = 0; (i = sb_next_known(&eval->truth[t], i, got->count)) < got->count; i++) {
        if (!isfinite(sb_at(got, i)) && sb_share(eval, t, i, sb_at(got, i), standard) > 1) {
            return true;
        }
    }
    return false;
}

static bool had_wrong_nonfinite(const sb_job *job, int t) {
    const sb_arrays *low = sb_low_outputs(&job->outcome);
    const sb_arrays *high = sb_high_outputs(&job->outcome);
    return job->reported_nonfinite >> t & 1 || has_finding(job, t, SB_UNWRITTEN) ||
           has_wrong_nonfinite(job->truth, t, &low->at[t], sb_job_standard(job)) ||
           has_wrong_nonfinite(job->truth, t, &high->at[t], sb_job_standard(job));
}

/* How large an error must be to say something that this output's findings do not say already. If
 * they only show variation among right values, it need not be gross. */
static sb_severity least_new(const sb_job *job, int t) {
    if (!is_faulted(job, t)) {
        return SB_ANY_ERROR;
    }
    return has_bad_values(job, t) || sb_job_is_routine(job) || sb_mask_is_own(job) ? SB_GROSS_ERROR
                                                                                   : SB_FAR_ERROR;
}

static bool deserves_finding(sb_job *job, const sb_eval *truth, int t, const sb_array *got,
                             sb_standard standard, sb_severity asked) {
    sb_severity least = least_new(job, t) > asked ? least_new(job, t) : asked;
    if (sb_compare(truth, t, got, standard).share <= (least == SB_ANY_ERROR ? 1 : FAR)) {
        return false;
    }
    double gross = gross_fraction(truth, t, got, standard);
    double before = is_faulted(job, t) ? fmax(job->reported_gross[t], gross_as_written(job, t)) : 0;
    bool nonfinite = !sb_job_is_routine(job) && has_wrong_nonfinite(truth, t, got, standard);
    if (least == SB_GROSS_ERROR && gross <= fmax(1.0 / MANY, MORE_THAN_BEFORE * before) &&
        (asked == SB_GROSS_ERROR || !nonfinite || had_wrong_nonfinite(job, t))) {
        return false;
    }
    job->reported_gross[t] = fmax(job->reported_gross[t], gross);
    job->reported_nonfinite |= (uint32_t)nonfinite << t;
    return true;
}

sb_status sb_check_further(sb_job *job, const sb_related_outputs *related, sb_severity least,
                           sb_message *why) {
    sb_standard standard = sb_related_standard(job, related);
    sb_arrays wrong = {0};
    sb_related_outputs reported = *related;
    reported.outputs = &wrong;
    sb_status status = reported.truth
                           ? SB_OK
                           : sb_truth_for(related->fixture, related->outputs, related->outputs,
                                          standard, &reported.truth, why);
    bool any = false;
    for (int t = 0; t < SB_MAX_TENSORS && status == SB_OK; t++) {
        const sb_array *got = &related->outputs->at[t];
        if (got->data != NULL && deserves_finding(job, reported.truth, t, got, standard, least)) {
            wrong.at[t] = *got;
            any = true;
        }
    }
    return any ? sb_check_related(job, &reported, why) : status;
}

sb_status sb_check_unrepeated(sb_job *job, const sb_related_outputs *related, sb_message *why) {
    sb_standard standard = sb_related_standard(job, related);
    sb_arrays news = {0};
    sb_related_outputs reported = *related;
    reported.outputs = &news;
    sb_status status = sb_truth_for(related->fixture, related->outputs, related->outputs, standard,
                                    &reported.truth, why);
    for (int t = 0; t < SB_MAX_TENSORS && status == SB_OK; t++) {
        const sb_array *got = &related->outputs->at[t];
        bool is_first = got->data != NULL && !has_bad_values(job, t);
        /* This also notes how wrong the output is, for the checks that follow. */
        bool deserved = got->data != NULL && (job->troubled || !sb_job_is_routine(job)) &&
                        deserves_finding(job, reported.truth, t, got, standard, SB_ANY_ERROR);
        if (is_first || deserved) {
            news.at[t] = *got;
        }
    }
    return status == SB_OK ? sb_check_related(job, &reported, why) : status;
}

bool sb_element_is_far(const sb_eval *truth, int t, int64_t index, double value,
                       sb_standard standard) {
    return sb_share(truth, t, index, value, standard) > FAR;
}

void sb_sample_above(sb_fixture *fixture, int64_t threshold) {
    if (!fixture->has_parts && fixture->c.supplied == NULL && threshold < sb_sampling_threshold()) {
        fixture->part_count = sb_choose_parts(&fixture->c.spec, threshold, &fixture->parts);
        fixture->has_parts = true;
    }
    fixture->samples_suffice = true;
}

sb_status sb_derive_unshared(sb_job *job, sb_derive_fn *derive, int64_t argument,
                             sb_fixture *derived, sb_message *why) {
    *derived = (sb_fixture){.runtime = job->fixture->runtime};
    sb_context_unlock(&derived->runtime->gpu);
    sb_pause_time(job, true);
    sb_status status = derive(job->fixture, derived, argument);
    status = status == SB_OK ? sb_fixture_fill(derived, why) : status;
    sb_pause_time(job, false);
    return status == SB_OUT_OF_MEMORY ? sb_no_memory(why, "a related case") : status;
}

void sb_free_borrower(sb_fixture *fixture, uint32_t borrowed) {
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        if (borrowed >> t & 1) {
            fixture->inputs.at[t] = (sb_array){0};
        }
    }
    sb_fixture_free(fixture);
}

/* Waking the supervisor is slow, so quick jobs never do. */
void sb_renew_time(sb_job *job) {
    double timeout = job->request->timeout;
    if (timeout > 0 && sb_now() - job->time_renewed > timeout / 20) {
        sb_worker_renew();
        job->time_renewed = sb_now();
    }
}

void sb_pause_time(const sb_job *job, bool paused) {
    enum { SLOW_ON_THE_HOST = 1 << 20 };
    if (sb_fixture_size(job->fixture) > SLOW_ON_THE_HOST) {
        sb_worker_waiting(paused);
    }
}
