/* Carrying a case's strides and values over to other shapes. */
#include "harness/triage/shrinker.h"

/* Values travel to the worker as text, so there are limits to how many a candidate may hold. */
enum { MOST_FROZEN = 1 << 14, MOST_GIVEN = 1 << 19 };

void sb_candidate_begin(sb_candidate *candidate, const sb_shrinker *shrinker) {
    memset(candidate->from, 0, sizeof candidate->from);
    sb_case_outline(&candidate->c, &shrinker->best);
}

bool sb_candidate_cut(sb_candidate *candidate, int dim, int64_t start, int64_t length) {
    const sb_spec *old = &candidate->c.spec;
    sb_spec spec = *old;
    sb_message why;
    spec.shape[dim] = length;
    if (length >= old->shape[dim] || !sb_resolve(&spec, &why)) {
        return false;
    }
    /* A tensor whose dim got shorter too is cut at the same relative place. */
    for (int t = 0; t < spec.tensor_count; t++) {
        for (int d = 0; d < spec.tensors[t].rank && d < old->tensors[t].rank; d++) {
            __int128 lost = old->tensors[t].shape[d] - spec.tensors[t].shape[d];
            candidate->from[t][d] +=
                lost > 0 ? (int64_t)(start * lost / (old->shape[dim] - length)) : 0;
        }
    }
    candidate->c.spec = spec;
    return true;
}

/* A dim that has gone had size 1, so the strides of those that are longer keep their order. */
static void carry_strides(sb_case_tensor *given, const sb_tensor *now, const sb_tensor *was) {
    given->has_strides = true;
    int dropped = was->rank - now->rank;
    for (int d = 0, old = 0; d < now->rank && old < was->rank; d++, old++) {
        for (; dropped > 0 && was->shape[old] != now->shape[d]; dropped--) {
            old++;
        }
        given->strides[d] = was->strides[old];
    }
}

/* Where an element lay in the old tensor. A tensor that grew repeats the old values. */
static int64_t old_index(const sb_array *now, int64_t index, const sb_array *was,
                         const int64_t *from) {
    if (now->rank != was->rank) {
        return index % was->count;
    }
    int64_t at[SB_MAX_RANK];
    sb_array_coordinates(now, index, at);
    int64_t old = 0;
    for (int d = 0; d < was->rank; d++) {
        old = old * was->shape[d] + (at[d] + from[d]) % was->shape[d];
    }
    return old;
}

static bool carry_values(sb_candidate *candidate, int t, const sb_array *was) {
    const sb_tensor *tensor = &candidate->c.spec.tensors[t];
    const sb_tensor_facts *facts = &candidate->c.spec.facts[t];
    sb_input *input = &candidate->c.tensors[t].input;
    *input = (sb_input){.fill = SB_FILL_VALUES};
    sb_array *now = &input->values.array;
    if (was == NULL || !sb_array_init(now, tensor, tensor->dtype) ||
        (was->count == 0 && now->count > 0)) {
        return false;
    }
    size_t size = (size_t)sb_dtype_size(now->dtype);
    for (int64_t i = 0; i < now->count; i++) {
        int64_t old = old_index(now, i, was, candidate->from[t]);
        memcpy((char *)now->data + i * size, (const char *)was->data + old * size, size);
        int64_t valid = facts->index_limit - facts->first_index;
        int64_t index = valid > 0 ? sb_index_at(now, i) : 0;
        if (valid > 0 && index >= facts->index_limit &&
            !(facts->has_also_valid && index == facts->also_valid)) {
            sb_put(now, i, (double)(facts->first_index + (index - facts->first_index) % valid));
        }
    }
    return true;
}

/* Moves an override to where its element lies now. Returns false if that was cut off. */
static bool move_override(sb_override *set, const sb_tensor *now, const sb_tensor *was,
                          const int64_t *from) {
    int64_t index = 0;
    bool inside = sb_element_count(now) > 0;
    for (int d = 0; d < was->rank; d++) {
        index = index * was->shape[d] + set->at[d];
    }
    for (int d = now->rank - 1; d >= 0 && inside; d--) {
        set->at[d] = now->rank == was->rank ? set->at[d] - from[d] : index % now->shape[d];
        index /= now->shape[d];
        inside = set->at[d] >= 0 && set->at[d] < now->shape[d];
    }
    return inside;
}

static bool carry_input(sb_candidate *candidate, sb_shrinker *shrinker, int t, bool freeze) {
    const sb_tensor *now = &candidate->c.spec.tensors[t];
    const sb_input *old = &shrinker->best.tensors[t].input;
    int64_t count = sb_element_count(now);
    if (old->fill == SB_FILL_VALUES ||
        (freeze && old->fill != SB_FILL_CONSTANT && count <= MOST_FROZEN)) {
        return count <= MOST_GIVEN && carry_values(candidate, t, sb_shrink_input(shrinker, t));
    }
    sb_input *input = &candidate->c.tensors[t].input;
    for (size_t i = 0; i < old->set_count; i++) {
        sb_override set = old->set[i];
        if (move_override(&set, now, &shrinker->best.spec.tensors[t], candidate->from[t])) {
            input->set = sb_grow(input->set, input->set_count, sizeof set);
            input->set[input->set_count++] = set;
        }
    }
    return true;
}

bool sb_candidate_try(sb_candidate *candidate, sb_shrinker *shrinker, bool freeze) {
    sb_case *c = &candidate->c;
    sb_message why;
    bool whole = sb_shrink_goes_on(shrinker) && sb_resolve(&c->spec, &why);
    for (int t = 0; t < c->spec.tensor_count && whole; t++) {
        if (shrinker->best.tensors[t].has_strides) {
            carry_strides(&c->tensors[t], &c->spec.tensors[t], &shrinker->best.spec.tensors[t]);
        }
        whole = c->spec.tensors[t].role != SB_INPUT || carry_input(candidate, shrinker, t, freeze);
    }
    if (!whole) {
        sb_case_free(c);
    }
    return whole && sb_shrink_try(shrinker, c);
}
