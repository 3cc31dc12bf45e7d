/* Hypotheses in which the kernel takes the parameters to be other than they are. */
#include "harness/diagnose/explain_search.h"
#include "reference/shape.h"
#include "reference/window.h"

/* Tries h->spec, in which parameter `param` has changed, unless that is no valid problem. */
static void try_resolved(sb_hypothesis *h, int param, const char *cause, const char *remark) {
    const sb_spec *asked = h->search->spec;
    bool is_dims = asked->op->params[param].kind == SB_PARAM_DIMS;
    sb_message why;
    h->abandoned = h->abandoned || !sb_resolve(&h->spec, &why);
    if (h->abandoned) {
        return;
    }
    sb_match_shapes(h, false, NAN);
    sb_text text[2] = {0};
    for (int i = 0; i < 2; i++) {
        const sb_spec *spec = i == 0 ? &h->spec : asked;
        if (is_dims && spec->params[param].count == 1) {
            sb_text_add(&text[i], "dim %d", (int)spec->params[param].ints[0]);
        } else {
            sb_text_add(&text[i], "%s ", spec->params[param].name);
            sb_text_add_param(&text[i], spec, param);
        }
    }
    sb_try(h, cause, "matches %s %s %s; the case asks for %s%s", sb_subject(h->search),
           is_dims ? "over" : "with", sb_text_view(&text[0]), sb_text_view(&text[1]), remark);
    sb_text_free(&text[0]);
    sb_text_free(&text[1]);
}

void sb_try_dims(sb_search *s) {
    int param = sb_param_of_kind(s->spec->op, SB_PARAM_DIMS);
    if (param < 0 || s->inputs[0].count == 0) {
        return;
    }
    int rank = s->spec->rank;
    uint32_t asked = sb_dim_set(&s->spec->params[param]);
    uint32_t reversed = 0;
    uint32_t long_dims = 0; /* sets that differ only in the others give the same result */
    for (int d = 0; d < rank; d++) {
        reversed |= (asked >> d & 1) << (rank - 1 - d);
        long_dims |= (uint32_t)(s->spec->shape[d] != 1) << d;
    }
    bool tried[1 << SB_MAX_RANK] = {0};
    tried[asked & long_dims] = true;
    for (int size = 1; size <= rank; size++) {
        for (uint32_t set = 1; set < 1U << rank; set++) {
            if (__builtin_popcount(set) != size || tried[set & long_dims]) {
                continue;
            }
            sb_hypothesis h = sb_hypothesis_of(s);
            sb_message why;
            sb_set_dims(&h.spec.params[param], set);
            tried[set & long_dims] = sb_resolve(&h.spec, &why);
            h.tries_saved = h.trusts_zero = true;
            bool mirrored = set == reversed && rank > 2;
            try_resolved(&h, param, "wrong_dims",
                         mirrored ? " (as if dims counted from the other end)" : "");
        }
    }
}

static bool keeps_every_shape(const sb_search *s, sb_spec *spec) {
    sb_message why;
    bool same = sb_resolve(spec, &why);
    for (int t = 0; same && t < spec->tensor_count; t++) {
        same = sb_same_shape(&spec->tensors[t], &s->spec->tensors[t]);
    }
    return same;
}

/* `left_out` says that a kernel which ignores the parameter would act on this value. */
static void try_value(sb_search *s, int param, const sb_param *value, bool left_out) {
    const sb_param *asked = &s->spec->params[param];
    const sb_param_info *info = &s->spec->op->params[param];
    if (value->word == asked->word && value->real == asked->real &&
        value->ints[0] == asked->ints[0]) {
        return;
    }
    sb_hypothesis h = sb_hypothesis_of(s);
    h.spec.params[param] = *value;
    h.model = info->cause != NULL ? info->name : NULL;
    if (h.abandoned || !keeps_every_shape(s, &h.spec)) {
        return;
    }
    double factor;
    bool scaled = sb_common_factor(s, &factor);
    char remark[80] = "";
    if (scaled) {
        snprintf(remark, sizeof remark, "; every element is the right one times %.6g", factor);
    }
    const char *otherwise = info->cause != NULL ? info->cause
                            : scaled            ? "wrong_scale"
                                                : "ignored_input";
    try_resolved(&h, param, left_out ? "ignored_input" : otherwise, remark);
}

/* Whether this is the drop rate, and the kernel's own mask drops something. That mask shows the
 * true rate, so a hypothesis of another rate would really be one of a wrong factor. */
static bool is_fixed_by_mask(const sb_search *s, int param) {
    const sb_op *op = s->spec->op;
    if (s->eval->mask == NULL || param != sb_op_param(op, op->randomness->rate)) {
        return false;
    }
    int64_t count = sb_element_count(&s->spec->tensors[sb_op_tensor(op, op->randomness->mask)]);
    return memchr(s->eval->mask, 0, (size_t)count) != NULL;
}

