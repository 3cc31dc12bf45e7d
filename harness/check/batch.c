/* The `batch_invariant` promise: the case's rows give the same bits in batches of other sizes. Even
 * without the promise, the rows must not be far from right in any of those batches. */
#include "harness/check/related.h"

#include "harness/case/supplied.h"
#include "harness/check/batch_sizes.h"
#include "harness/check/mask.h"
#include "harness/diagnose/slice.h"

#include <inttypes.h>

/* A run of some of the case's rows. */
typedef struct {
    sb_batch range;
    sb_fixture fixture;
    uint32_t borrowed; /* the inputs that the rows share */
    sb_plan plan;
    sb_arrays outputs;
} batch;

/* Saved tensors are cut like the inputs, since the `cpu` backend that made them is invariant. */
static sb_status run_batch(sb_job *job, batch *b, sb_message *why) {
    const sb_spec *spec = sb_job_spec(job);
    sb_fixture *part = &b->fixture;
    part->runtime = job->fixture->runtime;
    if (sb_fixture_size(job->fixture) > SB_CHEAP_BATCH) {
        sb_context_unlock(&part->runtime->gpu);
    }
    sb_case_outline(&part->c, &job->fixture->c);
    part->c.spec.shape[spec->batch_dim] = b->range.count;
    sb_status status =
        sb_keep_layout(&part->c, &job->fixture->c) ? sb_fixture_resolve(part) : SB_UNSUPPORTED;
    for (int t = 0; t < spec->tensor_count && status == SB_OK; t++) {
        const sb_array *whole = &job->fixture->inputs.at[t];
        if (whole->data == NULL || spec->facts[t].batch_dim < 0) {
            part->inputs.at[t] = *whole;
            b->borrowed |= 1U << t;
        } else if (!sb_copy_rows(&part->inputs.at[t], whole, spec->facts[t].batch_dim,
                                 b->range.first, b->range.count)) {
            status = sb_no_memory(why, "another batch");
        }
    }
    sb_renew_time(job);
    return status == SB_OK ? sb_run_planned(job->impl, part, &b->outputs, &b->plan, why) : status;
}

static void free_batch(batch *b) {
    sb_arrays_free(&b->outputs);
    sb_free_borrower(&b->fixture, b->borrowed);
}

static void place_finding(const sb_job *job, sb_finding *finding, int64_t rows) {
    const sb_spec *spec = sb_job_spec(job);
    sb_finding_from(finding, SB_CHECK_BATCH, job->fixture);
    finding->shape.items[spec->batch_dim] = rows;
    sb_set_cause(finding, "batch_size", "");
}

static void report_rows(sb_job *job, int t, sb_batch range, const sb_array *got,
                        const sb_array *as_written) {
    const sb_spec *spec = sb_job_spec(job);
    sb_message change;
    if (range.count < sb_rows_in(spec)) {
        sb_say(&change, SB_OK, "rows %" PRId64 " to %" PRId64 " of dim %d run without the rest",
               range.first, range.first + range.count - 1, spec->batch_dim);
    } else {
        sb_say(&change, SB_OK, "the rows of dim %d are repeated to make a batch of %" PRId64,
               spec->batch_dim, range.count);
    }
    sb_differences changed = sb_differences_of(got, as_written, NULL);
    sb_finding *finding = SB_FINDING(job, SB_BATCH_VARIANT, spec->tensors[t].name,
                                     "%" PRId64 " of %" PRId64 " elements change when %s",
                                     changed.count, got->count, change.text);
    sb_show_difference(&finding->first, got, as_written, changed.first, "the whole batch");
    sb_finding_extent(finding, changed.count, got->count, 1);
    place_finding(job, finding, range.count);
}

/* The batches in which one output's bits changed. The first has a finding, and those of other sizes
 * share a second. */
typedef struct {
    int64_t first_size;
    int64_t sizes[SB_MOST_BATCHES]; /* the others, in order */
    int count;
    int64_t changed, elements; /* in all of those */
} changes;

static void note_change(sb_job *job, int t, sb_batch range, const sb_array *got,
                        const sb_array *as_written, changes *seen) {
    if (seen->first_size == 0) {
        seen->first_size = range.count;
        report_rows(job, t, range, got, as_written);
    }
    int at = 0;
    while (at < seen->count && seen->sizes[at] < range.count) {
        at++;
    }
    if (range.count == seen->first_size || (at < seen->count && seen->sizes[at] == range.count)) {
        return;
    }
    memmove(&seen->sizes[at + 1], &seen->sizes[at],
            (size_t)(seen->count++ - at) * sizeof *seen->sizes);
    seen->sizes[at] = range.count;
    seen->changed += sb_differences_of(got, as_written, NULL).count;
    seen->elements += got->count;
}

/* This finding gets the smallest of the shapes and the sum of the elements, so that a rule's limit
 * on either holds for every batch. */
