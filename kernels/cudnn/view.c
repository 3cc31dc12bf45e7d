#include "kernels/cudnn/view.h"

#include <inttypes.h>

typedef struct {
    char text[SB_MAX_RANK * 21 + 2];
} list_text;

static list_text show(const int64_t *values, int count) {
    list_text list = {""};
    int length = 0;
    for (int i = 0; i < count; i++) {
        length += sprintf(list.text + length, "%c%" PRId64, i ? ',' : '[', values[i]);
    }
    list.text[length] = ']';
    return list;
}

sb_view sb_view_of(const sb_problem *problem, const char *name) {
    int index = sb_tensor_index(problem, name);
    const sb_tensor *tensor = &problem->tensors[index];
    sb_view view = {.tensor = tensor,
                    .data = {.kind = SB_ARG_DATA, .integer = index, .text = tensor->name},
                    .rank = tensor->rank};
    memcpy(view.sizes, tensor->shape, sizeof view.sizes);
    memcpy(view.strides, tensor->strides, sizeof view.strides);
    return view;
}

/* Lists the dims larger than 1 by falling stride, and counts them. Ties keep their order. */
static int memory_order(const sb_view *view, int order[SB_MAX_RANK]) {
    int count = 0;
    for (int d = 0; d < view->rank; d++) {
        if (view->sizes[d] == 1) {
            continue;
        }
        int place = count++;
        for (; place > 0 && view->strides[order[place - 1]] < view->strides[d]; place--) {
            order[place] = order[place - 1];
        }
        order[place] = d;
    }
    return count;
}

/* An operand in the whole shape's dims. It may have kept or dropped its dims of size 1. */
static sb_view spread(const sb_view *own, sb_extent extent, const sb_view *whole,
                      const bool *reduced) {
    sb_view view = *own;
    view.rank = whole->rank;
    int next = 0;
    for (int d = 0; d < whole->rank; d++) {
        bool has = whole->sizes[d] != 1 &&
                   (extent == SB_ALL_DIMS || reduced[d] == (extent == SB_REDUCED_DIMS));
        while (has && own->sizes[next] == 1) {
            next++;
        }
        view.sizes[d] = has ? whole->sizes[d] : 1;
        view.strides[d] = has ? own->strides[next++] : 0;
    }
    return view;
}

sb_collapsed sb_collapse(const sb_problem *problem, const sb_operand *operands) {
    bool reduced[SB_MAX_RANK] = {false};
    const sb_param *dims = sb_param_named(problem, "dims");
    for (int i = 0; dims && i < dims->count; i++) {
        reduced[dims->ints[i]] = true;
    }
    sb_collapsed result = {0};
    sb_view whole = sb_view_of(problem, operands[0].name);
    sb_view full[SB_MAX_OPERANDS];
    int count = 0;
    for (; operands[count].name; count++) {
        result.views[count] = sb_view_of(problem, operands[count].name);
        full[count] = spread(&result.views[count], operands[count].extent, &whole, reduced);
    }
    int order[SB_MAX_RANK];
    int rank = memory_order(&whole, order);
    for (int i = 0; i < rank; i++) {
        int d = order[i];
        bool merges = i > 0 && reduced[order[i - 1]] == reduced[d];
        for (int t = 0; merges && t < count; t++) {
            merges = full[t].strides[order[i - 1]] == full[t].strides[d] * full[t].sizes[d];
        }
        if (!merges) {
            result.reduced[result.rank++] = reduced[d];
            result.reduced_count += reduced[d];
        }
        int last = result.rank - 1;
        for (int t = 0; t < count; t++) {
            sb_view *view = &result.views[t];
            view->sizes[last] = (merges ? view->sizes[last] : 1) * full[t].sizes[d];
            view->strides[last] = full[t].strides[d];
        }
    }
    for (int t = 0; t < count; t++) {
        result.views[t].rank = result.rank;
    }
    return result;
}

sb_view sb_arrange(const sb_view *view, const int *order, int rank, bool channels_last) {
    sb_view result = {.tensor = view->tensor, .data = view->data, .rank = rank};
    int64_t reach = 1;
    for (int place = rank - 1; place >= 0; place--) {
        int d = place;
        if (channels_last && place > 0) {
            d = place == rank - 1 ? 1 : place + 1;
        }
        result.sizes[d] = order[d] == SB_NEW_DIM ? 1 : view->sizes[order[d]];
        result.strides[d] = result.sizes[d] == 1 ? reach : view->strides[order[d]];
        if (result.sizes[d] * result.strides[d] > reach) {
            reach = result.sizes[d] * result.strides[d];
        }
    }
    return result;
}

