/* cuDNN's graph API, through scripts. A translator describes tensors and operations in a graph's
 * `setup` script, and sb_graph_finish turns them into an execution plan and its run:
 *
 *     sb_graph graph;
 *     if (sb_graph_begin(&graph, script)) {
 *         sb_arg operation = SB_BACKEND(graph.setup, OPERATION_MATMUL, "matmul");
 *         SB_SET(graph.setup, operation, OPERATION_MATMUL_ADESC, sb_graph_tensor(&graph, &a));
 *         ...
 *         sb_graph_add(&graph, operation);
 *         sb_graph_finish(&graph, NULL, plan);
 *     }
 */
#ifndef SB_CUDNN_GRAPH_H
#define SB_CUDNN_GRAPH_H

#include "kernels/cudnn/view.h"

enum { SB_MAX_BINDINGS = 24, SB_MAX_OPERATIONS = 32 };

typedef struct {
    sb_script *script; /* the plan's: gets the run, and any failure */
    sb_script *setup;  /* the graph's descriptors; shared by plans with equal graphs */
    int binding_count;
    sb_arg ids[SB_MAX_BINDINGS];
    sb_arg addresses[SB_MAX_BINDINGS];
    int operation_count;
    sb_arg operations[SB_MAX_OPERATIONS];
} sb_graph;

/* An engine and its settings. */
typedef struct {
    int64_t index;
    int knob_count;
    struct {
        cudnnBackendKnobType_t type;
        int64_t value;
    } knobs[CUDNN_KNOB_TYPE_COUNTS];
} sb_engine;

/* False if the script has failed. Otherwise sb_graph_finish must follow. */
bool sb_graph_begin(sb_graph *graph, sb_script *script);

/* A descriptor for a tensor in device memory. */
sb_arg sb_graph_tensor(sb_graph *graph, const sb_view *view);

/* A descriptor for a float that is passed at each run, so that its value costs no new plan. */
sb_arg sb_graph_scalar(sb_graph *graph, const char *name, int rank, double value);

/* Finalizes an operation and adds it. */
void sb_graph_add(sb_graph *graph, sb_arg operation);

/* Builds the graph on `engine`, or if that is NULL on the heuristics' first choice that builds.
 * Adds the run to the script, and sets the plan's promises and note from the engine's notes. */
void sb_graph_finish(sb_graph *graph, const sb_engine *engine, sb_plan *plan);

/* Backend descriptors. These macros take cuDNN's names without their common beginnings. */

sb_arg sb_backend_descriptor(sb_script *script, sb_arg type, const char *name);
#define SB_BACKEND(script, TYPE, name)                                                             \
    sb_backend_descriptor(script, SB_ENUM(CUDNN_BACKEND_##TYPE##_DESCRIPTOR), name)

/* Sets an attribute to `count` values of a type such as INT64. */
void sb_set_attribute(sb_script *script, sb_arg descriptor, sb_arg attribute, sb_arg type,
                      const sb_arg *values, int count);
#define SB_SET_LIST(script, descriptor, ATTRIBUTE, TYPE, values, count)                            \
    sb_set_attribute(script, descriptor, SB_ENUM(CUDNN_ATTR_##ATTRIBUTE),                          \
                     SB_ENUM(CUDNN_TYPE_##TYPE), values, count)
#define SB_SET_VALUE(script, descriptor, ATTRIBUTE, TYPE, value)                                   \
    SB_SET_LIST(script, descriptor, ATTRIBUTE, TYPE, (sb_arg[]){value}, 1)
/* Sets an attribute to another descriptor. */
#define SB_SET(script, descriptor, ATTRIBUTE, other)                                               \
    SB_SET_VALUE(script, descriptor, ATTRIBUTE, BACKEND_DESCRIPTOR, other)

#endif
