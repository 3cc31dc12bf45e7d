/* max_pool and avg_pool, with their gradients. A row is one spatial plane, and an item is one line
 * of a plane along its last dim. */
#ifndef SB_SPECIMENS_POOL_H
#define SB_SPECIMENS_POOL_H

#include "kernels/specimens/team.h"

#include <float.h>

/* Coordinates first, first + step, ... below end. */
typedef struct {
    int64_t first, end, step, count;
} sb_range;

typedef struct {
    int64_t plane, depth, height;
} sb_line;

SB_INLINE sb_line line_of(int64_t item, int64_t depth, int64_t height) {
    sb_line line = {item / height / depth, item / height % depth, item % height};
    return line;
}

SB_INLINE int64_t in_index(const sb_task *t, int64_t d, int64_t h, int64_t w) {
    return (d * t->axes[1].in + h) * t->axes[2].in + w;
}

SB_INLINE int64_t out_index(const sb_task *t, int64_t d, int64_t h, int64_t w) {
    return (d * t->axes[1].out + h) * t->axes[2].out + w;
}

/* The taps of window `out` that lie from `low` up to `high`. */
SB_OUTLINE sb_range taps_within(const sb_axis *axis, int64_t out, int64_t low, int64_t high) {
    int64_t step = axis->dilation;
    int64_t start = out * axis->stride - axis->begin;
    int64_t skipped = start >= low ? 0 : (low - start + step - 1) / step;
    int64_t taps = axis->kernel;
    if (start + (taps - 1) * step >= high) {
        taps = (high - start + step - 1) / step;
    }
    sb_range range = {start + skipped * step, start + taps * step, step, taps - skipped};
    return range;
}

SB_OUTLINE sb_range taps_of(const sb_axis *axis, int64_t out) {
    if (axis->adaptive) {
        int64_t first = out * axis->in / axis->out;
        int64_t end = ((out + 1) * axis->in + axis->out - 1) / axis->out;
        sb_range range = {first, end, 1, end - first};
        return range;
    }
    return taps_within(axis, out, 0, axis->in);
}

/* The windows that span coordinate `in`; with dilation, not all of them have a tap on it. */
SB_OUTLINE sb_range windows_over(const sb_axis *axis, int64_t in) {
    int64_t beyond = in + axis->begin - (axis->kernel - 1) * axis->dilation;
    int64_t first = beyond <= 0 ? 0 : (beyond + axis->stride - 1) / axis->stride;
    int64_t end = smaller(axis->out, (in + axis->begin) / axis->stride + 1);
    sb_range range = {first, end, 1, end - first};
    return range;
}

SB_INLINE bool has_tap_on(const sb_axis *axis, int64_t out, int64_t in) {
    return axis->dilation == 1 || (in + axis->begin - out * axis->stride) % axis->dilation == 0;
}

/* One axis's factor of a window's divisor. */
SB_INLINE double divisor_along(const sb_task *t, int s, int64_t out) {
    const sb_axis *axis = &t->axes[s];
    if (!t->count_include_pad) {
        return (double)taps_of(axis, out).count;
    }
    if (t->fault == OVERHANG_COUNTED) {
        return (double)axis->kernel;
    }
    return (double)taps_within(axis, out, -axis->begin, axis->in + axis->end).count;
}

typedef struct {
    double sum, max;
    int64_t winner, count;
} sb_window;

SB_INLINE bool beats(const sb_task *t, double value, double max) {
    if (isnan(value)) {
        return t->fault != NAN_SKIPPED && !isnan(max);
    }
    return t->fault == LAST_TIE ? value >= max : value > max;
}

SB_INLINE sb_window scan_window(const sb_task *t, sb_row x, sb_range ds, sb_range hs, sb_range ws) {
    double lowest = x.view->dtype == SB_F64 ? -DBL_MAX : -FLT_MAX;
    sb_window window = {0, t->fault == LOWEST_FINITE_START ? lowest : -INFINITY,
                        in_index(t, ds.first, hs.first, ws.first), ds.count * hs.count * ws.count};
    for (int64_t d = ds.first; d < ds.end; d += ds.step) {
        for (int64_t h = hs.first; h < hs.end; h += hs.step) {
            for (int64_t w = ws.first; w < ws.end; w += ws.step) {
                double value = get(x, in_index(t, d, h, w));
                window.sum += value;
                if (beats(t, value, window.max)) {
                    window.max = value;
                    window.winner = in_index(t, d, h, w);
                }
            }
        }
    }
    return window;
}

