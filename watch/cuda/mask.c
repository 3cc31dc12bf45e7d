#include "watch/cuda/mask.h"

void mask_free(gpu *g, mask *m) {
    for (size_t i = 0; i < m->count; i++) {
        slot_give(g, m->items[i].slot);
    }
    CLEAR(*m);
}

uint64_t mask_words(const mask *m) {
    uint64_t words = 0;
    for (size_t i = 0; i < m->count; i++) {
        words += m->items[i].summary.nonzero;
    }
    return words;
}

/* Brings the summaries up to date, and drops the marks that have become empty. */
static void summarise(gpu *g, mask *m) {
    size_t left = 0;
    for (size_t first = 0; first < m->count; first += SCAN_BATCH) {
        size_t count = least(SCAN_BATCH, m->count - first);
        for (size_t i = 0; i < count; i++) {
            g->spans[i] = (span){m->items[first + i].slot, m->items[first + i].page->span.bytes};
        }
        gpu_scan(g, count);
        for (size_t i = 0; i < count; i++) {
            mark one = m->items[first + i];
            one.summary = g->summaries[i];
            if (one.summary.nonzero > 0 || g->failed) {
                m->items[left++] = one;
            } else {
                slot_give(g, one.slot);
            }
        }
    }
    m->count = left;
}

static bool add_mark(gpu *g, mask *m, page *p, move_rule rule, source a, source b) {
    uint64_t slot = slot_take(g);
    if (slot == 0) {
        gpu_flush(g);
        mask_free(g, m);
        return false;
    }
    gpu_move(g, (move){slot, p->span.bytes, rule, a, b});
    APPEND(*m, (mark){.page = p, .slot = slot});
    return true;
}

bool mask_copy(gpu *g, const mask *from, mask *to) {
    for (size_t i = 0; i < from->count; i++) {
        const mark *one = &from->items[i];
        if (!add_mark(g, to, one->page, MOVE_COPY, (source){one->slot}, (source){0})) {
            return false;
        }
    }
    summarise(g, to);
    return true;
}

static int compare_marks(const void *a, const void *b) {
    uint64_t left = ((const mark *)a)->page->span.address;
    uint64_t right = ((const mark *)b)->page->span.address;
    return (left > right) - (left < right);
}

static const mark *find_mark(const mask *m, page *p) {
    mark key = {.page = p};
    return m->count == 0 ? NULL : bsearch(&key, m->items, m->count, sizeof key, compare_marks);
}

bool mask_of_difference(snapshot *shot, mask *m) {
    for (size_t i = 0; i < shot->near.count; i++) {
        page *p = shot->near.items[i];
        const contents *after = page_after(p);
        if (p->now.hash != after->hash &&
            !add_mark(shot->gpu, m, p, MOVE_XOR, (source){p->span.address}, after->from)) {
            return false;
        }
    }
    if (m->count > 0) {
        qsort(m->items, m->count, sizeof(mark), compare_marks);
    }
    summarise(shot->gpu, m);
    return true;
}

bool mask_compare(gpu *g, mask *next, const mask *old) {
    mask gained = {0};
    for (size_t i = 0; i < next->count; i++) {
        mark *one = &next->items[i];
        const mark *before = find_mark(old, one->page);
        one->fresh = before == NULL;
        if (before != NULL && before->summary.hash != one->summary.hash &&
            !add_mark(g, &gained, one->page, MOVE_NEW_BITS, (source){one->slot},
                      (source){before->slot})) {
            return false;
        }
    }
    summarise(g, &gained);
    for (size_t i = 0; i < next->count; i++) {
        next->items[i].fresh |= find_mark(&gained, next->items[i].page) != NULL;
    }
    mask_free(g, &gained);
    return true;
}

void mask_apply(gpu *g, const mask *m) {
    for (size_t i = 0; i < m->count; i++) {
        page *p = m->items[i].page;
        gpu_move(
            g, (move){p->span.address, p->span.bytes, MOVE_XOR, p->saved.from, {m->items[i].slot}});
        p->now.hash = ~p->saved.hash;
    }
    gpu_flush(g);
}

