/* Reads graphs as they are instantiated, and keeps up with changes to them. */
#include "watch/cuda/graph.h"
#include "watch/cuda/calls.h"
#include "watch/cuda/gate.h"

#include <search.h>

typedef struct {
    CUgraphNode handle;
    const kernel_name *name;
    const origin *from;
} captured_node;

static void *graphs, *captured_nodes, *origins;

/* Both kinds of item begin with a handle. */
static int compare_handles(const void *a, const void *b) {
    return memcmp(a, b, sizeof(void *));
}

static void *find(void *const *table, const void *handle) {
    void **found = tfind(&handle, table, compare_handles);
    return found != NULL ? *found : NULL;
}

static void *find_or_add(void **table, const void *handle, size_t size) {
    void *item = find(table, handle);
    if (item == NULL) {
        item = memcpy(zeroed(1, size), &handle, sizeof handle);
        tsearch(item, table, compare_handles);
    }
    return item;
}

graph *graph_of(CUgraphExec handle) {
    return find(&graphs, handle);
}

static int compare_origins(const void *a, const void *b) {
    return memcmp(a, b, offsetof(origin, frame_count));
}

void graph_note_origin(CUgraphNode handle, const kernel_name *name, origin from) {
    origin **known = tfind(&from, &origins, compare_origins);
    if (known == NULL) {
        known =
            tsearch(memcpy(zeroed(1, sizeof from), &from, sizeof from), &origins, compare_origins);
    }
    captured_node *captured = find_or_add(&captured_nodes, handle, sizeof *captured);
    *captured = (captured_node){handle, name, known != NULL ? *known : NULL};
}

