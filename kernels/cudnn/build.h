/* Builds a graph's execution plan, on the engine that a variant's name stands for. */
#ifndef SB_CUDNN_BUILD_H
#define SB_CUDNN_BUILD_H

#include "kernels/cudnn/heuristics.h"

typedef struct {
    sb_script *script; /* builds the plan; its base builds the graph */
    sb_arg plan;
    sb_arg workspace_bytes;
    sb_engine engine;
    sb_notes notes;
    double skipped; /* for a variant such as `engine5`, the settings that get none; else -1 */
} sb_built;

/* `engine5_k2=1` is exactly that; `engine5` is the first setting of that engine's survey; any other
 * variant is the heuristics' first choice that suits the problem and builds. On SB_OK the caller
 * owns a reference to built->script.
 *
 * Building can mean compiling, for a second or so, so plans are kept, by the full text of the
 * calls that describe their graph. cuDNN's own kernel cache is not used: it serves one shape with
 * the kernel compiled for another, which would make a result depend on the jobs before it. */
sb_status sb_build_plan(const sb_described *graph, const sb_problem *problem, const char *variant,
                        sb_built *built, sb_message *why);

#endif
