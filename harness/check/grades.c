#include "harness/check/grades.h"

#include "harness/check/cause.h"
#include "harness/check/checks.h"

static bool same_standard(sb_standard a, sb_standard b) {
    return a.accumulator == b.accumulator && a.precision == b.precision && a.stepwise == b.stepwise;
}

static double largest_share(const sb_job *job, int t, sb_standard standard) {
    const sb_outcome *outcome = &job->outcome;
    if (outcome->varied) {
        return fmax(sb_compare(job->truth, t, &outcome->low.at[t], standard).share,
                    sb_compare(job->truth, t, &outcome->high.at[t], standard).share);
    }
    return job->has_first_shares && same_standard(standard, sb_job_standard(job))
               ? job->first_shares[t]
               : sb_compare(job->truth, t, &outcome->first.at[t], standard).share;
}

/* For any standard but the job's own, this stops at the first output that fails. */
static sb_measurement measure(const sb_job *job, sb_standard standard) {
    const bool own = same_standard(standard, sb_job_standard(job));
    sb_measurement m = {.met = true};
    for (int t = 0; t < SB_MAX_TENSORS && (m.met || own); t++) {
        const sb_array *first = &job->outcome.first.at[t];
        if (first->data == NULL) {
            continue;
        }
        m.shares[t] = largest_share(job, t, standard);
        if (m.shares[t] <= 1) {
            m.whole[t] = sb_compare_whole(job->truth, t, first, standard);
        }
        m.met = m.met && m.shares[t] <= 1 && !sb_whole_is_wrong(&m.whole[t]);
    }
    return m;
}

static double distance_of(const sb_measurement *m) {
    double distance = 0;
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        distance = fmax(distance, m->whole[t].distance);
    }
    return distance;
}

sb_grading sb_grade_outputs(const sb_job *job) {
    const sb_standard own = sb_job_standard(job);
    /* Each is at least as loose as the one before. Declared reduced sums lie between two grades. */
    const struct {
        sb_grade grade;
        sb_standard standard;
    } ladder[] = {
        {SB_WIDE_GRADE, sb_standard_at(SB_WIDE_GRADE, &job->plan, sb_job_spec(job), own.kind)},
        {SB_STEPWISE_GRADE,
         sb_standard_at(SB_STEPWISE_GRADE, &job->plan, sb_job_spec(job), own.kind)},
        {SB_NARROW_GRADE, own},
        {SB_NARROW_GRADE, sb_standard_at(SB_NARROW_GRADE, &job->plan, sb_job_spec(job), own.kind)},
    };
    sb_grading grading = {SB_UNGRADED};
    bool failed = false;
    for (size_t i = 0; i < SB_COUNT(ladder); i++) {
        const bool is_own = same_standard(ladder[i].standard, own);
        if ((failed && is_own) ||
            (i == 1 && same_standard(ladder[1].standard, ladder[0].standard))) {
            continue;
        }
        const sb_measurement m = measure(job, ladder[i].standard);
        if (!failed) {
            grading.measured = m;
        }
        if (m.met) {
            grading.grade = distance_of(&m) > SB_FARTHEST ? SB_UNGRADED : ladder[i].grade;
            break;
        }
        failed = failed || is_own;
    }
    return grading;
}

/* The outputs that would also pass if they had a wrong factor. Shipped cases are not asked, since
 * for each op some of them would catch that. */
static uint32_t untested_outputs(const sb_job *job) {
    if (job->request->shipped || job->request->plain) {
        return 0;
    }
    uint32_t untested = 0;
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        const sb_array *output = &job->outcome.first.at[t];
        if (output->data != NULL &&
            sb_passes_wrong_factor(job->truth, t, output, sb_job_standard(job))) {
            untested |= 1U << t;
        }
    }
    return untested;
}

