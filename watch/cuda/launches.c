/* Every way in which a program launches kernels. */
#include "watch/cuda/allocations.h"
#include "watch/cuda/calls.h"
#include "watch/cuda/gate.h"
#include "watch/cuda/graph.h"
#include "watch/cuda/ops.h"
#include "watch/cuda/pageable.h"

/* The launch that this thread is in. */
static _Thread_local struct {
    launch launch;
    CUstream captured_on;
    bool captured;
    distinct *distinct;
    graph *graph;
    graph_plan plan;
    gpu *gpu;
    occasion due;
    bool examining;
    double start;
    examination examination;
} current;

/* Gets the context to ourselves, with all of its work ended. */
static skip_reason take_gpu(gpu *g) {
    if (!gate_close(g->patience)) {
        return SKIP_BUSY;
    }
    if (open_captures > 0) {
        return SKIP_CAPTURING;
    }
    return current.due != OCCASION_FIRST && gpu_is_timing(g) ? SKIP_BUSY : gpu_settle(g);
}

static void leave(void) {
    if (current.examination.shot.gpu != NULL) {
        examine_end(&current.examination);
    }
    if (current.start > 0) {
        schedule_spend(now() - current.start, current.due);
    }
    gate_open();
    pageable_forget();
    launch_free(&current.launch);
    graph_plan_free(&current.plan);
    memset(&current, 0, sizeof current);
}

static void skip_kernel(skip_reason reason) {
    if (current.due) {
        distinct_skipped(current.distinct, reason);
    }
    /* A collective may get its buffers' addresses from a queue in memory. */
    bool communicates = current.launch.key.name->communicates;
    follow_lose(current.gpu, communicates ? NULL : &current.launch.pointers);
    leave();
}

static void before_kernel(const call *c, CUstream stream, void **parameters, void **extra) {
    launch *l = &current.launch;
    l->key.name = kernel_named(c->symbol);
    l->key.site = op.site;
    l->op_call = op.call;
    if (op.paused || l->key.name->ours || l->key.name->delays) {
        return;
    }
    op_launched(l->key.name);
    current.captured = is_captured(stream, c->per_thread, NULL);
    current.captured_on = stream;
    gpu *g = current.gpu = gpu_current();
    if (current.captured) {
        return;
    }
    distinct *d = current.distinct = distinct_of(&l->key);
    d->history.instances++;
    current.due = examine_occasion(d, &d->history);
    if (!current.due && !follow_any()) {
        return;
    }
    if (g == NULL) {
        skip_kernel(SKIP_OTHER_DEVICE);
        return;
    }
    const kernel *k = kernel_of(g, l->key.function, l->key.name);
    launch_copy_arguments(l, k, parameters, extra);
    if (!current.due && !follow_wants(g, &l->pointers)) {
        return;
    }
    current.start = now();
    skip_reason reason = d->history.barred ? SKIP_WAITS : examine_obstacle(g, k, l);
    reason = reason != REPLAYABLE ? reason : take_gpu(g);
    if (reason == REPLAYABLE) {
        /* Another thread may have unloaded a module while we waited for it. */
        k = kernel_of(g, l->key.function, l->key.name);
        reason = examine_before(&current.examination, g, &l->pointers, k->may_print, !k->checked);
    }
    current.examining = reason == REPLAYABLE;
    if (!current.examining) {
        skip_kernel(reason);
    }
}

static void after_kernel(const call *c) {
    launch *l = &current.launch;
    if (l->key.name != NULL && l->key.name->delays && open_captures == 0) {
        gpu_note_timing(gpu_current());
    }
    CUgraphNode added = NULL;
    if (current.captured && c->result == CUDA_SUCCESS &&
        is_captured(current.captured_on, c->per_thread, &added) && added != NULL) {
        graph_note_origin(added, l->key.name, origin_here(l->key.site));
    }
    if (current.examining && c->result != CUDA_SUCCESS) {
        distinct_refused(current.distinct);
    } else if (current.examining) {
        skip_reason reason = examine_after(&current.examination);
        if (reason == REPLAYABLE) {
            kernel_of(current.gpu, l->key.function, l->key.name)->checked = true;
            op.examined = true;
            reason = examine_launch(&current.examination, l, current.distinct, current.due, NULL);
        }
        if (reason != REPLAYABLE) {
            current.due = current.due != OCCASION_NONE ? current.due : OCCASION_DOUBT;
            skip_kernel(reason);
        }
    }
    leave();
}

#define KEY_OF(handle, p)                                                                          \
    (launch_key) {                                                                                 \
        handle, .grid = {(p)->gridDimX, (p)->gridDimY, (p)->gridDimZ},                             \
                .block = {(p)->blockDimX, (p)->blockDimY, (p)->blockDimZ},                         \
                .shared_bytes = (p)->sharedMemBytes                                                \
    }

