#include "harness/watch/kernels.h"

#include "harness/result/report.h"

const char *const sb_fate_names[] = {"",       "overwritten", "unread", "mixed",  "lost",
                                     "spread", "copied",      "host",   "result", NULL};

static const sb_member varying_members[] = {
    SB_MEMBER(sb_varying_kernel, kernel, SB_AS_STRING),
    SB_MEMBER(sb_varying_kernel, library, SB_AS_STRING),
    SB_MEMBER(sb_varying_kernel, site, SB_AS_OBJECT, &sb_watch_site_schema),
    SB_MEMBER(sb_varying_kernel, grid, SB_AS_NUMBERS),
    SB_MEMBER(sb_varying_kernel, block, SB_AS_NUMBERS),
    SB_MEMBER(sb_varying_kernel, shared_bytes, SB_AS_INT),
    SB_MEMBER(sb_varying_kernel, in_graph, SB_AS_FLAG),
    SB_MEMBER(sb_varying_kernel, instance, SB_AS_INT),
    SB_MEMBER(sb_varying_kernel, at, SB_AS_INT),
    SB_MEMBER(sb_varying_kernel, outcomes, SB_AS_INT),
    SB_MEMBER(sb_varying_kernel, differing_words, SB_AS_INT),
    SB_MEMBER(sb_varying_kernel, written_words, SB_AS_INT),
    SB_MEMBER(sb_varying_kernel, rounding, SB_AS_FLAG),
    SB_MEMBER(sb_varying_kernel, fate, SB_AS_ENUM, .names = sb_fate_names),
    SB_MEMBER(sb_varying_kernel, spread_by, SB_AS_STRING),
    SB_MEMBER(sb_varying_kernel, launches, SB_AS_INT),
    SB_MEMBER(sb_varying_kernel, runs, SB_AS_INT),
    SB_MEMBER(sb_varying_kernel, differing_runs, SB_AS_INT),
    SB_MEMBER(sb_varying_kernel, remedy, SB_AS_STRING),
};
const sb_schema sb_varying_kernel_schema = SB_SCHEMA(sb_varying_kernel, varying_members);

static const sb_member skipped_members[] = {
    SB_MEMBER(sb_skipped_kernel, kernel, SB_AS_STRING),
    SB_MEMBER(sb_skipped_kernel, reason, SB_AS_STRING),
    SB_MEMBER(sb_skipped_kernel, count, SB_AS_INT),
};
static const sb_schema skipped_schema = SB_SCHEMA(sb_skipped_kernel, skipped_members);

static const sb_member kernels_members[] = {
    SB_MEMBER(sb_watch_kernels, examined, SB_AS_INT, .always = true),
    SB_MEMBER(sb_watch_kernels, launches, SB_AS_INT),
    SB_MEMBER(sb_watch_kernels, runs, SB_AS_INT),
    SB_MEMBER(sb_watch_kernels, milliseconds, SB_AS_INT),
    SB_MEMBER(sb_watch_kernels, replayed_at, SB_AS_NUMBERS),
    SB_MEMBER(sb_watch_kernels, findings, SB_AS_LIST, &sb_varying_kernel_schema, .always = true),
    SB_MEMBER(sb_watch_kernels, others, SB_AS_LIST, &sb_varying_kernel_schema, .always = true),
    SB_MEMBER(sb_watch_kernels, skipped, SB_AS_LIST, &skipped_schema, .always = true),
};
const sb_schema sb_watch_kernels_schema = SB_SCHEMA(sb_watch_kernels, kernels_members);

static bool is_same_place(const sb_varying_kernel *a, const sb_varying_kernel *b) {
    return strcmp(a->kernel, b->kernel) == 0 && strcmp(a->site.file, b->site.file) == 0 &&
           a->site.line == b->site.line && strcmp(a->site.function, b->site.function) == 0 &&
           strcmp(a->site.op, b->site.op) == 0 && a->site.backward == b->site.backward;
}

/* Removes from the list the one of the same place, and returns it; or NULL. */
static sb_varying_kernel *take_same(sb_varying_kernels *list, const sb_varying_kernel *sought) {
    for (size_t i = 0; i < list->count; i++) {
        sb_varying_kernel *known = list->items[i];
        if (is_same_place(known, sought)) {
            memmove(&list->items[i], &list->items[i + 1], (--list->count - i) * sizeof(void *));
            return known;
        }
    }
    return NULL;
}

/* Returns the one that went further, or else the first, with the counts of both. */
static sb_varying_kernel *merged(sb_varying_kernel *first, sb_varying_kernel *second) {
    sb_varying_kernel *kept = second->fate > first->fate ? second : first;
    sb_varying_kernel *dropped = kept == first ? second : first;
    kept->instance = first->instance;
    kept->at = first->at;
    kept->launches += dropped->launches;
    kept->runs += dropped->runs;
    kept->differing_runs += dropped->differing_runs;
    sb_schema_free(&sb_varying_kernel_schema, dropped);
    return kept;
}

void sb_add_varying_kernel(sb_watch_kernels *kernels, sb_varying_kernel *added) {
    for (size_t i = 0; i < kernels->findings.count; i++) {
        if (is_same_place(kernels->findings.items[i], added)) {
            kernels->findings.items[i] = merged(kernels->findings.items[i], added);
            return;
        }
    }
    sb_varying_kernel *known = take_same(&kernels->others, added);
    added = known != NULL ? merged(known, added) : added;
    sb_varying_kernels *list =
        added->fate >= SB_FATE_SPREAD ? &kernels->findings : &kernels->others;
    list->items = sb_realloc(list->items, list->count + 1, sizeof(void *));
    list->items[list->count++] = added;
}

void sb_add_skipped_kernel(sb_watch_kernels *kernels, const char *kernel, const char *reason) {
    SB_EACH(sb_skipped_kernel *, known, kernels->skipped) {
        if (strcmp(known->kernel, kernel) == 0 && strcmp(known->reason, reason) == 0) {
            known->count++;
            return;
        }
    }
    sb_skipped_kernel *added = sb_schema_append(&skipped_schema, &kernels->skipped);
    sb_assign(&added->kernel, kernel);
    sb_assign(&added->reason, reason);
    added->count = 1;
}

void sb_add_undecided_kernels(const sb_watch_kernels *kernels, cJSON *incomplete) {
    size_t count = 0;
    SB_EACH(const sb_varying_kernel *, varying, kernels->others) {
        count += varying->fate >= SB_FATE_MIXED;
    }
    if (count > 0) {
        sb_remark(incomplete, "%zu kernel%s, and it is not known whether that reaches a result",
                  count, count == 1 ? " varies" : "s vary");
    }
}
