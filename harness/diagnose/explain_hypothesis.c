/* Making a hypothesis, and weighing it against the outputs. */
#include "harness/diagnose/explain_search.h"

#include "harness/diagnose/slice.h"

#include <stdlib.h>

/* Evidence is counted in bits: about how unlikely the agreement is by chance. */
enum {
    ENOUGH_BITS = 9,
    ENOUGH_BITS_WITH_HOLES = 20,
    COMMON_VALUE_BITS = 3, /* 0, NaN or an infinity, which many mistakes give */
    INDEX_BITS = 5,
    MOST_BITS_FROM_RIGHT_ELEMENTS = 6
};

/* Below this many elements, trying one slice first saves nothing. */
enum { WORTH_SCREENING = 512 };

sb_hypothesis sb_hypothesis_of(sb_search *s) {
    sb_hypothesis h = {s, *s->spec, .mask = s->eval->mask, .abandoned = !sb_spend(s, 1)};
    memcpy(h.inputs, s->inputs, sizeof h.inputs);
    return h;
}

void sb_hypothesis_free(sb_hypothesis *h) {
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        free(h->source[t]);
        if (h->owned >> t & 1) {
            sb_array_free(&h->inputs[t]);
        }
    }
}

/* Moving an element costs a small part of evaluating one. */
static bool afford_copy(sb_hypothesis *h, int64_t count) {
    h->abandoned = h->abandoned || !sb_spend(h->search, count / 16);
    return !h->abandoned;
}

sb_array *sb_own_input(sb_hypothesis *h, int tensor) {
    sb_array *array = &h->inputs[tensor];
    if (array->data == NULL || !afford_copy(h, array->count)) {
        return NULL;
    }
    if (!(h->owned >> tensor & 1)) {
        h->owned |= 1U << tensor;
        h->abandoned = !sb_array_copy(array, &h->search->inputs[tensor]);
    }
    return h->abandoned ? NULL : array;
}

int64_t *sb_own_source(sb_hypothesis *h, int tensor) {
    int64_t count = h->search->outputs[tensor].count;
    if (h->search->wrong[tensor] == NULL || !afford_copy(h, count)) {
        return NULL;
    }
    if (h->source[tensor] == NULL) {
        h->source[tensor] = malloc((size_t)count * sizeof(int64_t));
        h->abandoned = h->source[tensor] == NULL;
        for (int64_t i = 0; !h->abandoned && i < count; i++) {
            h->source[tensor][i] = i;
        }
    }
    return h->source[tensor];
}

/* The element of `to` that stands for element `index` of `from`, or -1. */
static int64_t counterpart(const sb_tensor *from, const sb_tensor *to, int64_t index,
                           bool by_coordinates) {
    if (!by_coordinates) {
        return index < sb_element_count(to) ? index : -1;
    }
    int64_t result = 0;
    int64_t step = 1;
    for (int d = from->rank - 1; d >= 0; d--) {
        int64_t at = index % from->shape[d];
        if (at >= to->shape[d]) {
            return -1;
        }
        result += at * step;
        index /= from->shape[d];
        step *= to->shape[d];
    }
    return result;
}

static void match_input(sb_hypothesis *h, int t, bool by_coordinates, double filler) {
    const sb_tensor *now = &h->spec.tensors[t];
    sb_array *array = &h->inputs[t];
    if (array->data == NULL || !afford_copy(h, sb_element_count(now))) {
        return;
    }
    h->owned |= 1U << t;
    h->abandoned = !sb_array_init(array, now, now->dtype);
    filler = sb_dtype_is_float(now->dtype) ? filler : sb_holds_indices(&h->spec, t) ? -1 : 0;
    for (int64_t i = 0; !h->abandoned && i < array->count; i++) {
        int64_t old = counterpart(now, &h->search->spec->tensors[t], i, by_coordinates);
        sb_put(array, i, old < 0 ? filler : sb_at(&h->search->inputs[t], old));
        h->has_holes = h->has_holes || (old < 0 && isnan(filler));
    }
}

void sb_match_shapes(sb_hypothesis *h, bool by_coordinates, double filler) {
    for (int t = 0; t < h->spec.tensor_count; t++) {
        const sb_tensor *was = &h->search->spec->tensors[t];
        const sb_tensor *now = &h->spec.tensors[t];
        if (sb_same_shape(was, now)) {
            continue;
        }
        if (!sb_is_output(now->role)) {
            match_input(h, t, by_coordinates, filler);
            continue;
        }
        int64_t *source = sb_own_source(h, t);
        for (int64_t i = 0; source != NULL && i < h->search->outputs[t].count; i++) {
            source[i] = counterpart(was, now, i, by_coordinates);
        }
    }
}

