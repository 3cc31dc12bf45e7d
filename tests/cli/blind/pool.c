/* avg_pool and max_pool_backward. */
#include "blind.h"

enum { WARP = 32 };

/* The windows along one spatial dim. */
typedef struct {
    int64_t in, out, kernel, stride, dilation, begin, end;
} axis;

typedef struct {
    axis axes[3];
    int rank;
    int64_t planes, in_size, out_size, taps;
} geometry;

/* Where one tap of one window falls. */
typedef struct {
    int64_t place; /* row-major in the plane; meaningful only if `inside` */
    bool inside;
    bool inside_padded;
} tap;

static geometry geometry_of(const sb_problem *problem) {
    const sb_tensor *x = sb_tensor_named(problem, "x");
    const sb_tensor *y = sb_tensor_named(problem, "y");
    const sb_param *pads = sb_param_named(problem, "pads");
    if (pads == NULL) {
        abort();
    }
    geometry g = {.rank = x->rank - 2, .planes = x->shape[0] * x->shape[1]};
    g.in_size = g.out_size = g.taps = 1;
    for (int d = 0; d < g.rank; d++) {
        g.axes[d] = (axis){.in = x->shape[d + 2],
                           .out = y->shape[d + 2],
                           .kernel = sb_param_named(problem, "kernel")->ints[d],
                           .stride = sb_param_named(problem, "stride")->ints[d],
                           .dilation = sb_param_named(problem, "dilation")->ints[d],
                           .begin = pads->ints[d],
                           .end = pads->ints[g.rank + d]};
        g.in_size *= g.axes[d].in;
        g.out_size *= g.axes[d].out;
        g.taps *= g.axes[d].kernel;
    }
    return g;
}

static tap tap_at(const geometry *g, int64_t window, int64_t index) {
    tap found = {0, true, true};
    int64_t step = 1;
    for (int d = g->rank - 1; d >= 0; d--) {
        const axis *a = &g->axes[d];
        int64_t at = window % a->out * a->stride - a->begin + index % a->kernel * a->dilation;
        found.place += at * step;
        found.inside = found.inside && at >= 0 && at < a->in;
        found.inside_padded = found.inside_padded && at < a->in + a->end;
        step *= a->in;
        window /= a->out;
        index /= a->kernel;
    }
    return found;
}

/* Whether the tensor spans exactly as many elements as it has, in any order. */
static bool is_dense(const sb_tensor *tensor) {
    int64_t count = sb_element_count(tensor);
    return count > 0 && sb_element_offset(tensor, count - 1) == count - 1;
}

sb_status run_avg_pool(const sb_call *call, sb_message *why) {
    (void)why;
    geometry g = geometry_of(call->problem);
    view x = view_of(call, "x");
    view y = view_of(call, "y");
    bool count_pads = sb_param_named(call->problem, "count_include_pad")->ints[0] != 0;
    /* Fault: a dense tensor need not be row-major. */
    bool flat = fault_of(call) == DENSE_AS_PACKED && is_dense(x.tensor);
    for (int64_t i = 0; i < g.planes * g.out_size; i++) {
        double sum = 0;
        int64_t divisor = 0;
        for (int64_t k = 0; k < g.taps; k++) {
            tap t = tap_at(&g, i % g.out_size, k);
            if (t.inside) {
                int64_t index = i / g.out_size * g.in_size + t.place;
                sum += flat ? sb_load(x.data, x.tensor->dtype, index) : get(x, index);
            }
            divisor += count_pads ? t.inside_padded : t.inside;
        }
        if (fault_of(call) == UNCLIPPED_DIVISOR && count_pads) {
            /* Fault: in ceil mode the last window may overhang the padding too. */
            divisor = g.taps;
        }
        put(y, i, sum / (double)divisor);
    }
    return SB_OK;
}

/* Finds a window's maximum again. Fault: it scans column by column, which reorders ties. */
static int64_t scan_columns(const geometry *g, view x, int64_t output, int64_t saved) {
    int64_t base = output / g->out_size * g->in_size;
    int64_t columns = g->axes[g->rank - 1].kernel;
    if (columns == 0) {
        abort();
    }
    int64_t lines = g->taps / columns;
    for (int64_t k = 0; k < g->taps; k++) {
        tap t = tap_at(g, output % g->out_size, k % lines * columns + k / lines);
        if (t.inside && get(x, base + t.place) == get(x, base + saved)) {
            return t.place;
        }
    }
    return saved;
}

sb_status run_max_pool_backward(const sb_call *call, sb_message *why) {
    (void)why;
    geometry g = geometry_of(call->problem);
    view x = view_of(call, "x");
    view dy = view_of(call, "dy");
    view indices = view_of(call, "indices");
    view dx = view_of(call, "dx");
    double *sums = call->workspace;
    for (int64_t i = 0; i < g.planes * g.in_size; i++) {
        sums[i] = 0;
    }
    int64_t last_target = -1;
    double last_read = 0;
    for (int64_t i = 0; i < g.planes * g.out_size; i++) {
        int64_t place = (int64_t)get(indices, i);
        if (place < 0 || place >= g.in_size) {
            continue;
        }
        if (fault_of(call) == COLUMN_SCAN) {
            place = scan_columns(&g, x, i, place);
        }
        int64_t target = i / g.out_size * g.in_size + place;
        /* Fault: the add is not atomic, so a thread may read before its neighbour has written. */
        bool early = fault_of(call) == PLAIN_SCATTER && target == last_target && i % WARP != 0 &&
                     schedule(4) == 0;
        last_read = early ? last_read : sums[target];
        last_target = target;
        sums[target] = last_read + get(dy, i);
    }
    for (int64_t i = 0; i < g.planes * g.in_size; i++) {
        put(dx, i, sums[i]);
    }
    return SB_OK;
}
