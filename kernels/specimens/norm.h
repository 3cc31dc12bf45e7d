/* The norms, with their gradients. Only the fused op has a residual, and only rms_norm has no
 * bias. A backward op's workspace holds each row's moments, then dweight's totals. */
#ifndef SB_SPECIMENS_NORM_H
#define SB_SPECIMENS_NORM_H

#include "kernels/specimens/dropout.h"

/* One row of what is normalised. */
typedef struct {
    sb_row x, x_bias, residual;
    int64_t first; /* the logical index of its first element */
    sb_draws draws;
} sb_norm_input;

/* What one row's results are made from. With h the normalised row and g = dy * weight, `level` is
 * the mean of g and `slope` the mean of g * h. */
typedef struct {
    double mean, rstd, level, slope, variance;
} sb_moments;

SB_INLINE sb_norm_input norm_input(const sb_task *t, int64_t row) {
    sb_norm_input input = {
        row_of(t, X, row), row_of(t, X_BIAS, 0), row_of(t, RESIDUAL, row), row * t->length, {0}};
    return input;
}

SB_OUTLINE double norm_value(const sb_task *t, sb_norm_input *input, int64_t i) {
    double value = get(input->x, i);
    if (!has(t, RESIDUAL)) {
        return value;
    }
    value += t->fault == NO_X_BIAS ? 0 : get(input->x_bias, i);
    return dropped_out(t, is_kept(t, &input->draws, input->first + i), value) +
           get(input->residual, i);
}

SB_INLINE sb_moments measure_row(const sb_task *t, sb_norm_input *input) {
    double n = (double)t->length;
    double sum = 0;
    FOR_LANE(i, t->length) {
        sum += norm_value(t, input, i);
    }
    double mean = has(t, BIAS) || t->fault == MEAN_SUBTRACTED ? across_team(t, SUM, sum) / n : 0;
    double centre = t->fault == ONE_PASS_VARIANCE ? 0 : mean;
    double squares = 0;
    FOR_LANE(i, t->length) {
        double deviation = norm_value(t, input, i) - centre;
        squares += deviation * deviation;
    }
    double variance = across_team(t, SUM, squares) / (n - (t->fault == UNBIASED_VARIANCE && n > 1));
    if (t->fault == ONE_PASS_VARIANCE) {
        variance = rounded(t->accumulator, variance) - rounded(t->accumulator, mean * mean);
        variance = variance < 0 ? 0 : variance;
    }
    double spread =
        t->fault == EPS_OUTSIDE_ROOT ? sqrt(variance) + t->eps : sqrt(variance + t->eps);
    sb_moments moments = {mean, 1 / spread, 0, 0, variance};
    return moments;
}

SB_INLINE double normalised(const sb_task *t, sb_norm_input *input, sb_moments m, int64_t i) {
    return (norm_value(t, input, i) - m.mean) * m.rstd;
}

SB_INLINE void norm_row(const sb_task *t, int64_t row) {
    sb_norm_input input = norm_input(t, row);
    sb_moments m = measure_row(t, &input);
    sb_row weight = row_of(t, WEIGHT, 0);
    sb_row bias = row_of(t, BIAS, 0);
    sb_row y = row_of(t, Y, row);
    sb_row mask = row_of(t, MASK, row);
    FOR_LANE(i, t->length) {
        put(y, i, normalised(t, &input, m, i) * get(weight, i) + (has(t, BIAS) ? get(bias, i) : 0));
        if (has(t, MASK)) {
            put(mask, i, is_kept(t, &input.draws, input.first + i));
        }
    }
    if (LANE == 0 && has(t, MEAN)) {
        put(row_of(t, MEAN, row), 0, m.mean);
    }
    if (LANE == 0 && has(t, RSTD)) {
        put(row_of(t, RSTD, row), 0, m.rstd);
    }
}

SB_INLINE double updated(const sb_task *t, double old, double batch) {
    return t->training ? (1 - t->momentum) * old + t->momentum * batch : old;
}

