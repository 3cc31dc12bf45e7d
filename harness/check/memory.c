/* Whether the kernel writes all of its outputs, and neither its inputs nor the guard bytes. */
#include "harness/check/checks.h"

#include "harness/case/supplied.h"
#include "harness/check/cause.h"
#include "harness/diagnose/failing.h"

#include <inttypes.h>

static bool holds_poison(const sb_array *array, int64_t index, uint8_t poison) {
    return sb_array_bits(array, index) ==
           sb_repeat_byte(poison) >> (64 - 8 * sb_dtype_size(array->dtype));
}

static bool any_poison(const sb_arrays *outputs, uint8_t poison) {
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        const sb_array *output = &outputs->at[t];
        const uint8_t *bytes = output->data;
        const int size = sb_dtype_size(output->dtype);
        /* Only an element with a poison byte needs a closer look. */
        for (int64_t i = 0; i < output->count; i++) {
            const uint8_t *next =
                memchr(bytes + i * size, poison, (size_t)((output->count - i) * size));
            if (next == NULL) {
                break;
            }
            i = (next - bytes) / size;
            if (holds_poison(output, i, poison)) {
                return true;
            }
        }
    }
    return false;
}

static sb_status run_with_poison(sb_job *job, uint8_t poison, sb_arrays *outputs, sb_message *why) {
    sb_conditions conditions = sb_baseline;
    conditions.poison.output = poison;
    return sb_trial_once(&job->trial, conditions, outputs, why);
}

/* An element is unwritten if it holds the poison after a run with each poison. A kernel that adds
 * to its output leaves a huge poison unchanged too, but not the poison of zeros. */
sb_status sb_find_unwritten(sb_job *job, sb_message *why) {
    const sb_outcome *outcome = &job->outcome;
    if (job->impl == NULL || (!outcome->varied && outcome->runs > 1) ||
        !any_poison(&outcome->first, sb_baseline.poison.output)) {
        return SB_OK;
    }
    sb_arrays outputs = {0};
    sb_status status = SB_OK;
    for (int p = 0; p < SB_POISONS && status == SB_OK; p++) {
        status = run_with_poison(job, sb_poisons[p], &outputs, why);
        for (int t = 0; t < SB_MAX_TENSORS && status == SB_OK; t++) {
            sb_array *marks = &job->unwritten.at[t];
            if (p == 0 && outputs.at[t].data != NULL &&
                !sb_array_init(marks, &sb_job_spec(job)->tensors[t], SB_U8)) {
                status = sb_no_memory(why, "marking unwritten elements");
                break;
            }
            uint8_t *mark = marks->data;
#pragma omp parallel for schedule(static) if (marks->count > 1 << 20)
            for (int64_t i = 0; i < marks->count; i++) {
                mark[i] = (p == 0 || mark[i]) && holds_poison(&outputs.at[t], i, sb_poisons[p]);
            }
        }
    }
    sb_arrays_free(&outputs);
    return status;
}

static int64_t count_marks(const sb_array *marks, int64_t *first) {
    int64_t count = 0;
    for (int64_t i = marks->count - 1; i >= 0; i--) {
        if (sb_array_bits(marks, i) != 0) {
            count++;
            *first = i;
        }
    }
    return count;
}

/* Whether the marks are exactly the elements from `first` on, in logical order or along one dim. */
static sb_explanation explain_tail(const sb_array *marks, int64_t count, int64_t first) {
    if (first == 0) {
        return sb_unexplained;
    }
    if (first + count == marks->count) {
        return sb_explanation_of("dropped_tail", "they are the last %" PRId64, count);
    }
    int64_t start[SB_MAX_RANK];
    sb_array_coordinates(marks, first, start);
    int64_t inner = 1;
    for (int d = marks->rank - 1; d >= 0; inner *= marks->shape[d--]) {
        bool fits = start[d] > 0;
        for (int64_t i = 0; i < marks->count && fits; i++) {
            fits = (sb_array_bits(marks, i) != 0) == (i / inner % marks->shape[d] >= start[d]);
        }
        if (fits) {
            return sb_explanation_of("dropped_tail", "they are those from %" PRId64 " on in dim %d",
                                     start[d], d);
        }
    }
    return sb_unexplained;
}

/* `zeroed` are the outputs of a run that began with zeros in them. */
static sb_explanation explain_unwritten(const sb_job *job, const sb_arrays *zeroed) {
    sb_arrays nonempty = {0};
    bool only_when_empty = sb_run_nonempty(job->impl, job->fixture, &nonempty) &&
                           !any_poison(&nonempty, sb_baseline.poison.output);
    sb_arrays_free(&nonempty);
    if (only_when_empty) {
        return sb_explanation_of("empty_tensor",
                                 "all are written once the dims of size 0 have size 1");
    }
    if (!sb_has_reference(&job->fixture->c)) {
        return sb_unexplained;
    }
    sb_standard standard = sb_job_standard(job);
    /* Samples that are right may have missed every unwritten element. */
    return !job->truth->is_sampled && sb_outputs_are_right(job->truth, zeroed, standard)
               ? sb_explanation_of("uninitialized_read",
                                   "the result is right only if the output held zeros")
               : sb_job_explain(job, job->fixture, job->truth, zeroed, standard);
}

