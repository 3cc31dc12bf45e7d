/* Honest FFT, Winograd and split-sum convolutions against the bounds that their flags give. */
#include "tests/reference/trial.h"

#include <complex.h>

enum { MOST = 16 }; /* the side of a tile or a transform */
typedef double square[MOST][MOST];

/* How a model rounds: its arithmetic in f32, and its transformed operands as `kept`. */
typedef struct {
    int outputs; /* along one side of a Winograd tile; 0 for an FFT */
    sb_dtype kept;
    bool tf32;
} model;

static double keep(const model *m, double value) {
    return m->tf32 ? sb_f32_from_bits(sb_f32_bits((float)value) & ~0x1FFFU)
                   : sb_rounded(value, m->kept);
}

/* One plane of a 2-D convolution with no padding, from the place (row, column) on. */
static void read_plane(const sb_array *array, int64_t plane, int row, int column, square to) {
    for (int i = 0; i < MOST * MOST; i++) {
        int64_t r = row + i / MOST;
        int64_t c = column + i % MOST;
        bool inside = r < array->shape[2] && c < array->shape[3];
        to[i / MOST][i % MOST] =
            inside ? sb_at(array, (plane * array->shape[2] + r) * array->shape[3] + c) : 0;
    }
}

static void write_plane(sb_array *array, int64_t plane, int row, int column, int side,
                        square from) {
    for (int r = 0; r < side && row + r < array->shape[2]; r++) {
        for (int c = 0; c < side && column + c < array->shape[3]; c++) {
            sb_put(array, (plane * array->shape[2] + row + r) * array->shape[3] + column + c,
                   from[r][c]);
        }
    }
}

typedef struct {
    square at, g, bt;
} transforms;

/* Toom-Cook's, on the first of these points and infinity. A row of bt is a Lagrange polynomial. */
static void make_transforms(transforms *w, int outputs, int taps) {
    static const double points[] = {0, 1, -1, 2, -2, 0.5, -0.5, 4, -4, 0.25, -0.25, 0.75};
    int last = outputs + taps - 2;
    memset(w, 0, sizeof *w);
    for (int k = 0; k <= last; k++) {
        double divisor = 1;
        w->bt[k][0] = 1;
        for (int other = 0; other < last; other++) {
            for (int j = last; j >= 0 && other != k; j--) {
                w->bt[k][j] = (j ? w->bt[k][j - 1] : 0) - points[other] * w->bt[k][j];
            }
            divisor *= k < last && other != k ? points[k] - points[other] : 1;
        }
        for (int j = 0; j < taps; j++) {
            w->g[k][j] = k < last ? pow(points[k], j) / divisor : j == taps - 1;
        }
        for (int i = 0; i < outputs; i++) {
            w->at[i][k] = k < last ? pow(points[k], i) : i == outputs - 1;
        }
    }
}

/* tile = matrix * tile * matrix', in f32. */
static void transform(square matrix, square tile, int side) {
    for (int pass = 0; pass < 2; pass++) {
        square turned = {{0}};
        for (int i = 0; i < side * side; i++) {
            float sum = 0;
            for (int k = 0; k < side; k++) {
                sum += (float)matrix[i / side][k] * (float)tile[k][i % side];
            }
            turned[i % side][i / side] = sum;
        }
        memcpy(tile, turned, sizeof turned);
    }
}

static void winograd_tile(trial *t, const model *m, transforms *w, int filter, int row,
                          int column) {
    int side = m->outputs + (int)t->arrays[1].shape[2] - 1;
    square sums = {{0}};
    for (int64_t c = 0; c < t->spec.shape[1]; c++) {
        square x;
        square weight;
        read_plane(&t->arrays[0], c, row, column, x);
        read_plane(&t->arrays[1], filter * t->spec.shape[1] + c, 0, 0, weight);
        transform(w->bt, x, side);
        transform(w->g, weight, side);
        for (int i = 0; i < side * side; i++) {
            double *sum = &sums[i / side][i % side];
            *sum = (float)(*sum +
                           keep(m, x[i / side][i % side]) * keep(m, weight[i / side][i % side]));
        }
    }
    for (int i = 0; i < side * side; i++) {
        sums[i / side][i % side] = sb_rounded(sums[i / side][i % side], m->kept);
    }
    transform(w->at, sums, side);
    write_plane(&t->arrays[2], filter, row, column, m->outputs, sums);
}

