/* reduce, by cudnnReduceTensor, which reduces the dims in which y has size 1. */
#include "kernels/cudnn/families.h"

static sb_arg reduction(sb_script *script, const char *kind) {
    const struct {
        const char *kind;
        sb_arg name;
    } kinds[] = {
        {"sum", SB_ENUM(CUDNN_REDUCE_TENSOR_ADD)},
        {"mean", SB_ENUM(CUDNN_REDUCE_TENSOR_AVG)},
        {"max", SB_ENUM(CUDNN_REDUCE_TENSOR_MAX)},
        {"min", SB_ENUM(CUDNN_REDUCE_TENSOR_MIN)},
    };
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (strcmp(kinds[i].kind, kind) == 0) {
            return kinds[i].name;
        }
    }
    SB_DECLINE(script, "cudnnReduceTensor has no `%s`", kind);
    return SB_NULL;
}

void sb_cudnn_reduce(sb_script *script, const sb_problem *problem, sb_arg mode, sb_plan *plan) {
    (void)mode;
    sb_collapsed tensors = sb_collapse(problem, (sb_operand[]){{"x"}, {"y", SB_KEPT_DIMS}, {0}});
    if (tensors.reduced_count == 0) {
        SB_DECLINE(script, "every reduced dim has size 1; cudnnReduceTensor cannot be asked for a "
                           "result in its input's shape");
    }
    sb_view x = sb_at_least_4d(&tensors.views[0]);
    sb_view y = sb_at_least_4d(&tensors.views[1]);
    sb_arg x_desc = sb_describe_view(script, &x);
    sb_arg y_desc = sb_describe_view(script, &y);
    sb_note_view(plan, "cudnnReduceTensor", &x);

    sb_arg reduce = SB_CREATE(script, ReduceTensor, "reduce");
    SB_CALL(script, cudnnSetReduceTensorDescriptor, reduce,
            reduction(script, sb_param_named(problem, "kind")->word),
            sb_cudnn_dtype(problem->dtype == SB_F64 ? SB_F64 : SB_F32),
            SB_ENUM(CUDNN_PROPAGATE_NAN), SB_ENUM(CUDNN_REDUCE_TENSOR_NO_INDICES),
            SB_ENUM(CUDNN_32BIT_INDICES));
    sb_arg bytes = sb_declare(script, "size_t", "scratch", "_bytes", SB_NO_FUNCTION);
    SB_CALL(script, cudnnGetReductionWorkspaceSize, SB_HANDLE, reduce, x_desc, y_desc,
            SB_ADDRESS(bytes));
    sb_arg scratch = sb_reserve(script, bytes);

    sb_begin(script, SB_RUN);
    SB_CALL(script, cudnnReduceTensor, SB_HANDLE, reduce, SB_NULL, SB_INT(0), scratch, bytes,
            sb_scalar(script, problem->dtype, 1), x_desc, x.data,
            sb_scalar(script, problem->dtype, 0), y_desc, y.data);
}