static void report_other_sizes(sb_job *job, int t, const changes *seen) {
    sb_text sizes = {0};
    for (int i = 0, last; i < seen->count; i = last + 1) {
        for (last = i; last + 1 < seen->count && seen->sizes[last + 1] == seen->sizes[last] + 1;) {
            last++;
        }
        sb_text_add(&sizes, "%s%" PRId64, i > 0 ? ", " : "", seen->sizes[i]);
        if (last > i) {
            sb_text_add(&sizes, "-%" PRId64, seen->sizes[last]);
        }
    }
    sb_finding *finding = SB_FINDING(job, SB_BATCH_VARIANT, sb_job_spec(job)->tensors[t].name,
                                     "elements also change in batches of %s", sb_text_view(&sizes));
    sb_finding_extent(finding, seen->changed, seen->elements, seen->count);
    place_finding(job, finding, seen->sizes[0]);
    sb_text_free(&sizes);
}

/* Whether a changed element may be far out. A row's truth is the same in any batch, so the case's
 * own serves. Where that is unknown, any change raises the suspicion. */
static bool has_strayed(const sb_job *job, int t, const batch *b, const sb_array *as_written) {
    const sb_array *got = &b->outputs.at[t];
    sb_standard standard = sb_standard_of(&b->plan, &job->fixture->c, sb_job_standard(job).kind);
    int dim = sb_job_spec(job)->facts[t].batch_dim;
    int64_t own = job->outcome.first.at[t].shape[dim];
    int64_t inner = sb_step_along(got->shape, got->rank, dim);
    for (int64_t i = 0; i < got->count; i++) {
        if (sb_array_bits(got, i) == sb_array_bits(as_written, i)) {
            continue;
        }
        int64_t row = i / inner;
        int64_t in_case =
            row / b->range.count * own + (b->range.first + row % b->range.count) % own;
        int64_t at = in_case * inner + i % inner;
        if (!sb_is_known(&job->truth->truth[t], at) ||
            sb_element_is_far(job->truth, t, at, sb_at(got, i), standard)) {
            return true;
        }
    }
    return false;
}

static bool is_finite(const sb_array *array) {
    int64_t i = 0;
    while (i < array->count && isfinite(sb_at(array, i))) {
        i++;
    }
    return i == array->count;
}

/* An output that sums over the rows has no counterpart in the whole batch. It is compared with the
 * reference if that is cheap, or if it has stopped being finite. */
static bool is_sum_suspect(const sb_job *job, int t, const batch *b) {
    enum { SMALL = 1 << 14 };
    const int64_t rows = b->range.count;
    /* A reference in Python is slow at any size, so it gets one row, and one past some tiles. */
    const bool chosen = job->fixture->c.supplied == NULL || rows == 17 || rows == 129 ||
                        (rows == 1 && b->range.first == 0);
    return (chosen && sb_fixture_size(&b->fixture) <= SMALL && !job->request->shipped) ||
           (!is_finite(&b->outputs.at[t]) && is_finite(&job->outcome.first.at[t]));
}

static sb_status judge_batch(sb_job *job, batch *b, const sb_arrays *suspects, sb_message *why) {
    sb_message context;
    sb_say(&context, SB_OK, "in a batch of %" PRId64 ", ", b->range.count);
    /* Repeated rows have the same rounding errors, but the typical bound takes them as random. */
    sb_related_outputs related = {.fixture = &b->fixture,
                                  .outputs = suspects,
                                  .bound = SB_WORST_CASE,
                                  .check = SB_CHECK_BATCH,
                                  .context = context.text,
                                  .plan = &b->plan};
    sb_standard standard = sb_related_standard(job, &related);
    sb_pause_time(job, true);
    sb_status status =
        sb_truth_for(&b->fixture, &b->outputs, &b->outputs, standard, &related.truth, why);
    sb_pause_time(job, false);
    return status == SB_OK ? sb_check_further(job, &related, SB_FAR_ERROR, why) : status;
}

/* The outputs of the case as written, and what became of comparing them. */
typedef struct {
    const sb_arrays *whole;
    uint32_t steady; /* the outputs whose bits can be compared */
    bool invariant;
    changes changes[SB_MAX_TENSORS];
} comparison;

static sb_status compare_output(sb_job *job, int t, const batch *b, comparison *c, bool *suspect,
                                sb_message *why) {
    const sb_array *got = &b->outputs.at[t];
    int dim = sb_job_spec(job)->facts[t].batch_dim;
    bool judged = !sb_job_is_routine(job) && sb_has_reference(&job->fixture->c);
    if (dim < 0) {
        *suspect = judged && is_sum_suspect(job, t, b);
        return SB_OK;
    }
    sb_array as_written;
    if (!sb_copy_rows(&as_written, &c->whole->at[t], dim, b->range.first, b->range.count)) {
        return sb_no_memory(why, "another batch");
    }
    bool changed = !sb_array_same(got, &as_written);
    if (changed && c->steady >> t & 1) {
        c->invariant = false;
        if (job->plan.promises & SB_BATCH_INVARIANT) {
            note_change(job, t, b->range, got, &as_written, &c->changes[t]);
        }
    }
    *suspect = changed && judged && has_strayed(job, t, b, &as_written);
    sb_array_free(&as_written);
    return SB_OK;
}