static void rewrite(gpu *g, const mark *one, move_rule rule, source b, source c) {
    gpu_move(g, (move){one->slot, one->page->span.bytes, rule, {one->slot}, b, c});
}

bool mask_is_rounding(gpu *g, const mask *m) {
    mask roundings = {0};
    for (size_t i = 0; i < m->count; i++) {
        const mark *one = &m->items[i];
        if (!add_mark(g, &roundings, one->page, MOVE_ROUNDINGS, (source){one->slot},
                      page_after(one->page)->from)) {
            return false;
        }
    }
    summarise(g, &roundings);
    uint64_t words = mask_words(&roundings);
    mask_free(g, &roundings);
    return words > 0 && 8 * words >= mask_words(m);
}

void mask_magnify(gpu *g, mask *m, const contents *(*base)(const page *)) {
    for (size_t i = 0; i < m->count; i++) {
        rewrite(g, &m->items[i], MOVE_MAGNIFY, base(m->items[i].page)->from, (source){0});
    }
    summarise(g, m);
}

void mask_drop_noise(gpu *g, mask *next, const mask *old) {
    for (size_t i = 0; i < next->count; i++) {
        mark *one = &next->items[i];
        if (one->page->noisy) {
            const mark *before = find_mark(old, one->page);
            rewrite(g, one, MOVE_IF_EQUAL, (source){one->slot},
                    (source){before != NULL ? before->slot : 0});
            one->fresh = false;
        }
    }
    summarise(g, next);
}

void mask_drop_changed(gpu *g, mask *m) {
    bool changed = false;
    for (size_t i = 0; i < m->count; i++) {
        const page *p = m->items[i].page;
        if (p->saved.valid && p->saved.hash != p->now.hash) {
            rewrite(g, &m->items[i], MOVE_IF_EQUAL, (source){p->span.address}, p->saved.from);
            changed = true;
        }
    }
    if (changed) {
        summarise(g, m);
    }
}

void mask_rebase(gpu *g, mask *m) {
    for (size_t i = 0; i < m->count; i++) {
        const page *p = m->items[i].page;
        rewrite(g, &m->items[i], MOVE_DIFFERENCE, (source){p->span.address},
                page_after_graph(p)->from);
    }
    summarise(g, m);
}

/* The part of a mark's slot that stands for the range. */
static span overlap(const mark *one, span range) {
    span whole = one->page->span;
    uint64_t start = greatest(whole.address, range.address);
    uint64_t end = least(whole.address + whole.bytes, range.address + range.bytes);
    return (span){one->slot + (start - whole.address), end > start ? end - start : 0};
}

bool mask_is_near(const mask *m, span range) {
    for (size_t i = 0; i < m->count; i++) {
        if (overlap(&m->items[i], range).bytes > 0) {
            return true;
        }
    }
    return false;
}

bool mask_is_within(gpu *g, const mask *m, span range) {
    for (size_t i = 0; i < m->count; i++) {
        span part = overlap(&m->items[i], range);
        if (part.bytes == m->items[i].page->span.bytes) {
            return true;
        }
        if (part.bytes > 0) {
            g->spans[0] = part;
            gpu_scan(g, 1);
            if (g->summaries[0].nonzero > 0) {
                return true;
            }
        }
    }
    return false;
}

void mask_clear(gpu *g, mask *m, span row, uint64_t pitch, uint64_t count) {
    size_t left = 0;
    bool rewritten = false;
    for (size_t i = 0; i < m->count; i++) {
        mark one = m->items[i];
        span whole = one.page->span;
        if (overlap(&one, row).bytes == whole.bytes) {
            slot_give(g, one.slot);
            continue;
        }
        m->items[left++] = one;
        uint64_t r =
            pitch > 0 && whole.address > row.address ? (whole.address - row.address) / pitch : 0;
        for (; r < count && row.address + r * pitch < whole.address + whole.bytes; r++) {
            span part = overlap(&one, (span){row.address + r * pitch, row.bytes});
            if (part.bytes > 0) {
                gpu_move(g, (move){part.address, part.bytes, MOVE_COPY});
                rewritten = true;
            }
        }
    }
    m->count = left;
    if (rewritten) {
        summarise(g, m);
    }
}
