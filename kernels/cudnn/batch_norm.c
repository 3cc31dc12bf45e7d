/* batch_norm, by the legacy calls or as the graph API's norm operation. */
#include "kernels/cudnn/families.h"

enum { MAX_RANK = 5, ALIGNMENT = 16 };

static double real(const sb_problem *problem, const char *name) {
    return sb_param_named(problem, name)->real;
}

static bool is_training(const sb_problem *problem) {
    return sb_param_named(problem, "training")->ints[0];
}

/* False if the problem was declined. */
static bool accepts(sb_script *script, const sb_problem *problem) {
    if (problem->dtype == SB_F16 || problem->dtype == SB_BF16) {
        SB_DECLINE(script, "with 16-bit data, cuDNN's batch norm needs its weight, bias and "
                           "statistics in f32");
    }
    if (problem->tensors[0].rank > MAX_RANK) {
        SB_DECLINE(script, "cuDNN's batch norm takes at most %d dims", MAX_RANK);
    }
    if (sb_tensor_named(problem, "dy") && !is_training(problem)) {
        SB_DECLINE(script, "cuDNN has no gradient for batch norm in inference");
    }
    for (int t = 0; t < problem->tensor_count; t++) {
        const sb_tensor *tensor = &problem->tensors[t];
        if (tensor->rank == 1 && tensor->role != SB_SAVED && !sb_is_packed(tensor)) {
            SB_DECLINE(script, "cuDNN's batch norm needs %s to be packed", tensor->name);
        }
    }
    return script->status == SB_OK;
}

/* A tensor in x's shape, or one with a value for each channel, in x's number of dims. */
static sb_view view_of(const sb_problem *problem, const char *name) {
    static const int channels[] = {SB_NEW_DIM, 0, SB_NEW_DIM, SB_NEW_DIM, SB_NEW_DIM};
    const sb_tensor *x = &problem->tensors[0];
    sb_view view = sb_view_of(problem, name);
    if (view.rank == 1) {
        return sb_arrange(&view, channels, x->rank < 4 ? 4 : x->rank, sb_is_channels_last(x));
    }
    return sb_image(problem, name, sb_is_channels_last(x));
}

static sb_arg data(const sb_problem *problem, const char *name) {
    return sb_view_of(problem, name).data;
}

/* The legacy API. */

static sb_arg describe(sb_script *script, const sb_problem *problem, const char *name) {
    sb_view view = view_of(problem, name);
    if (sb_tensor_named(problem, "dy")) {
        sb_require_no_overlap(script, &view);
    }
    return sb_describe_view(script, &view);
}

static bool begin_legacy(sb_script *script, const sb_problem *problem, sb_arg mode, sb_plan *plan) {
    const sb_tensor *x = &problem->tensors[0];
    if (mode.integer == CUDNN_BATCHNORM_PER_ACTIVATION &&
        sb_element_count(x) != x->shape[0] * x->shape[1]) {
        SB_DECLINE(script, "CUDNN_BATCHNORM_PER_ACTIVATION keeps statistics for each pixel, so it "
                           "is batch norm only on one pixel");
    }
    if (!accepts(script, problem)) {
        return false;
    }
    sb_view view = view_of(problem, "x");
    sb_note_view(plan, mode.text, &view);
    return true;
}

/* Training updates the statistics in place, so the outputs start as copies of the old ones. */
static void start_statistic(sb_script *script, const sb_problem *problem, const char *from,
                            const char *to, sb_plan *plan) {
    int64_t bytes = problem->tensors[0].shape[1] * (problem->dtype == SB_F64 ? 8 : 4);
    SB_CALL(script, cudaMemcpyAsync, data(problem, to), data(problem, from), SB_INT(bytes),
            SB_ENUM(cudaMemcpyDeviceToDevice), SB_STREAM);
    sb_provide(problem, plan, to);
}

void sb_cudnn_batch_norm(sb_script *script, const sb_problem *problem, sb_arg mode, sb_plan *plan) {
    if (!begin_legacy(script, problem, mode, plan)) {
        return;
    }
    sb_arg x = describe(script, problem, "x");
    sb_arg y = describe(script, problem, "y");
    sb_arg channels = describe(script, problem, "weight");
    sb_arg one = sb_scalar(script, problem->dtype, 1);
    sb_arg zero = sb_scalar(script, problem->dtype, 0);
    sb_begin(script, SB_RUN);
    if (!is_training(problem)) {
        SB_CALL(script, cudnnBatchNormalizationForwardInference, SB_HANDLE, mode, one, zero, x,
                data(problem, "x"), y, data(problem, "y"), channels, data(problem, "weight"),
                data(problem, "bias"), data(problem, "running_mean"), data(problem, "running_var"),
                SB_REAL(real(problem, "eps")));
        return;
    }
    start_statistic(script, problem, "running_mean", "new_mean", plan);
    start_statistic(script, problem, "running_var", "new_var", plan);
    SB_CALL(script, cudnnBatchNormalizationForwardTraining, SB_HANDLE, mode, one, zero, x,
            data(problem, "x"), y, data(problem, "y"), channels, data(problem, "weight"),
            data(problem, "bias"), SB_REAL(real(problem, "momentum")), data(problem, "new_mean"),
            data(problem, "new_var"), SB_REAL(real(problem, "eps")), SB_NULL, SB_NULL);
}

