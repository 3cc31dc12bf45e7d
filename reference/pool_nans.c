#include "reference/pool_nans.h"

#include "reference/estimate.h"
#include "reference/lanes.h"
#include "reference/window.h"

#include <stdlib.h>

enum { X, DY };

typedef struct {
    const sb_array *x, *dy, *dx;
    sb_windows windows;
    bool *seen, *seen_windows;
    int64_t *members; /* of one group of linked NaNs, which lies within a plane */
    int64_t count;
} search;

static void add_if_nan(search *s, int64_t index) {
    if (!s->seen[index] && isnan(sb_at(s->x, index))) {
        s->seen[index] = true;
        s->members[s->count++] = index;
    }
}

/* Adds the NaNs that are linked to the members, and returns the sum of dy over their windows. */
static sb_sum complete_group(search *s) {
    sb_sum due = {0};
    for (int64_t i = 0; i < s->count; i++) {
        sb_box over;
        for (bool more = sb_windows_over(&s->windows, s->members[i], &over); more;
             more = sb_box_next(&over)) {
            if (s->seen_windows[over.index]) {
                continue;
            }
            s->seen_windows[over.index] = true;
            sb_sum_add(&due, sb_at(s->dy, over.index));
            sb_box taps = sb_taps_of(&s->windows, over.index);
            do {
                add_if_nan(s, taps.index);
            } while (sb_box_next(&taps));
        }
    }
    return due;
}

/* Whether an element may be infinite or NaN is decided for that element alone. */
static void check_group(search *s, sb_wrong_total *wrong) {
    const sb_sum due = complete_group(s);
    sb_sum got = {0};
    for (int64_t i = 0; i < s->count; i++) {
        sb_sum_add(&got, sb_at(s->dx, s->members[i]));
    }
    const sb_format_limits limits = sb_limits(s->dx->dtype);
    const int64_t roundings = 1 + sb_least(due.count, sb_most_windows_over(&s->windows));
    const sb_extended slack = (sb_extended)roundings * limits.roundoff * due.size +
                              (sb_extended)due.count * limits.smallest;
    if (s->count > 1 && got.special == 0 &&
        (due.special != 0 || fabsl(got.total - due.total) > slack)) {
        *wrong = (sb_wrong_total){s->count, s->members[0], (double)got.total,
                                  (double)due.total + due.special};
    }
}

bool sb_check_nan_gradients(const sb_eval *eval, const sb_array *dx, sb_wrong_total *wrong) {
    search s = {&eval->inputs[X], &eval->inputs[DY], dx, sb_windows_of(eval->spec)};
    int64_t index = 0;
    while (index < dx->count && !isnan(sb_at(s.x, index))) {
        index++;
    }
    if (index == dx->count) {
        return true;
    }
    s.seen = calloc((size_t)dx->count, sizeof *s.seen);
    s.seen_windows = calloc((size_t)s.windows.count + 1, sizeof *s.seen_windows);
    s.members = calloc((size_t)s.windows.plane, sizeof *s.members);
    const bool ok = s.seen != NULL && s.seen_windows != NULL && s.members != NULL;
    for (; ok && index < dx->count && wrong->count == 0; index++) {
        s.count = 0;
        add_if_nan(&s, index);
        if (s.count > 0) {
            check_group(&s, wrong);
        }
    }
    free(s.seen);
    free(s.seen_windows);
    free(s.members);
    return ok;
}