static bool evaluate(const sb_hypothesis *h, sb_eval *eval) {
    eval->is_hypothesis = true;
    const bool ok =
        h->modelled ? h->spec.op->mistakes->model(eval, h->mutation, h->amount) : sb_evaluate(eval);
    h->search->out_of_time |= eval->out_of_time;
    return ok;
}

/* An exact standard holds only for the definition on the case's own inputs. */
static sb_standard standard_for(const sb_hypothesis *h) {
    sb_standard standard = h->search->standard;
    standard.kind = standard.kind == SB_EXACT ? SB_WORST_CASE : standard.kind;
    return standard;
}

static bool is_hole(const sb_hypothesis *h, const sb_eval *eval, int tensor, int64_t index) {
    const sb_truth *truth = &eval->truth[tensor];
    if (h->has_holes && sb_holds_indices(&h->spec, tensor)) {
        /* An index is as unpredictable as the value that it goes with. */
        return eval->truth[tensor - 1].count == truth->count && is_hole(h, eval, tensor - 1, index);
    }
    return h->has_holes && !isfinite(truth->value[index]);
}

/* The bits of evidence from one element that the hypothesis predicts and the truth does not. */
static double bits_from(const sb_hypothesis *h, const sb_eval *eval, int tensor, int64_t index,
                        int64_t source, double zero_bits) {
    const sb_search *s = h->search;
    double got = sb_at(&s->outputs[tensor], index);
    double value = sb_rounded(eval->truth[tensor].value[source], s->outputs[tensor].dtype);
    double right = s->eval->truth[tensor].value[index];
    if (!isfinite(got) || !isfinite(value)) {
        return !isfinite(got) && !isfinite(value) ? COMMON_VALUE_BITS : 0;
    }
    double bound = sb_bound(eval, tensor, source, standard_for(h));
    if (fabs(value - right) <= bound || !(fabs(got - value) <= 2 * bound)) {
        return 0;
    }
    if (got == 0 || !sb_dtype_is_float(s->outputs[tensor].dtype)) {
        return got == 0 ? zero_bits : INDEX_BITS;
    }
    double resolution =
        fmax(fabs(got - value), fabs(got) * sb_limits(s->outputs[tensor].dtype).roundoff);
    /* A result that is nearly right would fit any nearly right hypothesis. */
    return fmax(0, log2(fmin(fabs(got), 4 * fabs(value - right)) / resolution) - 2);
}

static bool is_all_zero(const sb_array *array) {
    for (int64_t i = 0; i < array->count; i++) {
        if (sb_at(array, i) != 0) {
            return false;
        }
    }
    return true;
}

typedef struct {
    double bits;
    int64_t right, holes;
} evidence;

/* False if any element contradicts the hypothesis. */
static bool weigh(const sb_hypothesis *h, const sb_eval *eval, int tensor, evidence *e) {
    const sb_search *s = h->search;
    const sb_array *got = &s->outputs[tensor];
    double zero_bits =
        h->trusts_zero || s->zero_outside || !is_all_zero(got) ? COMMON_VALUE_BITS : 0;
    for (int64_t i = 0; i < got->count; i++) {
        int64_t source = h->source[tensor] != NULL ? h->source[tensor][i] : i;
        bool wrong = s->wrong[tensor][i];
        if (source == SB_NOT_WRITTEN) {
            if (sb_at(got, i) != 0) {
                return false;
            }
            e->bits += wrong ? zero_bits : 0;
        } else if (source == SB_ANYTHING || is_hole(h, eval, tensor, source)) {
            e->holes += wrong;
        } else if (sb_share(eval, tensor, source, sb_at(got, i), standard_for(h)) > 1) {
            return false;
        } else if (!wrong) {
            e->right++;
        } else if (e->bits < ENOUGH_BITS_WITH_HOLES) {
            e->bits += bits_from(h, eval, tensor, i, source, zero_bits);
        }
    }
    return true;
}