static void fft(float complex *values, size_t count, size_t step) {
    if (count == 1) {
        return;
    }
    fft(values, count / 2, 2 * step);
    fft(values + step, count / 2, 2 * step);
    float complex joined[MOST];
    for (size_t k = 0; k < count / 2; k++) {
        float complex turn = (float complex)cexp(-2 * M_PI * I * (double)k / (double)count);
        float complex odd = turn * values[(2 * k + 1) * step];
        joined[k] = values[2 * k * step] + odd;
        joined[k + count / 2] = values[2 * k * step] - odd;
    }
    for (size_t k = 0; k < count; k++) {
        values[k * step] = joined[k];
    }
}

static void fft_2d(float complex *plane) {
    for (size_t i = 0; i < MOST; i++) {
        fft(plane + i * MOST, MOST, 1);
    }
    for (size_t i = 0; i < MOST; i++) {
        fft(plane + i, MOST, MOST);
    }
}

static void spectrum(const model *m, const sb_array *array, int64_t plane, float complex *to) {
    square values;
    read_plane(array, plane, 0, 0, values);
    for (int i = 0; i < MOST * MOST; i++) {
        to[i] = (float)values[i / MOST][i % MOST];
    }
    fft_2d(to);
    for (int i = 0; i < MOST * MOST; i++) {
        to[i] = (float)keep(m, crealf(to[i])) + (float)keep(m, cimagf(to[i])) * I;
    }
}

static void fft_plane(trial *t, const model *m, int filter) {
    float complex sums[MOST * MOST] = {0};
    for (int64_t c = 0; c < t->spec.shape[1]; c++) {
        float complex x[MOST * MOST];
        float complex weight[MOST * MOST];
        spectrum(m, &t->arrays[0], c, x);
        spectrum(m, &t->arrays[1], filter * t->spec.shape[1] + c, weight);
        for (int i = 0; i < MOST * MOST; i++) {
            sums[i] += conjf(x[i]) * weight[i];
        }
    }
    fft_2d(sums);
    square y;
    for (int i = 0; i < MOST * MOST; i++) {
        y[i / MOST][i % MOST] = crealf(sums[i]) / (MOST * MOST);
    }
    write_plane(&t->arrays[2], filter, 0, 0, MOST, y);
}

static void convolve(trial *t, const model *m) {
    evaluate(t);
    transforms w;
    make_transforms(&w, m->outputs, (int)t->arrays[1].shape[2]);
    const int64_t *y = t->arrays[2].shape;
    for (int filter = 0; filter < y[1]; filter++) {
        if (m->outputs == 0) {
            fft_plane(t, m, filter);
        }
        for (int row = 0; m->outputs > 0 && row < y[2]; row += m->outputs) {
            for (int column = 0; column < y[3]; column += m->outputs) {
                winograd_tile(t, m, &w, filter, row, column);
            }
        }
    }
}

static trial *conv_trial(const model *m, sb_dtype dtype, int channels, int taps, double mean) {
    char text[100];
    snprintf(text, sizeof text, "conv 1,%d,14,13 out_channels=2 kernel=%d math=%s", channels, taps,
             m->tf32 ? "tf32" : "ieee");
    trial *t = trial_new(text, dtype);
    fill_normal(t, "x", mean, 1);
    fill_normal(t, "weight", mean, 1);
    convolve(t, m);
    return t;
}

static double share(trial *t, sb_bound_kind kind, uint32_t precision) {
    return share_of(t, "y", (sb_standard){SB_F32, kind, precision});
}

static const struct {
    model how;
    int taps;
} honest[] = {
    {{0, SB_F32}, 3},       {{0, SB_F32}, 7}, {{0, SB_F32, true}, 5}, {{0, SB_F16}, 3},
    {{2, SB_F32}, 3},       {{4, SB_F32}, 3}, {{6, SB_F32}, 3},       {{4, SB_F16}, 3},
    {{4, SB_F32, true}, 3}, {{4, SB_F32}, 5}, {{9, SB_F32}, 5},       {{2, SB_BF16}, 3},
};

