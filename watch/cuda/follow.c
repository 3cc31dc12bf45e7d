#include "watch/cuda/follow.h"

enum {
    /* A sort of scratch spreads through a few passes and then ends the same. */
    SPREADS_THAT_MATTER = 8,
    /* After this many launches, only those that point into a suspect's allocation are run. */
    EVERY_LAUNCH_UNTIL = 256,
    /* Bytes that this many launches have left alone count as unread when their time is up. */
    LAUNCHES_THAT_CLEAR = 256,
};
static const double EVERY_LAUNCH_SECONDS = 0.5, MOST_SECONDS = 5;

/* harness/watch/kernels.c reads these names. */
typedef enum { UNREAD, SPREADING, OVERWRITTEN, LOST, SPREAD, COPIED, HOST, RESULT } fate;
static const char *const fate_names[] = {"unread", "spreading", "overwritten", "lost",
                                         "spread", "copied",    "host",        "result"};

typedef struct {
    size_t number;
    gpu *gpu;
    mask mask, next;
    uint64_t op_call;
    int launches, spreads;
    double seconds;
    bool chosen; /* for the launch at hand */
    bool ended, magnified;
    /* A launch that varies by itself hides what this difference did to its results. A mixed copy of
     * the suspect then goes on with both, and can raise doubt but never make a finding. */
    bool mixed;
} suspect;

static LIST(suspect *) suspects;
static LIST(bool) covered; /* by number */

static void record_fate(const suspect *s, fate reached, const launch *by) {
    text line;
    record_begin(&line, "fate");
    record_number(&line, "suspect", s->number);
    record_string(&line, "fate", fate_names[reached]);
    if (by != NULL) {
        record_string(&line, "kernel", by->key.name->plain);
    }
    fputs(s->mixed ? ",\"mixed\":true" : "", line.out);
    record_end(&line);
}

static void end(suspect *s, fate reached) {
    if (s->ended) {
        return;
    }
    reached = reached == LOST && s->spreads > 0 ? SPREAD : reached;
    record_fate(s, reached, NULL);
    s->ended = true;
    if (!s->mixed) {
        covered.items[s->number] = reached >= SPREAD || reached == UNREAD;
    }
}

static void remove_ended(void) {
    size_t left = 0;
    for (size_t i = 0; i < suspects.count; i++) {
        suspect *s = suspects.items[i];
        if (s->mask.count == 0) {
            end(s, OVERWRITTEN);
        }
        if (s->ended) {
            mask_free(s->gpu, &s->mask);
            mask_free(s->gpu, &s->next);
            free(s);
        } else {
            suspects.items[left++] = s;
        }
    }
    suspects.count = left;
}

/* The host reads such memory with no call that we could see. */
static void end_if_host_can_read(suspect *s) {
    for (size_t i = 0; i < s->mask.count; i++) {
        if (host_can_reach(s->mask.items[i].page->block)) {
            end(s, HOST);
        }
    }
}

size_t follow_new_number(void) {
    APPEND(covered, true);
    return covered.count - 1;
}

void follow_start(size_t number, replay *r, bool rounding) {
    suspect *s = zeroed(1, sizeof *s);
    *s = (suspect){number, r->shot->gpu, r->difference, .op_call = r->launch->op_call,
                   .magnified = rounding};
    r->difference = (mask){0};
    if (rounding) {
        mask_magnify(s->gpu, &s->mask, page_after);
    }
    APPEND(suspects, s);
    if (s->mask.count == 0) {
        end(s, LOST);
    }
    end_if_host_can_read(s);
    remove_ended();
}

bool follow_covers(size_t number) {
    return covered.items[number];
}

void follow_give_up(size_t number) {
    record_fate(&(suspect){number}, LOST, NULL);
    covered.items[number] = true;
}

bool follow_any(void) {
    return suspects.count > 0;
}

static bool is_pointed_at(const suspect *s, const address_list *pointers) {
    for (size_t i = 0; i < pointers->count; i++) {
        uint64_t address = pointers->items[i];
        if (mask_is_near(&s->mask, (span){address, memory_reach(address) - address})) {
            return true;
        }
    }
    return false;
}

static bool wants(const suspect *s, const gpu *g, const address_list *pointers) {
    return s->gpu == g &&
           ((s->launches < EVERY_LAUNCH_UNTIL && s->seconds < EVERY_LAUNCH_SECONDS) ||
            is_pointed_at(s, pointers));
}

bool follow_wants(const gpu *g, const address_list *pointers) {
    for (size_t i = 0; i < suspects.count; i++) {
        if (wants(suspects.items[i], g, pointers)) {
            return true;
        }
    }
    return false;
}

void follow_refresh(gpu *g) {
    for (size_t i = 0; i < suspects.count; i++) {
        if (suspects.items[i]->gpu == g) {
            mask_drop_changed(g, &suspects.items[i]->mask);
        }
    }
    remove_ended();
}

static bool has_fresh(const mask *m, bool noisy) {
    for (size_t i = 0; i < m->count; i++) {
        if (m->items[i].fresh && m->items[i].page->noisy == noisy) {
            return true;
        }
    }
    return false;
}

static void run_other_outcome(suspect *s, replay *r) {
    mask_free(s->gpu, &s->next);
    replay_once(r, &s->mask);
    if (r->failure != REPLAYABLE || !mask_of_difference(r->shot, &s->next) ||
        !mask_compare(s->gpu, &s->next, &s->mask)) {
        end(s, LOST);
    }
}