SB_INLINE void batch_norm_channel(const sb_task *t, int64_t channel) {
    sb_norm_input input = norm_input(t, channel);
    double old_mean = get(row_of(t, RUNNING_MEAN, 0), channel);
    double old_variance = get(row_of(t, RUNNING_VAR, 0), channel);
    sb_moments m = {old_mean, 1 / sqrt(old_variance + t->eps), 0, 0, old_variance};
    if (t->training) {
        m = measure_row(t, &input);
    }
    double weight = get(row_of(t, WEIGHT, 0), channel);
    double bias = get(row_of(t, BIAS, 0), channel);
    sb_row y = row_of(t, Y, channel);
    FOR_LANE(i, t->length) {
        put(y, i, normalised(t, &input, m, i) * weight + bias);
    }
    if (LANE == 0) {
        double n = (double)t->length;
        double variance = m.variance * (t->fault == BIASED_RUNNING_VARIANCE ? 1 : n / (n - 1));
        put(row_of(t, NEW_MEAN, 0), channel, updated(t, old_mean, m.mean));
        put(row_of(t, NEW_VAR, 0), channel, updated(t, old_variance, variance));
    }
}

SB_INLINE sb_moments *saved_moments(const sb_task *t) {
    return (sb_moments *)t->workspace;
}

SB_INLINE double *dweight_totals(const sb_task *t) {
    return (double *)(saved_moments(t) + t->rows);
}

SB_INLINE double norm_gradient(sb_moments m, double h, double g) {
    return m.rstd * (g - m.level - h * m.slope);
}

SB_INLINE void norm_backward_row(const sb_task *t, int64_t row) {
    sb_norm_input input = norm_input(t, row);
    sb_moments m = measure_row(t, &input);
    sb_row weight = row_of(t, WEIGHT, 0);
    sb_row dy = row_of(t, DY, row);
    FOR_LANE(i, t->length) {
        double g = get(dy, i) * get(weight, i);
        m.level += g;
        m.slope += g * normalised(t, &input, m, i);
    }
    m.level = has(t, BIAS) ? across_team(t, SUM, m.level) / (double)t->length : 0;
    m.slope = across_team(t, SUM, m.slope) / (double)t->length;
    if (LANE == 0) {
        saved_moments(t)[row] = m;
    }
    sb_row dx = row_of(t, DX, row);
    sb_row dresidual = row_of(t, DRESIDUAL, row);
    FOR_LANE(i, t->length) {
        double value = norm_gradient(m, normalised(t, &input, m, i), get(dy, i) * get(weight, i));
        if (has(t, RESIDUAL)) {
            put(dresidual, i, value);
            value = dropped_out(t, is_kept(t, &input.draws, input.first + i), value);
        }
        put(dx, i, value);
    }
}

SB_INLINE void clear_totals(const sb_task *t, int64_t item) {
    (void)item;
    FOR_LANE(i, t->length) {
        dweight_totals(t)[i] = 0;
    }
}

SB_INLINE void norm_backward_column(const sb_task *t, int64_t i) {
    double weight = get(row_of(t, WEIGHT, 0), i);
    double dweight = 0;
    double dbias = 0;
    double dx_bias = 0;
    FOR_LANE(row, tiled_length(t, t->rows, 4)) {
        sb_norm_input input = norm_input(t, row);
        sb_moments m = saved_moments(t)[row];
        double h = normalised(t, &input, m, i);
        double dy = get(row_of(t, DY, row), i);
        dweight += dy * h;
        dbias += dy;
        if (has(t, RESIDUAL)) {
            bool kept = is_kept(t, &input.draws, input.first + i);
            dx_bias += dropped_out(t, kept, norm_gradient(m, h, dy * weight));
        }
    }
    dweight = across_team(t, SUM, dweight);
    dbias = across_team(t, SUM, dbias);
    dx_bias = across_team(t, SUM, dx_bias);
    if (LANE == 0) {
        dweight_totals(t)[i] += dweight;
        put(row_of(t, DWEIGHT, 0), i, dweight_totals(t)[i]);
        if (has(t, DBIAS)) {
            put(row_of(t, DBIAS, 0), i, dbias);
        }
        if (has(t, DX_BIAS)) {
            put(row_of(t, DX_BIAS, 0), i, dx_bias);
        }
    }
}

#endif
