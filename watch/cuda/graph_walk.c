/* Examines a graph's kernels by running its nodes one at a time. */
#include "watch/cuda/graph.h"
#include "watch/cuda/transfer.h"

static skip_reason plan_kernel(const gpu *g, node *n, graph_plan *plan) {
    const launch *l = &n->launch;
    if (l->key.name->ours) {
        return REPLAYABLE;
    }
    if (n->distinct == NULL) {
        n->distinct = distinct_of(&l->key);
    }
    const kernel *k = kernel_of(g, l->key.function, l->key.name);
    plan->may_print |= k->may_print;

    for (size_t i = 0; i < l->pointers.count; i++) {
        APPEND(plan->pointers, l->pointers.items[i]);
    }
    return examine_obstacle(g, k, l);
}

static skip_reason plan_node(const gpu *g, node *n, graph_plan *plan) {
    if (n->unknown) {
        return SKIP_GRAPH_NODE;
    }
    switch (n->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        return plan_kernel(g, n, plan);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        APPEND(plan->pointers, transfer_of_copy(&n->copy).from.address);
        APPEND(plan->pointers, transfer_of_copy(&n->copy).to.address);
        return n->copy.dstMemoryType == CU_MEMORYTYPE_ARRAY ? SKIP_GRAPH_NODE : REPLAYABLE;
    case CU_GRAPH_NODE_TYPE_MEMSET:
        APPEND(plan->pointers, n->fill.dst);
        return REPLAYABLE;
    case CU_GRAPH_NODE_TYPE_GRAPH:
    case CU_GRAPH_NODE_TYPE_EMPTY:
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
        return REPLAYABLE;
    default:
        return SKIP_GRAPH_NODE;
    }
}

graph_plan graph_plan_of(const gpu *g, graph *launched) {
    graph_plan plan = {0};
    graph_steps(&launched->nodes, &plan.steps);
    for (size_t i = 0; i < plan.steps.count; i++) {
        skip_reason reason = plan_node(g, plan.steps.items[i], &plan);
        plan.obstacle = plan.obstacle != REPLAYABLE ? plan.obstacle : reason;
    }
    return plan;
}

occasion graph_occasion(const graph *launched, const graph_plan *plan) {
    occasion found = OCCASION_NONE;
    for (size_t i = 0; i < plan->steps.count; i++) {
        distinct *d = plan->steps.items[i]->distinct;
        occasion why = d != NULL ? examine_occasion(d, &launched->history) : OCCASION_NONE;
        /* A graph that has failed too often is tried only when a later launch would be. */
        if (why == OCCASION_FIRST && !is_owed(&launched->history)) {
            why = is_later_due(&launched->history) ? OCCASION_LATER : OCCASION_NONE;
        }
        found = found == OCCASION_FIRST || why == OCCASION_FIRST ? OCCASION_FIRST
                                                                 : greatest(found, why);
    }
    return found;
}

void graph_plan_free(graph_plan *plan) {
    CLEAR(plan->steps);
    CLEAR(plan->pointers);
}

static bool start_fill(const gpu *g, const CUDA_MEMSET_NODE_PARAMS *f) {
    size_t height = greatest(f->height, 1), width = f->width * f->elementSize;
    size_t pitch = height > 1 ? f->pitch : width;
    transfer_follow(&(transfer){{0}, {f->dst, pitch}, width, height, 1});
    CUresult result =
        f->elementSize == 1
            ? driver.cuMemsetD2D8Async(f->dst, pitch, f->value, f->width, height, g->stream)
        : f->elementSize == 2
            ? driver.cuMemsetD2D16Async(f->dst, pitch, f->value, f->width, height, g->stream)
            : driver.cuMemsetD2D32Async(f->dst, pitch, f->value, f->width, height, g->stream);
    return result == CUDA_SUCCESS;
}

/* A copy to memory that is not in the map could not be undone, and no kernel reads it. */
static bool start_copy(const gpu *g, const CUDA_MEMCPY3D *copy) {
    transfer t = transfer_of_copy(copy);
    transfer_follow(&t);
    return memory_at(t.to.address) == NULL ||
           driver.cuMemcpy3DAsync(copy, g->stream) == CUDA_SUCCESS;
}

static skip_reason run_node(examination *e, const graph *launched, const node *n) {
    gpu *g = e->shot.gpu;
    replay r = {&e->shot, &n->launch, launched->handle};
    if (n->type == CU_GRAPH_NODE_TYPE_KERNEL) {
        replay_wait(&r, launch_start(g, &n->launch));
    } else if (n->type == CU_GRAPH_NODE_TYPE_MEMCPY) {
        replay_wait(&r, start_copy(g, &n->copy));
    } else if (n->type == CU_GRAPH_NODE_TYPE_MEMSET) {
        replay_wait(&r, start_fill(g, &n->fill));
    }
    return r.failure;
}

static skip_reason step(examination *e, const graph *launched, const node *n, uint64_t walk) {
    distinct *d = n->distinct;
    if (d == NULL) {
        return run_node(e, launched, n);
    }
    /* A graph may hold the same launch for each of a model's layers, and one is enough. */
    occasion due = examine_occasion(d, &launched->history);
    due = due == OCCASION_LATER && d->walk == walk ? OCCASION_NONE : due;
    d->walk = due != OCCASION_NONE ? walk : d->walk;
    d->history.instances = greatest(d->history.instances, launched->history.instances);
    if (!due && !follow_wants(e->shot.gpu, &n->launch.pointers)) {
        return run_node(e, launched, n);
    }
    e->start = now();
    skip_reason reason = examine_save(&e->shot);
    reason = reason != REPLAYABLE ? reason : run_node(e, launched, n);
    reason = reason != REPLAYABLE ? reason : snapshot_save_outcome(&e->shot);
    reason =
        reason != REPLAYABLE ? reason : examine_launch(e, &n->launch, d, due, launched->handle);
    schedule_spend(now() - e->start, due);
    return reason;
}

/* If no kernel accounts for a different result, the graph's branches may race with each other. */
static void check_result(const snapshot *shot, graph *launched, const graph_plan *plan) {
    for (size_t i = 0; i < plan->steps.count; i++) {
        const distinct *d = plan->steps.items[i]->distinct;
        if (d != NULL && d->sites.count > 0) {
            return;
        }
    }
    for (size_t i = 0; i < shot->all.count && !launched->doubted; i++) {
        const page *p = shot->all.items[i];
        if (p->now.hash != page_after_graph(p)->hash && !host_can_reach(p->block)) {
            launched->doubted = true;
            record_gap("a CUDA graph's result differed from that of its nodes run in order, though "
                       "no kernel of it was seen to vary");
        }
    }
}

skip_reason graph_walk(examination *e, graph *launched, const graph_plan *plan) {
    static uint64_t walks;
    walks++;
    gpu *g = e->shot.gpu;
    snapshot_enter_graph(&e->shot);
    skip_reason reason = REPLAYABLE;
    for (size_t i = 0; i < plan->steps.count && reason == REPLAYABLE; i++) {
        reason = step(e, launched, plan->steps.items[i], walks);
    }
    pages_scan(g, &e->shot.all);
    if (reason == REPLAYABLE) {
        follow_refresh(g);
        follow_rebase(g);
        check_result(&e->shot, launched, plan);
    } else {
        follow_lose(g, NULL);
    }
    snapshot_leave_graph(&e->shot);
    return reason;
}
