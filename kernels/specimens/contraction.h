/* matmul, conv and its gradients. Sums are rounded at every step. */
#ifndef SB_SPECIMENS_CONTRACTION_H
#define SB_SPECIMENS_CONTRACTION_H

#include "kernels/specimens/team.h"

SB_INLINE double cut_to_tf32(double value) {
    return isnan(value) ? value : sb_f32_from_bits(sb_f32_bits((float)value) & ~0x1FFFU);
}

SB_OUTLINE double add_product(const sb_task *t, double sum, double a, double b) {
    double product = t->fault == TF32_OPERANDS ? cut_to_tf32(a) * cut_to_tf32(b) : a * b;
    return combine(t, SUM, sum, product);
}

/* Every tensor is one row here. */
SB_INLINE void matmul_row(const sb_task *t, int64_t row) {
    const sb_channels *c = &t->channels;
    sb_row x = row_of(t, X, 0);
    sb_row weight = row_of(t, WEIGHT, 0);
    int64_t matrix = row / c->matrix_rows * c->inputs * c->outputs;
    int64_t length = tiled_length(t, c->inputs, 16);
    FOR_LANE(column, c->outputs) {
        double sum = 0;
        for (int64_t k = 0; k < length; k++) {
            sum = add_product(t, sum, get(x, row * c->inputs + k),
                              get(weight, matrix + k * c->outputs + column));
        }
        put(row_of(t, Y, 0), row * c->outputs + column, sum);
    }
}

SB_INLINE int64_t filter_taps(const sb_task *t) {
    return t->axes[0].kernel * t->axes[1].kernel * t->axes[2].kernel;
}

SB_INLINE int64_t filter_windows(const sb_task *t) {
    return t->axes[0].out * t->axes[1].out * t->axes[2].out;
}

/* The place in a plane of x that a window's tap reads, or with `backward` the window in which a
 * place is that tap. -1 if there is none. */
SB_OUTLINE int64_t through_tap(const sb_task *t, int64_t from, int64_t tap, bool backward) {
    int64_t to = 0;
    int64_t step = 1;
    tap = t->fault == FLIPPED_FILTER ? filter_taps(t) - 1 - tap : tap;
    for (int s = 2; s >= 0; s--) {
        const sb_axis *axis = &t->axes[s];
        int64_t shift = tap % axis->kernel * axis->dilation - axis->begin;
        int64_t at = backward ? from % axis->in - shift : from % axis->out * axis->stride + shift;
        if (backward) {
            at = at % axis->stride == 0 ? at / axis->stride : -1;
        }
        int64_t size = backward ? axis->out : axis->in;
        if ((uint64_t)at >= (uint64_t)size) {
            return -1;
        }
        to += at * step;
        step *= size;
        from /= backward ? axis->in : axis->out;
        tap /= axis->kernel;
    }
    return to;
}

/* Adds a plane of x, or of dy, under one plane of weight. */
SB_OUTLINE double add_taps(const sb_task *t, double sum, sb_row plane, int64_t weight_plane,
                           int64_t place, bool backward) {
    int64_t taps = filter_taps(t);
    sb_row weight = row_of(t, WEIGHT, 0);
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t at = through_tap(t, place, tap, backward);
        if (at >= 0) {
            sum = add_product(t, sum, get(plane, at), get(weight, weight_plane * taps + tap));
        }
    }
    return sum;
}

SB_INLINE void conv_plane(const sb_task *t, int64_t plane) {
    const sb_channels *c = &t->channels;
    int64_t filter = plane % (c->groups * c->outputs);
    FOR_LANE(window, filter_windows(t)) {
        double sum = 0;
        for (int64_t i = 0; i < c->inputs; i++) {
            sum = add_taps(t, sum, row_of(t, X, plane / c->outputs * c->inputs + i),
                           filter * c->inputs + i, window, false);
        }
        put(row_of(t, Y, plane), window, sum);
    }
}

SB_INLINE void conv_data_plane(const sb_task *t, int64_t plane) {
    const sb_channels *c = &t->channels;
    int64_t first = plane / c->inputs * c->outputs;
    FOR_LANE(place, t->length) {
        double sum = 0;
        for (int64_t dy = first; dy < first + c->outputs; dy++) {
            int64_t filter = dy % (c->groups * c->outputs);
            sum = add_taps(t, sum, row_of(t, DY, dy), filter * c->inputs + plane % c->inputs, place,
                           true);
        }
        put(row_of(t, DX, plane), place, sum);
    }
}

SB_INLINE void conv_filter_element(const sb_task *t, int64_t index) {
    const sb_channels *c = &t->channels;
    int64_t taps = filter_taps(t);
    int64_t filter = index / taps / c->inputs;
    int64_t input = filter / c->outputs * c->inputs + index / taps % c->inputs;
    double sum = 0;
    for (int64_t n = 0; n * c->groups * c->inputs < t->rows; n++) {
        sb_row x = row_of(t, X, n * c->groups * c->inputs + input);
        sb_row dy = row_of(t, DY, n * c->groups * c->outputs + filter);
        sum = t->fault == SAMPLES_OVERWRITE ? 0 : sum;
        FOR_LANE(window, filter_windows(t)) {
            int64_t at = through_tap(t, window, index % taps, false);
            sum = at < 0 ? sum : add_product(t, sum, get(x, at), get(dy, window));
        }
    }
    sum = across_team(t, SUM, sum);
    if (LANE == 0) {
        sb_row dweight = row_of(t, DWEIGHT, 0);
        put(dweight, index, t->fault == OUTPUT_NOT_CLEARED ? get(dweight, index) + sum : sum);
    }
}

#endif
