/* matmul and the convolutions as one kind of problem, which fixes their order of summing:
 *
 *     out[batch, row, column] = sum over terms of left[batch, row, term] * right[batch, term,
 * column]
 *
 * Each of the four indices is a number with mixed-radix digits, and an element's offset is linear
 * in them. An element of `left` may lie on padding: then its term is left out. */
#ifndef SB_COMMON_CONTRACTION_H
#define SB_COMMON_CONTRACTION_H

#include "kernels/common/window.h"

/* A chunk is this many consecutive terms, those on padding included. Each is an ascending fma from
 * +0, and the result is the running sum of the chunks from +0. */
enum { SB_CHUNK_TERMS = 512 };

enum { SB_LEFT, SB_RIGHT, SB_OUT, SB_OPERANDS };

/* A row or a term has one digit for a sample or a channel, and then one for each axis. */
enum { SB_DIGITS = 1 + SB_AXES, SB_BATCH_DIGITS = SB_MAX_RANK - 2 };

/* Offsets and positions are unsigned, since a part of one may be negative or far out of range. */
typedef struct {
    int64_t size;
    uint64_t strides[SB_OPERANDS];
    int64_t step; /* of left's position along this digit's axis */
} sb_digit;

typedef struct {
    int tensors[SB_OPERANDS]; /* places in the problem */
    uint64_t start[SB_OPERANDS];
    sb_digit batch[SB_BATCH_DIGITS], rows[SB_DIGITS], terms[SB_DIGITS], column;
    /* Along each axis, left's position starts at `origin`, and is padding unless below `extent`. */
    int64_t origin[SB_AXES], extent[SB_AXES];
} sb_contraction;

static inline int64_t sb_digits_count(const sb_digit *digits, int count) {
    int64_t product = 1;
    for (int d = 0; d < count; d++) {
        product *= digits[d].size;
    }
    return product;
}

static inline sb_digit sb_digit_of(int64_t size, uint64_t left, uint64_t right, uint64_t out,
                                   int64_t step) {
    const sb_digit digit = {size, {left, right, out}, size > 1 ? step : 0};
    return digit;
}

/* A contraction of one element, with no padding. The output is always the last tensor. */
static inline sb_contraction sb_contraction_between(const sb_problem *problem, const char *left,
                                                    const char *right) {
    sb_contraction c;
    memset(&c, 0, sizeof c);
    c.tensors[SB_LEFT] = sb_tensor_index(problem, left);
    c.tensors[SB_RIGHT] = sb_tensor_index(problem, right);
    c.tensors[SB_OUT] = problem->tensor_count - 1;
    for (int d = 0; d < SB_BATCH_DIGITS; d++) {
        c.batch[d].size = 1;
    }
    for (int d = 0; d < SB_DIGITS; d++) {
        c.rows[d].size = c.terms[d].size = 1;
    }
    for (int a = 0; a < SB_AXES; a++) {
        c.extent[a] = 1;
    }
    return c;
}

static inline sb_contraction sb_matmul_contraction(const sb_problem *problem) {
    sb_contraction c = sb_contraction_between(problem, "x", "weight");
    const sb_tensor *x = &problem->tensors[c.tensors[SB_LEFT]];
    const sb_tensor *w = &problem->tensors[c.tensors[SB_RIGHT]];
    const sb_tensor *y = &problem->tensors[c.tensors[SB_OUT]];
    const int m = x->rank - 2;
    for (int d = 0; d < m; d++) {
        c.batch[d] = sb_digit_of(x->shape[d], x->strides[d], w->strides[d], y->strides[d], 0);
    }
    c.rows[SB_AXES] = sb_digit_of(x->shape[m], x->strides[m], 0, y->strides[m], 0);
    c.terms[SB_AXES] = sb_digit_of(x->shape[m + 1], x->strides[m + 1], w->strides[m], 0, 0);
    c.column = sb_digit_of(y->shape[m + 1], 0, w->strides[m + 1], y->strides[m + 1], 0);
    return c;
}

