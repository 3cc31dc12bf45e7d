#include "harness/check/cause.h"

#include "harness/exec/sample.h"
#include <stdlib.h>

int64_t sb_job_budget(const sb_job *job, const sb_case *c) {
    enum { THOROUGH = 1 << 27, PLAIN = 1 << 21, EVALUATIONS = 128, LARGEST_SEARCHED = 1 << 18 };
    /* Many faults first show just past 2^16 elements, so cases of that size get a whole search. */
    int64_t size = sb_element_count(&c->spec.tensors[0]);
    int64_t plain = PLAIN + (size <= LARGEST_SEARCHED ? EVALUATIONS * size : 0);
    return job->request->thorough ? THOROUGH : plain;
}

/* The search evaluates a case many times, so a large one is explained from its parts. */
typedef struct {
    const sb_eval *truth;
    const sb_arrays *outputs;
    sb_standard standard;
    int tensor;
    bool wrong;
} inspection;

static void inspect_run(void *context, int64_t in_whole, int64_t in_part, int64_t count) {
    (void)in_part;
    inspection *look = context;
    for (int64_t i = in_whole; i < in_whole + count && !look->wrong; i++) {
        double got = sb_at(&look->outputs->at[look->tensor], i);
        look->wrong = sb_share(look->truth, look->tensor, i, got, look->standard) > 1;
    }
}

static bool is_wrong(const sb_part *part, inspection look) {
    for (; look.tensor < SB_MAX_TENSORS; look.tensor++) {
        if (look.outputs->at[look.tensor].data != NULL) {
            sb_visit_part(look.truth->spec, part, look.tensor, inspect_run, &look);
        }
    }
    return look.wrong;
}

/* Whether the wrong parts are just those that reach the boundary in this tensor. */
static bool divides(const sb_fixture *fixture, const bool *wrong, int t, sb_boundary boundary) {
    const sb_tensor *tensor = &fixture->c.spec.tensors[t];
    int64_t limit = sb_boundary_offset(boundary, tensor);
    bool any_right = false;
    for (size_t i = 0; i < fixture->part_count; i++) {
        const sb_part *part = &fixture->parts[i];
        int64_t last = 0;
        for (int d = 0; d < tensor->rank; d++) {
            last += (part->origin[t][d] + part->spec.tensors[t].shape[d] - 1) * tensor->strides[d];
        }
        if (wrong[i] != (last >= limit)) {
            return false;
        }
        any_right |= !wrong[i];
    }
    return any_right;
}

static sb_explanation explain_by_boundary(const sb_fixture *fixture, const bool *wrong) {
    for (int b = 0; b < SB_BOUNDARIES; b++) {
        for (int t = 0; t < fixture->c.spec.tensor_count; t++) {
            if (divides(fixture, wrong, t, sb_boundaries[b])) {
                return sb_explanation_of(
                    "overflow", "the samples are right until they lie 2^%d %s into %s",
                    sb_boundaries[b].power, sb_boundaries[b].in_bytes ? "bytes" : "elements",
                    fixture->c.spec.tensors[t].name);
            }
        }
    }
    return sb_unexplained;
}

static sb_explanation explain_part(const sb_job *job, sb_fixture *fixture, size_t index,
                                   const sb_arrays *outputs, sb_standard standard) {
    sb_message ignored;
    sb_fixture *part;
    const sb_eval *truth;
    sb_arrays own = {0};
    sb_part where;
    sb_known_part(fixture, index, &where);
    bool ok = sb_sample_part(fixture, index, &part, &ignored) == SB_OK &&
              sb_fixture_truth(part, &truth, &ignored) == SB_OK;
    for (int t = 0; t < SB_MAX_TENSORS && ok; t++) {
        ok = outputs->at[t].data == NULL ||
             sb_sample_array(fixture, &where, t, &outputs->at[t], &own.at[t]);
    }
    sb_explanation found =
        ok ? sb_explain_wrong(&part->c, truth, own.at, standard, sb_job_budget(job, &part->c))
           : sb_unexplained;
    sb_arrays_free(&own);
    /* A pattern among a part's wrong elements says nothing about the whole. */
    sb_explanation whole = sb_explanation_of(found.cause, "in one sample, %s", found.sentence);
    memcpy(whole.model, found.model, sizeof whole.model);
    return found.reproduced ? whole : sb_unexplained;
}

static sb_explanation explain_samples(const sb_job *job, sb_fixture *fixture, const sb_eval *truth,
                                      const sb_arrays *outputs, sb_standard standard) {
    size_t count = sb_known_parts(fixture);
    bool *wrong = sb_calloc(count, sizeof *wrong);
    size_t first = count;
    for (size_t i = count; i-- > 0;) {
        sb_part part;
        sb_known_part(fixture, i, &part);
        wrong[i] = is_wrong(&part, (inspection){truth, outputs, standard});
        first = wrong[i] ? i : first;
    }
    sb_explanation explanation = sb_unexplained;
    if (first < fixture->part_count) {
        explanation = explain_by_boundary(fixture, wrong);
    }
    if (first < count && !sb_has_cause(&explanation)) {
        explanation = explain_part(job, fixture, first, outputs, standard);
    }
    free(wrong);
    return explanation;
}

sb_explanation sb_job_explain(const sb_job *job, sb_fixture *fixture, const sb_eval *truth,
                              const sb_arrays *outputs, sb_standard standard) {
    sb_context_unlock(&job->fixture->runtime->gpu);
    const sb_explanation found = fixture->part_count > 0
                                     ? explain_samples(job, fixture, truth, outputs, standard)
                                     : sb_unexplained;
    if (truth->is_sampled || sb_has_cause(&found)) {
        return found;
    }
    const sb_case *c = &fixture->c;
    return sb_explain_wrong(c, truth, outputs->at, standard, sb_job_budget(job, c));
}
