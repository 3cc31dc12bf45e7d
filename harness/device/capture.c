#include "harness/device/capture.h"

#include <cuda.h>
#include <dlfcn.h>
#include <stdlib.h>

/* By the symbols that the driver exports. The last two need CUDA 12.3. */
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuStreamBeginCapture_v2)                                                                     \
    X(cuStreamEndCapture)                                                                          \
    X(cuGraphGetNodes)                                                                             \
    X(cuGraphNodeGetType)                                                                          \
    X(cuGraphKernelNodeGetParams_v2)                                                               \
    X(cuGraphChildGraphNodeGetGraph)                                                               \
    X(cuGraphDestroy)                                                                              \
    X(cuGraphInstantiateWithFlags)                                                                 \
    X(cuGraphExecUpdate_v2)                                                                        \
    X(cuGraphExecDestroy)                                                                          \
    X(cuFuncGetName)                                                                               \
    X(cuKernelGetName)

#define MEMBER(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses)
typedef struct {
    DRIVER_FUNCTIONS(MEMBER)
} driver;

/* NULL if the library lacks one. */
static const driver *find_functions(void *library) {
    static void *searched;
    static driver d;
    static bool found;
    if (library != searched) {
        searched = library;
        found = library != NULL;
#define FIND(name) found = found && (d.name = dlsym(library, #name)) != NULL;
        DRIVER_FUNCTIONS(FIND)
    }
    return found ? &d : NULL;
}

/* The C++ runtime's. It gives NULL for what is not a mangled name. */
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
char *__cxa_demangle(const char *name, char *buffer, size_t *length, int *status);

static bool name_kernel(const driver *d, CUgraphNode node, const sb_capture_request *request) {
    CUDA_KERNEL_NODE_PARAMS_v2 params = {0};
    if (d->cuGraphKernelNodeGetParams_v2(node, &params) != CUDA_SUCCESS) {
        return false;
    }
    const char *name = NULL;
    bool named = params.func != NULL && d->cuFuncGetName(&name, params.func) == CUDA_SUCCESS;
    /* A launch may be given a CUkernel in the place of a CUfunction. */
    CUkernel kernel = params.kern != NULL ? params.kern : (CUkernel)params.func;
    named = named || (kernel != NULL && d->cuKernelGetName(&name, kernel) == CUDA_SUCCESS);
    if (!named || name == NULL) {
        return false;
    }
    /* A mangled name in an anonymous namespace changes with every build. */
    int status;
    char *plain = strncmp(name, "_Z", 2) == 0 ? __cxa_demangle(name, NULL, NULL, &status) : NULL;
    request->launched(request->context, plain ? plain : name);
    free(plain);
    return true;
}

static bool name_kernels(const driver *d, CUgraph graph, const sb_capture_request *request) {
    size_t count = 0;
    if (d->cuGraphGetNodes(graph, NULL, &count) != CUDA_SUCCESS) {
        return false;
    }
    CUgraphNode *nodes = calloc(count + 1, sizeof(CUgraphNode));
    bool ok =
        nodes != NULL && (count == 0 || d->cuGraphGetNodes(graph, nodes, &count) == CUDA_SUCCESS);
    for (size_t i = 0; ok && i < count; i++) {
        CUgraphNodeType type;
        CUgraph child;
        ok = d->cuGraphNodeGetType(nodes[i], &type) == CUDA_SUCCESS;
        if (ok && type == CU_GRAPH_NODE_TYPE_KERNEL) {
            ok = name_kernel(d, nodes[i], request);
        } else if (ok && type == CU_GRAPH_NODE_TYPE_GRAPH) {
            ok = d->cuGraphChildGraphNodeGetGraph(nodes[i], &child) == CUDA_SUCCESS &&
                 name_kernels(d, child, request);
        }
    }
    free(nodes);
    return ok;
}

/* Updating a graph of the same form takes a fraction of the time of making one. */
static bool keep(const driver *d, CUgraph graph, CUgraphExec *kept) {
    CUgraphExecUpdateResultInfo ignored;
    if (*kept != NULL) {
        if (d->cuGraphExecUpdate_v2(*kept, graph, &ignored) == CUDA_SUCCESS) {
            return true;
        }
        d->cuGraphExecDestroy(*kept);
    }
    bool made = d->cuGraphInstantiateWithFlags(kept, graph, 0) == CUDA_SUCCESS;
    *kept = made ? *kept : NULL;
    return made;
}

/* Names the work's kernels if `kept` is NULL. */
static sb_captured capture(const driver *d, void *stream, const sb_capture_request *request,
                           CUgraphExec *kept) {
    /* The relaxed mode lets a library allocate and load code while it launches. */
    if (d == NULL ||
        d->cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_RELAXED) != CUDA_SUCCESS) {
        return SB_NOT_CAPTURED;
    }
    bool launched = request->launch(request->context);
    CUgraph graph = NULL;
    bool ended = d->cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS && graph != NULL;
    sb_captured result = SB_CAPTURE_BROKE;
    if (launched && ended) {
        bool used = kept != NULL ? keep(d, graph, kept) : name_kernels(d, graph, request);
        result = used ? SB_CAPTURED : SB_NOT_CAPTURED;
    }
    if (ended) {
        d->cuGraphDestroy(graph);
    }
    return result;
}

sb_captured sb_capture(void *library, void *stream, const sb_capture_request *request) {
    return capture(find_functions(library), stream, request, NULL);
}

sb_captured sb_record(void *library, void *stream, const sb_capture_request *request,
                      void **recording) {
    CUgraphExec kept = *recording;
    sb_captured result = capture(find_functions(library), stream, request, &kept);
    *recording = kept;
    return result;
}
