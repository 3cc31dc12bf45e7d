#include "harness/watch/kernel_records.h"

#include <stdlib.h>

/* A distinct launch. */
typedef struct sb_launch_state {
    cJSON *record;
    const char *skipped; /* the latest reason */
    bool replayed, refused;
} launch_state;

/* A difference between two of a launch's outcomes, which was followed. */
typedef struct sb_suspect_state {
    sb_varying_kernel *varying;
    /* The library follows a second copy that another kernel's variation is mixed into. */
    sb_fate own, mixed, worst_mixed;
} suspect_state;

static bool take_launch(sb_kernel_reader *r, const cJSON *record) {
    if ((uint64_t)sb_get_int(record, "id") != r->launch_count) {
        return false;
    }
    r->launches = sb_grow(r->launches, r->launch_count, sizeof *r->launches);
    r->launches[r->launch_count++] = (launch_state){cJSON_Duplicate(record, true), sb_absent};
    return true;
}

static sb_varying_kernel *new_varying(const launch_state *launch, const cJSON *record) {
    cJSON *both = cJSON_Duplicate(launch->record, true);
    const cJSON *member;
    cJSON_ArrayForEach(member, record) {
        sb_set(both, member->string, cJSON_Duplicate(member, true));
    }
    sb_varying_kernel *varying = sb_schema_read(&sb_varying_kernel_schema, both);
    cJSON_Delete(both);
    cJSON_Delete(varying->other);
    varying->other = NULL;
    varying->runs = varying->differing_runs = 0;
    if (varying->remedy[0] == 0) {
        sb_assign(&varying->remedy, NULL);
    }
    if (sb_get(record, "site") == NULL) {
        sb_find_native_site(&varying->site, sb_get(record, "frames"), varying->kernel);
    }
    return varying;
}

static bool take_replayed(sb_kernel_reader *r, sb_watch_kernels *kernels, launch_state *launch,
                          const cJSON *record) {
    kernels->examined += !launch->replayed;
    kernels->launches++;
    kernels->runs += sb_get_int(record, "runs");
    launch->replayed = true;
    sb_numbers *times = &kernels->replayed_at;
    times->items = sb_grow(times->items, times->count, sizeof *times->items);
    times->items[times->count++] = sb_get_int(record, "at");
    times->given = true;
    uint64_t number = (uint64_t)sb_get_int(record, "suspect");
    if (sb_get(record, "suspect") == NULL || number > r->suspect_count) {
        return sb_get(record, "suspect") == NULL;
    }
    if (number == r->suspect_count) {
        r->suspects = sb_grow(r->suspects, r->suspect_count, sizeof *r->suspects);
        r->suspects[r->suspect_count++] =
            (suspect_state){new_varying(launch, record), SB_FATE_UNREAD};
    }
    sb_varying_kernel *varying = r->suspects[number].varying;
    varying->launches++;
    varying->runs += sb_get_int(record, "runs");
    varying->differing_runs += sb_get_int(record, "differing_runs");
    return true;
}

/* "spreading" stands only if nothing follows it, since what it spread to may be scratch too. */
static bool take_fate(sb_kernel_reader *r, const cJSON *record) {
    bool spreading = sb_get_is(record, "fate", "spreading");
    sb_fate fate = spreading ? SB_FATE_SPREAD : SB_FATE_OVERWRITTEN;
    while (!spreading && fate < SB_FATES && !sb_get_is(record, "fate", sb_fate_names[fate])) {
        fate++;
    }
    uint64_t number = (uint64_t)sb_get_int(record, "suspect");
    if (fate == SB_FATES || number >= r->suspect_count) {
        return false;
    }
    suspect_state *suspect = &r->suspects[number];
    if (sb_get_flag(record, "mixed")) {
        suspect->mixed = fate;
        suspect->worst_mixed =
            !spreading && fate > suspect->worst_mixed ? fate : suspect->worst_mixed;
        return true;
    }
    suspect->own = fate;
    if (spreading) {
        sb_assign(&suspect->varying->spread_by, sb_get_string(record, "kernel"));
    }
    return true;
}

bool sb_take_kernel_record(sb_kernel_reader *r, sb_watch *watch, const cJSON *record) {
    uint64_t id = (uint64_t)sb_get_int(record, "id");
    launch_state *launch = id < r->launch_count ? &r->launches[id] : NULL;
    if (sb_get_is(record, "record", "launch")) {
        return take_launch(r, record);
    }
    if (sb_get_is(record, "record", "fate")) {
        return take_fate(r, record);
    }
    if (launch != NULL && sb_get_is(record, "record", "replayed")) {
        return take_replayed(r, &watch->kernels, launch, record);
    }
    if (launch != NULL && sb_get_is(record, "record", "skipped")) {
        sb_assign(&launch->skipped, sb_get_string(record, "reason"));
    } else if (launch != NULL && sb_get_is(record, "record", "refused")) {
        launch->refused = true;
    } else if (sb_get_is(record, "record", "time")) {
        watch->kernels.milliseconds += sb_get_int(record, "milliseconds");
    } else {
        return false;
    }
    return true;
}

static void add_if_skipped(sb_watch *watch, const launch_state *launch) {
    if (launch->replayed || (launch->refused && !sb_given(launch->skipped))) {
        return;
    }
    const char *reason =
        sb_given(launch->skipped) ? launch->skipped : "its process ended before it could be";
    char *gap = sb_format("a distinct CUDA launch, because %s", reason);
    sb_watch_add_gap(watch, gap, 1, true);
    free(gap);
    sb_add_skipped_kernel(&watch->kernels, sb_get_string(launch->record, "kernel"), reason);
}

void sb_finish_kernel_records(sb_kernel_reader *r, sb_watch *watch) {
    for (size_t i = 0; i < r->suspect_count; i++) {
        const suspect_state *s = &r->suspects[i];
        bool doubted = s->mixed >= SB_FATE_LOST || s->worst_mixed >= SB_FATE_LOST;
        s->varying->fate = doubted && s->own < SB_FATE_MIXED ? SB_FATE_MIXED : s->own;
        sb_add_varying_kernel(&watch->kernels, s->varying);
    }
    for (size_t i = 0; i < r->launch_count; i++) {
        add_if_skipped(watch, &r->launches[i]);
        cJSON_Delete(r->launches[i].record);
        sb_assign(&r->launches[i].skipped, NULL);
    }
    free(r->launches);
    free(r->suspects);
    *r = (sb_kernel_reader){0};
}