/* A convolution's geometry, with the strides of the tensors that stand for x, weight and y. */
typedef struct {
    sb_pool windows;
    int64_t groups, inputs, filters; /* channels are counted within one group */
    uint64_t x[SB_POOL_RANK], w[SB_POOL_RANK], y[SB_POOL_RANK];
} sb_conv;

static inline sb_conv sb_conv_of(const sb_problem *problem, const char *x, const char *w,
                                 const char *y) {
    sb_conv conv;
    conv.windows = sb_pool_of(problem);
    conv.groups = sb_param_named(problem, "groups")->ints[0];
    conv.inputs = conv.windows.channels / conv.groups;
    conv.filters = sb_tensor_named(problem, w)->shape[0] / conv.groups;
    for (int d = 0; d < SB_POOL_RANK; d++) {
        conv.x[d] = sb_pool_stride(sb_tensor_named(problem, x), d);
        conv.w[d] = sb_pool_stride(sb_tensor_named(problem, w), d);
        conv.y[d] = sb_pool_stride(sb_tensor_named(problem, y), d);
    }
    return conv;
}

static inline void sb_place_left(sb_contraction *c, int a, int64_t origin, int64_t extent,
                                 uint64_t stride) {
    c->origin[a] = origin;
    c->extent[a] = extent;
    c->start[SB_LEFT] += origin * stride;
}

/* Rows are samples and windows, and terms are input channels and taps. */
static inline sb_contraction sb_conv_contraction(const sb_problem *problem) {
    sb_contraction c = sb_contraction_between(problem, "x", "weight");
    const sb_conv v = sb_conv_of(problem, "x", "weight", "y");
    c.batch[0] =
        sb_digit_of(v.groups, v.inputs * v.x[1], v.filters * v.w[0], v.filters * v.y[1], 0);
    c.rows[0] = sb_digit_of(v.windows.batch, v.x[0], 0, v.y[0], 0);
    c.terms[0] = sb_digit_of(v.inputs, v.x[1], v.w[1], 0, 0);
    c.column = sb_digit_of(v.filters, 0, v.w[0], v.y[1], 0);
    for (int a = 0; a < SB_AXES; a++) {
        const sb_axis *s = &v.windows.axes[a];
        const uint64_t x = v.x[2 + a];
        c.rows[1 + a] = sb_digit_of(s->windows, s->stride * x, 0, v.y[2 + a], s->stride);
        c.terms[1 + a] = sb_digit_of(s->kernel, s->dilation * x, v.w[2 + a], 0, s->dilation);
        sb_place_left(&c, a, -s->pad_begin, s->size, x);
    }
    return c;
}

/* Rows are input channels and taps, and terms are samples and windows. */
static inline sb_contraction sb_conv_filter_contraction(const sb_problem *problem) {
    sb_contraction c = sb_contraction_between(problem, "x", "dy");
    const sb_conv v = sb_conv_of(problem, "x", "dweight", "dy");
    c.batch[0] =
        sb_digit_of(v.groups, v.inputs * v.x[1], v.filters * v.y[1], v.filters * v.w[0], 0);
    c.rows[0] = sb_digit_of(v.inputs, v.x[1], 0, v.w[1], 0);
    c.terms[0] = sb_digit_of(v.windows.batch, v.x[0], v.y[0], 0, 0);
    c.column = sb_digit_of(v.filters, 0, v.y[1], v.w[0], 0);
    for (int a = 0; a < SB_AXES; a++) {
        const sb_axis *s = &v.windows.axes[a];
        const uint64_t x = v.x[2 + a];
        c.rows[1 + a] = sb_digit_of(s->kernel, s->dilation * x, 0, v.w[2 + a], s->dilation);
        c.terms[1 + a] = sb_digit_of(s->windows, s->stride * x, v.y[2 + a], 0, s->stride);
        sb_place_left(&c, a, -s->pad_begin, s->size, x);
    }
    return c;
}

