/* The descriptors, one family a file. Each file has the same parts in the same order: tensors and
 * parameters, shape rule, definition with its error sizes, descriptors. */
#ifndef SB_REFERENCE_OPS_H
#define SB_REFERENCE_OPS_H

#include "reference/op.h"

extern const sb_op sb_softmax_op, sb_softmax_backward_op;
extern const sb_op sb_log_softmax_op, sb_log_softmax_backward_op;
extern const sb_op sb_cross_entropy_op, sb_cross_entropy_backward_op;
extern const sb_op sb_reduce_op;
extern const sb_op sb_attention_op, sb_attention_backward_op;
extern const sb_op sb_max_pool_op, sb_max_pool_backward_op;
extern const sb_op sb_avg_pool_op, sb_avg_pool_backward_op;
extern const sb_op sb_matmul_op;
extern const sb_op sb_conv_op, sb_conv_backward_data_op, sb_conv_backward_filter_op;
extern const sb_op sb_dropout_op, sb_dropout_backward_op;
extern const sb_op sb_rms_norm_op, sb_rms_norm_backward_op;
extern const sb_op sb_batch_norm_op, sb_batch_norm_backward_op;
extern const sb_op sb_adaptive_max_pool_op, sb_adaptive_max_pool_backward_op;
extern const sb_op sb_adaptive_avg_pool_op, sb_adaptive_avg_pool_backward_op;
extern const sb_op sb_index_add_op, sb_index_add_backward_op;
extern const sb_op sb_layer_norm_op, sb_layer_norm_backward_op;
extern const sb_op sb_fused_norm_op, sb_fused_norm_backward_op;

#endif
