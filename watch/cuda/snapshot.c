#include "watch/cuda/snapshot.h"

#include <unistd.h>

enum { SMALL_HOST_BLOCK = 1 << 20 };

static page_list *list_for(snapshot *shot, const block *b, bool thorough) {
    const gpu *g = shot->gpu;
    bool local = b->device == g->device && (b->context == NULL || b->context == g->context);
    switch (b->kind) {
    case MEMORY_DEVICE:
        return local ? &shot->all : NULL;
    case MEMORY_MANAGED:
        return local || b->named ? &shot->all : NULL;
    case MEMORY_HOST:
        /* Other threads fill pinned buffers at any time, and we must not undo their writes. */
        if (b->named) {
            return &shot->all;
        }
        return thorough || b->bytes <= SMALL_HOST_BLOCK ? &shot->guarded : NULL;
    case MEMORY_EXPORTED:
        return local ? &shot->guarded : NULL;
    default:
        return NULL;
    }
}

void snapshot_open(snapshot *shot, gpu *g, bool thorough) {
    *shot = (snapshot){.gpu = g};
    for (size_t i = 0; i < blocks.count; i++) {
        block *b = blocks.items[i];
        page_list *list = list_for(shot, b, thorough);
        if (list != NULL) {
            memory_set_owner(b, g);
            for (size_t p = 0; p < page_count(b); p++) {
                APPEND(*list, &b->pages[p]);
            }
        }
    }
    pages_scan(g, &shot->guarded);
}

static void clear_near(snapshot *shot) {
    for (size_t i = 0; i < shot->near.count; i++) {
        page *p = shot->near.items[i];
        p->near = p->noisy = false;
        contents_drop(shot->gpu, &p->outcome);
    }
    shot->near.count = 0;
}

void snapshot_close(snapshot *shot) {
    clear_near(shot);
    CLEAR(shot->all);
    CLEAR(shot->guarded);
    CLEAR(shot->near);
    CLEAR(shot->kept);
}

/* Returns whether any page differs from its last scan. */
static bool rescan(gpu *g, const page_list *pages) {
    bool changed = false;
    for (size_t first = 0; first < pages->count; first += SCAN_BATCH) {
        size_t count = least(SCAN_BATCH, pages->count - first);
        for (size_t i = 0; i < count; i++) {
            g->spans[i] = pages->items[first + i]->span;
        }
        gpu_scan(g, count);
        for (size_t i = 0; i < count && !g->failed; i++) {
            changed |= pages->items[first + i]->now.hash != g->summaries[i].hash;
            pages->items[first + i]->now = g->summaries[i];
        }
    }
    return changed;
}

void pages_scan(gpu *g, const page_list *pages) {
    rescan(g, pages);
}

static bool holds(const page *p, const contents *c) {
    return c->valid && c->hash == p->now.hash;
}

static bool copy_out(gpu *g, const page *p, contents *to) {
    source from = {p->now.uniform ? 0 : slot_take(g), p->now.fill};
    if (!p->now.uniform) {
        if (from.address == 0) {
            return false;
        }
        gpu_move(g, (move){from.address, p->span.bytes, MOVE_COPY, {p->span.address}});
    }
    *to = (contents){true, p->now.hash, from};
    return true;
}

static void copy_in(gpu *g, page *p, const contents *c) {
    if (c->valid && !holds(p, c)) {
        gpu_move(g, (move){p->span.address, p->span.bytes, MOVE_COPY, c->from});
        p->now.hash = c->hash;
    }
}

/* Within a graph, the first contents that a page loses are those that it must end with. */
static void replace_saved(snapshot *shot, page *p, contents next) {
    if (shot->in_graph && !p->kept.valid) {
        p->kept = p->saved;
        APPEND(shot->kept, p);
    } else {
        contents_drop(shot->gpu, &p->saved);
    }
    p->saved = next;
}

bool snapshot_save(snapshot *shot) {
    bool room = true;
    for (size_t i = 0; i < shot->all.count && room; i++) {
        page *p = shot->all.items[i];
        if (!holds(p, &p->saved)) {
            replace_saved(shot, p, (contents){0});
            room = copy_out(shot->gpu, p, &p->saved);
        }
    }
    gpu_flush(shot->gpu);
    return room;
}

void snapshot_add_near(snapshot *shot, page *p) {
    if (!p->near && p->saved.valid) {
        p->near = true;
        APPEND(shot->near, p);
    }
}

