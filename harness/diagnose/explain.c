#include "harness/diagnose/explain_search.h"

#include <inttypes.h>
#include <stdlib.h>

static void try_mistake(sb_search *s, const sb_mistake *mistake) {
    int64_t length = sb_sum_length(s);
    int64_t amounts[SB_MAX_AMOUNTS];
    int count = sb_amounts_for(s, mistake->amounts, length, amounts);
    for (int i = 0; i < count; i++) {
        char amount[40];
        snprintf(amount, sizeof amount, "%" PRId64 " term%s", amounts[i],
                 amounts[i] == 1 ? "" : "s");
        sb_hypothesis h = sb_hypothesis_of(s);
        char model[sizeof s->answer.model];
        h.model = mistake->model;
        if (mistake->amounts == SB_EACH_NARROWER) {
            snprintf(model, sizeof model, "%s_%s", sb_dtype_name((sb_dtype)amounts[i]), h.model);
            h.model = model;
        }
        h.modelled = true;
        h.mutation = mistake->mutation;
        h.amount = amounts[i];
        /* Nothing but zeros does not show where a row ended. */
        h.trusts_zero = mistake->amounts == SB_ONCE && strcmp(mistake->cause, "dropped_tail") != 0;
        sb_try(&h, mistake->cause, mistake->sentence,
               mistake->amounts == SB_EACH_NARROWER ? sb_dtype_name((sb_dtype)amounts[i]) : amount);
    }
}

static const sb_mistake *mistakes_of(const sb_search *s) {
    static const sb_mistake none = {0};
    return s->spec->op->mistakes != NULL ? s->spec->op->mistakes->list : &none;
}

static bool is_about_length(const sb_mistake *mistake) {
    return mistake->amounts == SB_EACH_TAIL || mistake->amounts == SB_EACH_PADDING;
}

static void try_mistakes(sb_search *s) {
    for (const sb_mistake *mistake = mistakes_of(s); mistake->cause != NULL; mistake++) {
        if (mistake->recognise == NULL && !is_about_length(mistake)) {
            try_mistake(s, mistake);
        }
    }
}

static void try_mistaken_lengths(sb_search *s) {
    for (const sb_mistake *mistake = mistakes_of(s); mistake->cause != NULL; mistake++) {
        if (is_about_length(mistake)) {
            try_mistake(s, mistake);
        }
    }
}

static void recognise_mistakes(sb_search *s) {
    for (const sb_mistake *mistake = mistakes_of(s); mistake->cause != NULL; mistake++) {
        if (mistake->recognise != NULL &&
            mistake->recognise(s->eval, s->outputs, (const uint8_t *const *)s->wrong)) {
            sb_conclude(s, mistake->cause, "%s", mistake->sentence);
        }
    }
}

/* False if no output is wrong, or memory ran out. */
static bool mark_wrong_elements(sb_search *s) {
    s->cost = sb_spec_size(s->spec);
    for (int t = 0; t < s->spec->tensor_count; t++) {
        const sb_array *got = &s->outputs[t];
        int64_t count = sb_element_count(&s->spec->tensors[t]);
        s->cost = count > s->cost ? count : s->cost;
        if (!sb_is_output(s->spec->tensors[t].role) || got->data == NULL) {
            continue;
        }
        sb_comparison comparison = sb_compare(s->eval, t, got, s->standard);
        if (comparison.wrong == 0) {
            continue;
        }
        if ((s->wrong[t] = calloc((size_t)count, 1)) == NULL) {
            return false;
        }
        for (int64_t i = comparison.first; i < count; i++) {
            s->wrong[t][i] = sb_share(s->eval, t, i, sb_at(got, i), s->standard) > 1;
        }
        if (s->lead < 0 || count > s->outputs[s->lead].count) {
            s->lead = t;
            s->lead_element = comparison.worst;
        }
    }
    return s->lead >= 0;
}