/* Evaluates only the batch slice that holds the worst element. Most hypotheses end here. */
static bool survives_screening(const sb_hypothesis *h) {
    sb_search *s = h->search;
    const sb_tensor *tensor = &h->spec.tensors[s->lead];
    int dim = h->spec.facts[s->lead].batch_dim;
    int64_t source =
        h->source[s->lead] != NULL ? h->source[s->lead][s->lead_element] : s->lead_element;
    double got = sb_at(&s->outputs[s->lead], s->lead_element);
    if (source < 0) {
        return source == SB_ANYTHING || got == 0;
    }
    if (s->cost < WORTH_SCREENING || dim < 0 || tensor->shape[dim] < 2 || h->mask != NULL) {
        return true;
    }
    int64_t inner = sb_step_along(tensor->shape, tensor->rank, dim);
    int64_t at = source / inner % tensor->shape[dim];
    source = source / inner / tensor->shape[dim] * inner + source % inner;
    sb_spec spec = h->spec;
    spec.shape[spec.batch_dim] = 1;
    sb_array slices[SB_MAX_TENSORS] = {0};
    sb_array inputs[SB_MAX_TENSORS] = {0};
    bool ok = sb_spend(s, s->cost / tensor->shape[dim]);
    for (int t = 0; ok && t < spec.tensor_count; t++) {
        int own = spec.facts[t].batch_dim;
        if (own >= 0) {
            spec.tensors[t].shape[own] = 1;
            ok = h->inputs[t].data == NULL || sb_copy_rows(&slices[t], &h->inputs[t], own, at, 1);
        }
        inputs[t] = own >= 0 ? slices[t] : h->inputs[t];
    }
    sb_eval eval = {&spec, inputs};
    ok = ok && evaluate(h, &eval) &&
         (is_hole(h, &eval, s->lead, source) ||
          sb_share(&eval, s->lead, source, got, standard_for(h)) <= 1);
    sb_eval_free(&eval);
    for (int t = 0; t < spec.tensor_count; t++) {
        sb_array_free(&slices[t]);
    }
    return ok;
}

static bool fits(const sb_hypothesis *h) {
    sb_search *s = h->search;
    int64_t reserve = s->reserve;
    if (h->abandoned || !survives_screening(h)) {
        return false;
    }
    /* A hypothesis that has survived screening may use the reserved part of the budget. */
    s->reserve = 0;
    bool ok = sb_spend(s, s->cost);
    s->reserve = reserve;
    sb_eval eval = {&h->spec, h->inputs, h->mask};
    evidence e = {0};
    ok = ok && evaluate(h, &eval);
    for (int t = 0; ok && t < h->spec.tensor_count; t++) {
        ok = s->wrong[t] == NULL || weigh(h, &eval, t, &e);
    }
    sb_eval_free(&eval);
    if (e.holes > 0) {
        return ok && e.bits >= ENOUGH_BITS_WITH_HOLES;
    }
    /* A kernel that is known to read outside its tensors is likely to have its addressing wrong. */
    double support =
        s->zero_outside ? ENOUGH_BITS : fmin((double)e.right, MOST_BITS_FROM_RIGHT_ELEMENTS);
    return ok && e.bits >= COMMON_VALUE_BITS && e.bits + support >= ENOUGH_BITS;
}

/* Makes it the hypothesis of a kernel that works from its saved tensors. False if there are none.
 */
static bool use_saved_tensors(sb_hypothesis *h) {
    const sb_op *op = h->spec.op;
    for (int t = 0; t < h->spec.tensor_count; t++) {
        if (op->forward == NULL ||
            (h->spec.tensors[t].role == SB_SAVED && h->inputs[t].data == NULL)) {
            return false;
        }
    }
    if (op->randomness != NULL) {
        h->mask = h->inputs[sb_op_tensor(op, op->randomness->mask)].data;
    }
    h->modelled = op->mistakes != NULL;
    h->mutation = SB_FAITHFUL;
    return true;
}

void sb_try(sb_hypothesis *h, const char *cause, const char *format, ...) {
    bool needs_saved = h->modelled && h->spec.op->forward != NULL;
    for (int t = 0; needs_saved && t < h->spec.tensor_count; t++) {
        h->abandoned =
            h->abandoned || (h->spec.tensors[t].role == SB_SAVED && h->inputs[t].data == NULL);
    }
    if (fits(h) || (h->tries_saved && use_saved_tensors(h) && fits(h))) {
        char sentence[sizeof h->search->answer.sentence];
        va_list args;
        va_start(args, format);
        vsnprintf(sentence, sizeof sentence, format, args);
        va_end(args);
        sb_conclude_by_model(h->search, cause, h->model, sentence);
    }
    sb_hypothesis_free(h);
}