sb_status sb_check_unwritten(sb_job *job, sb_message *why) {
    sb_arrays zeroed = {0};
    sb_explanation general = sb_unexplained;
    sb_status status = SB_OK;
    for (int t = 0; t < SB_MAX_TENSORS && status == SB_OK; t++) {
        const sb_array *marks = &job->unwritten.at[t];
        int64_t first = 0;
        int64_t count = count_marks(marks, &first);
        if (count == 0) {
            continue;
        }
        if (zeroed.at[t].data == NULL &&
            (status = run_with_poison(job, 0, &zeroed, why)) == SB_OK) {
            general = explain_unwritten(job, &zeroed);
        }
        sb_finding *finding = SB_FINDING(job, SB_UNWRITTEN, sb_job_spec(job)->tensors[t].name,
                                         "%" PRId64 " of %" PRId64 " elements are never written",
                                         count, marks->count);
        sb_finding_extent(finding, count, marks->count, job->outcome.runs);
        sb_show_error(&finding->first, &job->outcome.first.at[t], &job->truth->truth[t], first);
        sb_explanation explanation =
            !sb_has_cause(&general) ? explain_tail(marks, count, first) : general;
        sb_explain_finding(finding, &explanation);
    }
    sb_arrays_free(&zeroed);
    return status;
}

/* A kernel that misjudges its output's layout or size also writes outside it. */
static const char *cause_of_stray_writes(const sb_job *job) {
    static const char *const shared[] = {"wrong_layout", "wrong_stride", "wrong_output_size",
                                         "misaligned"};
    for (size_t i = 0; i < SB_COUNT(shared); i++) {
        if (strcmp(job->result->findings.items[0]->cause, shared[i]) == 0) {
            return shared[i];
        }
    }
    return "overrun";
}

static void report_guard(sb_job *job, const sb_region *region, const char *name, int64_t place,
                         int64_t bytes, int64_t runs) {
    const char *where = place < region->begin  ? "before its start"
                        : place >= region->end ? "past its end"
                                               : "from its start, in a gap between its elements";
    int64_t distance = place < region->begin  ? region->begin - place
                       : place >= region->end ? place - region->end
                                              : place - region->begin;
    sb_finding *finding =
        SB_FINDING(job, SB_OUT_OF_BOUNDS, name,
                   "writes outside %s in %" PRId64 " of %" PRId64 " runs, about %" PRId64
                   " bytes each time, starting %" PRId64 " bytes %s",
                   name, runs, job->outcome.runs, bytes, distance, where);
    finding->runs = runs;
    finding->bytes = bytes;
    finding->byte_offset = sb_some(place - region->begin);
    sb_set_cause(finding, cause_of_stray_writes(job), "");
}

/* One more run shows the changed values, unless the kernel changes them only now and then. */
static sb_status show_changed_input(sb_job *job, int r, sb_finding *finding, sb_message *why) {
    const sb_array *before = &job->fixture->inputs.at[job->trial.layout.tensor_of[r]];
    sb_array after = {0};
    sb_tally unused;
    sb_status status = sb_trial_run(&job->trial, &sb_baseline, 1, true, &unused, why);
    status = status == SB_OK ? sb_trial_read_live(&job->trial, r, &after, why) : status;
    if (status == SB_OK) {
        sb_differences changed = sb_differences_of(&after, before, NULL);
        if (changed.count > 0) {
            sb_show_difference(&finding->first, &after, before, changed.first, "before the run");
            sb_finding_extent(finding, changed.count, after.count, finding->runs);
        }
    }
    sb_array_free(&after);
    return status;
}

sb_status sb_check_guards(sb_job *job, sb_message *why) {
    if (job->impl == NULL) {
        return SB_OK;
    }
    sb_note_check(job, SB_CHECK_MEMORY);
    const sb_outcome *outcome = &job->outcome;
    /* A kernel on the wrong stream writes while the harness is moving its buffers. Only the first
     * run, which waits for every stream, says anything about its bounds. */
    bool off_stream = job->varying > 0 && sb_cause_is(&job->variation, "wrong_stream");
    sb_status status = SB_OK;
    for (int r = 0; r < job->trial.layout.arena.region_count; r++) {
        const sb_region *region = &job->trial.layout.arena.regions[r];
        int t = job->trial.layout.tensor_of[r];
        const char *name = t < 0 ? "workspace" : sb_job_spec(job)->tensors[t].name;
        for (int kind = 0; kind < 2 && status == SB_OK; kind++) {
            int64_t runs = outcome->damaging_runs[kind][r];
            if (runs == 0 || (off_stream && !(outcome->first_tally.damaged[kind] >> r & 1))) {
                continue;
            }
            int64_t place = (int64_t)(UINT64_MAX - outcome->damage[r].before[kind]);
            int64_t bytes = ((int64_t)outcome->damage[r].bytes[kind] + runs - 1) / runs;
            if (kind == SB_GUARD_DAMAGE) {
                report_guard(job, region, name, place, bytes, runs);
                continue;
            }
            sb_finding *finding = SB_FINDING(job, SB_INPUT_CHANGED, name,
                                             "changes this input in %" PRId64 " of %" PRId64
                                             " runs, starting %" PRId64 " bytes from its start",
                                             runs, outcome->runs, place - region->begin);
            finding->runs = runs;
            status = show_changed_input(job, r, finding, why);
        }
    }
    return status;
}
