/* Whether the values are right: each element is compared with the reference. */
#include "harness/check/related.h"

#include "harness/case/supplied.h"
#include "harness/check/cause.h"
#include "harness/check/coverage.h"
#include "harness/check/describe.h"
#include "harness/check/grades.h"
#include "harness/check/mask.h"

#include <inttypes.h>
#include <stdlib.h>

/* Outputs against a truth. `low` and `high` are the same unless the runs varied. */
typedef struct {
    sb_fixture *fixture;
    const sb_eval *truth;
    const sb_plan *plan;
    sb_standard standard;
    const sb_arrays *low, *high;
    const sb_arrays *skip; /* may be NULL */
    const char *context;
    int64_t runs;
    const double *shares; /* the largest, by tensor, if they are known already */
} comparison;

typedef struct {
    int64_t wrong, first, worst;
    const sb_array *first_in, *worst_in;
    double share;
    unsigned got_classes, expected_classes;
    bool every_run; /* some element's extremes are both wrong, on one side of the truth */
    int64_t not_finite;
    double largest_error, largest_relative_error;
    int64_t by_size[24]; /* the other wrong elements, by the power of 4 in their share */
} mismatches;

/* The bit of the value's sb_value_class. Rules tell wrong values apart by these. */
static unsigned class_of(double value, sb_dtype dtype) {
    double lowest = -sb_limits(dtype).largest;
    return 1U << (isnan(value)       ? SB_VALUE_NAN
                  : isinf(value)     ? (value > 0 ? SB_VALUE_INF : SB_VALUE_MINUS_INF)
                  : value == 0       ? SB_VALUE_ZERO
                  : value == lowest  ? SB_VALUE_LOWEST
                  : value == -lowest ? SB_VALUE_HIGHEST
                                     : SB_VALUE_FINITE);
}