/* Free the batch, whatever this returns. */
static sb_status try_batch(sb_job *job, batch *b, comparison *c, sb_message *why) {
    sb_arrays suspects = {0};
    bool any = false;
    sb_status status = run_batch(job, b, why);
    for (int t = 0; t < sb_job_spec(job)->tensor_count && status == SB_OK; t++) {
        bool suspect = false;
        if (b->outputs.at[t].data != NULL && c->whole->at[t].data != NULL &&
            job->outcome.first.at[t].data != NULL) {
            status = compare_output(job, t, b, c, &suspect, why);
        }
        suspects.at[t] = suspect ? b->outputs.at[t] : (sb_array){0};
        any |= suspect;
    }
    return status == SB_OK && any ? judge_batch(job, b, &suspects, why) : status;
}

static sb_status compare_batches(sb_job *job, comparison *c, sb_message *why) {
    sb_batches list = {0};
    sb_choose_batches(job, &list);
    int64_t compared = 0;
    sb_status status = SB_OK;
    for (int i = 0; i < list.count && status == SB_OK && (c->invariant || sb_check_goes_on(job));
         i++) {
        batch b = {list.at[i]};
        status = try_batch(job, &b, c, why);
        free_batch(&b);
        compared += status == SB_OK;
        status = sb_go_on(job, status, why);
    }
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        if (c->changes[t].count > 0) {
            report_other_sizes(job, t, &c->changes[t]);
        }
    }
    if (status == SB_OK && compared == 0) {
        return sb_say(why, SB_UNSUPPORTED, "the kernel %s every other batch size",
                      job->step_has_error ? "fails on" : "declines");
    }
    if (status == SB_OK) {
        job->result->batches = sb_some(compared);
    }
    return status;
}

static bool has_own_strides(const sb_case *c) {
    bool any = false;
    for (int t = 0; t < c->spec.tensor_count; t++) {
        any |= c->tensors[t].has_strides && c->supplied == NULL;
    }
    return any;
}

/* The outputs that have rows. With `steady`, only those whose bits were the same in every run. */
static uint32_t outputs_with_rows(const sb_job *job, bool steady) {
    const sb_outcome *outcome = &job->outcome;
    uint32_t tensors = 0;
    for (int t = 0; t < sb_job_spec(job)->tensor_count; t++) {
        bool usable = outcome->first.at[t].data != NULL &&
                      sb_job_spec(job)->facts[t].batch_dim >= 0 &&
                      !(steady && sb_output_varied(outcome, t));
        tensors |= (uint32_t)usable << t;
    }
    return tensors;
}

/* Where it is not promised, batch invariance is measured only by runs that escalate. */
static bool is_measured(const sb_job *job) {
    bool worthwhile = job->troubled ? sb_check_reports_all(job)
                                    : job->plan.promises & SB_RUN_TO_RUN || !sb_job_is_routine(job);
    return job->request->escalate && sb_job_thrift(job) == SB_ALL_RELATED && worthwhile;
}

sb_status sb_check_batch(sb_job *job, sb_message *why) {
    const sb_spec *spec = sb_job_spec(job);
    if (!(job->plan.promises & SB_BATCH_INVARIANT) && !is_measured(job)) {
        return SB_UNSUPPORTED;
    }
    if (spec->batch_dim < 0 || sb_fixture_size(job->fixture) == 0 || sb_draws_matter(spec) ||
        outputs_with_rows(job, false) == 0) {
        return sb_say(why, SB_UNSUPPORTED, "this case has no rows that are computed apart");
    }
    comparison c = {&job->outcome.first, .invariant = true};
    /* Other batches cannot keep the case's own strides, so the whole must lose them too. */
    batch restrided = {{0, sb_rows_in(spec)}};
    bool strided = has_own_strides(&job->fixture->c);
    sb_status whole = strided ? try_batch(job, &restrided, &c, why) : SB_OK;
    if (whole == SB_OK) {
        c.whole = strided ? &restrided.outputs : c.whole;
        c.steady = outputs_with_rows(job, true);
    }
    sb_status status = sb_go_on(job, whole, why);
    if (status == SB_OK && (c.steady != 0 || sb_check_goes_on(job))) {
        status = compare_batches(job, &c, why);
    }
    free_batch(&restrided);
    if (status == SB_OK && whole != SB_OK) {
        return sb_say(why, SB_UNSUPPORTED, "the kernel runs only with the case's own strides");
    }
    if (status == SB_OK && c.invariant && c.steady != outputs_with_rows(job, false)) {
        return sb_say(why, SB_UNSUPPORTED, "the outputs vary from run to run");
    }
    if (status == SB_OK) {
        /* A kernel that may vary can give the same bits by luck. */
        if (job->plan.promises & SB_RUN_TO_RUN) {
            job->result->batch_invariant = sb_some(c.invariant);
        }
        sb_note_check(job, SB_CHECK_BATCH);
    }
    return status;
}
