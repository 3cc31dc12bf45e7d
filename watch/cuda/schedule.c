#include "watch/cuda/schedule.h"

#include <search.h>

enum { ATTEMPTS = 3 };

static void *table;
static size_t distinct_count;
static double spent[OCCASIONS];

static int compare_keys(const void *a, const void *b) {
    return memcmp(a, b, sizeof(launch_key));
}

distinct *distinct_of(const launch_key *key) {
    distinct **found = tfind(key, &table, compare_keys);
    if (found != NULL) {
        return *found;
    }
    distinct *d = zeroed(1, sizeof *d);
    *d = (distinct){*key, distinct_count++};
    tsearch(d, &table, compare_keys);
    text line;
    record_begin(&line, "launch");
    record_number(&line, "id", d->id);
    record_string(&line, "kernel", key->name->plain);
    fprintf(line.out, ",\"grid\":[%u,%u,%u],\"block\":[%u,%u,%u]", key->grid[0], key->grid[1],
            key->grid[2], key->block[0], key->block[1], key->block[2]);
    record_number(&line, "shared_bytes", key->shared_bytes);
    record_end(&line);
    return d;
}

void note_failure(history *h, skip_reason reason) {
    h->attempts++;
    h->barred |= reason == SKIP_COMMUNICATES || reason == SKIP_WAITS || reason == SKIP_HEAP ||
                 reason == SKIP_GLOBALS;
}

void distinct_report_skip(distinct *d, skip_reason reason) {
    if (!d->history.replayed && d->reported != reason) {
        d->reported = reason;
        text line;
        record_begin(&line, "skipped");
        record_number(&line, "id", d->id);
        record_string(&line, "reason", skip_text(reason));
        record_end(&line);
    }
}

void distinct_skipped(distinct *d, skip_reason reason) {
    note_failure(&d->history, reason);
    distinct_report_skip(d, reason);
}

void distinct_refused(const distinct *d) {
    text line;
    record_begin(&line, "refused");
    record_number(&line, "id", d->id);
    record_end(&line);
}

bool is_owed(const history *h) {
    return !h->replayed && !h->barred && h->attempts < ATTEMPTS;
}

/* Instances 2, 4, 8 and so on may each use more of the budget, so some is left for late ones. */
bool is_later_due(const history *h) {
    double doublings = __builtin_ctzll(h->instances);
    return __builtin_popcountll(h->instances) == 1 &&
           spent[OCCASION_LATER] < settings.later_seconds / 2 * doublings / (doublings + 2);
}

bool schedule_has_time_for_doubts(void) {
    return spent[OCCASION_DOUBT] < settings.later_seconds / 2;
}

void schedule_spend(double seconds, occasion why) {
    spent[why] += seconds;
}

double schedule_spent(void) {
    double total = 0;
    for (size_t i = 0; i < OCCASIONS; i++) {
        total += spent[i];
    }
    return total;
}
