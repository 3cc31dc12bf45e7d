/* layer_norm, as the graph API's norm operation on [rows, length, 1, 1]. */
#include "kernels/cudnn/families.h"
#include "kernels/cudnn/graph.h"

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
        SB_DECLINE(script, "cuDNN's layer norm needs one packed row after another, in the same "
                           "order in every tensor");
    } else if (view.strides[0] != view.sizes[1] || view.strides[1] != 1) {
        SB_DECLINE(script, "cuDNN's layer norm needs one packed row after another, which %s lacks",
                   tensor->name);
    } else if (tensor->alignment < ALIGNMENT) {
        SB_DECLINE(script, "cuDNN's layer norm needs %d-byte alignment, and %s has %u", ALIGNMENT,
                   tensor->name, tensor->alignment);
    }
    return view;
}

/* Begins a graph and an operation with these tensors. False if the problem was declined. */
static bool begin(sb_graph *graph, sb_script *script, const sb_problem *problem, sb_arg type,
                  const norm_tensor *tensors, int count, sb_arg *norm) {
    if (problem->dtype == SB_F64) {
        SB_DECLINE(script, "cuDNN's layer norm has no f64");
    }
    sb_operand operands[SB_MAX_OPERANDS + 1] = {0};
    for (int t = 0; t < count; t++) {
        operands[t] = tensors[t].operand;
    }
    sb_collapsed collapsed = sb_collapse(problem, operands);
    sb_view views[SB_MAX_OPERANDS];
    for (int t = 0; t < count; t++) {
        views[t] = as_rows(script, &collapsed, t);
    }
    if (!sb_graph_begin(graph, script)) {
        return false;
    }
    *norm = sb_backend_descriptor(graph->setup, type, "norm");
    for (int t = 0; t < count; t++) {
        sb_arg tensor = sb_graph_tensor(graph, &views[t]);
        sb_set_attribute(graph->setup, *norm, tensors[t].attribute,
                         SB_ENUM(CUDNN_TYPE_BACKEND_DESCRIPTOR), &tensor, 1);
    }
    return true;
}

void sb_cudnn_norm(sb_script *script, const sb_problem *problem, sb_arg mode, sb_plan *plan) {
    const norm_tensor tensors[] = {
        {{"x"}, SB_ENUM(CUDNN_ATTR_OPERATION_NORM_FWD_XDESC)},
        {{"weight", SB_REDUCED_DIMS}, SB_ENUM(CUDNN_ATTR_OPERATION_NORM_FWD_SCALE_DESC)},
        {{"bias", SB_REDUCED_DIMS}, SB_ENUM(CUDNN_ATTR_OPERATION_NORM_FWD_BIAS_DESC)},
        {{"y"}, SB_ENUM(CUDNN_ATTR_OPERATION_NORM_FWD_YDESC)},
        {{"mean", SB_KEPT_DIMS}, SB_ENUM(CUDNN_ATTR_OPERATION_NORM_FWD_MEAN_DESC)},
        {{"rstd", SB_KEPT_DIMS}, SB_ENUM(CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC)},
    };
    sb_graph graph;
    sb_arg norm;
    if (!begin(&graph, script, problem, SB_ENUM(CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR),
               tensors, sizeof tensors / sizeof *tensors, &norm)) {
        return;
    }
    sb_arg eps = sb_graph_scalar(&graph, "eps", RANK, sb_param_named(problem, "eps")->real);
    SB_SET(graph.setup, norm, OPERATION_NORM_FWD_EPSILON_DESC, eps);
    SB_SET_VALUE(graph.setup, norm, OPERATION_NORM_FWD_MODE, NORM_MODE, mode);
    SB_SET_VALUE(graph.setup, norm, OPERATION_NORM_FWD_PHASE, NORM_FWD_PHASE,
                 SB_ENUM(CUDNN_NORM_FWD_TRAINING));
    sb_graph_add(&graph, norm);
    sb_graph_finish(&graph, NULL, plan);
    sb_provide(problem, plan, "mean");
    sb_provide(problem, plan, "rstd");
}

void sb_cudnn_norm_backward(sb_script *script, const sb_problem *problem, sb_arg mode,
                            sb_plan *plan) {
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
    sb_graph graph;
    sb_arg norm;
    if (!begin(&graph, script, problem, SB_ENUM(CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR),
               tensors, sizeof tensors / sizeof *tensors, &norm)) {
        return;
    }
    SB_SET_VALUE(graph.setup, norm, OPERATION_NORM_BWD_MODE, NORM_MODE, mode);
    sb_graph_add(&graph, norm);
    sb_graph_finish(&graph, NULL, plan);
}