/* The batch's mean and rstd, which a gradient needs and the op does not save. */
typedef struct {
    sb_arg mean, rstd;
} statistics;

static statistics reserve_statistics(sb_script *script, const sb_problem *problem) {
    sb_arg bytes = SB_INT(problem->tensors[0].shape[1] * (problem->dtype == SB_F64 ? 8 : 4));
    statistics room;
    room.mean = sb_reserve(script, bytes);
    room.rstd = sb_reserve(script, bytes);
    return room;
}

/* Runs the forward call for them, as a framework has. Its result goes to the workspace. */
static statistics add_forward(sb_script *script, const sb_problem *problem, sb_arg mode, sb_arg x,
                              sb_arg channels) {
    sb_view view = view_of(problem, "x");
    statistics saved = reserve_statistics(script, problem);
    sb_arg y = sb_reserve(script, SB_INT(sb_view_span(&view) * (problem->dtype == SB_F64 ? 8 : 4)));
    sb_begin(script, SB_RUN);
    SB_CALL(script, cudnnBatchNormalizationForwardTraining, SB_HANDLE, mode,
            sb_scalar(script, problem->dtype, 1), sb_scalar(script, problem->dtype, 0), x,
            view.data, x, y, channels, data(problem, "weight"), data(problem, "bias"), SB_REAL(0),
            SB_NULL, SB_NULL, SB_REAL(real(problem, "eps")), saved.mean, saved.rstd);
    return saved;
}

void sb_cudnn_batch_norm_backward(sb_script *script, const sb_problem *problem, sb_arg mode,
                                  sb_plan *plan) {
    if (!begin_legacy(script, problem, mode, plan)) {
        return;
    }
    sb_arg x = describe(script, problem, "x");
    sb_arg dy = describe(script, problem, "dy");
    sb_arg dx = describe(script, problem, "dx");
    sb_arg channels = describe(script, problem, "weight");
    sb_arg one = sb_scalar(script, problem->dtype, 1);
    sb_arg zero = sb_scalar(script, problem->dtype, 0);
    statistics saved = add_forward(script, problem, mode, x, channels);
    SB_CALL(script, cudnnBatchNormalizationBackward, SB_HANDLE, mode, one, zero, one, zero, x,
            data(problem, "x"), dy, data(problem, "dy"), dx, data(problem, "dx"), channels,
            data(problem, "weight"), data(problem, "dweight"), data(problem, "dbias"),
            SB_REAL(real(problem, "eps")), saved.mean, saved.rstd);
}

/* The graph API. */

static bool accepts_as_graph(sb_script *script, const sb_problem *problem) {
    if (problem->dtype == SB_F64) {
        SB_DECLINE(script, "cuDNN's norm operation has no f64");
    }
    if (!is_training(problem)) {
        SB_DECLINE(script, "in inference, cuDNN's norm operation takes rstd and not the variance");
    }
    for (int t = 0; t < problem->tensor_count; t++) {
        const sb_tensor *tensor = &problem->tensors[t];
        if (tensor->role != SB_SAVED && tensor->alignment < ALIGNMENT) {
            SB_DECLINE(script, "cuDNN's norms need %d-byte alignment, and %s has %u", ALIGNMENT,
                       tensor->name, tensor->alignment);
        }
    }
    if (!accepts(script, problem)) {
        return false;
    }
    const sb_view x = view_of(problem, "x");
    for (int t = 1; t < problem->tensor_count; t++) {
        const sb_tensor *tensor = &problem->tensors[t];
        if (tensor->role != SB_SAVED && tensor->rank > 1) {
            const sb_view view = view_of(problem, tensor->name);
            sb_require_same_strides(script, "cuDNN's norm operation", &x, &view);
        }
    }
    return script->status == SB_OK;
}

