#include "watch/cuda/examine.h"
#include "watch/cuda/output.h"
#include "watch/cuda/pageable.h"

address_list surfaces;

skip_reason examine_obstacle(const gpu *g, const kernel *k, const launch *l) {
    if (pageable_is_given(g, k, l)) {
        return SKIP_PAGEABLE_MEMORY;
    }
    for (size_t i = 0; i < surfaces.count; i++) {
        if (launch_has_word(l, surfaces.items[i])) {
            return SKIP_SURFACE;
        }
    }
    return k->obstacle;
}

/* What one instance wrote may go unused while another's is read, as in a loop that times a kernel.
 */
occasion examine_occasion(distinct *d, const history *instances) {
    const varying_site *open = NULL;
    for (size_t i = 0; i < d->sites.count; i++) {
        open = follow_covers(d->sites.items[i].suspect) ? open : &d->sites.items[i];
    }
    if (is_owed(&d->history)) {
        return OCCASION_FIRST;
    }
    if (open != NULL && !d->history.barred && schedule_has_time_for_doubts()) {
        return OCCASION_DOUBT;
    }
    /* Counters that vary are often scratch in every instance, but sums that vary seldom are. */
    if (open != NULL && d->rounds) {
        follow_give_up(open->suspect);
    }
    return !d->history.barred && is_later_due(instances) ? OCCASION_LATER : OCCASION_NONE;
}

static skip_reason name_memory(const gpu *g, uint64_t address) {
    block *b = memory_at(address), unseen;
    if (b == NULL) {
        /* The padding in a struct can hold any stale address, ours included. */
        return !is_our_memory(address) && memory_describe(address, &unseen) ? SKIP_UNKNOWN_MEMORY
                                                                            : REPLAYABLE;
    }
    b->named = true;
    if (b->kind == MEMORY_EXPORTED || b->kind == MEMORY_FOREIGN) {
        return SKIP_SHARED_MEMORY;
    }
    bool local = b->device == g->device && (b->context == NULL || b->context == g->context);
    return b->kind == MEMORY_DEVICE && !local ? SKIP_OTHER_DEVICE : REPLAYABLE;
}

skip_reason examine_save(snapshot *shot) {
    pages_scan(shot->gpu, &shot->all);
    follow_refresh(shot->gpu);
    bool saved = snapshot_save(shot);
    return shot->gpu->failed ? SKIP_DRIVER_ERROR : saved ? REPLAYABLE : SKIP_NO_ROOM;
}

skip_reason examine_before(examination *e, gpu *g, const address_list *pointers, bool may_print,
                           bool thorough) {
    *e = (examination){.shot.gpu = g, .start = now()};
    for (size_t i = 0; i < blocks.count; i++) {
        blocks.items[i]->named = false;
    }
    skip_reason reason = REPLAYABLE;
    for (size_t i = 0; i < pointers->count && reason == REPLAYABLE; i++) {
        reason = name_memory(g, pointers->items[i]);
    }
    if (reason == REPLAYABLE) {
        follow_claim(g);
        snapshot_open(&e->shot, g, thorough);
        reason = examine_save(&e->shot);
    }
    if (reason == SKIP_NO_ROOM) {
        follow_lose(g, NULL);
    }
    e->listening = reason == REPLAYABLE && may_print;
    if (e->listening) {
        output_listen();
    }
    return reason;
}

static bool stop_listening(examination *e) {
    bool heard = e->listening && output_heard();
    e->listening = false;
    return heard;
}

skip_reason examine_after(examination *e) {
    skip_reason reason = gpu_settle(e->shot.gpu);
    bool printed = stop_listening(e);
    if (reason != REPLAYABLE) {
        return reason == SKIP_BUSY ? SKIP_WAITS : reason;
    }
    if (pageable_changed()) {
        return SKIP_PAGEABLE_MEMORY;
    }
    return printed ? SKIP_PRINTS : snapshot_save_outcome(&e->shot);
}

static varying_site *site_of(distinct *d, const launch *l) {
    origin here = l->captured != NULL ? *l->captured : origin_here(l->key.site);
    const char *where = origin_members(&here, l->key.name->plain);
    for (size_t i = 0; i < d->sites.count; i++) {
        if (d->sites.items[i].where == where) {
            return &d->sites.items[i];
        }
    }
    APPEND(d->sites, (varying_site){where, SIZE_MAX});
    return &d->sites.items[d->sites.count - 1];
}

static void report(replay *r, distinct *d) {
    d->history.replayed = true;
    text line;
    record_begin(&line, "replayed");
    record_number(&line, "id", d->id);
    record_number(&line, "instance", d->history.instances);
    record_number(&line, "runs", r->runs);
    record_number(&line, "at", (uint64_t)((now() - settings.start) * 1e6));
    if (r->differing_runs == 0) {
        record_end(&line);
        return;
    }
    varying_site *site = site_of(d, r->launch);
    bool is_new = site->suspect == SIZE_MAX || !follow_covers(site->suspect);
    site->suspect = is_new ? follow_new_number() : site->suspect;
    bool rounding = mask_is_rounding(r->shot->gpu, &r->difference);
    d->rounds |= rounding;
    fputs(rounding ? ",\"rounding\":true" : "", line.out);
    record_number(&line, "suspect", site->suspect);
    record_number(&line, "differing_runs", r->differing_runs);
    record_number(&line, "outcomes", r->outcomes.count + 1);
    record_number(&line, "differing_words", mask_words(&r->difference));
    record_number(&line, "written_words", replay_written_words(r));
    fprintf(line.out, "%s%s", r->graph != NULL ? ",\"in_graph\":true" : "", site->where);
    record_end(&line);
    if (is_new) {
        follow_start(site->suspect, r, rounding);
    }
}

skip_reason examine_launch(examination *e, const launch *l, distinct *d, bool due,
                           CUgraphExec graph) {
    replay r = {&e->shot, l, graph};
    double saving = now() - e->start;
    replay_choose_near(&r);
    if (due) {
        replay_repeat(&r);
    }
    follow_through(&r, due ? 0 : saving);
    skip_reason reason = e->shot.gpu->failed ? SKIP_DRIVER_ERROR : r.failure;
    if (reason == REPLAYABLE && r.runs > 0) {
        report(&r, d);
    }
    replay_free(&r);
    snapshot_finish(&e->shot);
    return reason;
}

void examine_end(examination *e) {
    stop_listening(e);
    snapshot_close(&e->shot);
}
