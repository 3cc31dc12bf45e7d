/* The mock driver's modules, streams and graphs. Work runs only when somebody asks or waits. */
#include "tests/replay/mock.h"
#include "watch/cuda/pages.h"

#include <unistd.h>

struct CUmod_st {
    uint32_t counter;
};

struct CUfunc_st {
    CUmodule module;
    const char *symbol;
    mock_code *code; /* NULL for the two kernels of pages.cu */
};

typedef struct CUgraphNode_st {
    CUgraphNodeType type;
    CUDA_KERNEL_NODE_PARAMS kernel;
    uint64_t arguments[3];
    void *parameters[3];
    CUDA_MEMSET_NODE_PARAMS fill;
    CUDA_MEMCPY3D copy;
    void (*host)(void);
    CUgraphNode source; /* in an executable graph */
    bool beside;        /* it does not hold up the next */
} work;

typedef LIST(work) work_list;

struct CUgraph_st {
    work_list nodes;
    bool unordered;
};

struct CUgraphExec_st {
    work_list nodes;
};

struct CUstream_st {
    work_list queue;
    CUgraph capture;
    CUgraphNode last;
};

static struct CUstream_st streams[64];
static size_t stream_count = 1;
static const char *printed;

static CUstream stream_of(CUstream stream) {
    return (uintptr_t)stream < 3 ? &streams[0] : stream;
}

static void run_page_kernel(const work *w, unsigned index) {
    if (strcmp(w->kernel.func->symbol, "sb_watch_move") == 0) {
        const move *m = (const move *)as_pointer(w->arguments[0]) + index;
        for (uint32_t offset = 0; offset < m->bytes; offset += 16) {
            move_chunk(m, offset);
        }
        return;
    }
    span page = ((const span *)as_pointer(w->arguments[0]))[index];
    uint32_t fill = first_word(page);
    tally sum = {0};
    for (uint32_t offset = 0; offset < page.bytes; offset += 16) {
        tally_chunk(&sum, page, offset, fill);
    }
    ((summary *)as_pointer(w->arguments[1]))[index] =
        (summary){sum.hash, fill, sum.others == 0, sum.nonzero};
}

static bool run(const work *w) {
    if (w->type == CU_GRAPH_NODE_TYPE_MEMSET) {
        for (size_t i = 0; i < w->fill.width; i++) {
            memcpy(as_pointer(w->fill.dst + i * w->fill.elementSize), &w->fill.value,
                   w->fill.elementSize);
        }
    } else if (w->type == CU_GRAPH_NODE_TYPE_MEMCPY) {
        memcpy(as_pointer(w->copy.dstDevice), as_pointer(w->copy.srcDevice), w->copy.WidthInBytes);
    } else if (w->type == CU_GRAPH_NODE_TYPE_HOST) {
        w->host();
    } else if (w->kernel.func->code != NULL) {
        return w->kernel.func->code(as_pointer(w->arguments[0]), as_pointer(w->arguments[1]),
                                    w->arguments[2]);
    }
    for (unsigned i = 0; i < w->kernel.gridDimX; i++) {
        run_page_kernel(w, i);
    }
    return true;
}

