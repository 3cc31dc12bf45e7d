/* layer_norm and rms_norm, as the graph API's norm operation on [rows, length, 1, 1]. */
#include "kernels/cudnn/families.h"

enum { RANK = 4, ALIGNMENT = 16 };

typedef struct {
    sb_operand operand;
    sb_arg attribute;
} norm_tensor;

/* The engines find the rows from the tensors' sizes in memory, so they cannot skip gaps. */
static sb_view as_rows(sb_script *script, const sb_collapsed *tensors, int t) {
    int order[RANK] = {SB_NEW_DIM, SB_NEW_DIM, SB_NEW_DIM, SB_NEW_DIM};
    for (int d = 0; d < tensors->rank; d++) {
        order[tensors->reduced[d]] = d;
    }
    sb_view view = sb_arrange(&tensors->views[t], order, RANK, true);
    const sb_tensor *tensor = view.tensor;
    if (tensors->reduced_count > 1 || tensors->rank - tensors->reduced_count > 1) {
        SB_DECLINE(script, "cuDNN's norms need one packed row after another, in the same order in "
                           "every tensor");
    } else if (view.strides[0] != view.sizes[1] || view.strides[1] != 1) {
        SB_DECLINE(script, "cuDNN's norms need one packed row after another, which %s lacks",
                   tensor->name);
    } else if (tensor->alignment < ALIGNMENT) {
        SB_DECLINE(script, "cuDNN's norms need %d-byte alignment, and %s has %u", ALIGNMENT,
                   tensor->name, tensor->alignment);
    }
    return view;
}

/* An operation with those of these tensors that the op has. */
static sb_arg begin(sb_graph *graph, const sb_problem *problem, sb_arg type,
                    const norm_tensor *tensors, int count) {
    if (problem->dtype == SB_F64) {
        SB_DECLINE(graph->script, "cuDNN's norm operation has no f64");
    }
    sb_operand operands[SB_MAX_OPERANDS + 1] = {0};
    sb_arg attributes[SB_MAX_OPERANDS];
    int used = 0;
    for (int t = 0; t < count; t++) {
        if (sb_tensor_named(problem, tensors[t].operand.name)) {
            operands[used] = tensors[t].operand;
            attributes[used++] = tensors[t].attribute;
        }
    }
    sb_collapsed collapsed = sb_collapse(problem, operands);
    sb_arg norm = sb_backend_descriptor(graph->setup, type, "norm");
    for (int t = 0; t < used; t++) {
        sb_view view = as_rows(graph->script, &collapsed, t);
        sb_link(graph->setup, norm, attributes[t], sb_graph_tensor(graph, &view));
    }
    return norm;
}

void sb_cudnn_norm(sb_graph *graph, const sb_problem *problem, sb_arg mode, sb_plan *plan) {
    const norm_tensor tensors[] = {
        {{"x"}, SB_ENUM(CUDNN_ATTR_OPERATION_NORM_FWD_XDESC)},
        {{"weight", SB_REDUCED_DIMS}, SB_ENUM(CUDNN_ATTR_OPERATION_NORM_FWD_SCALE_DESC)},
        {{"bias", SB_REDUCED_DIMS}, SB_ENUM(CUDNN_ATTR_OPERATION_NORM_FWD_BIAS_DESC)},
        {{"y"}, SB_ENUM(CUDNN_ATTR_OPERATION_NORM_FWD_YDESC)},
        {{"mean", SB_KEPT_DIMS}, SB_ENUM(CUDNN_ATTR_OPERATION_NORM_FWD_MEAN_DESC)},
        {{"rstd", SB_KEPT_DIMS}, SB_ENUM(CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC)},
    };
    sb_arg norm = begin(graph, problem, SB_ENUM(CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR),
                        tensors, sizeof tensors / sizeof *tensors);
    sb_arg eps = sb_graph_scalar(graph, "eps", RANK, sb_param_named(problem, "eps")->real);
    SB_SET(graph->setup, norm, OPERATION_NORM_FWD_EPSILON_DESC, eps);
    SB_SET_VALUE(graph->setup, norm, OPERATION_NORM_FWD_MODE, NORM_MODE, mode);
    SB_SET_VALUE(graph->setup, norm, OPERATION_NORM_FWD_PHASE, NORM_FWD_PHASE,
                 SB_ENUM(CUDNN_NORM_FWD_TRAINING));
    sb_graph_add(graph, norm);
    graph->errata.operation = "Norm_Fwd";
    sb_provide(problem, plan, "mean");
    sb_provide(problem, plan, "rstd");
}

void sb_cudnn_norm_backward(sb_graph *graph, const sb_problem *problem, sb_arg mode,
                            sb_plan *plan) {
    (void)plan;
    const norm_tensor tensors[] = {
        {{"x"}, SB_ENUM(CUDNN_ATTR_OPERATION_NORM_BWD_XDESC)},
        {{"weight", SB_REDUCED_DIMS}, SB_ENUM(CUDNN_ATTR_OPERATION_NORM_BWD_SCALE_DESC)},
        {{"dy"}, SB_ENUM(CUDNN_ATTR_OPERATION_NORM_BWD_DYDESC)},
        {{"mean", SB_KEPT_DIMS}, SB_ENUM(CUDNN_ATTR_OPERATION_NORM_BWD_MEAN_DESC)},
        {{"rstd", SB_KEPT_DIMS}, SB_ENUM(CUDNN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC)},
        {{"dx"}, SB_ENUM(CUDNN_ATTR_OPERATION_NORM_BWD_DXDESC)},
        {{"dweight", SB_REDUCED_DIMS}, SB_ENUM(CUDNN_ATTR_OPERATION_NORM_BWD_DSCALE_DESC)},
        {{"dbias", SB_REDUCED_DIMS}, SB_ENUM(CUDNN_ATTR_OPERATION_NORM_BWD_DBIAS_DESC)},
    };
    sb_arg norm = begin(graph, problem, SB_ENUM(CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR),
                        tensors, sizeof tensors / sizeof *tensors);
    SB_SET_VALUE(graph->setup, norm, OPERATION_NORM_BWD_MODE, NORM_MODE, mode);
    sb_graph_add(graph, norm);
    graph->errata.operation = "Norm_Bwd";
}