void sb_try_params(sb_search *s) {
    for (int i = 0; i < s->spec->param_count; i++) {
        const sb_param_info *info = &s->spec->op->params[i];
        for (int w = 0; info->kind == SB_PARAM_WORD && info->words[w] != NULL; w++) {
            try_value(s, i, &(sb_param){.word = info->words[w]}, w == (int)info->fallback);
        }
        if (info->kind == SB_PARAM_REAL && !is_fixed_by_mask(s, i)) {
            try_value(s, i, &(sb_param){.real = info->fallback}, true);
            try_value(s, i, &(sb_param){.real = 0}, true);
        }
        if (info->kind == SB_PARAM_INT) {
            try_value(s, i, &(sb_param){.count = 1, .ints = {(int64_t)info->fallback}}, true);
        }
        /* Ceil mode changes shapes only, which sb_try_output_sizes covers. */
        if (info->kind == SB_PARAM_FLAG && info->cause != NULL) {
            bool other = !s->spec->params[i].ints[0];
            try_value(s, i, &(sb_param){.count = 1, .ints = {other}},
                      other == (info->fallback != 0));
        }
    }
}

/* Tries window parameters on the case's own tensors, so they need not make a valid problem. */
static void try_window(sb_search *s, const sb_param *params, const char *cause, const char *what) {
    bool changed = false;
    for (int i = SB_KERNEL; i <= SB_DILATION; i++) {
        changed =
            changed || memcmp(params[i].ints, s->spec->params[i].ints, sizeof params->ints) != 0;
    }
    if (changed) {
        sb_hypothesis h = sb_hypothesis_of(s);
        memcpy(h.spec.params, params, (SB_DILATION + 1) * sizeof *params);
        h.has_holes = true;
        sb_try(&h, cause, "matches %s with %s", s->spec->op->name, what);
    }
}

typedef enum {
    ZEROED,
    SIDES_SWAPPED,
    BEGIN_FOR_BOTH,
    END_FOR_BOTH,
    NEGATED,
    IN_PAIRS,
    READ_AS_PAIRS,
    OVERHANG_PADDED,
    ONES,
    FROM_KERNEL,
    FROM_STRIDE,
    FROM_DILATION,
    REVERSED,
    FIRST_FOR_ALL,
    LAST_FOR_ALL
} confusion;

/* Entry i of a window parameter, as a confused kernel has it. */
static int64_t confused(const sb_spec *spec, int param, int i, confusion how) {
    const int64_t *ints = spec->params[param].ints;
    int rank = spec->rank - 2;
    int dim = i % rank;
    int side = i - dim;
    switch (how) {
    case ZEROED:
        return 0;
    case SIDES_SWAPPED:
        return ints[rank - side + dim];
    case BEGIN_FOR_BOTH:
        return ints[dim];
    case END_FOR_BOTH:
        return ints[rank + dim];
    case NEGATED:
        return side == 0 ? -ints[i] : ints[i];
    case IN_PAIRS:
        return ints[i % 2 * rank + i / 2];
    case READ_AS_PAIRS:
        return ints[2 * dim + (side > 0)];
    case OVERHANG_PADDED:
        return ints[i] + (side > 0 ? spec->params[SB_STRIDE].ints[dim] : 0);
    case ONES:
        return 1;
    case FROM_KERNEL:
        return spec->params[SB_KERNEL].ints[i];
    case FROM_STRIDE:
        return spec->params[SB_STRIDE].ints[i];
    case FROM_DILATION:
        return spec->params[SB_DILATION].ints[i];
    case REVERSED:
        return ints[side + rank - 1 - dim];
    case FIRST_FOR_ALL:
        return ints[side];
    default:
        return ints[side + rank - 1];
    }
}

