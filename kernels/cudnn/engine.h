/* Chooses an engine for an operation graph and builds its execution plan. */
#ifndef SB_CUDNN_ENGINE_H
#define SB_CUDNN_ENGINE_H

#include "kernels/cudnn/graph.h"

typedef struct {
    sb_script *script; /* builds the plan; its base builds the graph */
    sb_arg plan;
    sb_arg workspace_bytes;
    sb_engine engine;
    uint32_t notes; /* bit n: the engine has the numerical note n */
} sb_built;

/* Builds `graph`, the descriptor that `setup` ends with, on `engine` or the heuristics' choice. On
 * SB_OK the caller owns a reference to built->script.
 *
 * Building can mean compiling, for tenths of a second, so plans are kept, by the full text of the
 * calls that describe their graph. cuDNN's own kernel cache is not used: it serves one shape with
 * the kernel compiled for another, which would make a result depend on the jobs before it. */
sb_status sb_build_plan(sb_script *setup, sb_arg graph, const sb_engine *engine, sb_built *built,
                        sb_message *why);

#endif