/* Elements of dx that are whole strides apart meet the same taps. Along an axis they form this
 * many phases, and each combination of phases is a contraction of its own. */
static inline int64_t sb_phases_along(const sb_axis *axis) {
    return axis->stride < axis->size ? axis->stride : axis->size;
}

/* The evenly spaced taps that lie a whole number of strides before the element `phase`. */
typedef struct {
    int64_t first, gap, count;
} sb_phase_taps;

static inline sb_phase_taps sb_taps_of_phase(const sb_axis *s, int64_t phase) {
    sb_phase_taps taps = {0, 0, 0};
    for (int64_t tap = 0; tap < s->kernel && taps.count < 2; tap++) {
        if ((phase + s->pad_begin - tap * s->dilation) % s->stride == 0) {
            taps.first = taps.count++ == 0 ? tap : taps.first;
            taps.gap = tap - taps.first;
        }
    }
    taps.count = taps.gap > 0 ? (s->kernel - 1 - taps.first) / taps.gap + 1 : taps.count;
    return taps;
}

/* Rows are samples and the phase's elements, and terms are output channels and the phase's taps. */
static inline sb_contraction sb_conv_data_contraction(const sb_problem *problem, int64_t phases) {
    sb_contraction c = sb_contraction_between(problem, "dy", "weight");
    const sb_conv v = sb_conv_of(problem, "dx", "weight", "dy");
    c.batch[0] =
        sb_digit_of(v.groups, v.filters * v.y[1], v.filters * v.w[0], v.inputs * v.x[1], 0);
    c.rows[0] = sb_digit_of(v.windows.batch, v.y[0], 0, v.x[0], 0);
    c.terms[0] = sb_digit_of(v.filters, v.y[1], v.w[0], 0, 0);
    c.column = sb_digit_of(v.inputs, 0, v.w[1], v.x[1], 0);
    for (int a = SB_AXES - 1; a >= 0; a--) {
        const sb_axis *s = &v.windows.axes[a];
        const int64_t phase = phases % sb_phases_along(s);
        phases /= sb_phases_along(s);
        const sb_phase_taps taps = sb_taps_of_phase(s, phase);
        const int64_t step = -(taps.gap * s->dilation / s->stride);
        const uint64_t y = v.y[2 + a];
        c.rows[1 + a] =
            sb_digit_of((s->size - 1 - phase) / s->stride + 1, y, 0, s->stride * v.x[2 + a], 1);
        c.terms[1 + a] = sb_digit_of(taps.count, step * y, taps.gap * v.w[2 + a], 0, step);
        c.start[SB_RIGHT] += taps.first * v.w[2 + a];
        c.start[SB_OUT] += phase * v.x[2 + a];
        sb_place_left(&c, a, (phase + s->pad_begin - taps.first * s->dilation) / s->stride,
                      s->windows, y);
    }
    return c;
}

/* How many contractions make up the problem's output. None if that is empty. */
static inline int64_t sb_contraction_count(const sb_problem *problem) {
    int64_t count = sb_element_count(&problem->tensors[problem->tensor_count - 1]) > 0 ? 1 : 0;
    if (strcmp(problem->op, "conv_backward_data") == 0) {
        const sb_pool windows = sb_pool_of(problem);
        for (int a = 0; a < SB_AXES; a++) {
            count *= sb_phases_along(&windows.axes[a]);
        }
    }
    return count;
}

static inline sb_contraction sb_contraction_of(const sb_problem *problem, int64_t which) {
    if (strcmp(problem->op, "conv_backward_data") == 0) {
        return sb_conv_data_contraction(problem, which);
    }
    if (strcmp(problem->op, "conv_backward_filter") == 0) {
        return sb_conv_filter_contraction(problem);
    }
    return strcmp(problem->op, "conv") == 0 ? sb_conv_contraction(problem)
                                            : sb_matmul_contraction(problem);
}

#endif
