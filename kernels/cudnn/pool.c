/* max_pool and avg_pool. cuDNN pools over 2 or 3 dims, so a 1-D pool gets a height of 1. The dims
 * keep their logical order whatever the layout, because that order breaks ties. */
#include "kernels/cudnn/families.h"

#include <inttypes.h>

enum { MAX_SPATIAL = 3 };

static const int64_t *ints(const sb_problem *problem, const char *name) {
    return sb_param_named(problem, name)->ints;
}

static bool counts_padding(const sb_problem *problem) {
    const sb_param *param = sb_param_named(problem, "count_include_pad");
    return param && param->ints[0];
}

/* cuDNN has one pad for both sides, rounds the number of windows down, and has no dilation. A case
 * that asks for something else is still expressible if it comes to the same windows. */
static void check_windows(sb_script *script, const sb_problem *problem, int s) {
    const sb_tensor *x = sb_tensor_named(problem, "x");
    int d = 2 + s;
    int64_t kernel = ints(problem, "kernel")[s];
    int64_t stride = ints(problem, "stride")[s];
    int64_t begin = ints(problem, "pads")[s];
    int64_t end = ints(problem, "pads")[x->rank - 2 + s];
    int64_t wanted = sb_tensor_named(problem, "y")->shape[d];
    int64_t room = x->shape[d] + 2 * begin - kernel;
    int64_t given = room < 0 ? 0 : room / stride + 1;
    bool overhangs = (wanted - 1) * stride + kernel > begin + x->shape[d] + end;

    if (kernel > 1 && ints(problem, "dilation")[s] > 1) {
        SB_DECLINE(script, "cuDNN's pooling has no dilation");
    } else if (kernel > INT32_MAX || stride > INT32_MAX) {
        SB_DECLINE(script, "cuDNN's pooling takes windows and strides below 2^31");
    } else if (overhangs && (wanted != given || counts_padding(problem))) {
        SB_DECLINE(script,
                   "cuDNN's pooling has no ceil mode, and along dim %d the last window "
                   "overhangs the padded input",
                   d);
    } else if (wanted != given) {
        SB_DECLINE(script,
                   "cuDNN's pooling pads both sides alike: along dim %d that gives %" PRId64
                   " windows, where pads of %" PRId64 " and %" PRId64 " give %" PRId64,
                   d, given, begin, end, wanted);
    }
}

static sb_arg describe_pooling(sb_script *script, const sb_problem *problem, sb_arg mode) {
    int spatial = problem->tensors[0].rank - 2;
    int added = spatial == 1;
    int64_t kernel[MAX_SPATIAL] = {1};
    int64_t pads[MAX_SPATIAL] = {0};
    int64_t stride[MAX_SPATIAL] = {1};
    for (int s = 0; s < spatial; s++) {
        check_windows(script, problem, s);
        kernel[added + s] = ints(problem, "kernel")[s];
        pads[added + s] = ints(problem, "pads")[s];
        stride[added + s] = ints(problem, "stride")[s];
    }
    int count = added + spatial;
    sb_arg pooling = SB_CREATE(script, Pooling, "pooling");
    SB_CALL(script, cudnnSetPoolingNdDescriptor, pooling,
            counts_padding(problem) ? SB_ENUM(CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING) : mode,
            SB_ENUM(CUDNN_PROPAGATE_NAN), SB_INT(count),
            sb_integers(script, SB_INTS, kernel, count), sb_integers(script, SB_INTS, pads, count),
            sb_integers(script, SB_INTS, stride, count));
    return pooling;
}

/* x decides for every tensor, since a 1x1 result would fit either layout. */
static bool is_channels_last(const sb_tensor *x) {
    bool has_pixels = false;
    for (int d = 2; d < x->rank; d++) {
        if (x->shape[d] > 1 && x->strides[d] <= x->strides[1]) {
            return false;
        }
        has_pixels = has_pixels || x->shape[d] > 1;
    }
    return has_pixels && x->shape[1] > 1;
}

static sb_view image(const sb_problem *problem, const char *name) {
    static const int line[] = {0, 1, SB_NEW_DIM, 2};
    static const int same[] = {0, 1, 2, 3, 4};
    sb_view view = sb_view_of(problem, name);
    return sb_arrange(&view, view.rank == 3 ? line : same, view.rank == 3 ? 4 : view.rank,
                      is_channels_last(&problem->tensors[0]));
}

void sb_cudnn_pool(sb_script *script, const sb_problem *problem, sb_arg mode, sb_plan *plan) {
    sb_arg pooling = describe_pooling(script, problem, mode);
    sb_view x = image(problem, "x");
    sb_view y = image(problem, "y");
    sb_arg x_desc = sb_describe_view(script, &x);
    sb_arg y_desc = sb_describe_view(script, &y);
    sb_note_view(plan, "cudnnPoolingForward", &x);

    sb_begin(script, SB_RUN);
    SB_CALL(script, cudnnPoolingForward, SB_HANDLE, pooling, sb_scalar(script, problem->dtype, 1),
            x_desc, x.data, sb_scalar(script, problem->dtype, 0), y_desc, y.data);
}

void sb_cudnn_pool_backward(sb_script *script, const sb_problem *problem, sb_arg mode,
                            sb_plan *plan) {
    sb_arg pooling = describe_pooling(script, problem, mode);
    sb_view x = image(problem, "x");
    sb_view y = image(problem, "y");
    sb_view dy = image(problem, "dy");
    sb_view dx = image(problem, "dx");
    sb_require_same_strides(script, "cudnnPoolingBackward", &y, &dy);
    sb_require_same_strides(script, "cudnnPoolingBackward", &x, &dx);
    sb_require_no_overlap(script, &dy);
    sb_arg x_desc = sb_describe_view(script, &x);
    sb_arg y_desc = sb_describe_view(script, &y);
    sb_note_view(plan, "cudnnPoolingBackward", &dx);
    if (mode.integer == CUDNN_POOLING_MAX) {
        /* It adds straight into dx, so each partial sum is rounded to dx's dtype. */
        plan->accumulator = problem->dtype;
        plan->promises &= ~(uint32_t)SB_RUN_TO_RUN;
        snprintf(plan->note, sizeof plan->note,
                 "NVIDIA documents that cudnnPoolingBackward with CUDNN_POOLING_MAX may vary from "
                 "run to run");
    }

    sb_begin(script, SB_RUN);
    SB_CALL(script, cudnnPoolingBackward, SB_HANDLE, pooling, sb_scalar(script, problem->dtype, 1),
            y_desc, y.data, y_desc, dy.data, x_desc, x.data, sb_scalar(script, problem->dtype, 0),
            x_desc, dx.data);
}
