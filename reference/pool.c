/* max_pool and avg_pool. */
#include "reference/ops.h"
#include "reference/shape.h"

#include <inttypes.h>

enum { X, Y, INDICES };
enum { DY = 1 };
enum { KERNEL, STRIDE, PADS, DILATION, CEIL_MODE, COUNT_INCLUDE_PAD };

#define INPUTS                                                                                     \
    { "x", SB_INPUT, SB_DATA, "[N, C, 1 to 3 spatial dims]" }
#define Y_DOC "[N, C, the number of windows along each spatial dim]"
#define INDICES_DOC "each maximum's row-major place in its spatial plane; y's shape"

static const sb_tensor_info max_tensors[] = {
    INPUTS,
    {"y", SB_OUTPUT, SB_DATA, Y_DOC},
    {"indices", SB_OPTIONAL_OUTPUT, SB_INDEX, INDICES_DOC},
    {0},
};

static const sb_tensor_info max_backward_tensors[] = {
    INPUTS,
    {"dy", SB_INPUT, SB_DATA, "the gradient of y"},
    {"y", SB_SAVED, SB_DATA, Y_DOC},
    {"indices", SB_SAVED, SB_INDEX, INDICES_DOC},
    {"dx", SB_OUTPUT, SB_DATA, "the gradient of x"},
    {0},
};

static const sb_tensor_info avg_tensors[] = {
    INPUTS,
    {"y", SB_OUTPUT, SB_DATA, Y_DOC},
    {0},
};

static const sb_tensor_info avg_backward_tensors[] = {
    INPUTS,
    {"dy", SB_INPUT, SB_DATA, "the gradient of y"},
    {"y", SB_SAVED, SB_DATA, Y_DOC},
    {"dx", SB_OUTPUT, SB_DATA, "the gradient of x"},
    {0},
};

static const char *const kernel_aliases[] = {"kernel_size", "kernel_shape", "window", NULL};
static const char *const stride_aliases[] = {"strides", NULL};
static const char *const pads_aliases[] = {"padding", "pad", NULL};
static const char *const dilation_aliases[] = {"dilations", NULL};

/* clang-format off */
#define WINDOW_PARAMS \
    {"kernel", SB_PARAM_WINDOW, "the window's size", NULL, \
     .aliases = kernel_aliases, .low = 1, .high = INT32_MAX}, \
    {"stride", SB_PARAM_WINDOW, "the step between windows", "kernel", \
     .aliases = stride_aliases, .fallback = 1, .low = 1, .high = INT32_MAX}, \
    {"pads", SB_PARAM_PADS, "the padding before and after each spatial dim", "0", \
     .aliases = pads_aliases, .high = 1 << 20}, \
    {"dilation", SB_PARAM_WINDOW, "the step between a window's taps", "1", \
     .aliases = dilation_aliases, .fallback = 1, .low = 1, .high = 1 << 20}, \
    {"ceil_mode", SB_PARAM_FLAG, "keep a last window that overhangs the padded input", "false"}
/* clang-format on */

static const sb_param_info max_params[] = {WINDOW_PARAMS, {0}};

static const sb_param_info avg_params[] = {
    WINDOW_PARAMS,
    {"count_include_pad", SB_PARAM_FLAG, "count the taps on padding in the divisor", "true",
     .fallback = 1},
    {0},
};

static bool check_rank(const sb_spec *spec, sb_message *why) {
    if (spec->rank < 3 || spec->rank > 5) {
        return SB_REFUSE(why, "shape: rank %d is not [N, C, 1 to 3 spatial dims]%s", spec->rank,
                         spec->rank == 2 ? "; write one plane as [1, 1, H, W]" : "");
    }
    const sb_param *kernel = &spec->params[KERNEL];
    bool scalar = (spec->scalar >> KERNEL & 1) != 0;
    if (spec->rank == 3 && sb_is_given(spec, KERNEL) && (scalar || kernel->count == 2)) {
        return SB_REFUSE(why,
                         "kernel: a rank-3 shape could be [N, C, length] or one image [C, H, W]. "
                         "For 1-D pooling write \"kernel\": [%" PRId64 "]; for an image write "
                         "\"shape\": [1, %" PRId64 ", %" PRId64 ", %" PRId64 "]",
                         kernel->ints[0], spec->shape[0], spec->shape[1], spec->shape[2]);
    }
    return true;
}

