/* Our copy of an executable graph. The program may destroy the graph that it was made from. */
#ifndef SB_WATCH_GRAPH_H
#define SB_WATCH_GRAPH_H

#include "watch/cuda/examine.h"

typedef struct node node;
/* In an order that respects the edges. */
typedef LIST(node) node_list;

struct node {
    CUgraphNode handle;
    CUgraphNodeType type;
    bool disabled;
    bool unknown; /* we cannot tell what it does */
    launch launch;
    distinct *distinct;
    CUDA_MEMCPY3D copy;
    CUDA_MEMSET_NODE_PARAMS fill;
    block memory; /* that it allocates or frees */
    node_list children;
};

typedef struct {
    CUgraphExec handle;
    node_list nodes;
    history history;
    bool doubted; /* a gap has been recorded for it */
} graph;

/* NULL if we did not see it made. */
graph *graph_of(CUgraphExec handle);
/* Notes where a kernel's node was captured. */
void graph_note_origin(CUgraphNode handle, const kernel_name *name, origin from);

typedef LIST(node *) step_list;
/* The enabled nodes, with those of child graphs in their places. */
void graph_steps(node_list *nodes, step_list *steps);

/* What the launch of a graph needs from examine_before. */
typedef struct {
    step_list steps;
    address_list pointers;
    skip_reason obstacle;
    bool may_print;
} graph_plan;

graph_plan graph_plan_of(const gpu *g, graph *launched);
/* The strongest reason to replay any of its kernels, at the launch that has just been counted. */
occasion graph_occasion(const graph *launched, const graph_plan *plan);
void graph_plan_free(graph_plan *plan);
/* After examine_after: runs the nodes one by one from the saved memory and examines them, and then
 * puts back the outcome of the program's own launch. */
skip_reason graph_walk(examination *e, graph *launched, const graph_plan *plan);

#endif