static int compare_values(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Whether two of the first 65,536 elements are equal. Sorting more would slow every failure. */
static bool has_ties(const sb_array *input) {
    static double values[1 << 16];
    size_t count = 0;
    for (int64_t i = 0; i < input->count && count < SB_COUNT(values); i++) {
        values[count] = sb_at(input, i);
        count += !isnan(values[count]);
    }
    qsort(values, count, sizeof *values, compare_values);
    size_t next = 1;
    while (next < count && values[next] != values[next - 1]) {
        next++;
    }
    return next < count;
}

static void set_traits(sb_finding *finding, const mismatches *found, const sb_fixture *fixture) {
    const sb_array *input = &fixture->inputs.at[0];
    unsigned classes = 0;
    double largest = 0;
#pragma omp parallel for reduction(| : classes) reduction(max : largest) if (input->count > 1 << 20)
    for (int64_t i = 0; i < input->count; i++) {
        double value = sb_at(input, i);
        classes |= class_of(value, input->dtype);
        largest = isfinite(value) ? sb_larger(largest, fabs(value)) : largest;
    }
    sb_traits *traits = &finding->traits;
    traits->got = (sb_name_set){true, found->got_classes};
    traits->expected = (sb_name_set){true, found->expected_classes};
    traits->input = (sb_name_set){true, classes | (unsigned)has_ties(input) << SB_VALUE_TIES};
    traits->input_magnitude = fmin(largest, 1e308);
    traits->bound_share = fmin(found->share, 1e308);
}

/* As in finding the runs' extremes, a NaN counts as above or below every number, by its sign. */
static bool lies_above(const sb_array *array, int64_t index, double truth) {
    double value = sb_at(array, index);
    int sign = 8 * sb_dtype_size(array->dtype) - 1;
    return isnan(value) ? (sb_array_bits(array, index) >> sign & 1) == 0 : value > truth;
}

static void count_by_size(mismatches *found, double got, double truth, double share) {
    const double error = fabs(got - truth);
    if (isfinite(error)) {
        found->largest_error = fmax(found->largest_error, error);
    }
    if (isfinite(error / truth)) {
        found->largest_relative_error = fmax(found->largest_relative_error, error / fabs(truth));
    }
    const int last = (int)SB_COUNT(found->by_size) - 1;
    const int size = ilogb(share) / 2;
    ++*(isfinite(got) ? &found->by_size[size < last ? size : last] : &found->not_finite);
}

static void set_sizes(sb_finding *finding, const mismatches *found) {
    size_t count = SB_COUNT(found->by_size);
    while (count > 0 && found->by_size[count - 1] == 0) {
        count--;
    }
    finding->largest_error = found->largest_error > 0 ? sb_measured(found->largest_error) : NAN;
    finding->largest_relative_error =
        found->largest_relative_error > 0 ? sb_measured(found->largest_relative_error) : NAN;
    finding->not_finite = sb_some(found->not_finite);
    sb_assign_numbers(&finding->by_size, found->by_size, count);
}

static mismatches find_mismatches(const comparison *c, int t) {
    const sb_array *low = &c->low->at[t];
    const sb_array *high = &c->high->at[t];
    const sb_array *skip = c->skip && c->skip->at[t].data ? &c->skip->at[t] : NULL;
    mismatches found = {.first_in = low, .worst_in = low};
    double shares[2][SB_MOST_SHARES];
    int64_t first = -SB_MOST_SHARES; /* the element that `shares` begin with */
    for (int64_t i = 0; (i = sb_next_known(&c->truth->truth[t], i, low->count)) < low->count; i++) {
        if (skip != NULL && sb_array_bits(skip, i) != 0) {
            continue;
        }
        if (i >= first + SB_MOST_SHARES) {
            first = i;
            int count = low->count - i < SB_MOST_SHARES ? (int)(low->count - i) : SB_MOST_SHARES;
            sb_shares(c->truth, t, low, first, count, c->standard, shares[0]);
            if (high != low) {
                sb_shares(c->truth, t, high, first, count, c->standard, shares[1]);
            }
        }
        double below = shares[0][i - first];
        double above = shares[high != low][i - first];
        const sb_array *worse = above > below ? high : low;
        double share = above > below ? above : below;
        if (share > found.share) {
            found.share = share;
            found.worst = i;
            found.worst_in = worse;
        }
        if (share > 1) {
            if (found.wrong++ == 0) {
                found.first = i;
                found.first_in = worse;
            }
            double truth = c->truth->truth[t].value[i];
            count_by_size(&found, sb_at(worse, i), truth, share);
            found.got_classes |= class_of(sb_at(worse, i), low->dtype);
            found.expected_classes |= class_of(truth, low->dtype);
            found.every_run |= high != low && below > 1 && above > 1 &&
                               lies_above(low, i, truth) == lies_above(high, i, truth);
        }
    }
    return found;
}

static void show_mismatch(sb_element *element, const comparison *c, int t, const sb_array *got,
                          int64_t index) {
    sb_show_error(element, got, &c->truth->truth[t], index);
    element->bound = sb_measured(sb_bound(c->truth, t, index, c->standard));
}

/* A rule's `share_below` is measured against bounds without the allowance for rounded steps, so
 * that it means the same at every grade. */
static double share_for_rules(const comparison *c, int t) {
    comparison plain = *c;
    plain.standard = (sb_standard){c->plan->accumulator, c->standard.kind, c->plan->precision};
    return find_mismatches(&plain, t).share;
}

/* Returns the finding, or NULL. Raises *share to the share of the bound that the output used. */
static sb_finding *compare_output(sb_job *job, const comparison *c, int t, double *share) {
    const sb_array *low = &c->low->at[t];
    if (low->data == NULL) {
        return NULL;
    }
    double quick = c->shares ? c->shares[t] : sb_compare(c->truth, t, low, c->standard).share;
    mismatches found = quick > 1 ? find_mismatches(c, t) : (mismatches){.share = quick};
    *share = fmax(*share, found.share);
    if (found.wrong == 0) {
        return NULL;
    }
    const bool at_least = c->truth->is_sampled && !c->fixture->kept.has_every_error;
    sb_finding *finding = SB_FINDING(job, SB_WRONG, c->fixture->c.spec.tensors[t].name,
                                     "%s%s%" PRId64 " of %" PRId64 " elements are wrong%s",
                                     c->context, at_least ? "at least " : "", found.wrong,
                                     low->count, c->low != c->high ? " in some run" : "");
    sb_finding_extent(finding, found.wrong, low->count, c->runs);
    set_sizes(finding, &found);
    finding->at_least = at_least;
    finding->every_run = found.every_run;
    show_mismatch(&finding->first, c, t, found.first_in, found.first);
    if (found.worst != found.first) {
        show_mismatch(&finding->worst, c, t, found.worst_in, found.worst);
    }
    found.share = c->standard.stepwise ? share_for_rules(c, t) : found.share;
    set_traits(finding, &found, c->fixture);
    return finding;
}

/* Reports an output whose elements are each within their bound, but wrong when taken together. */
static sb_finding *report_whole(sb_job *job, const comparison *c, const sb_arrays *outputs, int t,
                                const sb_whole *whole) {
    const sb_array *got = &outputs->at[t];
    const sb_held_outputs held = {c->fixture, c->truth, outputs, c->standard, c->context};
    sb_finding *finding = sb_report_whole(job, &held, t, whole);
    sb_finding_extent(finding, whole->judged, got->count, c->runs);
    show_mismatch(&finding->worst, c, t, got, whole->outlier);
    const mismatches found = {.share = share_for_rules(c, t),
                              .got_classes = class_of(whole->factor, got->dtype),
                              .expected_classes = 1U << SB_VALUE_FINITE};
    set_traits(finding, &found, c->fixture);
    return finding;
}

/* Reports elements that could each be right, but do not add up. */
static sb_status check_totals(sb_job *job, const comparison *c, int t, sb_message *why) {
    const sb_spec *spec = sb_job_spec(job);
    const sb_array *got = &job->outcome.first.at[t];
    sb_wrong_total wrong = {0};
    if (spec->op->check_totals != NULL && !spec->op->check_totals(c->truth, got, &wrong)) {
        return sb_no_memory(why, "the reference");
    }
    if (wrong.count > 0) {
        sb_finding *finding = SB_FINDING(
            job, SB_WRONG, spec->tensors[t].name,
            "%" PRId64 " elements may share a total of %.6g in any way, but they add up to %.6g",
            wrong.count, wrong.expected, wrong.got);
        sb_finding_extent(finding, wrong.count, got->count, job->outcome.distinct[0].runs);
        if (sb_is_known(&c->truth->truth[t], wrong.first)) {
            show_mismatch(&finding->first, c, t, got, wrong.first);
        }
        const mismatches found = {.share = INFINITY,
                                  .got_classes = class_of(wrong.got, got->dtype),
                                  .expected_classes = class_of(wrong.expected, got->dtype)};
        set_traits(finding, &found, c->fixture);
        sb_explain_finding(finding, &sb_unexplained);
        job->result->grade = SB_UNGRADED;
    }
    return SB_OK;
}

static void list_methods_met(const comparison *c, int t, sb_finding *finding) {
    const sb_held_outputs held = {c->fixture, c->truth, c->low, c->standard, c->context};
    sb_list_methods_met(&held, c->high, t, finding);
}

static sb_status explain_wrong(sb_job *job, const comparison *c, sb_explanation *explanation,
                               sb_message *why) {
    const sb_finding *earliest = job->result->findings.items[0];
    if (job->varying > 0 && !sb_cause_is(&job->variation, "summation_order") &&
        sb_has_cause(&job->variation)) {
        *explanation = (sb_explanation){.cause = job->variation.cause};
        return SB_OK;
    }
    if (earliest->kind == SB_UNWRITTEN) {
        /* The first run's outputs hold poison, and the unwritten finding has the explanation. */
        return SB_OK;
    }
    sb_status status = sb_explain_mask(job, explanation, why);
    bool vague = !sb_has_cause(explanation) || sb_cause_is(explanation, "rng_mask");
    if (status != SB_OK || !vague) {
        return status;
    }
    const sb_arrays *outputs = &job->outcome.first;
    if (job->outcome.varied && sb_outputs_are_right(c->truth, outputs, c->standard)) {
        outputs = sb_outputs_are_right(c->truth, c->low, c->standard) ? c->high : c->low;
    }
    sb_explanation mistake = sb_job_explain(job, job->fixture, c->truth, outputs, c->standard);
    if (job->varying == 0) {
        sb_suspect_alignment(job, &mistake);
    }
    *explanation =
        !sb_has_cause(&mistake) && sb_cause_is(explanation, "rng_mask") ? *explanation : mistake;
    return SB_OK;
}

/* If the first run is right, so are all the runs that gave its result. */
static int64_t runs_at_most_wrong(const sb_job *job, sb_standard standard) {
    const sb_outcome *outcome = &job->outcome;
    bool first_is_right =
        outcome->varied && sb_outputs_are_right(job->truth, &outcome->first, standard);
    return outcome->runs - (first_is_right ? outcome->distinct[0].runs : 0);
}

sb_status sb_check_values(sb_job *job, sb_message *why) {
    if (!sb_has_reference(&job->fixture->c)) {
        return SB_OK;
    }
    if (job->varying > 0 && sb_cause_is(&job->variation, "rng_seed")) {
        return SB_OK; /* there is no one mask to hold the values to */
    }
    const sb_outcome *outcome = &job->outcome;
    const sb_grading grading = sb_grade_outputs(job);
    comparison c = {.fixture = job->fixture,
                    .truth = job->truth,
                    .plan = &job->plan,
                    .standard = sb_job_standard(job),
                    .low = sb_low_outputs(outcome),
                    .high = sb_high_outputs(outcome),
                    .skip = &job->unwritten,
                    .context = "",
                    .shares = grading.measured.shares};
    c.runs = runs_at_most_wrong(job, c.standard);
    sb_report_grading(job, &grading);
    sb_explanation explanation = sb_unexplained;
    bool explained = false;
    uint32_t outputs = 0;
    double share = 0;
    sb_status status = SB_OK;
    for (int t = 0; t < SB_MAX_TENSORS && status == SB_OK; t++) {
        sb_finding *finding = compare_output(job, &c, t, &share);
        outputs |= (uint32_t)(outcome->first.at[t].data != NULL) << t;
        if (finding != NULL) {
            status = explained ? SB_OK : explain_wrong(job, &c, &explanation, why);
            explained = true;
            sb_explain_finding(finding, &explanation);
        } else if (sb_whole_is_wrong(&grading.measured.whole[t])) {
            finding = report_whole(job, &c, &outcome->first, t, &grading.measured.whole[t]);
        } else if (outcome->first.at[t].data != NULL) {
            status = check_totals(job, &c, t, why);
        }
        if (finding != NULL) {
            list_methods_met(&c, t, finding);
            sb_advise(job, grading.grade, finding);
        }
    }
    sb_note_errors(job);
    sb_drop_partial_traits(job);
    sb_count_undetermined(job, outputs);
    sb_note_check(job, c.standard.kind == SB_TYPICAL ? SB_CHECK_TYPICAL_BOUND
                                                     : SB_CHECK_WORST_CASE_BOUND);
    job->result->bound_share = share;
    return status;
}

sb_status sb_check_related(sb_job *job, const sb_related_outputs *related, sb_message *why) {
    comparison c = {.fixture = related->fixture,
                    .plan = related->plan ? related->plan : &job->plan,
                    .standard = sb_related_standard(job, related),
                    .low = related->outputs,
                    .high = related->outputs,
                    .context = related->context,
                    .truth = related->truth,
                    .runs = 1};
    sb_status status =
        c.truth ? SB_OK : sb_truth_for(related->fixture, c.low, c.high, c.standard, &c.truth, why);
    const sb_explanation *explanation = related->explanation;
    sb_explanation found;
    double share = 0;
    for (int t = 0; t < SB_MAX_TENSORS && status == SB_OK; t++) {
        sb_finding *finding = compare_output(job, &c, t, &share);
        if (finding == NULL && related->together && c.low->at[t].data != NULL) {
            const sb_whole whole = sb_compare_whole(c.truth, t, &c.low->at[t], c.standard);
            if (sb_whole_is_wrong(&whole)) {
                sb_finding_from(report_whole(job, &c, c.low, t, &whole), related->check,
                                related->fixture);
            }
        }
        if (finding == NULL) {
            continue;
        }
        if (explanation == NULL) {
            found = sb_job_explain(job, related->fixture, c.truth, related->outputs, c.standard);
            explanation = &found;
        }
        sb_finding_from(finding, related->check, related->fixture);
        if (related->regenerable) {
            sb_finding_set_case(finding, related->fixture);
        }
        sb_explain_finding(finding, explanation);
        list_methods_met(&c, t, finding);
    }
    return status;
}