static void before_plain(const call *c) {
    const cuLaunchKernel_params *p = c->parameters;
    current.launch.key = KEY_OF(p->f, p);
    before_kernel(c, p->hStream, p->kernelParams, p->extra);
}

static void before_configured(const call *c) {
    const cuLaunchKernelEx_params *p = c->parameters;
    current.launch.key = KEY_OF(p->f, p->config);
    for (unsigned i = 0; i < p->config->numAttrs; i++) {
        launch_add_attribute(&current.launch, p->config->attrs[i]);
    }
    before_kernel(c, p->config->hStream, p->kernelParams, p->extra);
}

static void before_cooperative(const call *c) {
    const cuLaunchCooperativeKernel_params *p = c->parameters;
    current.launch.key = KEY_OF(p->f, p);
    launch_add_attribute(&current.launch, (CUlaunchAttribute){CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
                                                              .value.cooperative = 1});
    before_kernel(c, p->hStream, p->kernelParams, NULL);
}

static void before_deprecated(const call *c) {
    distinct_skipped(distinct_of(&(launch_key){.name = kernel_named(c->symbol)}), SKIP_OLD_LAUNCH);
    follow_lose(gpu_current(), NULL);
}

/* ---- Graphs ---- */

static void skip_graph(skip_reason reason) {
    graph *launched = current.graph;
    note_failure(&launched->history, reason);
    for (size_t i = 0; i < current.plan.steps.count; i++) {
        const node *n = current.plan.steps.items[i];
        /* The same launch may be replayable outside this graph, so it is not barred. */
        if (n->distinct != NULL) {
            distinct_report_skip(n->distinct, reason);
        }
        if (n->unknown && !launched->doubted) {
            launched->doubted = true;
            record_gap("a CUDA graph had a conditional node, or another that could not be read");
        }
    }
    follow_lose(current.gpu, reason == SKIP_GRAPH_NODE ? NULL : &current.plan.pointers);
}

static void before_graph(const call *c) {
    const cuGraphLaunch_params *p = c->parameters;
    if (is_captured(p->hStream, c->per_thread, NULL)) {
        return;
    }
    graph *launched = graph_of(p->hGraph);
    gpu *g = current.gpu = gpu_current();
    if (launched == NULL || g == NULL) {
        record_gap("a CUDA graph was launched that could not be read");
        return;
    }
    current.graph = launched;
    current.plan = graph_plan_of(g, launched);
    history *h = &launched->history;
    h->instances++;
    current.due = op.paused ? OCCASION_NONE : graph_occasion(launched, &current.plan);
    if (!current.due && !follow_wants(g, &current.plan.pointers)) {
        return;
    }
    current.start = now();
    skip_reason reason = current.plan.obstacle;
    reason = reason == REPLAYABLE && h->barred ? SKIP_WAITS : reason;
    reason = reason != REPLAYABLE ? reason : take_gpu(g);
    if (reason == REPLAYABLE) {
        graph_plan_free(&current.plan);
        current.plan = graph_plan_of(g, launched);
        reason = examine_before(&current.examination, g, &current.plan.pointers,
                                current.plan.may_print, current.due == OCCASION_FIRST);
    }
    current.examining = reason == REPLAYABLE;
    if (!current.examining) {
        skip_graph(reason);
        gate_open();
    }
}

/* What a graph allocates and does not free stays for the launches after it. */
static void note_graph_memory(void) {
    for (size_t i = 0; i < current.plan.steps.count; i++) {
        const node *n = current.plan.steps.items[i];
        if (n->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
            allocation_made(n->memory);
        } else if (n->type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
            allocation_freed(n->memory.start);
        }
    }
}

static void after_graph(const call *c) {
    if (current.examining && c->result == CUDA_SUCCESS) {
        skip_reason reason = examine_after(&current.examination);
        if (reason == REPLAYABLE) {
            /* The nodes that are examined account for their own time. */
            double before = schedule_spent();
            reason = graph_walk(&current.examination, current.graph, &current.plan);
            current.start += schedule_spent() - before;
        }
        if (reason != REPLAYABLE) {
            skip_graph(reason);
        }
    } else if (c->result == CUDA_SUCCESS) {
        note_graph_memory();
    }
    leave();
}

const handler launch_handlers[] = {
    {STREAM_CALL(cuLaunchKernel), before_plain, after_kernel, true},
    {STREAM_CALL(cuLaunchKernelEx), before_configured, after_kernel, true},
    {STREAM_CALL(cuLaunchCooperativeKernel), before_cooperative, after_kernel, true},
    {STREAM_CALL(cuGraphLaunch), before_graph, after_graph, true},
    {CALL(cuLaunchCooperativeKernelMultiDevice), before_deprecated},
    {CALL(cuLaunch), before_deprecated},
    {CALL(cuLaunchGrid), before_deprecated},
    {CALL(cuLaunchGridAsync), before_deprecated},
    {0},
};
