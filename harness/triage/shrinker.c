/* Having a candidate judged, and keeping it if it shows the finding. */
#include "harness/triage/shrinker.h"

#include "harness/case/inputs.h"
#include "harness/exec/repeats.h"

#include <math.h>
#include <stdlib.h>

enum { SMALL = 1 << 16, MOST_RUNS = 20000 };

/* Shrinking drifts towards cases that barely show a race, which nobody could then reproduce. So a
 * candidate has to keep a quarter of the original rate, or this much. */
static const double AMPLE_RATE = 0.15;

/* If the results vary, these are the runs that differ from the commonest result. */
int64_t sb_runs_showing(const sb_finding *finding, int64_t runs) {
    int64_t commonest = 0;
    SB_EACH(const sb_run_result *, result, finding->results) {
        commonest = result->runs > commonest ? result->runs : commonest;
    }
    bool counted = finding->runs != 0 && sb_is_as_written(finding);
    return commonest ? runs - commonest : counted ? finding->runs : runs;
}

static int64_t runs_for(const sb_shrinker *s, const sb_case *c) {
    if (!s->by_chance) {
        return s->steady ? SB_POISONS : c->repeats;
    }
    double least = sb_spec_size(&c->spec) <= SMALL ? SB_DEFAULT_REPEATS : 0;
    return (int64_t)fmin(fmax(30 / s->rate, least), MOST_RUNS);
}

/* Whether a finding is explained as an earlier one was, if that one was explained at all. */
static bool keeps_explanation(const sb_finding *finding, const sb_finding *earlier) {
    return (strcmp(earlier->cause, SB_UNKNOWN_CAUSE) == 0 ||
            strcmp(finding->cause, earlier->cause) == 0) &&
           (!sb_given(earlier->model) || strcmp(finding->model, earlier->model) == 0);
}

static bool is_same_finding(const sb_shrinker *s, const sb_finding *finding) {
    const sb_finding *original = s->task->finding;
    return finding->kind == original->kind && keeps_explanation(finding, original) &&
           sb_given(finding->known) == sb_given(original->known) &&
           (sb_is_as_written(finding) || !sb_is_as_written(s->finding));
}

sb_finding *sb_shrink_ask(sb_shrinker *s, sb_question question, struct sb_confirmation *seen) {
    question.plain = sb_is_as_written(s->finding);
    question.new_process |= strcmp(s->finding->cause, "stale_state") == 0;
    sb_result *result = NULL;
    s->judge_failed = !s->task->judge(s->task->context, &question, &result);
    seen->tries++;
    if (result == NULL) {
        return NULL;
    }
    seen->runs += result->runs;
    sb_finding *found = NULL;
    SB_EACH(const sb_finding *, finding, result->findings) {
        if (is_same_finding(s, finding)) {
            found = sb_schema_copy(&sb_finding_schema, finding);
            seen->tries_showing++;
            seen->runs_showing += sb_runs_showing(finding, result->runs);
            break;
        }
    }
    sb_result_free(result);
    return found;
}

/* A frequent race has to go on showing under the same conditions, which its explanation names. One
 * that showed on an idle GPU might otherwise come to need the harness's load, which a reproducer
 * lacks. */
static bool is_robust(const sb_shrinker *s, const sb_finding *finding,
                      struct sb_confirmation seen) {
    const sb_finding *original = s->task->finding;
    bool frequent_race = s->rate >= 0.5 && original->kind == SB_NONDETERMINISTIC &&
                         strcmp(original->cause, SB_UNKNOWN_CAUSE) != 0;
    return (double)seen.runs_showing >= fmin(s->rate / 4, AMPLE_RATE) * (double)seen.runs &&
           (!frequent_race || original->needs_load || !finding->needs_load);
}

sb_finding *sb_shrink_shows(sb_shrinker *s, const sb_case *c) {
    char *json = sb_case_to_json(c);
    double seconds = s->finding->kind == SB_TIMEOUT ? INFINITY : s->deadline - sb_now() + 1;
    struct sb_confirmation seen = {0};
    sb_finding *finding = sb_shrink_ask(s, (sb_question){json, runs_for(s, c), seconds}, &seen);
    free(json);
    if (finding != NULL && s->by_chance && !is_robust(s, finding, seen)) {
        sb_schema_free(&sb_finding_schema, finding);
        return NULL;
    }
    return finding;
}

bool sb_shrink_goes_on(sb_shrinker *s) {
    double needed = s->finding->kind == SB_TIMEOUT ? s->task->timeout : 0;
    s->cut_short |= sb_now() + needed >= s->deadline || s->judge_failed;
    return !s->cut_short;
}

static void free_best(sb_shrinker *s) {
    sb_case_free(&s->best);
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        sb_array_free(&s->inputs[t]);
    }
}

void sb_shrink_accept(sb_shrinker *s, sb_case *c) {
    free_best(s);
    s->best = *c;
    /* The saved case gets more runs than it was tried with, to leave a margin. */
    sb_case saved = *c;
    int64_t ample = s->by_chance ? 2 * runs_for(s, c) : 0;
    saved.repeats = ample > saved.repeats ? ample : saved.repeats;
    char *json = sb_case_to_json(&saved);
    sb_strings_add(&s->path, json);
    free(json);
}

static bool is_new(sb_shrinker *s, const sb_case *c) {
    return sb_table_at(&s->tried, sb_case_digest(c).hex)->number++ == 0;
}

bool sb_shrink_try(sb_shrinker *s, sb_case *candidate) {
    sb_message why;
    sb_finding *finding = NULL;
    if (sb_shrink_goes_on(s) && sb_case_resolve(candidate, &why) && is_new(s, candidate)) {
        s->attempts++;
        finding = sb_shrink_shows(s, candidate);
        if (finding != NULL && s->by_chance) {
            sb_schema_free(&sb_finding_schema, finding);
            finding = sb_shrink_shows(s, candidate);
        }
    }
    /* A case that was too large to explain gets its explanation on the way, and then keeps it. */
    if (finding == NULL || (!s->by_chance && !keeps_explanation(finding, s->finding))) {
        sb_schema_free(&sb_finding_schema, finding);
        sb_case_free(candidate);
        return false;
    }
    sb_schema_free(&sb_finding_schema, s->finding);
    s->finding = finding;
    sb_shrink_accept(s, candidate);
    return true;
}

const sb_array *sb_shrink_input(sb_shrinker *s, int tensor) {
    sb_array *array = &s->inputs[tensor];
    return array->data != NULL || sb_generate_input(&s->best, tensor, array) ? array : NULL;
}

void sb_shrinker_free(sb_shrinker *s) {
    free_best(s);
    sb_schema_free(&sb_finding_schema, s->finding);
    sb_table_free(&s->tried);
    sb_strings_free(&s->path);
    free(s);
}
