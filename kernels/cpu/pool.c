/* max_pool and avg_pool, forward and backward. */
#include "kernels/common/tree.h"
#include "kernels/common/window.h"
#include "kernels/cpu/cpu.h"

/* A tensor with SB_POOL_RANK dims. */
typedef struct {
    void *data;
    sb_dtype dtype;
    int64_t strides[SB_POOL_RANK];
} view;

typedef struct {
    int64_t n, c, at[SB_AXES];
} point;

/* Evenly spaced coordinates along one axis. */
typedef struct {
    int64_t first, count, step;
} progression;

static view view_of(const sb_call *call, const char *name) {
    const sb_tensor *tensor = sb_tensor_named(call->problem, name);
    view v = {.data = sb_data(call, name)};
    for (int d = 0; tensor && d < SB_POOL_RANK; d++) {
        v.dtype = tensor->dtype;
        v.strides[d] = sb_pool_stride(tensor, d);
    }
    return v;
}

static int64_t offset_of(const view *v, const point *p) {
    return p->n * v->strides[0] + p->c * v->strides[1] + p->at[0] * v->strides[2] +
           p->at[1] * v->strides[3] + p->at[2] * v->strides[4];
}

static sb_real load(const view *v, const point *p) {
    return sb_load_real(v->data, v->dtype, offset_of(v, p));
}

static void store(const view *v, const point *p, sb_real value) {
    sb_store_real(v->data, v->dtype, offset_of(v, p), value);
}

/* Steps to the next element of x, or of y, in logical order. */
static void advance(point *p, const sb_pool *pool, bool over_windows) {
    for (int a = SB_AXES - 1; a >= 0; a--) {
        if (++p->at[a] < (over_windows ? pool->axes[a].windows : pool->axes[a].size)) {
            return;
        }
        p->at[a] = 0;
    }
    if (++p->c == pool->channels) {
        p->c = 0;
        p->n++;
    }
}

static int64_t place_in_plane(const sb_pool *pool, const point *p) {
    return (p->at[0] * pool->axes[1].size + p->at[1]) * pool->axes[2].size + p->at[2];
}

/* The window's taps from `begin` up to but not at `end`. */
static progression taps_within(const sb_axis *axis, int64_t window, int64_t begin, int64_t end) {
    const int64_t start = window * axis->stride - axis->pad_begin;
    const int64_t step = axis->dilation;
    const int64_t skipped = start < begin ? (begin - start + step - 1) / step : 0;
    const int64_t past =
        start + (axis->kernel - 1) * step < end ? axis->kernel : (end - start + step - 1) / step;
    return (progression){start + skipped * step, past - skipped, step};
}

static void find_taps(const sb_pool *pool, const point *window, progression taps[SB_AXES]) {
    for (int a = 0; a < SB_AXES; a++) {
        taps[a] = taps_within(&pool->axes[a], window->at[a], 0, pool->axes[a].size);
    }
}

static point member(point plane, const progression along[SB_AXES], int64_t d, int64_t h,
                    int64_t w) {
    plane.at[0] = along[0].first + d * along[0].step;
    plane.at[1] = along[1].first + h * along[1].step;
    plane.at[2] = along[2].first + w * along[2].step;
    return plane;
}

static sb_real divisor_of(const sb_pool *pool, const point *window) {
    sb_real divisor = 1;
    for (int a = 0; a < SB_AXES; a++) {
        const sb_axis *axis = &pool->axes[a];
        divisor *=
            (sb_real)taps_within(axis, window->at[a], axis->counted_begin, axis->counted_end).count;
    }
    return divisor;
}

/* The first of the window's NaNs, or else of its largest elements. */
static point winner_of(const sb_pool *pool, const view *x, const point *window) {
    progression taps[SB_AXES];
    find_taps(pool, window, taps);
    point winner = member(*window, taps, 0, 0, 0);
    sb_real best = load(x, &winner);
    for (int64_t d = 0; d < taps[0].count; d++) {
        for (int64_t h = 0; h < taps[1].count; h++) {
            for (int64_t w = 0; w < taps[2].count; w++) {
                const point tap = member(*window, taps, d, h, w);
                const sb_real value = load(x, &tap);
                if (!isnan(best) && !(value <= best)) {
                    best = value;
                    winner = tap;
                }
            }
        }
    }
    return winner;
}

