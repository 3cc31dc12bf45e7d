/* The legacy API's calls. The log's names for arguments are not always the header's. */
#include "harness/import/call.h"

static void convert_softmax(sb_logged_call *call, const sb_field *from, const char *op) {
    bool backward = sb_op_named(op)->forward != NULL;
    bool log = strcmp(sb_need(call, from, "algorithm")->value, "CUDNN_SOFTMAX_LOG") == 0;
    sb_call_op(call, !log ? op : backward ? "log_softmax_backward" : "log_softmax");
    int rank = sb_take(call, backward ? "y" : "x", from, "srcDesc")->shape.count;
    if (backward) {
        sb_take(call, "dy", from, "srcDiffDesc");
        sb_take(call, "dx", from, "destDiffDesc");
    } else {
        sb_take(call, "y", from, "destDesc");
    }
    bool whole = strcmp(sb_need(call, from, "mode")->value, "CUDNN_SOFTMAX_MODE_INSTANCE") == 0;
    sb_call_dims(call, 1, whole ? rank : 2);
}

static void convert_dropout(sb_logged_call *call, const sb_field *from, const char *op) {
    sb_call_op(call, op);
    bool backward = call->spec.op->forward != NULL;
    sb_take(call, backward ? "dx" : "x", from, backward ? "dxdesc" : "xdesc");
    sb_take(call, backward ? "dy" : "y", from, backward ? "dydesc" : "ydesc");
    sb_call_param(call, "p")->real =
        sb_need_real(call, sb_need(call, from, "dropoutDesc"), "dropout");
}

/* The dims are those that y lacks. If it lacks none, any dim of size 1 will do. */
static void take_reduction(sb_logged_call *call, const sb_field *from, const char *kind) {
    const sb_ints *x = &sb_take(call, "x", from, "xDesc aDesc srcDesc")->shape;
    const sb_ints *y = &sb_take(call, "y", from, "yDesc destDesc")->shape;
    sb_ints dims = {0};
    for (int pass = 0; pass < 2 && dims.count == 0; pass++) {
        for (int d = 0; d < x->count; d++) {
            if (y->at[d] == 1 && (x->at[d] > 1 || pass == 1)) {
                dims.at[dims.count++] = d;
            }
        }
    }
    if (dims.count == 0) {
        sb_refuse_call(call, "a reduction over no dim");
    }
    sb_call_ints(call, "dims", dims);
    sb_call_param(call, "kind")->word = kind;
}

void sb_convert_reduce(sb_logged_call *call, const sb_field *from, const char *op) {
    static const char *const kinds[][2] = {{"CUDNN_REDUCE_TENSOR_ADD", "sum"},
                                           {"CUDNN_REDUCE_TENSOR_AVG", "mean"},
                                           {"CUDNN_REDUCE_TENSOR_MAX", "max"},
                                           {"CUDNN_REDUCE_TENSOR_MIN", "min"}};
    sb_call_op(call, op);
    const sb_field *reduction = sb_need(call, from, "reduceDesc");
    const char *name = sb_need(call, reduction, "op reduceOp")->value;
    if (strstr(sb_child_value(reduction, "indices"), "FLATTENED") != NULL) {
        sb_leave_out(call, "a reduction's indices");
    }
    for (size_t i = 0; i < SB_COUNT(kinds); i++) {
        if (strcmp(name, kinds[i][0]) == 0) {
            take_reduction(call, from, kinds[i][1]);
            return;
        }
    }
    sb_refuse_call(call, "no op for %.40s", name);
}

static void convert_bias_gradient(sb_logged_call *call, const sb_field *from, const char *op) {
    sb_call_op(call, op);
    take_reduction(call, from, "sum");
}

static void convert_batch_norm(sb_logged_call *call, const sb_field *from, const char *op) {
    sb_call_op(call, op);
    bool backward = call->spec.op->forward != NULL;
    sb_take(call, "x", from, "xDesc");
    sb_take(call, "weight", from,
            "bnScaleBiasMeanVarDesc dBnScaleBiasDesc normScaleBiasDesc dNormScaleBiasDesc");
    sb_take(call, backward ? "dy" : "y", from, backward ? "dyDesc" : "yDesc");
    if (backward) {
        sb_take(call, "dx", from, "dxDesc");
    } else if (sb_child(from, "estimatedMean") != NULL) {
        sb_call_int(call, "training", 0);
    } else {
        sb_call_param(call, "momentum")->real =
            sb_need_real(call, from, "exponentialAverageFactor");
    }
    sb_call_param(call, "eps")->real = sb_need_real(call, from, "epsilon");
    if (strstr(sb_child_value(from, "bnOps normOps"), "ACTIVATION") != NULL) {
        sb_leave_out(call, "a fused activation");
    }
}

const sb_conversion *sb_legacy_conversion(const char *function) {
    static const sb_conversion table[] = {
        {"cudnnConvolutionForward", sb_convert_conv, "conv"},
        {"cudnnConvolutionBiasActivationForward", sb_convert_conv, "conv"},
        {"cudnnConvolutionBackwardData", sb_convert_conv, "conv_backward_data"},
        {"cudnnConvolutionBackwardFilter", sb_convert_conv, "conv_backward_filter"},
        {"cudnnConvolutionBackwardBias", convert_bias_gradient, "reduce"},
        {"cudnnPoolingForward", sb_convert_pooling, "max_pool"},
        {"cudnnPoolingBackward", sb_convert_pooling, "max_pool_backward"},
        {"cudnnSoftmaxForward", convert_softmax, "softmax"},
        {"cudnnSoftmaxBackward", convert_softmax, "softmax_backward"},
        {"cudnnReduceTensor", sb_convert_reduce, "reduce"},
        {"cudnnDropoutForward", convert_dropout, "dropout"},
        {"cudnnDropoutBackward", convert_dropout, "dropout_backward"},
        {"cudnnBatchNormalizationForwardInference", convert_batch_norm, "batch_norm"},
        {"cudnnBatchNormalizationForwardTraining", convert_batch_norm, "batch_norm"},
        {"cudnnBatchNormalizationForwardTrainingEx", convert_batch_norm, "batch_norm"},
        {"cudnnBatchNormalizationBackward", convert_batch_norm, "batch_norm_backward"},
        {"cudnnBatchNormalizationBackwardEx", convert_batch_norm, "batch_norm_backward"},
        {"cudnnNormalizationForwardInference", convert_batch_norm, "batch_norm"},
        {"cudnnNormalizationForwardTraining", convert_batch_norm, "batch_norm"},
        {"cudnnNormalizationBackward", convert_batch_norm, "batch_norm_backward"},
    };
    for (size_t i = 0; i < SB_COUNT(table); i++) {
        if (strcmp(function, table[i].name) == 0) {
            return &table[i];
        }
    }
    return NULL;
}
