/* Where a tensor's elements lie: layout, strides, offset, and the limit on its size. */
#include "harness/case/format.h"

#include <stdlib.h>

static bool too_large(const sb_tensor *tensor, const char *fix, sb_message *why) {
    return SB_REFUSE(why, "%s of shape %s takes more than the limit of %d GiB; %s", tensor->name,
                     sb_list(tensor->shape, tensor->rank).text, (int)(SB_MAX_TENSOR_BYTES >> 30),
                     fix);
}

static int64_t most_elements(const sb_tensor *tensor) {
    return SB_MAX_TENSOR_BYTES / sb_dtype_size(tensor->dtype);
}

/* An empty dim counts as 1 here, because the other dims still decide the strides. */
bool sb_check_size(const sb_tensor *tensor, sb_message *why) {
    sb_wide count = 1;
    for (int d = 0; d < tensor->rank; d++) {
        count *= tensor->shape[d] > 1 ? tensor->shape[d] : 1;
        if (count > most_elements(tensor)) {
            return too_large(tensor, "use a smaller shape", why);
        }
    }
    return true;
}

static void apply_layout(sb_tensor *tensor, sb_layout layout, int first_rank) {
    int rank = tensor->rank;
    bool channels_last = layout == SB_CHANNELS_LAST && rank == first_rank && rank >= 3;
    int64_t stride = 1;
    for (int i = 0; i < rank; i++) { /* from the fastest dim to the slowest */
        int d = layout == SB_COLUMN_MAJOR ? i : rank - 1 - i;
        if (channels_last && i < rank - 1) {
            d = i == 0 ? 1 : rank - i;
        }
        tensor->strides[d] = stride;
        stride *= tensor->shape[d] > 1 ? tensor->shape[d] : 1;
    }
}

/* Elements are apart if each dim steps past all that the dims with smaller strides cover. */
bool sb_may_overlap(const sb_tensor *tensor) {
    if (sb_element_count(tensor) == 0) {
        return false;
    }
    for (int d = 0; d < tensor->rank; d++) {
        int64_t covered = 0;
        for (int other = 0; other < tensor->rank; other++) {
            if (other != d && tensor->strides[other] <= tensor->strides[d]) {
                covered += (tensor->shape[other] - 1) * tensor->strides[other];
            }
        }
        if (tensor->shape[d] > 1 && tensor->strides[d] <= covered) {
            return true;
        }
    }
    return false;
}

/* Interleaved dims need not overlap, so in a small tensor every element's offset is checked. */
static bool elements_are_apart(const sb_tensor *tensor) {
    if (!sb_may_overlap(tensor)) {
        return true;
    }
    int64_t span = sb_tensor_span(tensor);
    if (span > 1 << 20) {
        return false;
    }
    bool *taken = sb_calloc((size_t)span, sizeof *taken);
    bool apart = true;
    for (int64_t i = 0; apart && i < sb_element_count(tensor); i++) {
        int64_t offset = sb_element_offset(tensor, i);
        apart = !taken[offset];
        taken[offset] = true;
    }
    free(taken);
    return apart;
}

static bool check_extent(const sb_tensor *tensor, int64_t offset, sb_message *why) {
    sb_wide end = (sb_wide)offset + 1;
    bool negative = offset < 0;
    bool large = false;
    for (int d = 0; d < tensor->rank; d++) {
        negative = negative || tensor->strides[d] < 0;
        large = large || tensor->strides[d] > most_elements(tensor);
        end += (sb_wide)(tensor->shape[d] > 1 ? tensor->shape[d] - 1 : 0) * tensor->strides[d];
    }
    if (negative) {
        return SB_REFUSE(why, "%s has a negative stride or offset; they count up from 0",
                         tensor->name);
    }
    return (!large && end <= most_elements(tensor)) ||
           too_large(tensor, "use smaller strides or a smaller offset", why);
}

/* Gives an output that is computed in place the strides and offset of its input. */
static bool share_place(sb_case *c, int input, int output, sb_message *why) {
    const sb_tensor *from = &c->spec.tensors[input];
    sb_tensor *to = &c->spec.tensors[output];
    memcpy(to->strides, from->strides, sizeof to->strides);
    to->alignment = from->alignment;
    memcpy(c->tensors[output].strides, c->tensors[input].strides, sizeof to->strides);
    c->tensors[output].has_strides = c->tensors[input].has_strides;
    c->tensors[output].offset = c->tensors[input].offset;
    return elements_are_apart(from) ||
           SB_REFUSE(why,
                     "strides %s make the elements of %s overlap or interleave, but %s is "
                     "written in their place",
                     sb_list(from->strides, from->rank).text, from->name, to->name);
}

bool sb_place_tensor(sb_case *c, int t, sb_message *why) {
    if (sb_shared_input(&c->spec, t) >= 0) {
        return true; /* it is placed along with its input */
    }
    sb_tensor *tensor = &c->spec.tensors[t];
    const sb_case_tensor *given = &c->tensors[t];
    apply_layout(tensor, c->layout, sb_first_rank(&c->spec));
    sb_tensor packed = *tensor;
    if (given->has_strides) {
        memcpy(tensor->strides, given->strides, (size_t)tensor->rank * sizeof(int64_t));
    }
    if (!check_extent(tensor, given->offset, why)) {
        return false;
    }
    uint32_t past_boundary = (uint32_t)(given->offset * sb_dtype_size(tensor->dtype) % 256);
    tensor->alignment = past_boundary == 0 ? 256 : past_boundary & -past_boundary;
    if (tensor->role != SB_INPUT && !elements_are_apart(tensor)) {
        return SB_REFUSE(why,
                         "strides %s make the elements of %s, of shape %s, overlap or interleave, "
                         "which only an input's may; packed strides are %s",
                         sb_list(tensor->strides, tensor->rank).text, tensor->name,
                         sb_list(tensor->shape, tensor->rank).text,
                         sb_list(packed.strides, tensor->rank).text);
    }
    int output = sb_sharing_output(&c->spec, t);
    return output < 0 || share_place(c, t, output, why);
}