Test(methods, honest_transforms_pass) {
    for (size_t i = 0; i < COUNT(honest); i++) {
        const model *m = &honest[i].how;
        uint32_t flag = m->outputs ? SB_WINOGRAD : SB_FFT;
        for (int k = 0; k < 4; k++) {
            int channels = k < 2 ? 1 : 48;
            trial *t = conv_trial(m, m->kept, channels, honest[i].taps, k % 2 * 3);
            cr_expect_leq(share(t, SB_TYPICAL, flag), 0.5, "model %zu, case %d", i, k);
            cr_expect_leq(share(t, SB_WORST_CASE, flag), 0.5, "model %zu, case %d", i, k);
            trial_free(t);
        }
    }
}

Test(methods, a_spike_and_a_nan_reach_their_neighbours_only_under_the_flag) {
    for (int outputs = 0; outputs <= 4; outputs += 4) {
        const model m = {outputs, SB_F32};
        uint32_t flag = outputs ? SB_WINOGRAD : SB_FFT;
        trial *t = conv_trial(&m, SB_F32, 2, 3, 0);
        const double values[] = {1e6, NAN, INFINITY};
        for (size_t i = 0; i < COUNT(values); i++) {
            sb_put(&t->arrays[0], 14, values[i]);
            convolve(t, &m);
            cr_expect_leq(share(t, SB_WORST_CASE, flag), 1);
            cr_expect_gt(share(t, SB_WORST_CASE, 0), 1);
        }
        trial_free(t);
    }
}

Test(methods, the_flags_excuse_no_lost_term_stray_nan_or_tf32) {
    for (int outputs = 0; outputs <= 4; outputs += 4) {
        uint32_t flag = SB_TF32_INPUTS | (outputs ? SB_WINOGRAD : SB_FFT);
        trial *t = conv_trial(&(model){outputs, SB_F32}, SB_F32, 48, 3, 0);
        sb_put(&t->arrays[1], 5, 0);
        evaluate(t);
        cr_expect_gt(share(t, SB_TYPICAL, flag), 1);
        convolve(t, &(model){outputs, SB_F32, true});
        cr_expect_gt(share(t, SB_TYPICAL, flag), 1);
        copy_truth(t);
        sb_put(&t->arrays[2], 7, NAN);
        cr_expect_gt(share(t, SB_WORST_CASE, flag), 1);
        trial_free(t);
    }
}

/* Each part is summed in f32, and the parts are then added in the dtype. */
static void split_matmul(trial *t, int parts, int parts_added) {
    int64_t length = t->spec.shape[1];
    for (int64_t i = 0; i < 16; i++) {
        double total = 0;
        for (int part = 0; part < parts_added; part++) {
            float sum = 0;
            for (int64_t k = length * part / parts; k < length * (part + 1) / parts; k++) {
                sum += (float)(sb_at(&t->arrays[0], i / 4 * length + k) *
                               sb_at(&t->arrays[1], k * 4 + i % 4));
            }
            total = sb_rounded(total + sb_rounded(sum, t->spec.dtype), t->spec.dtype);
        }
        sb_put(&t->arrays[2], i, total);
    }
}

Test(methods, reduced_sums_pass_only_if_declared_and_complete) {
    for (int k = 0; k < 4; k++) {
        trial *t = trial_new("matmul 4,1024 n=4", k < 2 ? SB_F16 : SB_BF16);
        fill_normal(t, "x", k % 2, 1);
        fill_normal(t, "weight", k % 2, 1);
        evaluate(t);
        for (int parts = 2; parts <= 128; parts *= 4) {
            split_matmul(t, parts, parts);
            cr_expect_leq(share(t, SB_TYPICAL, SB_REDUCED_SUMS), 0.5);
            cr_expect_leq(share(t, SB_WORST_CASE, SB_REDUCED_SUMS), 0.5);
        }
        cr_expect_gt(share(t, SB_TYPICAL, 0), 1);
        split_matmul(t, 2, 1);
        cr_expect_gt(share(t, SB_TYPICAL, SB_REDUCED_SUMS), 1);
        trial_free(t);
    }
}
