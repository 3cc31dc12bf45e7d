#include "harness/diagnose/varying.h"

#include "harness/case/supplied.h"

#include <math.h>

enum { TRIES = 12 };

typedef struct {
    /* Changes one condition, in one of several ways. */
    void (*change)(sb_conditions *conditions, int way);
    /* The result is a function of the condition, so repeating a change must repeat its result. */
    bool determines;
    const char *cause;
    const char *sentence;
} experiment;

static uint8_t other_poison(int way) {
    return sb_poisons[1 + way % (SB_POISONS - 1)];
}

static void change_nothing(sb_conditions *conditions, int way) {
    (void)conditions;
    (void)way;
}

static void change_output(sb_conditions *conditions, int way) {
    conditions->poison.output = other_poison(way);
}

static void change_workspace(sb_conditions *conditions, int way) {
    conditions->poison.workspace = other_poison(way);
}

static void change_guards(sb_conditions *conditions, int way) {
    conditions->poison.guard = other_poison(way);
}

static void change_address(sb_conditions *conditions, int way) {
    conditions->placement = sb_conditions_of_run(way + 1).placement;
}

static void add_neighbour(sb_conditions *conditions, int way) {
    (void)way;
    conditions->after_neighbour = true;
}

static void make_late(sb_conditions *conditions, int way) {
    (void)way;
    conditions->quiet = false;
    conditions->late = true;
}

static void add_load(sb_conditions *conditions, int way) {
    (void)way;
    conditions->loaded = true;
}

static const experiment experiments[] = {
    {change_output, true, "uninitialized_read",
     "the result depends on what the output held before the run"},
    {change_workspace, true, "uninitialized_read",
     "the result depends on what the workspace held before the run"},
    {change_guards, true, "overread", "the result depends on memory outside the tensors"},
    {change_address, true, "address_dependent",
     "the result depends on the buffers' addresses, at the same alignment"},
    {add_neighbour, true, "stale_state", "the result changes when another shape runs in between"},
    {make_late, false, "wrong_stream",
     "the result repeats on an idle GPU, but not when the inputs arrive late on the given stream"},
};

typedef struct {
    int differing;   /* runs whose result is not the control's */
    bool reproduced; /* the second half of the runs repeated the first */
    uint64_t first;
} series;

static sb_status run_series(sb_trial *trial, void (*change)(sb_conditions *, int),
                            const uint64_t *control, series *result, sb_message *why) {
    sb_conditions conditions[TRIES];
    sb_tally tallies[TRIES];
    for (int i = 0; i < TRIES; i++) {
        conditions[i] = sb_baseline;
        change(&conditions[i], i % (TRIES / 2));
    }
    sb_status status = sb_trial_run(trial, conditions, TRIES, true, tallies, why);
    *result = (series){.reproduced = true, .first = tallies[0].hash};
    for (int i = 0; i < TRIES; i++) {
        result->differing += tallies[i].hash != (control ? *control : result->first);
        result->reproduced &= tallies[i].hash == tallies[i % (TRIES / 2)].hash;
    }
    return status;
}

/* Whether every element's runs lie as close together as two that meet the standard can. */
static bool spread_is_within(const sb_variation *variation, sb_standard standard) {
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        const sb_array *low = &variation->outcome->low.at[t];
        const sb_array *high = &variation->outcome->high.at[t];
        for (int64_t i = 0; i < low->count; i++) {
            double a = sb_at(low, i);
            double b = sb_at(high, i);
            bool close = sb_array_bits(low, i) == sb_array_bits(high, i) ||
                         b - a <= 2 * sb_bound(variation->truth, t, i, standard) ||
                         (sb_share(variation->truth, t, i, a, standard) <= 1 &&
                          sb_share(variation->truth, t, i, b, standard) <= 1);
            if (!close) {
                return false;
            }
        }
    }
    return true;
}

/* Whether each output's runs differ by at most a 16th of its largest value, and by at most this
 * many roundings of that. */
static bool spread_is_slight(const sb_outcome *outcome, double roundings) {
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        double spread = 0;
        double largest = 0;
        for (int64_t i = 0; i < outcome->low.at[t].count; i++) {
            spread = fmax(spread, sb_at(&outcome->high.at[t], i) - sb_at(&outcome->low.at[t], i));
            largest = fmax(largest, fabs(sb_at(&outcome->high.at[t], i)));
        }
        const double roundoff = sb_limits(outcome->low.at[t].dtype).roundoff;
        if (spread > largest * fmin(1.0 / 16, roundings * roundoff)) {
            return false;
        }
    }
    return true;
}

static bool has_reference(const sb_variation *variation) {
    return variation->trial == NULL || sb_has_reference(&variation->trial->fixture->c);
}

/* Another order of summing may make a step round the other way. The worst-case allowance for steps
 * is wide enough to hide a lost term, so it is used only if the job's own standard has it. */
static bool spread_is_rounding(const sb_variation *variation) {
    if (!has_reference(variation)) {
        return spread_is_slight(variation->outcome, 256);
    }
    const sb_standard own = variation->standard;
    return spread_is_within(variation, (sb_standard){own.accumulator, SB_WORST_CASE}) ||
           (own.stepwise &&
            spread_is_within(variation, (sb_standard){own.accumulator, own.kind, 0, true}));
}