sb_view sb_at_least_4d(const sb_view *view) {
    int added = view->rank < 4 ? 4 - view->rank : 0;
    int order[SB_MAX_RANK];
    for (int d = 0; d < SB_MAX_RANK; d++) {
        order[d] = d < added ? SB_NEW_DIM : d - added;
    }
    return sb_arrange(view, order, view->rank + added, false);
}

int64_t sb_view_span(const sb_view *view) {
    int64_t span = 1;
    for (int d = 0; d < view->rank; d++) {
        span += (view->sizes[d] - 1) * view->strides[d];
    }
    return span;
}

sb_arg sb_cudnn_dtype(sb_dtype dtype) {
    switch (dtype) {
    case SB_F32:
        return SB_ENUM(CUDNN_DATA_FLOAT);
    case SB_F64:
        return SB_ENUM(CUDNN_DATA_DOUBLE);
    case SB_F16:
        return SB_ENUM(CUDNN_DATA_HALF);
    case SB_BF16:
        return SB_ENUM(CUDNN_DATA_BFLOAT16);
    case SB_I64:
        return SB_ENUM(CUDNN_DATA_INT64);
    case SB_U8:
        return SB_ENUM(CUDNN_DATA_UINT8);
    case SB_E4M3: /* No kernel here declares the later dtypes. */
    case SB_E5M2:
    case SB_I8:
    case SB_I32:
        break;
    }
    return SB_INT(-1); /* cuDNN refuses it */
}

void sb_require_no_overlap(sb_script *script, const sb_view *view) {
    int order[SB_MAX_RANK];
    int count = memory_order(view, order);
    for (int i = 1; i < count; i++) {
        if (view->strides[order[i - 1]] < view->strides[order[i]] * view->sizes[order[i]]) {
            SB_DECLINE(script,
                       "%s's dims overlap or interleave, which cuDNN allows only in a forward "
                       "pass's input",
                       view->tensor->name);
        }
    }
}

void sb_require_positive_strides(sb_script *script, const sb_view *view) {
    for (int d = 0; d < view->rank; d++) {
        if (view->strides[d] == 0) {
            SB_DECLINE(script, "%s has a stride of 0; cuDNN's strides must be positive",
                       view->tensor->name);
        }
    }
}

sb_arg sb_describe_view(sb_script *script, const sb_view *view) {
    const char *name = view->tensor->name;
    bool too_large = sb_element_count(view->tensor) > INT32_MAX || sb_view_span(view) > INT32_MAX;
    for (int d = 0; d < view->rank; d++) {
        too_large = too_large || view->sizes[d] * view->strides[d] > INT32_MAX;
    }
    sb_require_positive_strides(script, view);
    if (too_large) {
        SB_DECLINE(script, "%s covers 2^31 elements or more, too many for a tensor descriptor",
                   name);
    }
    if (view->tensor->role == SB_OUTPUT) {
        sb_require_no_overlap(script, view);
    }
    sb_arg descriptor = SB_CREATE(script, Tensor, name);
    SB_CALL(script, cudnnSetTensorNdDescriptor, descriptor, sb_cudnn_dtype(view->tensor->dtype),
            SB_INT(view->rank), sb_integers(script, SB_INTS, view->sizes, view->rank),
            sb_integers(script, SB_INTS, view->strides, view->rank));
    return descriptor;
}

void sb_require_same_strides(sb_script *script, const char *function, const sb_view *a,
                             const sb_view *b) {
    if (memcmp(a->strides, b->strides, a->rank * sizeof *a->strides) != 0) {
        SB_DECLINE(script, "%s needs %s and %s to have the same strides, not %s and %s", function,
                   a->tensor->name, b->tensor->name, show(a->tensor->strides, a->tensor->rank).text,
                   show(b->tensor->strides, b->tensor->rank).text);
    }
}

void sb_note_view(sb_plan *plan, const char *function, const sb_view *view) {
    snprintf(plan->note, sizeof plan->note, "%s: %s as %s with strides %s", function,
             view->tensor->name, show(view->sizes, view->rank).text,
             show(view->strides, view->rank).text);
}