static void read_attributes(node *n) {
    static const CUlaunchAttributeID ids[] = {CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
                                              CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
    for (size_t i = 0; i < COUNT(ids); i++) {
        CUlaunchAttribute attribute = {ids[i]};
        /* Each of these begins with a number that is 0 if it is not set. */
        if (driver.cuGraphKernelNodeGetAttribute(n->handle, ids[i], &attribute.value) ==
                CUDA_SUCCESS &&
            attribute.value.cooperative != 0) {
            launch_add_attribute(&n->launch, attribute);
        }
    }
}

/* The node keeps its attributes, and where it was captured. */
static void set_kernel(node *n, const CUDA_KERNEL_NODE_PARAMS *p) {
    const gpu *g = gpu_current();
    n->unknown = g == NULL;
    if (n->unknown) {
        return;
    }
    CUfunction function = p->func != NULL ? p->func : (CUfunction)p->kern;
    const kernel *k = kernel_of(g, function, NULL);
    launch old = n->launch, *l = &n->launch;
    *l = (launch){{function,
                   k->name,
                   old.key.site,
                   {p->gridDimX, p->gridDimY, p->gridDimZ},
                   {p->blockDimX, p->blockDimY, p->blockDimZ},
                   p->sharedMemBytes},
                  .attribute_count = old.attribute_count,
                  .captured = old.captured};
    memcpy(l->attributes, old.attributes, sizeof l->attributes);
    launch_copy_arguments(l, k, p->kernelParams, p->extra);
    launch_free(&old);
    n->distinct = NULL;
}

static CUresult read_kernel(node *n) {
    CUDA_KERNEL_NODE_PARAMS p = {0};
    CUresult result = driver.cuGraphKernelNodeGetParams(n->handle, &p);
    if (result == CUDA_SUCCESS) {
        read_attributes(n);
        set_kernel(n, &p);
        /* A handle may have been another node's before. */
        const captured_node *captured = find(&captured_nodes, n->handle);
        if (captured != NULL && captured->from != NULL && captured->name == n->launch.key.name) {
            n->launch.captured = captured->from;
            n->launch.key.site = captured->from->site;
        }
    }
    return result;
}

static bool read_nodes(CUgraph from, node_list *nodes);

static CUresult read_contents(node *n) {
    CUgraph child;
    CUDA_MEM_ALLOC_NODE_PARAMS allocation = {0};
    CUdeviceptr freed = 0;
    CUresult result;
    switch (n->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        return read_kernel(n);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        return driver.cuGraphMemcpyNodeGetParams(n->handle, &n->copy);
    case CU_GRAPH_NODE_TYPE_MEMSET:
        return driver.cuGraphMemsetNodeGetParams(n->handle, &n->fill);
    case CU_GRAPH_NODE_TYPE_GRAPH:
        result = driver.cuGraphChildGraphNodeGetGraph(n->handle, &child);
        n->unknown = result != CUDA_SUCCESS || !read_nodes(child, &n->children);
        return result;
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
        result = driver.cuGraphMemAllocNodeGetParams(n->handle, &allocation);
        n->memory = (block){allocation.dptr, allocation.bytesize, MEMORY_DEVICE, NULL,
                            allocation.poolProps.location.id};
        return result;
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
        result = driver.cuGraphMemFreeNodeGetParams(n->handle, &freed);
        n->memory.start = freed;
        return result;
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
        return CUDA_ERROR_NOT_SUPPORTED;
    default:
        return CUDA_SUCCESS;
    }
}

/* A node while the graph is being put in order. */
typedef struct {
    CUgraphNode handle;
    size_t index, waits_for;
    LIST(size_t) followers;
} vertex;

static bool read_edges(CUgraph from, vertex *sorted, size_t count) {
    size_t edges = 0;
    bool read = driver.cuGraphGetEdges(from, NULL, NULL, NULL, &edges) == CUDA_SUCCESS;
    CUgraphNode *ends = zeroed(2 * edges, sizeof(CUgraphNode));
    CUgraphEdgeData *data = zeroed(edges, sizeof *data);
    read = read && (edges == 0 ||
                    driver.cuGraphGetEdges(from, ends, ends + edges, data, &edges) == CUDA_SUCCESS);
    for (size_t i = 0; i < edges && read; i++) {
        vertex *first = bsearch(&ends[i], sorted, count, sizeof *sorted, compare_handles);
        vertex *second = bsearch(&ends[edges + i], sorted, count, sizeof *sorted, compare_handles);
        read = first != NULL && second != NULL;
        if (read) {
            APPEND(first->followers, second - sorted);
            second->waits_for++;
        }
    }
    free(ends);
    free(data);
    return read;
}

/* Nodes stay in the driver's order, except that one waits for those that it depends on. */
static void read_in_order(const CUgraphNode *handles, vertex *sorted, size_t count,
                          node_list *nodes) {
    for (size_t i = 0; i < count; i++) {
        LIST(vertex *) ready = {0};
        vertex *next = bsearch(&handles[i], sorted, count, sizeof *sorted, compare_handles);
        if (next != NULL && next->waits_for == 0) {
            APPEND(ready, next);
        }
        while (ready.count > 0) {
            const vertex *v = ready.items[--ready.count];
            node n = {v->handle};
            n.unknown |= driver.cuGraphNodeGetType(n.handle, &n.type) != CUDA_SUCCESS;
            bool read = !n.unknown && read_contents(&n) == CUDA_SUCCESS;
            n.unknown |= !read;
            APPEND(*nodes, n);
            for (size_t f = 0; f < v->followers.count; f++) {
                vertex *follower = &sorted[v->followers.items[f]];
                if (--follower->waits_for == 0 && follower->index < i) {
                    APPEND(ready, follower);
                }
            }
        }
        CLEAR(ready);
    }
}

static bool read_nodes(CUgraph from, node_list *nodes) {
    size_t count = 0;
    bool read = driver.cuGraphGetNodes(from, NULL, &count) == CUDA_SUCCESS;
    CUgraphNode *handles = zeroed(count, sizeof(CUgraphNode));
    vertex *sorted = zeroed(count, sizeof *sorted);
    read = read && (count == 0 || driver.cuGraphGetNodes(from, handles, &count) == CUDA_SUCCESS);
    for (size_t i = 0; i < count; i++) {
        sorted[i] = (vertex){handles[i], i};
    }
    qsort(sorted, count, sizeof *sorted, compare_handles);
    read = read && read_edges(from, sorted, count);
    if (read) {
        read_in_order(handles, sorted, count, nodes);
    }
    for (size_t i = 0; i < count; i++) {
        CLEAR(sorted[i].followers);
    }
    free(handles);
    free(sorted);
    return read && nodes->count == count;
}

static void free_nodes(node_list *nodes) {
    for (size_t i = 0; i < nodes->count; i++) {
        launch_free(&nodes->items[i].launch);
        free_nodes(&nodes->items[i].children);
    }
    CLEAR(*nodes);
}

/* Later changes still name the nodes of the graph that was instantiated. */
static void replace_nodes(node_list *nodes, CUgraph from) {
    node_list fresh = {0};
    if (!read_nodes(from, &fresh)) {
        APPEND(fresh, (node){.type = CU_GRAPH_NODE_TYPE_EMPTY, .unknown = true});
    }
    for (size_t i = 0; i < fresh.count && fresh.count == nodes->count; i++) {
        fresh.items[i].handle = nodes->items[i].handle;
        fresh.items[i].disabled = nodes->items[i].disabled;
    }
    free_nodes(nodes);
    *nodes = fresh;
}

void graph_steps(node_list *nodes, step_list *steps) {
    for (size_t i = 0; i < nodes->count; i++) {
        if (!nodes->items[i].disabled) {
            APPEND(*steps, &nodes->items[i]);
            graph_steps(&nodes->items[i].children, steps);
        }
    }
}

/* Every call that this serves begins with the executable graph to make, and its source. */
static void after_instantiate(const call *c) {
    const cuGraphInstantiateWithFlags_params *p = c->parameters;
    graph *made = find_or_add(&graphs, *p->phGraphExec, sizeof *made);
    free_nodes(&made->nodes);
    *made = (graph){*p->phGraphExec};
    replace_nodes(&made->nodes, p->hGraph);
}

static void before_destroy(const call *c) {
    graph *ended = graph_of(((const cuGraphExecDestroy_params *)c->parameters)->hGraphExec);
    if (ended != NULL) {
        tdelete(ended, &graphs, compare_handles);
        free_nodes(&ended->nodes);
        free(ended);
    }
}

static void after_update(const call *c) {
    const cuGraphExecUpdate_v2_params *p = c->parameters;
    graph *changed = graph_of(p->hGraphExec);
    if (changed != NULL) {
        replace_nodes(&changed->nodes, p->hGraph);
    }
}

static node *find_node(node_list *nodes, CUgraphNode handle) {
    node *found = NULL;
    for (size_t i = 0; i < nodes->count && found == NULL; i++) {
        found = nodes->items[i].handle == handle ? &nodes->items[i]
                                                 : find_node(&nodes->items[i].children, handle);
    }
    return found;
}

/* Every call that changes a node begins with the executable graph and the node. */
static node *changed_node(const call *c) {
    const cuGraphNodeSetEnabled_params *p = c->parameters;
    graph *changed = graph_of(p->hGraphExec);
    node *found = changed != NULL ? find_node(&changed->nodes, p->hNode) : NULL;
    if (changed != NULL && found == NULL) {
        APPEND(changed->nodes, (node){p->hNode, .type = CU_GRAPH_NODE_TYPE_EMPTY, .unknown = true});
    }
    return found;
}

static void after_set_kernel(const call *c) {
    node *n = changed_node(c);
    if (n != NULL) {
        set_kernel(n,
                   ((const cuGraphExecKernelNodeSetParams_v2_params *)c->parameters)->nodeParams);
    }
}

static void after_set_copy(const call *c) {
    node *n = changed_node(c);
    if (n != NULL) {
        n->copy = *((const cuGraphExecMemcpyNodeSetParams_params *)c->parameters)->copyParams;
    }
}

static void after_set_fill(const call *c) {
    node *n = changed_node(c);
    if (n != NULL) {
        n->fill = *((const cuGraphExecMemsetNodeSetParams_params *)c->parameters)->memsetParams;
    }
}

static void after_set_child(const call *c) {
    node *n = changed_node(c);
    if (n != NULL) {
        replace_nodes(
            &n->children,
            ((const cuGraphExecChildGraphNodeSetParams_params *)c->parameters)->childGraph);
    }
}

static void after_set_enabled(const call *c) {
    node *n = changed_node(c);
    if (n != NULL) {
        n->disabled = !((const cuGraphNodeSetEnabled_params *)c->parameters)->isEnabled;
    }
}

static void after_set_any(const call *c) {
    const CUgraphNodeParams *p =
        ((const cuGraphExecNodeSetParams_params *)c->parameters)->nodeParams;
    node *n = changed_node(c);
    if (n != NULL && p->type == CU_GRAPH_NODE_TYPE_KERNEL) {
        CUDA_KERNEL_NODE_PARAMS same;
        memcpy(&same, &p->kernel, sizeof same);
        set_kernel(n, &same);
    } else if (n != NULL && p->type == CU_GRAPH_NODE_TYPE_MEMCPY) {
        n->copy = p->memcpy.copyParams;
    } else if (n != NULL && p->type == CU_GRAPH_NODE_TYPE_MEMSET) {
        memcpy(&n->fill, &p->memset, sizeof n->fill);
    } else if (n != NULL && p->type == CU_GRAPH_NODE_TYPE_GRAPH) {
        replace_nodes(&n->children, p->graph.graph);
    }
}

static void after_old_change(const call *c) {
    node *n = changed_node(c);
    if (n != NULL) {
        n->unknown = true;
    }
}

static void after_begin_capture(const call *c) {
    (void)c;
    open_captures++;
}

/* A capture that has gone wrong ends too. */
static void after_end_capture(const call *c) {
    if (open_captures > 0 && c->result != CUDA_ERROR_ILLEGAL_STATE &&
        c->result != CUDA_ERROR_STREAM_CAPTURE_UNMATCHED) {
        open_captures--;
    }
}

const handler graph_handlers[] = {
    {CALL(cuGraphInstantiate), NULL, after_instantiate},
    {CALL(cuGraphInstantiate_v2), NULL, after_instantiate},
    {CALL(cuGraphInstantiateWithFlags), NULL, after_instantiate},
    {STREAM_CALL(cuGraphInstantiateWithParams), NULL, after_instantiate},
    {CALL(cuGraphExecDestroy), before_destroy},
    {CALL(cuGraphExecUpdate), NULL, after_update},
    {CALL(cuGraphExecUpdate_v2), NULL, after_update},
    {CALL(cuGraphExecKernelNodeSetParams), NULL, after_old_change},
    {CALL(cuGraphExecKernelNodeSetParams_v2), NULL, after_set_kernel},
    {CALL(cuGraphExecMemcpyNodeSetParams), NULL, after_set_copy},
    {CALL(cuGraphExecMemsetNodeSetParams), NULL, after_set_fill},
    {CALL(cuGraphExecChildGraphNodeSetParams), NULL, after_set_child},
    {CALL(cuGraphExecNodeSetParams), NULL, after_set_any},
    {CALL(cuGraphNodeSetEnabled), NULL, after_set_enabled},
    {STREAM_CALL(cuStreamBeginCapture), NULL, after_begin_capture},
    {STREAM_CALL(cuStreamBeginCapture_v2), NULL, after_begin_capture},
    {STREAM_CALL(cuStreamBeginCaptureToGraph), NULL, after_begin_capture},
    {STREAM_CALL(cuStreamEndCapture), NULL, after_end_capture, true},
    {0},
};