static sb_real sum_of(const sb_pool *pool, const view *x, const point *window) {
    const sb_real nothing = (sb_real)-0.0;
    progression taps[SB_AXES];
    find_taps(pool, window, taps);
    sb_tree tree;
    tree.count = 0;
    sb_real total = nothing;
    for (int64_t d = 0; d < taps[0].count; d++) {
        sb_real slice = nothing;
        for (int64_t h = 0; h < taps[1].count; h++) {
            sb_real row = nothing;
            for (int64_t w = 0; w < taps[2].count; w++) {
                const point tap = member(*window, taps, d, h, w);
                if (pool->small_window) {
                    row += load(x, &tap);
                } else {
                    sb_tree_add(&tree, load(x, &tap));
                }
            }
            slice += row;
        }
        total += slice;
    }
    return pool->small_window ? total : sb_tree_total(&tree);
}

sb_status SB_CPU(max_pool)(const sb_call *call, sb_message *why) {
    (void)why;
    const sb_pool pool = sb_pool_of(call->problem);
    const view x = view_of(call, "x");
    const view y = view_of(call, "y");
    const view indices = view_of(call, "indices");
    for (point p = {0}; p.n < pool.batch && pool.channels > 0; advance(&p, &pool, true)) {
        const point winner = winner_of(&pool, &x, &p);
        store(&y, &p, load(&x, &winner));
        ((int64_t *)indices.data)[offset_of(&indices, &p)] = place_in_plane(&pool, &winner);
    }
    return SB_OK;
}

sb_status SB_CPU(avg_pool)(const sb_call *call, sb_message *why) {
    (void)why;
    const sb_pool pool = sb_pool_of(call->problem);
    const view x = view_of(call, "x");
    const view y = view_of(call, "y");
    for (point p = {0}; p.n < pool.batch && pool.channels > 0; advance(&p, &pool, true)) {
        store(&y, &p, sum_of(&pool, &x, &p) / divisor_of(&pool, &p));
    }
    return SB_OK;
}

/* The windows that have a tap at this coordinate. */
static progression windows_over(const sb_axis *axis, int64_t at) {
    const int64_t padded = at + axis->pad_begin;
    const int64_t reach = (axis->kernel - 1) * axis->dilation + 1;
    progression found = {0, 0, 1};
    for (int64_t o = padded < reach ? 0 : (padded - reach) / axis->stride + 1;
         o < axis->windows && o * axis->stride <= padded; o++) {
        if (axis->dilation == 1 || (padded - o * axis->stride) % axis->dilation == 0) {
            found.first = found.count == 0 ? o : found.first;
            found.step = found.count == 1 ? o - found.first : found.step;
            found.count++;
        }
    }
    return found;
}

/* One element of dx. `indices` is NULL for an average. */
static sb_real gather(const sb_pool *pool, const view *dy, const view *indices, const point *p) {
    progression over[SB_AXES];
    for (int a = 0; a < SB_AXES; a++) {
        over[a] = windows_over(&pool->axes[a], p->at[a]);
    }
    const int64_t place = place_in_plane(pool, p);
    sb_real sum = 0;
    for (int64_t d = 0; d < over[0].count; d++) {
        for (int64_t h = 0; h < over[1].count; h++) {
            for (int64_t w = 0; w < over[2].count; w++) {
                const point window = member(*p, over, d, h, w);
                if (!indices) {
                    sum += load(dy, &window) / divisor_of(pool, &window);
                } else if (((const int64_t *)indices->data)[offset_of(indices, &window)] == place) {
                    sum += load(dy, &window);
                }
            }
        }
    }
    return sum;
}

static sb_status backward(const sb_call *call, const view *indices) {
    const sb_pool pool = sb_pool_of(call->problem);
    const view dy = view_of(call, "dy");
    const view dx = view_of(call, "dx");
    for (point p = {0}; p.n < pool.batch && pool.channels > 0; advance(&p, &pool, false)) {
        store(&dx, &p, gather(&pool, &dy, indices, &p));
    }
    return SB_OK;
}

sb_status SB_CPU(max_pool_backward)(const sb_call *call, sb_message *why) {
    (void)why;
    const view indices = view_of(call, "indices");
    return backward(call, &indices);
}

sb_status SB_CPU(avg_pool_backward)(const sb_call *call, sb_message *why) {
    (void)why;
    return backward(call, NULL);
}