/* For variation that no condition accounts for. `seen` says when it showed, or is NULL. */
static sb_explanation explain_by_spread(const sb_variation *variation, const char *seen) {
    sb_dtype storage = variation->truth->spec->dtype;
    if (variation->mask_varied) {
        return sb_explanation_of("rng_seed", "the same seed drops different elements");
    }
    /* The sums in a user's reference are not counted. */
    const bool may_sum = variation->truth->sums > 0 || sb_is_user_op(variation->truth->spec->op);
    /* Sums in a 16-bit type have bounds so wide that a lost term fits them too. */
    if (may_sum &&
        (spread_is_rounding(variation) ||
         (sb_dtype_size(storage) == 2 && spread_is_slight(variation->outcome, INFINITY) &&
          spread_is_within(variation, (sb_standard){storage, SB_WORST_CASE})))) {
        return sb_explanation_of(
            "summation_order", "the runs differ only by rounding, as sums in another order do%s%s",
            seen ? ", and " : "", seen ? seen : "");
    }
    if (seen == NULL) {
        return sb_unexplained;
    }
    return sb_explanation_of("race", "the runs differ by more than rounding can explain, and %s",
                             seen);
}

/* Only the first run or two gave the first result, and the kernel has kept to another since. */
static bool changed_for_good(const sb_outcome *outcome, uint64_t now) {
    return outcome->distinct_count == 2 && outcome->distinct[0].runs == 1 && outcome->runs > 3 &&
           now == outcome->distinct[1].hash;
}

static const char when_idle[] = "do so with nothing changed";

/* A rare race needs more runs than a series has. */
static sb_status hunt(const sb_variation *variation, uint64_t control, const char **seen,
                      sb_message *why) {
    series result = {0};
    sb_status status = SB_OK;
    for (int64_t runs = 0; runs < 4 * variation->outcome->runs && status == SB_OK && *seen == NULL;
         runs += TRIES) {
        bool loaded = runs / TRIES % 2 == 0;
        status = run_series(variation->trial, loaded ? add_load : change_nothing, &control, &result,
                            why);
        if (result.differing > 0) {
            *seen = loaded ? "do so with nothing changed but load on another stream" : when_idle;
        }
    }
    return status;
}

/* Looks for the mistake in addressing that makes the kernel read outside its tensors. */
static sb_status trace_overread(const sb_variation *variation, sb_explanation *explanation,
                                sb_message *why) {
    sb_fixture *fixture = variation->trial->fixture;
    sb_conditions zeros = sb_baseline;
    zeros.poison = (sb_poison){0};
    sb_arrays outputs = {0};
    sb_status status = sb_trial_once(variation->trial, zeros, &outputs, why);
    if (status == SB_OK) {
        sb_context_unlock(&fixture->runtime->gpu);
        sb_standard standard = variation->standard;
        standard.kind = SB_WORST_CASE;
        sb_explanation mistake = sb_explain_overread(&fixture->c, variation->truth, outputs.at,
                                                     standard, variation->budget);
        if (sb_has_cause(&mistake)) {
            *explanation = sb_explanation_of(mistake.cause, "%s, and %s", explanation->sentence,
                                             mistake.sentence);
        }
    }
    sb_arrays_free(&outputs);
    return status;
}

sb_status sb_explain_variation(const sb_variation *variation, sb_explanation *explanation,
                               sb_message *why) {
    *explanation = sb_unexplained;
    if (variation->trial == NULL) {
        *explanation = explain_by_spread(variation, NULL);
        return SB_OK;
    }
    series control;
    sb_status status = run_series(variation->trial, change_nothing, NULL, &control, why);
    const char *seen = control.differing > 0 ? when_idle : NULL;
    if (status == SB_OK && seen == NULL && changed_for_good(variation->outcome, control.first)) {
        *explanation = sb_explanation_of(
            "stale_state", "the first run gave one result, and every later run gave another");
        return SB_OK;
    }
    /* A race can strike during any experiment, but not twice in the same pattern. */
    for (size_t i = 0; i < SB_COUNT(experiments) && status == SB_OK && seen == NULL; i++) {
        const experiment *e = &experiments[i];
        series result;
        series again = {0};
        status = run_series(variation->trial, e->change, &control.first, &result, why);
        bool fired = e->determines
                         ? result.differing > 0 && result.reproduced
                         : result.differing >= TRIES * 3 / 4 && !spread_is_rounding(variation);
        if (status == SB_OK && fired) {
            status = run_series(variation->trial, e->change, &control.first, &again, why);
        }
        if (status == SB_OK && fired && (!e->determines || again.differing == result.differing)) {
            *explanation = sb_explanation_of(e->cause, "%s", e->sentence);
            return e->change == change_guards ? trace_overread(variation, explanation, why) : SB_OK;
        }
    }
    status = status == SB_OK ? hunt(variation, control.first, &seen, why) : status;
    if (status == SB_OK) {
        *explanation = explain_by_spread(variation, seen);
        explanation->needs_load = seen != when_idle;
    }
    return status;
}
