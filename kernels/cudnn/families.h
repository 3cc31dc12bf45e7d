/* Each op's translation into cuDNN calls. */
#ifndef SB_CUDNN_FAMILIES_H
#define SB_CUDNN_FAMILIES_H

#include "kernels/cudnn/graph.h"
#include "kernels/cudnn/image.h"

/* Adds a problem's calls to an empty script, or declines through it, and amends the plan's promises
 * and note. No tensor is empty. `mode` is the cuDNN enum that the variant stands for, if any. */
typedef void sb_translator(sb_script *script, const sb_problem *problem, sb_arg mode,
                           sb_plan *plan);

sb_translator sb_cudnn_softmax, sb_cudnn_softmax_backward;
sb_translator sb_cudnn_reduce;
sb_translator sb_cudnn_pool, sb_cudnn_pool_backward;
sb_translator sb_cudnn_dropout, sb_cudnn_dropout_backward;
sb_translator sb_cudnn_conv;
sb_translator sb_cudnn_batch_norm, sb_cudnn_batch_norm_backward;

/* The same for the graph API: describes the problem in an empty graph. */
typedef void sb_graph_translator(sb_graph *graph, const sb_problem *problem, sb_arg mode,
                                 sb_plan *plan);

sb_graph_translator sb_cudnn_pool_graph;
sb_graph_translator sb_cudnn_conv_graph;
sb_graph_translator sb_cudnn_matmul;
sb_graph_translator sb_cudnn_norm, sb_cudnn_norm_backward;
sb_graph_translator sb_cudnn_batch_norm_graph, sb_cudnn_batch_norm_backward_graph;
sb_graph_translator sb_cudnn_attention, sb_cudnn_attention_backward;

/* Whether a pool's pads differ between the sides, counting ceil mode's overhang. */
bool sb_has_unequal_pads(const sb_problem *problem);

/* A mode of attention's gradient, for which cuDNN has no enum. */
enum { SB_DETERMINISTIC = 1 };

/* Goes on to a phase that launches work, and points the handle at the caller's stream. */
static inline void sb_begin(sb_script *script, sb_phase phase) {
    script->phase = phase;
    SB_CALL(script, cudnnSetStream, SB_HANDLE, SB_STREAM);
}

#endif