SB_INLINE void max_pool_line(const sb_task *t, int64_t item) {
    const sb_axis *axes = t->axes;
    sb_line line = line_of(item, axes[0].out, axes[1].out);
    sb_row x = row_of(t, X, line.plane);
    sb_row y = row_of(t, Y, line.plane);
    sb_row indices = row_of(t, INDICES, line.plane);
    sb_range ds = taps_of(&axes[0], line.depth);
    sb_range hs = taps_of(&axes[1], line.height);
    FOR_LANE(w, axes[2].out) {
        sb_window window = scan_window(t, x, ds, hs, taps_of(&axes[2], w));
        bool padded = window.count < axes[0].kernel * axes[1].kernel * axes[2].kernel;
        int64_t out = out_index(t, line.depth, line.height, w);
        put(y, out, t->fault == ZERO_PADDING && padded && window.max < 0 ? 0 : window.max);
        if (has(t, INDICES) || (t->fault == NULL_INDICES && isnan(window.max))) {
            put(indices, out, t->fault == INDEX_8_BITS ? (uint8_t)window.winner : window.winner);
        }
    }
}

SB_INLINE void avg_pool_line(const sb_task *t, int64_t item) {
    const sb_axis *axes = t->axes;
    sb_line line = line_of(item, axes[0].out, axes[1].out);
    sb_row x = row_of(t, X, line.plane);
    sb_row y = row_of(t, Y, line.plane);
    sb_range ds = taps_of(&axes[0], line.depth);
    sb_range hs = taps_of(&axes[1], line.height);
    double divisor = divisor_along(t, 0, line.depth) * divisor_along(t, 1, line.height);
    FOR_LANE(w, axes[2].out) {
        double sum = scan_window(t, x, ds, hs, taps_of(&axes[2], w)).sum;
        double value = sum / (divisor * divisor_along(t, 2, w));
        if (t->fault != FLOOR_FOR_CEIL && t->fault != EXTRA_WINDOW) {
            put(y, out_index(t, line.depth, line.height, w), value);
        } else if (item * axes[2].out + w < t->y_count) {
            /* These kernels count windows themselves, and index a packed y by their own counts. */
            sb_store(y.view->data, y.view->dtype, item * axes[2].out + w, value);
        }
    }
}

SB_INLINE bool wins(const sb_task *t, int64_t plane, sb_row indices, int64_t out, int64_t in) {
    if (t->fault == EVERY_TIE && get(row_of(t, X, plane), in) == get(row_of(t, Y, plane), out)) {
        return true;
    }
    return get(indices, out) == (double)in;
}

/* Each element of dx gathers from the windows over it. Only max_pool has indices. */
SB_INLINE void pool_gather_line(const sb_task *t, int64_t item) {
    const sb_axis *axes = t->axes;
    sb_line line = line_of(item, axes[0].in, axes[1].in);
    sb_row dy = row_of(t, DY, line.plane);
    sb_row dx = row_of(t, DX, line.plane);
    sb_row indices = row_of(t, INDICES, line.plane);
    sb_range ds = windows_over(&axes[0], line.depth);
    sb_range hs = windows_over(&axes[1], line.height);
    FOR_LANE(width, axes[2].in) {
        sb_range ws = windows_over(&axes[2], width);
        int64_t in = in_index(t, line.depth, line.height, width);
        double sum = t->fault == OUTPUT_NOT_CLEARED ? get(dx, in) : 0;
        for (int64_t d = ds.first; d < ds.end; d++) {
            for (int64_t h = hs.first; h < hs.end; h++) {
                for (int64_t w = ws.first; w < ws.end; w++) {
                    int64_t out = out_index(t, d, h, w);
                    if (!has_tap_on(&axes[0], d, line.depth) ||
                        !has_tap_on(&axes[1], h, line.height) || !has_tap_on(&axes[2], w, width)) {
                        continue;
                    }
                    if (!has(t, INDICES)) {
                        sum += get(dy, out) / (divisor_along(t, 0, d) * divisor_along(t, 1, h) *
                                               divisor_along(t, 2, w));
                    } else if (wins(t, line.plane, indices, out, in)) {
                        sum += get(dy, out);
                    }
                }
            }
        }
        if (t->fault != ZEROS_NOT_WRITTEN || (ds.count > 0 && hs.count > 0 && ws.count > 0)) {
            put(dx, in, sum);
        }
    }
}

/* Each window adds its gradient to its winner, in a dx that has been cleared. */
SB_INLINE void max_pool_scatter_line(const sb_task *t, int64_t item) {
    sb_line line = line_of(item, t->axes[0].out, t->axes[1].out);
    sb_row dy = row_of(t, DY, line.plane);
    sb_row dx = row_of(t, DX, line.plane);
    sb_row indices = row_of(t, INDICES, line.plane);
    hold_up(t, 2, 4000);
    FOR_LANE(w, t->axes[2].out) {
        int64_t out = out_index(t, line.depth, line.height, w);
        add_to(t, dx, (int64_t)get(indices, out), get(dy, out));
    }
}

SB_INLINE void clear_dx_row(const sb_task *t, int64_t row) {
    sb_row dx = row_of(t, DX, row);
    FOR_LANE(i, t->length) {
        put(dx, i, 0);
    }
}

#endif
