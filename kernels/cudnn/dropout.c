/* dropout. cuDNN's generator lives in device memory and advances with every forward call, which
 * leaves its mask in a "reserve space" whose format is private. */
#include "kernels/cudnn/families.h"

#include <samebits/number.h>

/* Seeding takes far longer than a small run. So it happens once, and each reset copies it back. */
static sb_arg describe_generator(sb_script *script, const sb_problem *problem) {
    double p = sb_param_named(problem, "p")->real;
    double rounded = (float)p;
    if (sb_param_named(problem, "offset")->ints[0] != 0) {
        SB_DECLINE(script, "cuDNN's own generator cannot start at a Philox offset");
    }
    if (rounded != p && (problem->dtype == SB_F64 || rounded == 0 || rounded == 1)) {
        SB_DECLINE(script, "cuDNN takes p as a float, which would turn %.15g into %.15g", p,
                   rounded);
    }
    sb_arg dropout = SB_CREATE(script, Dropout, "dropout");
    sb_arg bytes = sb_declare(script, "size_t", "states", "_bytes", SB_NO_FUNCTION);
    sb_arg states = sb_declare(script, "void *", "states", "", SB_FN_cudaFree);
    sb_arg seeded = sb_declare(script, "void *", "seeded_states", "", SB_FN_cudaFree);
    SB_CALL(script, cudnnDropoutGetStatesSize, SB_HANDLE, SB_ADDRESS(bytes));
    SB_CALL(script, cudaMalloc, SB_ADDRESS(states), bytes);
    SB_CALL(script, cudaMalloc, SB_ADDRESS(seeded), bytes);

    sb_begin(script, SB_FIRST);
    SB_CALL(script, cudnnSetDropoutDescriptor, dropout, SB_HANDLE, SB_REAL(p), states, bytes,
            SB_UNSIGNED(problem->seed));
    SB_CALL(script, cudaMemcpyAsync, seeded, states, bytes, SB_ENUM(cudaMemcpyDeviceToDevice),
            SB_STREAM);
    script->phase = SB_RESET;
    SB_CALL(script, cudaMemcpyAsync, states, seeded, bytes, SB_ENUM(cudaMemcpyDeviceToDevice),
            SB_STREAM);
    script->phase = SB_SETUP;
    return dropout;
}

/* What the forward call leaves for the backward one. */
typedef struct {
    sb_arg dropout;
    sb_arg reserve;
    sb_arg reserve_bytes;
} forward_pass;

static forward_pass add_forward(sb_script *script, const sb_problem *problem, const sb_view *x,
                                const sb_view *y) {
    sb_arg x_desc = sb_describe_view(script, x);
    sb_arg y_desc = sb_describe_view(script, y);
    forward_pass pass;
    pass.dropout = describe_generator(script, problem);
    pass.reserve_bytes = sb_declare(script, "size_t", "reserve", "_bytes", SB_NO_FUNCTION);
    SB_CALL(script, cudnnDropoutGetReserveSpaceSize, x_desc, SB_ADDRESS(pass.reserve_bytes));
    pass.reserve = sb_reserve(script, pass.reserve_bytes);

    sb_begin(script, SB_RUN);
    SB_CALL(script, cudnnDropoutForward, SB_HANDLE, pass.dropout, x_desc, x->data, y_desc, y->data,
            pass.reserve, pass.reserve_bytes);
    return pass;
}

void sb_cudnn_dropout(sb_script *script, const sb_problem *problem, sb_arg mode, sb_plan *plan) {
    (void)mode;
    sb_collapsed tensors = sb_collapse(problem, (sb_operand[]){{"x"}, {"y"}, {0}});
    sb_view x = sb_at_least_4d(&tensors.views[0]);
    sb_view y = sb_at_least_4d(&tensors.views[1]);
    sb_note_view(plan, "cudnnDropoutForward", &x);
    add_forward(script, problem, &x, &y);
}

void sb_cudnn_dropout_backward(sb_script *script, const sb_problem *problem, sb_arg mode,
                               sb_plan *plan) {
    (void)mode;
    sb_collapsed tensors = sb_collapse(problem, (sb_operand[]){{"x"}, {"y"}, {"dy"}, {"dx"}, {0}});
    sb_view x = sb_at_least_4d(&tensors.views[0]);
    sb_view y = sb_at_least_4d(&tensors.views[1]);
    sb_view dy = sb_at_least_4d(&tensors.views[2]);
    sb_view dx = sb_at_least_4d(&tensors.views[3]);
    sb_arg dy_desc = sb_describe_view(script, &dy);
    sb_arg dx_desc = sb_describe_view(script, &dx);
    sb_require_no_overlap(script, &dy);
    sb_note_view(plan, "cudnnDropoutForward, then cudnnDropoutBackward", &dx);

    /* The saved y is read-only. Its stand-in has the same strides and alignment, since either may
     * decide which elements are dropped. */
    int64_t misalignment = y.tensor->alignment % 256;
    y.data =
        sb_reserve(script, SB_INT(misalignment + sb_view_span(&y) * sb_dtype_size(problem->dtype)));
    y.data.integer += misalignment;
    sb_require_no_overlap(script, &y);
    forward_pass pass = add_forward(script, problem, &x, &y);
    SB_CALL(script, cudnnDropoutBackward, SB_HANDLE, pass.dropout, dy_desc, dy.data, dx_desc,
            dx.data, pass.reserve, pass.reserve_bytes);
}