void sb_report_grading(sb_job *job, const sb_grading *grading) {
    const sb_measurement *m = &grading->measured;
    sb_whole_shares *shares = &job->result->whole_shares;
    job->result->grade = grading->grade;
    for (const sb_whole *whole = m->whole; whole < m->whole + SB_MAX_TENSORS; whole++) {
        if (whole->tested) { /* fmax passes over the NaN of a share that is still absent */
            shares->mean_square = fmax(shares->mean_square, whole->shares[SB_MEAN_SQUARE]);
            shares->factor = fmax(shares->factor, whole->shares[SB_FACTOR]);
            shares->offset = fmax(shares->offset, whole->shares[SB_OFFSET]);
            shares->outlier = fmax(shares->outlier, whole->shares[SB_OUTLIER]);
        }
    }
    const double distance = distance_of(m);
    shares->distance = distance > 0 ? distance / SB_FARTHEST : NAN;
    job->distance = m->met ? distance : 0;
    job->untested = m->met ? untested_outputs(job) : 0;
    /* A routine job needs no rerun on random inputs, since other shipped cases have those. */
    for (int t = 0; t < SB_MAX_TENSORS && m->met && !sb_job_is_routine(job); t++) {
        job->excused |= m->whole[t].excused;
        job->blind |= m->whole[t].astray;
        /* Random terms cancel only by chance. */
        job->blind |= m->whole[t].blind && sb_job_standard(job).kind != SB_TYPICAL;
    }
}

/* Whether the output is right once it is divided by the factor. */
static bool is_mended_by(const sb_held_outputs *held, int t, double factor) {
    sb_array mended = {0};
    if (held->truth->is_sampled || !sb_array_copy(&mended, &held->outputs->at[t])) {
        return false;
    }
    for (int64_t i = 0; i < mended.count; i++) {
        sb_put(&mended, i, sb_at(&mended, i) / factor);
    }
    const sb_whole whole = sb_compare_whole(held->truth, t, &mended, held->standard);
    sb_array_free(&mended);
    return !sb_whole_is_wrong(&whole);
}

static sb_explanation explain_whole(const sb_job *job, const sb_held_outputs *held, int t,
                                    const sb_whole *whole) {
    if (whole->rescaled) {
        const sb_plan plain = {.accumulator = sb_default_accumulator(sb_job_spec(job)->dtype)};
        return sb_job_explain(job, held->fixture, held->truth, held->outputs,
                              sb_standard_of(&plain, &job->fixture->c, SB_TYPICAL));
    }
    return whole->shares[SB_FACTOR] > 1 && is_mended_by(held, t, whole->factor)
               ? sb_explanation_of("wrong_scale", "every element is the right one times %.4g",
                                   whole->factor)
               : sb_unexplained;
}

sb_finding *sb_report_whole(sb_job *job, const sb_held_outputs *held, int t,
                            const sb_whole *whole) {
    const double *shares = whole->shares;
    sb_message facts;
    if (whole->repeated) {
        sb_say(&facts, SB_OK, "one of several tied indices is given twice");
    } else if (whole->rescaled) {
        sb_say(&facts, SB_OK, "they are %.4g times the right ones, which no rounding gives",
               whole->factor);
    } else if (shares[SB_FACTOR] > 1) {
        sb_say(&facts, SB_OK,
               "they are %.4g times the right ones on average, where %.2g%% off is "
               "accepted",
               whole->factor, 100 * fabs(whole->factor - 1) / shares[SB_FACTOR]);
    } else if (shares[SB_OFFSET] > 1) {
        sb_say(&facts, SB_OK, "they are off by %.3g on average, where %.3g is accepted",
               whole->offset, fabs(whole->offset) / shares[SB_OFFSET]);
    } else if (shares[SB_MEAN_SQUARE] > 1) {
        sb_say(&facts, SB_OK, "their errors' root mean square is %.3g times what is accepted",
               shares[SB_MEAN_SQUARE]);
    } else {
        sb_say(&facts, SB_OK, "one error is %.3g times what is accepted on random inputs",
               shares[SB_OUTLIER]);
    }
    sb_finding *finding =
        SB_FINDING(job, SB_WRONG, sb_job_spec(job)->tensors[t].name,
                   "%sthe elements are each within their bound, but %s", held->context, facts.text);
    const sb_explanation explanation = explain_whole(job, held, t, whole);
    sb_explain_finding(finding, &explanation);
    return finding;
}