/* Whether a thread of the host is writing to memory that replays would restore. */
static bool host_is_writing(snapshot *shot) {
    page_list reachable = {0};
    for (size_t i = 0; i < shot->all.count; i++) {
        page *p = shot->all.items[i];
        if (host_can_reach(p->block) && (p->near || p->block->named)) {
            APPEND(reachable, p);
        }
    }
    bool writing = reachable.count > 0 && (usleep(2000), rescan(shot->gpu, &reachable));
    CLEAR(reachable);
    return writing;
}

static skip_reason check_guarded(snapshot *shot) {
    for (memory_kind kind = MEMORY_HOST; kind <= MEMORY_EXPORTED; kind++) {
        page_list some = {0};
        for (size_t i = 0; i < shot->guarded.count; i++) {
            if (shot->guarded.items[i]->block->kind == kind) {
                APPEND(some, shot->guarded.items[i]);
            }
        }
        bool changed = rescan(shot->gpu, &some);
        CLEAR(some);
        if (changed) {
            return kind == MEMORY_HOST ? SKIP_HOST_MEMORY : SKIP_SHARED_MEMORY;
        }
    }
    return REPLAYABLE;
}

skip_reason snapshot_save_outcome(snapshot *shot) {
    skip_reason reason = shot->in_graph ? REPLAYABLE : check_guarded(shot);
    pages_scan(shot->gpu, &shot->all);
    for (size_t i = 0; i < shot->all.count && reason == REPLAYABLE; i++) {
        page *p = shot->all.items[i];
        if (!holds(p, &p->saved)) {
            snapshot_add_near(shot, p);
            reason = copy_out(shot->gpu, p, &p->outcome) ? REPLAYABLE : SKIP_NO_ROOM;
        }
    }
    gpu_flush(shot->gpu);
    if (reason == REPLAYABLE && !shot->in_graph && host_is_writing(shot)) {
        reason = SKIP_HOST_MEMORY;
    }
    if (reason != REPLAYABLE) {
        clear_near(shot);
    }
    return shot->gpu->failed ? SKIP_DRIVER_ERROR : reason;
}

/* A change to managed memory that the launch neither names nor wrote is taken for the host's. */
static bool is_ours_to_restore(const page *p) {
    return !host_can_reach(p->block) || p->block->named || p->kept.valid;
}

bool snapshot_find_strays(snapshot *shot) {
    size_t before = shot->near.count;
    pages_scan(shot->gpu, &shot->all);
    for (size_t i = 0; i < shot->all.count; i++) {
        page *p = shot->all.items[i];
        if (!holds(p, &p->saved) && is_ours_to_restore(p)) {
            snapshot_add_near(shot, p);
        }
    }
    return shot->near.count > before;
}

void snapshot_rewind(snapshot *shot) {
    for (size_t i = 0; i < shot->near.count; i++) {
        copy_in(shot->gpu, shot->near.items[i], &shot->near.items[i]->saved);
    }
    gpu_flush(shot->gpu);
}

void snapshot_finish(snapshot *shot) {
    for (size_t i = 0; i < shot->near.count; i++) {
        page *p = shot->near.items[i];
        copy_in(shot->gpu, p, page_after(p));
        if (p->outcome.valid) {
            replace_saved(shot, p, p->outcome);
            p->outcome = (contents){0};
        }
    }
    gpu_flush(shot->gpu);
    clear_near(shot);
}

void snapshot_enter_graph(snapshot *shot) {
    snapshot_rewind(shot);
    for (size_t i = 0; i < shot->near.count; i++) {
        page *p = shot->near.items[i];
        p->kept = p->outcome;
        p->outcome = (contents){0};
        APPEND(shot->kept, p);
    }
    clear_near(shot);
    shot->in_graph = true;
}

void snapshot_leave_graph(snapshot *shot) {
    for (size_t i = 0; i < shot->all.count; i++) {
        page *p = shot->all.items[i];
        if (is_ours_to_restore(p)) {
            copy_in(shot->gpu, p, page_after_graph(p));
        }
    }
    gpu_flush(shot->gpu);
    for (size_t i = 0; i < shot->kept.count; i++) {
        page *p = shot->kept.items[i];
        contents_drop(shot->gpu, &p->saved);
        p->saved = p->kept;
        p->kept = (contents){0};
    }
    shot->kept.count = 0;
    shot->in_graph = false;
}

void snapshot_force_outcome(snapshot *shot) {
    const page_list *pages = shot->in_graph ? &shot->kept : &shot->near;
    for (size_t i = 0; i < pages->count; i++) {
        const page *p = pages->items[i];
        const contents *last = shot->in_graph ? &p->kept : page_after(p);
        gpu_move(shot->gpu, (move){p->span.address, p->span.bytes, MOVE_COPY, last->from});
    }
    gpu_flush(shot->gpu);
}
