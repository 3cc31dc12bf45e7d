#include "kernels/cudnn/nodes.h"

/* For the output `y_desc`, the descriptor `y_SUFFIX_desc`. */
static sb_arg part(sb_graph *graph, sb_arg type, sb_arg output, const char *suffix) {
    const char *own = output.variable->name;
    const char *end = strrchr(own, '_');
    char name[sizeof output.variable->name];
    snprintf(name, sizeof name, "%.*s_%s", end ? (int)(end - own) : 0, own, suffix);
    return sb_backend_descriptor(graph->setup, type, name);
}
#define PART(graph, TYPE, output, suffix)                                                          \
    part(graph, SB_ENUM(CUDNN_BACKEND_##TYPE##_DESCRIPTOR), output, suffix)

void sb_add_pointwise(sb_graph *graph, sb_arg mode, sb_arg arithmetic, sb_pointwise_inputs in,
                      sb_arg y) {
    sb_script *setup = graph->setup;
    sb_arg how = PART(graph, POINTWISE, y, "how");
    SB_SET_VALUE(setup, how, POINTWISE_MODE, POINTWISE_MODE, mode);
    SB_SET_VALUE(setup, how, POINTWISE_MATH_PREC, DATA_TYPE, arithmetic);
    if (in.axis) {
        SB_SET_VALUE(setup, how, POINTWISE_AXIS, INT64, SB_INT(in.axis));
    }
    SB_CALL(setup, cudnnBackendFinalize, how);
    sb_arg operation = PART(graph, OPERATION_POINTWISE, y, "op");
    SB_SET(setup, operation, OPERATION_POINTWISE_PW_DESCRIPTOR, how);
    SB_SET(setup, operation, OPERATION_POINTWISE_XDESC, in.x);
    if (in.b.variable) {
        SB_SET(setup, operation, OPERATION_POINTWISE_BDESC, in.b);
    }
    if (in.test.variable) {
        SB_SET(setup, operation, OPERATION_POINTWISE_TDESC, in.test);
    }
    SB_SET(setup, operation, OPERATION_POINTWISE_YDESC, y);
    sb_graph_add(graph, operation);
}

void sb_add_reduction(sb_graph *graph, sb_arg reduction, sb_arg arithmetic, sb_arg x, sb_arg y) {
    sb_script *setup = graph->setup;
    sb_arg how = PART(graph, REDUCTION, y, "how");
    SB_SET_VALUE(setup, how, REDUCTION_OPERATOR, REDUCTION_OPERATOR_TYPE, reduction);
    SB_SET_VALUE(setup, how, REDUCTION_COMP_TYPE, DATA_TYPE, arithmetic);
    SB_CALL(setup, cudnnBackendFinalize, how);
    sb_arg operation = PART(graph, OPERATION_REDUCTION, y, "op");
    SB_SET(setup, operation, OPERATION_REDUCTION_DESC, how);
    SB_SET(setup, operation, OPERATION_REDUCTION_XDESC, x);
    SB_SET(setup, operation, OPERATION_REDUCTION_YDESC, y);
    sb_graph_add(graph, operation);
}

void sb_add_matmul(sb_graph *graph, sb_arg arithmetic, sb_arg a, sb_arg b, sb_arg c,
                   sb_true_sizes sizes) {
    sb_script *setup = graph->setup;
    sb_arg how = PART(graph, MATMUL, c, "how");
    SB_SET_VALUE(setup, how, MATMUL_COMP_TYPE, DATA_TYPE, arithmetic);
    SB_CALL(setup, cudnnBackendFinalize, how);
    sb_arg operation = PART(graph, OPERATION_MATMUL, c, "op");
    SB_SET(setup, operation, OPERATION_MATMUL_DESC, how);
    SB_SET(setup, operation, OPERATION_MATMUL_ADESC, a);
    SB_SET(setup, operation, OPERATION_MATMUL_BDESC, b);
    SB_SET(setup, operation, OPERATION_MATMUL_CDESC, c);
    if (sizes.m.variable) {
        SB_SET(setup, operation, OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, sizes.m);
    }
    if (sizes.n.variable) {
        SB_SET(setup, operation, OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, sizes.n);
    }
    if (sizes.k.variable) {
        SB_SET(setup, operation, OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, sizes.k);
    }
    sb_graph_add(graph, operation);
}

void sb_add_reshape(sb_graph *graph, sb_arg x, sb_arg y) {
    sb_arg operation = PART(graph, OPERATION_RESHAPE, y, "op");
    SB_SET(graph->setup, operation, OPERATION_RESHAPE_XDESC, x);
    SB_SET(graph->setup, operation, OPERATION_RESHAPE_YDESC, y);
    sb_graph_add(graph, operation);
}
