/* Operations for graphs. Each takes its tensors' descriptors, computes in `arithmetic`, a cuDNN
 * data type, and names its own descriptors after its output. */
#ifndef SB_CUDNN_NODES_H
#define SB_CUDNN_NODES_H

#include "kernels/cudnn/graph.h"

/* The inputs of a pointwise operation; only `x` is always needed. */
typedef struct {
    sb_arg x, b;
    sb_arg test; /* BINARY_SELECT takes x where this holds, and b elsewhere */
    int axis;    /* for GEN_INDEX; never 0 */
} sb_pointwise_inputs;

void sb_add_pointwise(sb_graph *graph, sb_arg mode, sb_arg arithmetic, sb_pointwise_inputs in,
                      sb_arg y);

/* Reduces the dims in which y has size 1. */
void sb_add_reduction(sb_graph *graph, sb_arg reduction, sb_arg arithmetic, sb_arg x, sb_arg y);

/* Tensors that hold each batch entry's true sizes, for a product of padded matrices. */
typedef struct {
    sb_arg m, n, k;
} sb_true_sizes;

void sb_add_matmul(sb_graph *graph, sb_arg arithmetic, sb_arg a, sb_arg b, sb_arg c,
                   sb_true_sizes sizes);

/* y is x's memory, under y's sizes and strides. */
void sb_add_reshape(sb_graph *graph, sb_arg x, sb_arg y);

#endif