/* Runs all that can run, and says whether this stream, or else every stream, has ended. */
static CUresult progress(CUstream asked) {
    mock_lock();
    bool ended = true;
    for (CUstream s = streams; s < streams + stream_count; s++) {
        size_t left = 0;
        for (size_t i = 0; i < s->queue.count; i++) {
            if ((left > 0 && !s->queue.items[left - 1].beside) || !run(&s->queue.items[i])) {
                s->queue.items[left++] = s->queue.items[i];
            }
        }
        s->queue.count = left;
        ended &= left == 0 || (asked != NULL && asked != s);
    }
    mock_unlock();
    return ended ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

/* Asking about the whole context would break a real capture. */
static void check_no_capture(void) {
    for (size_t i = 0; i < stream_count; i++) {
        if (streams[i].capture != NULL) {
            abort();
        }
    }
}

static CUresult finish(CUstream stream) {
    for (int tries = 0; progress(stream) != CUDA_SUCCESS; tries++) {
        if (tries == 5000) {
            abort();
        }
        usleep(1000);
    }
    if (printed != NULL) {
        fputs(printed, stdout);
        printed = NULL;
    }
    return CUDA_SUCCESS;
}

void mock_print(const char *line) {
    printed = line;
}

CUresult cuCtxSynchronize(void) {
    check_no_capture();
    return finish(NULL);
}

CUresult cuCtxRecordEvent(CUcontext hCtx, CUevent hEvent) {
    check_no_capture();
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags) {
    *phEvent = (CUevent)streams;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent hEvent) {
    return progress(NULL);
}

CUresult cuStreamQuery(CUstream hStream) {
    return progress(stream_of(hStream));
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags) {
    mock_lock();
    *phStream = &streams[stream_count++];
    mock_unlock();
    return CUDA_SUCCESS;
}

static CUresult submit(CUstream stream, work w) {
    CUstream s = stream_of(stream);
    if (s->capture == NULL) {
        APPEND(s->queue, w);
    } else {
        s->last = &s->capture->nodes.items[s->capture->nodes.count++];
        *s->last = w;
    }
    return CUDA_SUCCESS;
}

/* ---- Modules and launches ---- */

CUmodule mock_module(const char *cubin) {
    static char image[1 << 16];
    FILE *file = cubin != NULL ? fopen(cubin, "rb") : NULL;
    if (file != NULL) {
        CUpti_ModuleResourceData module = {0, fread(image, 1, sizeof image, file), image};
        fclose(file);
        if (mock_callback != NULL) {
            mock_callback(NULL, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED,
                          &(CUpti_ResourceData){MOCK_CONTEXT, .resourceDescriptor = &module});
        }
    }
    return zeroed(1, sizeof(struct CUmod_st));
}

uint32_t *mock_counter(CUmodule module) {
    return &module->counter;
}

CUfunction mock_function(CUmodule module, const char *symbol, mock_code *code) {
    CUfunction f = zeroed(1, sizeof *f);
    *f = (struct CUfunc_st){module, symbol, code};
    return f;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    *module = mock_module(NULL);
    return memcmp(image, "\x50\xed\x55\xba", 4) == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) {
    *hfunc = mock_function(hmod, name, NULL);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal(CUdeviceptr *dptr, size_t *bytes, CUmodule hmod, const char *name) {
    *dptr = (CUdeviceptr)&hmod->counter;
    *bytes = sizeof hmod->counter;
    return strcmp(name, "counter") == 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncGetModule(CUmodule *hmod, CUfunction hfunc) {
    *hmod = hfunc->module;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetName(const char **name, CUfunction hfunc) {
    *name = hfunc->symbol;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetParamInfo(CUfunction func, size_t paramIndex, size_t *paramOffset,
                            size_t *paramSize) {
    *paramOffset = 8 * paramIndex;
    *paramSize = 8;
    return paramIndex < 3 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuFuncLoad(CUfunction function) {
    return CUDA_SUCCESS;
}

static work kernel_work(CUfunction f, unsigned blocks, unsigned threads, void **parameters,
                        void **extra) {
    work w = {CU_GRAPH_NODE_TYPE_KERNEL, {f, blocks, 1, 1, threads, 1, 1}};
    size_t count = f->code != NULL ? 3 : strcmp(f->symbol, "sb_watch_scan") == 0 ? 2 : 1;
    for (size_t i = 0; i < count; i++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a launch has one or the other */
        memcpy(&w.arguments[i], parameters != NULL ? parameters[i] : (char *)extra[1] + 8 * i, 8);
    }
    return w;
}

static CUresult launch(CUstream stream, work w) {
    return w.kernel.blockDimX > 1024 ? CUDA_ERROR_INVALID_VALUE : submit(stream, w);
}

CUresult cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned shared, CUstream stream,
                        void **parameters, void **extra) {
    TRACED_LAUNCH(cuLaunchKernel, f->symbol,
                  launch(stream, kernel_work(f, gx, bx, parameters, extra)), f, gx, gy, gz, bx, by,
                  bz, shared, stream, parameters, extra);
}

CUresult cuLaunchKernel_ptsz(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                             unsigned by, unsigned bz, unsigned shared, CUstream stream,
                             void **parameters, void **extra) {
    TRACED_LAUNCH(cuLaunchKernel_ptsz, f->symbol,
                  launch(stream, kernel_work(f, gx, bx, parameters, extra)), f, gx, gy, gz, bx, by,
                  bz, shared, stream, parameters, extra);
}

CUresult cuLaunchCooperativeKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                                   unsigned by, unsigned bz, unsigned shared, CUstream stream,
                                   void **parameters) {
    TRACED_LAUNCH(cuLaunchCooperativeKernel, f->symbol,
                  launch(stream, kernel_work(f, gx, bx, parameters, NULL)), f, gx, gy, gz, bx, by,
                  bz, shared, stream, parameters);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **parameters,
                          void **extra) {
    TRACED_LAUNCH(cuLaunchKernelEx, f->symbol,
                  launch(config->hStream,
                         kernel_work(f, config->gridDimX, config->blockDimX, parameters, extra)),
                  config, f, parameters, extra);
}

/* ---- Copies and fills, each of one row ---- */

static work copy_work(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
    return (work){CU_GRAPH_NODE_TYPE_MEMCPY, .copy = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                                                      .srcDevice = from,
                                                      .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                                                      .dstDevice = to,
                                                      .WidthInBytes = bytes,
                                                      .Height = 1,
                                                      .Depth = 1}};
}

static work fill_work(CUdeviceptr to, unsigned value, unsigned size, size_t count) {
    return (work){CU_GRAPH_NODE_TYPE_MEMSET, .fill = {to, 0, value, size, count, 1}};
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t bytes, CUstream stream) {
    TRACED(cuMemcpyAsync, submit(stream, copy_work(dst, src, bytes)), dst, src, bytes, stream);
}

CUresult cuMemcpyDtoH(void *dst, CUdeviceptr src, size_t bytes) {
    TRACED(cuMemcpyDtoH_v2,
           (submit(NULL, copy_work((CUdeviceptr)dst, src, bytes)), finish(streams)), dst, src,
           bytes);
}

CUresult cuMemcpy3DAsync(const CUDA_MEMCPY3D *copy, CUstream stream) {
    TRACED(cuMemcpy3DAsync_v2, submit(stream, (work){CU_GRAPH_NODE_TYPE_MEMCPY, .copy = *copy}),
           copy, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr dst, unsigned value, size_t count, CUstream stream) {
    TRACED(cuMemsetD32Async, submit(stream, fill_work(dst, value, 4, count)), dst, value, count,
           stream);
}

CUresult cuMemsetD2D32Async(CUdeviceptr dst, size_t pitch, unsigned value, size_t width,
                            size_t height, CUstream stream) {
    TRACED(cuMemsetD2D32Async, submit(stream, fill_work(dst, value, 4, width)), dst, pitch, value,
           width, height, stream);
}

/* ---- Graphs ---- */

static CUresult begin_capture(CUstream stream) {
    stream->capture = zeroed(1, sizeof(struct CUgraph_st));
    stream->capture->nodes.items = zeroed(16, sizeof(work));
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    TRACED(cuStreamBeginCapture_v2, begin_capture(stream), stream, mode);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    TRACED(cuStreamEndCapture, (*graph = stream->capture, stream->capture = NULL, 0), stream,
           graph);
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                CUgraph *graph, const CUgraphNode **nodes,
                                const CUgraphEdgeData **edges, size_t *count) {
    CUstream s = stream_of(stream);
    *status = s->capture != NULL ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    *nodes = &s->last;
    *count = s->last != NULL;
    return CUDA_SUCCESS;
}

void mock_capture_host_node(CUstream stream, void (*function)(void)) {
    submit(stream, (work){CU_GRAPH_NODE_TYPE_HOST, .host = function});
}

CUgraphNode mock_node(CUgraph graph, size_t index) {
    return &graph->nodes.items[index];
}

void mock_remove_edges(CUgraph graph) {
    graph->unordered = true;
}

/* The nodes come last first, so that only the edges give their order. */
CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    *count = graph->nodes.count;
    for (size_t i = 0; i < *count && nodes != NULL; i++) {
        nodes[i] = mock_node(graph, *count - 1 - i);
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphGetEdges(CUgraph graph, CUgraphNode *from, CUgraphNode *to, CUgraphEdgeData *data,
                         size_t *count) {
    *count = graph->unordered ? 0 : graph->nodes.count - 1;
    for (size_t i = 0; i < *count && from != NULL; i++) {
        from[i] = mock_node(graph, i);
        to[i] = mock_node(graph, i + 1);
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type) {
    *type = node->type;
    return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *parameters) {
    for (size_t i = 0; i < 3; i++) {
        node->parameters[i] = &node->arguments[i];
    }
    *parameters = node->kernel;
    parameters->kernelParams = node->parameters;
    return CUDA_SUCCESS;
}

CUresult cuGraphMemcpyNodeGetParams(CUgraphNode node, CUDA_MEMCPY3D *parameters) {
    *parameters = node->copy;
    return CUDA_SUCCESS;
}

CUresult cuGraphMemsetNodeGetParams(CUgraphNode node, CUDA_MEMSET_NODE_PARAMS *parameters) {
    *parameters = node->fill;
    return CUDA_SUCCESS;
}

static CUresult instantiate(CUgraphExec *made, CUgraph graph) {
    *made = zeroed(1, sizeof **made);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        work w = graph->nodes.items[i];
        w.source = mock_node(graph, i);
        w.beside = graph->unordered;
        APPEND((*made)->nodes, w);
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *made, CUgraph graph, unsigned long long flags) {
    TRACED(cuGraphInstantiateWithFlags, instantiate(made, graph), made, graph, flags);
}

static CUresult set_kernel(CUgraphExec graph, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *p) {
    for (size_t i = 0; i < graph->nodes.count; i++) {
        if (graph->nodes.items[i].source == node) {
            graph->nodes.items[i] = kernel_work(p->func, 1, 32, p->kernelParams, NULL);
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec graph, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *parameters) {
    TRACED(cuGraphExecKernelNodeSetParams_v2, set_kernel(graph, node, parameters), graph, node,
           parameters);
}

static CUresult launch_graph(CUgraphExec graph, CUstream stream) {
    for (size_t i = 0; i < graph->nodes.count; i++) {
        submit(stream, graph->nodes.items[i]);
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
    TRACED(cuGraphLaunch, launch_graph(graph, stream), graph, stream);
}