void sb_try_windows(sb_search *s) {
    enum {
        KERNEL = 1 << SB_KERNEL,
        STRIDE = 1 << SB_STRIDE,
        PADS = 1 << SB_PADS,
        DILATION = 1 << SB_DILATION
    };
    static const struct {
        uint32_t params;
        confusion how;
        const char *what;
        bool left_out; /* this is the parameter's default */
    } confusions[] = {
        {PADS, BEGIN_FOR_BOTH, "the begin pads on both sides"},
        {PADS, SIDES_SWAPPED, "the begin and end pads exchanged"},
        {PADS, END_FOR_BOTH, "the end pads on both sides"},
        {PADS, ZEROED, "no pads", true},
        {PADS, OVERHANG_PADDED, "the last window's overhang counted as padding"},
        {PADS, REVERSED, "the pads' dims in reverse order"},
        {PADS, READ_AS_PAIRS, "the pads read as a (begin, end) pair for each dim"},
        {PADS, IN_PAIRS, "the pads passed as a (begin, end) pair for each dim"},
        {PADS, FIRST_FOR_ALL, "the first dim's pads along every dim"},
        {PADS, LAST_FOR_ALL, "the last dim's pads along every dim"},
        {PADS, NEGATED, "the begin pads added, not subtracted"},
        {STRIDE, REVERSED, "the strides in reverse order"},
        {STRIDE, FROM_KERNEL, "the stride equal to the kernel", true},
        {STRIDE, ONES, "stride 1"},
        {STRIDE, FIRST_FOR_ALL, "the first stride along every dim"},
        {STRIDE, LAST_FOR_ALL, "the last stride along every dim"},
        {STRIDE, FROM_DILATION, "the dilation used as the stride"},
        {DILATION, ONES, "no dilation", true},
        {DILATION, REVERSED, "the dilations in reverse order"},
        {DILATION, FROM_STRIDE, "the stride used as the dilation"},
        {KERNEL, REVERSED, "the kernel's sizes in reverse order"},
        {KERNEL, FROM_STRIDE, "the kernel equal to the stride"},
        {KERNEL, FIRST_FOR_ALL, "the kernel's first size along every dim"},
        {KERNEL, LAST_FOR_ALL, "the kernel's last size along every dim"},
        {KERNEL | STRIDE, REVERSED, "the kernel and strides in reverse order"},
        {KERNEL | STRIDE | PADS | DILATION, REVERSED, "every window parameter in reverse order"},
    };
    if (sb_param_of_kind(s->spec->op, SB_PARAM_PADS) < 0) {
        return;
    }
    for (size_t c = 0; c < SB_COUNT(confusions); c++) {
        sb_param params[SB_DILATION + 1];
        for (int p = SB_KERNEL; p <= SB_DILATION; p++) {
            params[p] = s->spec->params[p];
            for (int i = 0; confusions[c].params >> p & 1 && i < params[p].count; i++) {
                params[p].ints[i] = confused(s->spec, p, i, confusions[c].how);
            }
        }
        const char *cause = confusions[c].params == PADS ? "wrong_padding" : "wrong_stride";
        try_window(s, params, confusions[c].left_out ? "ignored_input" : cause, confusions[c].what);
    }
}

/* With `change` more windows along each spatial dim in `set`. */
static void try_window_counts(sb_search *s, uint32_t set, int change, bool by_coordinates,
                              const char *remark) {
    sb_hypothesis h = sb_hypothesis_of(s);
    const sb_tensor *changed = NULL;
    for (int t = 0; t < h.spec.tensor_count; t++) {
        for (int d = 2; h.spec.facts[t].per_window && d < h.spec.rank; d++) {
            h.spec.tensors[t].shape[d] += set >> (d - 2) & 1 ? change : 0;
            h.abandoned = h.abandoned || h.spec.tensors[t].shape[d] == 0;
            changed = &h.spec.tensors[t];
        }
    }
    if (changed == NULL) {
        return;
    }
    h.has_holes = true;
    sb_match_shapes(&h, by_coordinates, NAN);
    sb_text shape = {0};
    sb_text_add_list(&shape, changed->shape + 2, changed->rank - 2);
    sb_try(&h, "wrong_output_size", "matches %s with %s windows, %s", s->spec->op->name,
           sb_text_view(&shape), remark);
    sb_text_free(&shape);
}

void sb_try_output_sizes(sb_search *s) {
    if (sb_param_of_kind(s->spec->op, SB_PARAM_PADS) < 0) {
        return;
    }
    sb_spec floored = *s->spec;
    floored.params[SB_CEIL_MODE].ints[0] = 0;
    sb_message why;
    uint32_t shorter = 0;
    if (sb_op_param(floored.op, "ceil_mode") >= 0 && sb_resolve(&floored, &why)) {
        for (int d = 0; d < floored.rank - 2; d++) {
            shorter |= (uint32_t)(sb_windows_of(&floored).axes[d].count <
                                  sb_windows_of(s->spec).axes[d].count)
                       << d;
        }
    }
    if (shorter != 0) {
        try_window_counts(s, shorter, -1, true, "as if ceil_mode were false");
        try_window_counts(s, shorter, -1, false, "as if ceil_mode were false");
    }
    for (uint32_t set = 1; set < 1U << (s->spec->rank - 2); set++) {
        try_window_counts(s, set, 1, false, "one too many");
        try_window_counts(s, set, -1, false, "one too few");
    }
}
