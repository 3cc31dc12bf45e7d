#include "watch/cuda/replay.h"
#include "watch/cuda/schedule.h"

enum { MOST_RUNS = 1000, OUTCOMES_MEASURED = 4, NEAR_BYTES = 64 << 20, NEAR_EACH = 16 << 20 };

/* The program's own launch ended, so what it waited for is in that launch's outcome. A graph's node
 * may instead wait for a node beside it, which another launch of the graph supplies. */
static void set_free(replay *r) {
    gpu *g = r->shot->gpu;
    CUstream stuck = g->stream;
    g->stream = g->spare_stream;
    snapshot_force_outcome(r->shot);
    g->stream = stuck;
    if (!gpu_wait(g, settings.patience) && r->graph != NULL) {
        driver.cuGraphLaunch(r->graph, g->spare_stream);
    }
    g->patience = 10 * settings.patience;
    if (gpu_settle(g) != REPLAYABLE) {
        gpu_check(g, CUDA_ERROR_TIMEOUT, "waiting for a replay to end");
    }
    g->patience = settings.patience;
}

void replay_wait(replay *r, bool started) {
    if (!started) {
        r->failure = SKIP_DRIVER_ERROR;
    } else if (!gpu_wait(r->shot->gpu, 2 * settings.patience)) {
        r->failure = r->shot->gpu->failed ? SKIP_DRIVER_ERROR : SKIP_WAITS;
        if (r->failure == SKIP_WAITS) {
            set_free(r);
        }
    }
}

/* A launch that wrote what was there already seems to have written nothing. */
void replay_choose_near(replay *r) {
    const address_list *pointers = &r->launch->pointers;
    size_t known = 0;
    for (size_t i = 0; i < pointers->count; i++) {
        known += memory_at(pointers->items[i]) != NULL;
    }
    size_t pages = least(NEAR_EACH, NEAR_BYTES / greatest(known, 1)) / PAGE_BYTES + 1;
    for (size_t i = 0; i < pointers->count; i++) {
        block *b = memory_at(pointers->items[i]);
        if (b != NULL && b->owner == r->shot->gpu) {
            size_t first = (pointers->items[i] - b->start) / PAGE_BYTES;
            for (size_t p = first; p < least(first + pages, page_count(b)); p++) {
                snapshot_add_near(r->shot, &b->pages[p]);
            }
        }
    }
}

void replay_once(replay *r, const mask *change) {
    gpu *g = r->shot->gpu;
    if (r->failure != REPLAYABLE) {
        return;
    }
    snapshot_rewind(r->shot);
    if (change != NULL) {
        mask_apply(g, change);
    }
    replay_wait(r, !g->failed && launch_start(g, r->launch));
    pages_scan(g, &r->shot->near);
}

static void note_outcome(replay *r) {
    uint64_t hash = 0;
    bool differs = false;
    for (size_t i = 0; i < r->shot->near.count; i++) {
        page *p = r->shot->near.items[i];
        if (p->now.hash != page_after(p)->hash) {
            hash += p->now.hash * (p->span.address | 1);
            differs = p->noisy = true;
        }
    }
    if (!differs) {
        return;
    }
    r->differing_runs++;
    for (size_t i = 0; i < r->outcomes.count; i++) {
        if (r->outcomes.items[i] == hash) {
            return;
        }
    }
    APPEND(r->outcomes, hash);
    /* The outcome that differs most is the likeliest to show in what is computed from it. */
    mask other = {0};
    if (r->outcomes.count <= OUTCOMES_MEASURED && mask_of_difference(r->shot, &other) &&
        mask_words(&other) > mask_words(&r->difference)) {
        mask smaller = r->difference;
        r->difference = other;
        other = smaller;
    }
    mask_free(r->shot->gpu, &other);
}

/* A rare race needs many runs, so a quick launch gets more than the least number. */
static void run_many(replay *r) {
    double end = now() + (schedule_spent() < 1 ? 0.02 : 0.002);
    for (int run = 0; r->failure == REPLAYABLE; run++) {
        if (run >= settings.repeats && (r->differing_runs > 0 || run >= MOST_RUNS || now() > end)) {
            return;
        }
        replay_once(r, NULL);
        if (r->failure == REPLAYABLE) {
            r->runs++;
            note_outcome(r);
        }
    }
}

void replay_repeat(replay *r) {
    run_many(r);
    if (snapshot_find_strays(r->shot) && r->failure == REPLAYABLE) {
        if (r->differing_runs == 0) {
            note_outcome(r);
        }
        run_many(r);
        snapshot_find_strays(r->shot);
    }
}

uint64_t replay_written_words(replay *r) {
    mask written = {0};
    snapshot_rewind(r->shot);
    mask_of_difference(r->shot, &written);
    uint64_t words = mask_words(&written);
    mask_free(r->shot->gpu, &written);
    return words;
}

void replay_free(replay *r) {
    mask_free(r->shot->gpu, &r->difference);
    CLEAR(r->outcomes);
}