#define BIND(graph, norm, ATTRIBUTE, problem, name)                                                \
    do {                                                                                           \
        sb_view view = view_of(problem, name);                                                     \
        SB_SET((graph)->setup, norm, OPERATION_NORM_##ATTRIBUTE, sb_graph_tensor(graph, &view));   \
    } while (0)

static statistics add_statistics(sb_graph *graph, const sb_problem *problem, statistics room) {
    sb_view shape = view_of(problem, "weight");
    statistics tensors;
    tensors.mean = sb_graph_inner(graph, "mean", SB_ENUM(CUDNN_DATA_FLOAT), &shape, &room.mean);
    tensors.rstd = sb_graph_inner(graph, "rstd", SB_ENUM(CUDNN_DATA_FLOAT), &shape, &room.rstd);
    return tensors;
}

void sb_cudnn_batch_norm_graph(sb_graph *graph, const sb_problem *problem, sb_arg mode,
                               sb_plan *plan) {
    if (!accepts_as_graph(graph->script, problem)) {
        return;
    }
    sb_script *setup = graph->setup;
    int rank = view_of(problem, "x").rank;
    sb_arg norm = SB_BACKEND(setup, OPERATION_NORM_FORWARD, "norm");
    SB_SET_VALUE(setup, norm, OPERATION_NORM_FWD_MODE, NORM_MODE, mode);
    SB_SET_VALUE(setup, norm, OPERATION_NORM_FWD_PHASE, NORM_FWD_PHASE,
                 SB_ENUM(CUDNN_NORM_FWD_TRAINING));
    BIND(graph, norm, FWD_XDESC, problem, "x");
    BIND(graph, norm, FWD_SCALE_DESC, problem, "weight");
    BIND(graph, norm, FWD_BIAS_DESC, problem, "bias");
    BIND(graph, norm, FWD_INPUT_RUNNING_MEAN_DESC, problem, "running_mean");
    BIND(graph, norm, FWD_INPUT_RUNNING_VAR_DESC, problem, "running_var");
    BIND(graph, norm, FWD_YDESC, problem, "y");
    BIND(graph, norm, FWD_OUTPUT_RUNNING_MEAN_DESC, problem, "new_mean");
    BIND(graph, norm, FWD_OUTPUT_RUNNING_VAR_DESC, problem, "new_var");
    statistics saved = add_statistics(graph, problem, reserve_statistics(graph->script, problem));
    SB_SET(setup, norm, OPERATION_NORM_FWD_MEAN_DESC, saved.mean);
    SB_SET(setup, norm, OPERATION_NORM_FWD_INV_VARIANCE_DESC, saved.rstd);
    SB_SET(setup, norm, OPERATION_NORM_FWD_EPSILON_DESC,
           sb_graph_scalar(graph, "eps", rank, real(problem, "eps")));
    SB_SET(setup, norm, OPERATION_NORM_FWD_EXP_AVG_FACTOR_DESC,
           sb_graph_scalar(graph, "momentum", rank, real(problem, "momentum")));
    sb_graph_add(graph, norm);
    graph->errata.operation = "Norm_Fwd";
    sb_provide(problem, plan, "new_mean");
    sb_provide(problem, plan, "new_var");
}

/* A legacy descriptor whose name is not that of the graph's for the same tensor. */
static sb_arg describe_as(sb_script *script, const sb_problem *problem, const char *name,
                          const char *alias) {
    sb_view view = view_of(problem, name);
    sb_require_no_overlap(script, &view);
    sb_tensor renamed = *view.tensor;
    renamed.name = alias;
    view.tensor = &renamed;
    return sb_describe_view(script, &view);
}

void sb_cudnn_batch_norm_backward_graph(sb_graph *graph, const sb_problem *problem, sb_arg mode,
                                        sb_plan *plan) {
    (void)plan;
    sb_script *script = graph->script;
    if (!accepts_as_graph(script, problem)) {
        return;
    }
    sb_script *setup = graph->setup;
    sb_arg norm = SB_BACKEND(setup, OPERATION_NORM_BACKWARD, "norm");
    SB_SET_VALUE(setup, norm, OPERATION_NORM_BWD_MODE, NORM_MODE, mode);
    BIND(graph, norm, BWD_XDESC, problem, "x");
    BIND(graph, norm, BWD_SCALE_DESC, problem, "weight");
    BIND(graph, norm, BWD_DYDESC, problem, "dy");
    BIND(graph, norm, BWD_DXDESC, problem, "dx");
    BIND(graph, norm, BWD_DSCALE_DESC, problem, "dweight");
    BIND(graph, norm, BWD_DBIAS_DESC, problem, "dbias");
    sb_arg x = describe_as(script, problem, "x", "forward_x");
    sb_arg channels = describe_as(script, problem, "weight", "forward_weight");
    statistics saved =
        add_statistics(graph, problem,
                       add_forward(script, problem, SB_ENUM(CUDNN_BATCHNORM_SPATIAL), x, channels));
    SB_SET(setup, norm, OPERATION_NORM_BWD_MEAN_DESC, saved.mean);
    SB_SET(setup, norm, OPERATION_NORM_BWD_INV_VARIANCE_DESC, saved.rstd);
    sb_graph_add(graph, norm);
    graph->errata.operation = "Norm_Bwd";
}