/* The forward op's truth stands in for what the kernel was handed. */
static void compute_saved_tensors(sb_search *s) {
    sb_spec spec = *s->spec;
    spec.op = s->spec->op->forward;
    sb_eval forward = {&spec, s->eval->inputs, s->eval->mask};
    sb_message why;
    bool ok =
        spec.op != NULL && sb_resolve(&spec, &why) && sb_spend(s, s->cost) && sb_evaluate(&forward);
    for (int t = 0; ok && t < s->spec->tensor_count; t++) {
        const sb_tensor *tensor = &s->spec->tensors[t];
        if (tensor->role == SB_SAVED && sb_array_init(&s->inputs[t], tensor, tensor->dtype)) {
            const double *values = forward.truth[sb_op_tensor(spec.op, tensor->name)].value;
            for (int64_t i = 0; i < s->inputs[t].count; i++) {
                sb_put(&s->inputs[t], i, values[i]);
            }
        }
    }
    sb_eval_free(&forward);
}

/* Simpler and more specific explanations come first. */
static void search(sb_search *s) {
    static void (*const specific[])(sb_search *) = {
        sb_find_launch_limit,   sb_try_dims,        sb_try_layouts, sb_try_params,
        sb_try_output_sizes,    sb_try_windows,     try_mistakes,   sb_try_ignored_inputs,
        sb_try_replaced_values, sb_find_empty_tail, sb_try_tails,   try_mistaken_lengths,
        sb_try_addresses,       sb_try_strides,
    };
    static void (*const general[])(sb_search *) = {
        sb_describe_constant, recognise_mistakes,     sb_find_special_inputs,
        sb_find_wrong_tail,   sb_find_unaligned_rows, sb_find_narrowed_results,
        sb_find_factor,       sb_describe_factors,    sb_describe_small_errors,
    };
    compute_saved_tensors(s);
    for (size_t i = 0; i < SB_COUNT(specific) && !s->done; i++) {
        s->reserve = s->budget / 2;
        specific[i](s);
    }
    s->reserve = 0;
    for (size_t i = 0; i < SB_COUNT(general) && !s->found; i++) {
        general[i](s);
    }
}

static void search_addressing(sb_search *s) {
    s->zero_outside = true;
    compute_saved_tensors(s);
    sb_try_layouts(s);
    sb_try_addresses(s);
    sb_try_strides(s);
}

static const char *why_unexplained(const sb_search *s) {
    if (s->out_of_time) {
        return "the search for a cause stopped early, at its time limit";
    }
    if (!s->cut_short) {
        return "no likely mistake reproduces this result";
    }
    return sb_is_user_op(s->spec->op)
               ? "the case is too large to try every likely mistake"
               : "the case is too large to try every likely mistake; triage tries a smaller one";
}

static sb_explanation explain_by(void (*method)(sb_search *), const sb_case *c, const sb_eval *eval,
                                 const sb_array *outputs, sb_standard standard, int64_t budget) {
    sb_search s = {c,
                   eval->spec,
                   eval,
                   outputs,
                   standard,
                   .lead = -1,
                   .budget = budget,
                   .answer = sb_unexplained};
    for (int t = 0; t < s.spec->tensor_count; t++) {
        s.inputs[t] = s.spec->tensors[t].role == SB_INPUT ? eval->inputs[t] : (sb_array){0};
    }
    if (mark_wrong_elements(&s)) {
        method(&s);
    }
    if (!s.found) {
        snprintf(s.answer.sentence, sizeof s.answer.sentence, "%s%s%s", s.seen,
                 s.seen[0] ? "; " : "", why_unexplained(&s));
    }
    for (int t = 0; t < s.spec->tensor_count; t++) {
        free(s.wrong[t]);
        if (s.spec->tensors[t].role == SB_SAVED) {
            sb_array_free(&s.inputs[t]);
        }
    }
    return s.answer;
}

sb_explanation sb_explain_wrong(const sb_case *c, const sb_eval *eval, const sb_array *outputs,
                                sb_standard standard, int64_t budget) {
    return explain_by(search, c, eval, outputs, standard, budget);
}

sb_explanation sb_explain_overread(const sb_case *c, const sb_eval *eval, const sb_array *outputs,
                                   sb_standard standard, int64_t budget) {
    return explain_by(search_addressing, c, eval, outputs, standard, budget);
}