/* The number of windows along spatial dim `s`. */
static bool count_windows(const sb_spec *spec, int s, int64_t *count, sb_message *why) {
    const sb_param *p = spec->params;
    int64_t size = spec->shape[2 + s];
    int64_t stride = p[STRIDE].ints[s];
    int64_t dilation = p[DILATION].ints[s];
    int64_t begin = p[PADS].ints[s];
    int64_t padded = begin + size + p[PADS].ints[spec->rank - 2 + s];
    int64_t reach = (p[KERNEL].ints[s] - 1) * dilation + 1;
    int64_t room = padded - reach + (p[CEIL_MODE].ints[0] ? stride - 1 : 0);
    if (size == 0) {
        return SB_REFUSE(why, "shape: spatial dim %d is empty; only N and C may be 0", 2 + s);
    }
    if (room < 0) {
        return SB_REFUSE(why,
                         "kernel: the window spans %" PRId64
                         " along dim %d, which has only %" PRId64 " with its pads",
                         reach, 2 + s, padded);
    }
    *count = room / stride + 1;
    if (p[CEIL_MODE].ints[0] && (*count - 1) * stride >= begin + size) {
        --*count;
    }
    /* Only the last window, and those that start in the padding, can miss the input. */
    bool misses = (*count - 1) * stride >= begin + size || reach <= begin;
    for (int64_t o = 0; !misses && o < *count && o * stride < begin; o++) {
        misses = (dilation - (begin - o * stride) % dilation) % dilation >= size;
    }
    if (misses) {
        return SB_REFUSE(why, "pads: a window along dim %d covers only padding; use smaller pads",
                         2 + s);
    }
    return true;
}

static bool resolve(sb_spec *spec, sb_message *why) {
    if (!check_rank(spec, why) || !sb_complete_params(spec, why)) {
        return false;
    }
    if (!sb_is_given(spec, STRIDE)) {
        memcpy(spec->params[STRIDE].ints, spec->params[KERNEL].ints, sizeof spec->params->ints);
    }
    int64_t shape[SB_MAX_RANK] = {spec->shape[0], spec->shape[1]};
    for (int s = 0; s < spec->rank - 2; s++) {
        if (!count_windows(spec, s, &shape[2 + s], why)) {
            return false;
        }
    }
    sb_set_batch_dim(spec, 0);
    sb_set_shape(spec, "y", spec->rank, shape, 0);
    sb_set_shape(spec, "indices", spec->rank, shape, 0);
    return true;
}

const sb_op sb_max_pool_op = {
    .name = "max_pool",
    .doc = "The largest element of each window; padding never wins. A tie goes to the first. A "
           "window with NaNs gives NaN and the index of any of them.",
    .tensors = max_tensors,
    .params = max_params,
    .resolve = resolve,
};

const sb_op sb_max_pool_backward_op = {
    .name = "max_pool_backward",
    .doc = "Each element of dx sums dy over the windows that it won.",
    .forward = &sb_max_pool_op,
    .tensors = max_backward_tensors,
    .params = max_params,
    .resolve = resolve,
};

const sb_op sb_avg_pool_op = {
    .name = "avg_pool",
    .doc = "Each window's sum over its number of taps: those within the padded input, or with "
           "count_include_pad false those within the input.",
    .tensors = avg_tensors,
    .params = avg_params,
    .resolve = resolve,
};

const sb_op sb_avg_pool_backward_op = {
    .name = "avg_pool_backward",
    .doc = "Each element of dx sums dy / divisor over the windows that cover it.",
    .forward = &sb_avg_pool_op,
    .tensors = avg_backward_tensors,
    .params = avg_params,
    .resolve = resolve,
};