/* New differences may be the launch's own doing, so they are checked by repeats and run again. */
static void carry(suspect *s, replay *r) {
    double start = now();
    run_other_outcome(s, r);
    if (!s->ended && (has_fresh(&s->next, false) || has_fresh(&s->next, true))) {
        if (r->runs == 0) {
            snapshot_find_strays(r->shot);
            replay_repeat(r);
        }
        run_other_outcome(s, r);
    }
    s->seconds += now() - start;
}

static void add_mixed_copy(const suspect *s) {
    for (size_t i = 0; i < suspects.count; i++) {
        if (suspects.items[i]->number == s->number && suspects.items[i]->mixed) {
            return;
        }
    }
    suspect *copy = zeroed(1, sizeof *copy);
    *copy = (suspect){s->number, s->gpu, .seconds = s->seconds, .mixed = true};
    APPEND(suspects, copy);
    if (!mask_copy(s->gpu, &s->next, &copy->mask)) {
        end(copy, LOST);
    }
    end_if_host_can_read(copy);
}

static void advance(suspect *s, const replay *r) {
    bool spread = has_fresh(&s->next, false);
    if (!s->mixed && r->differing_runs > 0) {
        if (!spread && s->spreads == 0 && has_fresh(&s->next, true) &&
            is_pointed_at(s, &r->launch->pointers)) {
            add_mixed_copy(s);
        }
        mask_drop_noise(s->gpu, &s->next, &s->mask);
    }
    mask_free(s->gpu, &s->mask);
    s->mask = s->next;
    s->next = (mask){0};
    s->launches++;
    if (spread && s->spreads++ == 0) {
        record_fate(s, SPREADING, r->launch);
    }
    end_if_host_can_read(s);
    if (s->spreads >= SPREADS_THAT_MATTER) {
        end(s, SPREAD);
    } else if (s->seconds > MOST_SECONDS && s->mask.count > 0) {
        end(s, s->spreads == 0 && s->launches >= LAUNCHES_THAT_CLEAR ? UNREAD : LOST);
    }
}

static size_t choose(replay *r) {
    size_t chosen = 0;
    for (size_t i = 0; i < suspects.count; i++) {
        suspect *s = suspects.items[i];
        s->chosen = s->gpu == r->shot->gpu;
        chosen += s->chosen;
        for (size_t m = 0; m < s->mask.count && s->chosen; m++) {
            snapshot_add_near(r->shot, s->mask.items[m].page);
        }
    }
    return chosen;
}

void follow_through(replay *r, double seconds_so_far) {
    size_t count = suspects.count;
    if (choose(r) == 0) {
        return;
    }
    /* A run that wrote outside the near pages is made again with those included. */
    bool strays = true;
    for (int round = 0; strays; round++) {
        for (size_t i = 0; i < count; i++) {
            suspect *s = suspects.items[i];
            if (s->chosen && !s->ended && round < 4) {
                carry(s, r);
            } else if (s->chosen) {
                end(s, LOST);
            }
        }
        strays = snapshot_find_strays(r->shot);
    }
    for (size_t i = 0; i < count; i++) {
        suspect *s = suspects.items[i];
        if (s->chosen && !s->ended) {
            s->seconds += seconds_so_far;
            advance(s, r);
        }
    }
    remove_ended();
}

void follow_rebase(gpu *g) {
    for (size_t i = 0; i < suspects.count; i++) {
        suspect *s = suspects.items[i];
        if (s->gpu == g) {
            mask_rebase(g, &s->mask);
        }
        if (s->gpu == g && s->magnified && s->spreads == 0) {
            mask_magnify(g, &s->mask, page_after_graph);
        }
    }
}

void follow_lose(const gpu *g, const address_list *pointers) {
    for (size_t i = 0; i < suspects.count; i++) {
        suspect *s = suspects.items[i];
        if (pointers != NULL ? is_pointed_at(s, pointers) : s->gpu == g) {
            end(s, LOST);
        }
    }
    remove_ended();
}

void follow_leave_device(const gpu *g) {
    for (size_t i = 0; i < suspects.count; i++) {
        suspect *s = suspects.items[i];
        for (size_t m = 0; m < s->mask.count && s->gpu == g; m++) {
            const mark *one = &s->mask.items[m];
            if (slot_is_on_device(g, one->slot) ||
                slot_is_on_device(g, one->page->saved.from.address)) {
                end(s, LOST);
            }
        }
    }
    remove_ended();
}

void follow_finish(const gpu *g) {
    for (size_t i = 0; i < suspects.count; i++) {
        if (suspects.items[i]->gpu == g) {
            end(suspects.items[i], suspects.items[i]->spreads > 0 ? SPREAD : UNREAD);
        }
    }
    remove_ended();
}

void follow_claim(const gpu *g) {
    for (size_t i = 0; i < suspects.count; i++) {
        if (suspects.items[i]->gpu != g && suspects.items[i]->gpu->device == g->device) {
            end(suspects.items[i], LOST);
        }
    }
    remove_ended();
}

void follow_read(span range) {
    for (size_t i = 0; i < suspects.count; i++) {
        suspect *s = suspects.items[i];
        if (mask_is_within(s->gpu, &s->mask, range)) {
            end(s, COPIED);
        }
    }
    remove_ended();
}

/* A later op's result may be laid over old scratch without writing all of it. */
void follow_result(span range, uint64_t op_call) {
    for (size_t i = 0; i < suspects.count; i++) {
        suspect *s = suspects.items[i];
        if (s->op_call == op_call && mask_is_within(s->gpu, &s->mask, range)) {
            end(s, RESULT);
        }
    }
    remove_ended();
}

void follow_overwrite(span row, uint64_t pitch, uint64_t count) {
    for (size_t i = 0; i < suspects.count; i++) {
        mask_clear(suspects.items[i]->gpu, &suspects.items[i]->mask, row, pitch, count);
    }
    remove_ended();
}
