/* In the comments z is what gets normalised, h = (z - mean) * rstd and g = dy * weight. */
#include "reference/norm.h"

#include "reference/dropout.h"
#include "reference/rows.h"

#include <stdlib.h>

typedef struct {
    sb_real mean, rstd;
    double deviation;
    double mean_error[SB_KINDS];
    double rstd_error[SB_KINDS]; /* relative */
    sb_range mean_range, range;
    sb_summing mean_summing, summing;
} moments;

/* Tensors that the op lacks are NULL. */
typedef struct {
    const sb_array *x, *x_bias, *residual, *weight, *bias, *dy;
    sb_truth *y, *mean, *rstd, *mask, *dx, *dx_bias, *dresidual, *dweight, *dbias;
    int64_t rows, n;
    double eps;
    sb_dropout dropout;
    sb_arithmetic arithmetic;
    moments *moments; /* by row */
} norm_job;

/* One element of z. Only the fused op's has an error. */
typedef struct {
    sb_real value;
    double error;
    bool kept;
} element;

static inline element element_at(const norm_job *job, int64_t row, int64_t j) {
    int64_t index = row * job->n + j;
    double x = sb_at(job->x, index);
    if (job->residual == NULL) {
        return (element){x, 0, true};
    }
    double residual = sb_at(job->residual, index);
    if (!sb_is_kept(&job->dropout, index)) {
        return (element){residual, 0, false};
    }
    double bias = sb_at(job->x_bias, j);
    double size = (fabs(x) + fabs(bias)) * (double)job->dropout.scale;
    return (element){((sb_real)x + bias) * job->dropout.scale + residual,
                     size * (2 + job->dropout.scale_error) + 2 * fabs(residual), true};
}

/* The largest relative change in 1 / sqrt(v) as v falls by `down` or rises by `up` roundoffs. It
 * cannot fall below eps. */
static double rstd_error(const norm_job *job, sb_real v, sb_real down, sb_real up) {
    sb_real u = job->arithmetic.roundoff;
    sb_real fall = fminl(down / v, (1 - job->eps / v) / u);
    sb_real low = sqrtl(fmaxl(1 - u * fall, 0));
    sb_real high = sqrtl(1 + u * up / v);
    return (double)fmaxl(fall / (low * (1 + low)), up / v / (high * (1 + high)));
}

/* `inherited_spread` is the sum of each element's error times its distance from the mean. */
static void size_variance_error(const norm_job *job, moments *m, const sb_estimate *variance,
                                sb_real inherited_spread, double largest_error) {
    const sb_arithmetic *arithmetic = &job->arithmetic;
    sb_real n = (sb_real)job->n;

    sb_real v = variance->value + job->eps;
    m->summing = variance->summing > m->mean_summing ? variance->summing : m->mean_summing;
    /* Welford's method meets the mean's error to first order; on random inputs, with random signs.
     */
    sb_real coherence[SB_KINDS] = {1, fminl(1, 8 / sqrtl(n))};
    bool lost = v < 4 * arithmetic->smallest;
    for (int k = 0; k < SB_KINDS; k++) {
        sb_real down = variance->error[k] + 6 * variance->value + 2 * inherited_spread / n +
                       arithmetic->flush + 2 * coherence[k] * m->deviation * m->mean_error[k];
        sb_real shift = (sb_real)m->mean_error[k] + largest_error;
        sb_real up = down + arithmetic->roundoff * shift * shift;
        /* Adding eps, a square root and a division. */
        m->rstd_error[k] = rstd_error(job, v, down, up) + 2 + SB_FAST_OP;
        lost = lost || 4 * n * (v + arithmetic->roundoff * up) > arithmetic->largest;
    }
    m->range = lost && !isnan(v) ? SB_UNDETERMINED : SB_IN_RANGE;
}

/* Also fills `z` with the row. */
static moments moments_of(const norm_job *job, int64_t row, element *z) {
    const sb_arithmetic *arithmetic = &job->arithmetic;
    double inherited = 0;
    double largest_error = 0;
    for (int64_t j = 0; j < job->n; j++) {
        z[j] = element_at(job, row, j);
        inherited += z[j].error;
        largest_error = z[j].error > largest_error ? z[j].error : largest_error;
    }
    sb_sum sums[2] = {0}; /* of the dropped and of the kept */
    for (int64_t j = 0; j < job->n; j++) {
        sb_sum_add(&sums[z[j].kept], z[j].value);
    }
    sb_real size = sums[0].size + sums[1].size;
    sb_estimate mean = sb_mixture_estimate(sums, job->n, arithmetic);
    moments m = {.mean = mean.value, .mean_summing = mean.summing};
    /* Merging partial means rounds three times at each level of a tree. */
    double merging = (double)((2 + 3 * log2((double)job->n)) * size / job->n);
    for (int k = 0; k < SB_KINDS; k++) {
        m.mean_error[k] = mean.error[k] + merging + inherited / (double)job->n + arithmetic->flush;
    }
    /* A running mean turns an infinity into NaN, and takes differences that can overflow. */
    m.mean_range = sb_range_of(2 * size + fabs(sums[0].special + sums[1].special), arithmetic);
    sb_sum squares[2] = {0};
    sb_real inherited_spread = 0;
    for (int64_t j = 0; j < job->n; j++) {
        sb_real distance = z[j].value - m.mean;
        sb_sum_add(&squares[z[j].kept], distance * distance);
        inherited_spread += fabsl(distance) * z[j].error;
    }
    sb_estimate variance = sb_mixture_estimate(squares, job->n, arithmetic);
    m.deviation = (double)sqrtl(variance.value);
    m.rstd = 1 / sqrtl(variance.value + job->eps);
    size_variance_error(job, &m, &variance, inherited_spread, largest_error);
    return m;
}

/* h, which a kernel may also form as z * rstd - mean * rstd. */
static inline sb_estimate normalised(const norm_job *job, const moments *m, const element *z) {
    sb_estimate h = {(z->value - m->mean) * m->rstd, .range = m->range};
    double operands = z->error + 3 * (fabs((double)z->value) + fabs((double)m->mean));
    for (int k = 0; k < SB_KINDS; k++) {
        double rstd = (double)m->rstd * (1 + job->arithmetic.roundoff * m->rstd_error[k]);
        h.error[k] = (m->mean_error[k] + operands) * rstd +
                     sb_times(fabs((double)h.value), m->rstd_error[k]) + job->arithmetic.flush;
    }
    return h;
}

static void forward_row(const void *context, int64_t row, void *scratch) {
    const norm_job *job = context;
    element *z = scratch;
    moments m = moments_of(job, row, z);
    double rstd = (double)m.rstd;
    for (int64_t j = 0; j < job->n; j++) {
        sb_estimate h = normalised(job, &m, &z[j]);
        double weight = sb_at(job->weight, j);
        double bias = sb_at(job->bias, j);
        sb_estimate y = {h.value * weight + bias, .summing = m.summing};
        /* rstd * weight may be formed first, and may underflow or overflow. */
        double reach = 1 + fabs((double)z[j].value) + fabs((double)m.mean);
        for (int k = 0; k < SB_KINDS; k++) {
            y.error[k] = sb_times(fabs(weight), h.error[k] + 2 * fabs((double)h.value)) +
                         2 * fabs(bias) + reach * job->arithmetic.flush;
        }
        sb_real size = (sb_real)reach * (1 + rstd) * fabs(weight) + (isnan(bias) ? NAN : 0);
        y.range = sb_wider(m.range, sb_range_of(size, &job->arithmetic));
        sb_truth_set(job->y, row * job->n + j, &y);
        if (job->mask != NULL) {
            job->mask->value[row * job->n + j] = z[j].kept;
        }
    }
    if (job->mean != NULL) {
        sb_estimate mean = {
            m.mean, {m.mean_error[0], m.mean_error[1]}, .range = m.mean_range, m.mean_summing};
        sb_estimate inverse = {
            m.rstd, {rstd * m.rstd_error[0], rstd * m.rstd_error[1]}, .range = m.range, m.summing};
        sb_truth_set(job->mean, row, &mean);
        sb_truth_set(job->rstd, row, &inverse);
    }
}

/* A row's mean(g) and mean(g * h). */
typedef struct {
    sb_estimate level, slope;
    double underflow;
    sb_range range;
} projection;

static inline sb_real weighted_gradient(const norm_job *job, int64_t row, int64_t j) {
    return (sb_real)sb_at(job->dy, row * job->n + j) * sb_at(job->weight, j);
}

/* The slope may also be formed as (mean(g * z) - mean(g) * mean) * rstd, which cancels. */
static projection project(const norm_job *job, int64_t row, const moments *m, const element *z) {
    const sb_arithmetic *arithmetic = &job->arithmetic;
    sb_sum plain = {0};
    sb_sum centred = {0};
    sb_sum raw = {0};
    sb_real inherited = 0;
    sb_real factors = 0;
    for (int64_t j = 0; j < job->n; j++) {
        sb_real g = weighted_gradient(job, row, j);
        sb_sum_add(&plain, g);
        sb_sum_add(&centred, g * (z[j].value - m->mean) * m->rstd);
        sb_sum_add(&raw, g * z[j].value);
        inherited += fabsl(g) * (z[j].error + 4 * (fabsl(z[j].value) + fabsl(m->mean)));
        factors +=
            (1 + fabsl(sb_at(job->dy, row * job->n + j))) * (1 + fabsl(sb_at(job->weight, j)));
    }
    projection p = {sb_mean_estimate(&plain, job->n, arithmetic),
                    sb_mean_estimate(&centred, job->n, arithmetic)};
    sb_estimate uncentred = sb_mean_estimate(&raw, job->n, arithmetic);
    for (int k = 0; k < SB_KINDS; k++) {
        p.level.error[k] += (double)(plain.size / job->n) + arithmetic->flush;
        sb_real cancelling = uncentred.error[k] + fabsl(m->mean) * p.level.error[k];
        sb_real shifted = fabsl(p.level.value) * m->mean_error[k] + inherited / job->n;
        p.slope.error[k] = (double)(fmaxl(p.slope.error[k], cancelling * m->rstd) +
                                    shifted * m->rstd + fabsl(p.slope.value) * m->rstd_error[k]);
    }
    /* No product of a row's factors, in any arrangement, is larger than this. */
    sb_real extent = 1 + fabsl(m->mean) + m->deviation * sqrtl((sb_real)job->n);
    sb_real gain = 1 + m->rstd;
    sb_real reach = factors * job->n * extent * extent * gain * gain * gain;
    p.underflow = (double)(reach / job->n * arithmetic->smallest + gain * arithmetic->flush);
    p.range = sb_wider(m->range, sb_range_of(reach, arithmetic));
    return p;
}

static sb_estimate gradient_of(const norm_job *job, const moments *m, const projection *p,
                               const element *z, sb_real g) {
    double u = job->arithmetic.roundoff;
    sb_estimate h = normalised(job, m, z);
    sb_estimate dz = {m->rstd * (g - p->level.value - h.value * p->slope.value), .range = p->range,
                      p->slope.summing};
    double slope = fabs((double)p->slope.value);
    double size = fabs((double)h.value);
    double operands = fabs((double)g) + fabs((double)p->level.value) + sb_times(size, slope);
    for (int k = 0; k < SB_KINDS; k++) {
        double inside = 4 * operands + p->level.error[k] + sb_times(h.error[k], slope) +
                        sb_times(size + u * h.error[k], p->slope.error[k]);
        double growth = 1 + u * m->rstd_error[k];
        dz.error[k] = (double)m->rstd * inside * growth * growth + p->underflow +
                      sb_times(fabs((double)dz.value), m->rstd_error[k] + SB_FAST_OP);
    }
    return dz;
}

static void backward_row(const void *context, int64_t row, void *scratch) {
    const norm_job *job = context;
    element *z = scratch;
    moments m = job->moments[row] = moments_of(job, row, z);
    projection p = project(job, row, &m, z);
    for (int64_t j = 0; j < job->n; j++) {
        sb_estimate dx = gradient_of(job, &m, &p, &z[j], weighted_gradient(job, row, j));
        if (job->dresidual != NULL) {
            sb_truth_set(job->dresidual, row * job->n + j, &dx);
            dx.value *= job->dropout.scale;
            for (int k = 0; k < SB_KINDS; k++) {
                dx.error[k] = dx.error[k] * (double)job->dropout.scale +
                              sb_times(job->dropout.scale_error, fabs((double)dx.value));
            }
            dx = z[j].kept ? dx : (sb_estimate){0};
        }
        sb_truth_set(job->dx, row * job->n + j, &dx);
    }
}

typedef struct {
    sb_inexact_sum dweight, dx_bias;
    sb_sum dbias;
} column;

static inline void add_to_column(const norm_job *job, int64_t row, int64_t j, column *sums) {
    int64_t index = row * job->n + j;
    const moments *m = &job->moments[row];
    double dy = sb_at(job->dy, index);
    element z = element_at(job, row, j);
    sb_estimate term = normalised(job, m, &z);
    double reach = (1 + fabs((double)z.value) + fabs((double)m->mean)) * (1 + (double)m->rstd);
    for (int k = 0; k < SB_KINDS; k++) {
        term.error[k] = sb_times(fabs(dy), term.error[k] + 2 * fabs((double)term.value)) +
                        reach * job->arithmetic.flush;
    }
    term.value *= dy;
    term.range = sb_wider(term.range, sb_range_of((sb_real)reach * fabs(dy), &job->arithmetic));
    sb_inexact_add(&sums->dweight, &term);
    sb_sum_add(&sums->dbias, dy);
    if (job->dx_bias != NULL) {
        const sb_truth *dx = job->dx;
        sb_estimate share = {dx->value[index],
                             {dx->worst[index], dx->typical[index]},
                             .range = dx->overflows[index]};
        sb_inexact_add(&sums->dx_bias, &share);
    }
}

/* Columns go in blocks, so that each row's part of a block is read from one cache line or two. */
enum { BLOCK = 16 };

static void backward_columns(const void *context, int64_t block, void *scratch) {
    (void)scratch;
    const norm_job *job = context;
    int64_t first = block * BLOCK;
    int64_t width = job->n - first < BLOCK ? job->n - first : BLOCK;
    column sums[BLOCK] = {0};
    for (int64_t row = 0; row < job->rows; row++) {
        for (int64_t j = 0; j < width; j++) {
            add_to_column(job, row, first + j, &sums[j]);
        }
    }
    for (int64_t j = 0; j < width; j++) {
        sb_estimate dweight = sb_inexact_estimate(&sums[j].dweight, 1, &job->arithmetic);
        sb_estimate dbias = sb_sum_estimate(&sums[j].dbias, &job->arithmetic);
        sb_truth_set(job->dweight, first + j, &dweight);
        sb_truth_set(job->dbias, first + j, &dbias);
        if (job->dx_bias != NULL) {
            sb_estimate dx_bias = sb_inexact_estimate(&sums[j].dx_bias, 1, &job->arithmetic);
            sb_truth_set(job->dx_bias, first + j, &dx_bias);
        }
    }
}

static const sb_array *input_named(const sb_eval *eval, const char *name) {
    int tensor = sb_op_tensor(eval->spec->op, name);
    return tensor < 0 ? NULL : &eval->inputs[tensor];
}

static sb_truth *output_named(sb_eval *eval, const char *name) {
    int tensor = sb_op_tensor(eval->spec->op, name);
    return tensor < 0 || eval->truth[tensor].value == NULL ? NULL : &eval->truth[tensor];
}

static norm_job job_for(sb_eval *eval) {
    const sb_spec *spec = eval->spec;
    sb_rows rows = sb_rows_of(spec, &spec->params[sb_op_param(spec->op, "dims")]);
    return (norm_job){
        .x = input_named(eval, "x"),
        .x_bias = input_named(eval, "x_bias"),
        .residual = input_named(eval, "residual"),
        .weight = input_named(eval, "weight"),
        .bias = input_named(eval, "bias"),
        .dy = input_named(eval, "dy"),
        .y = output_named(eval, "y"),
        .mean = output_named(eval, "mean"),
        .rstd = output_named(eval, "rstd"),
        .mask = output_named(eval, "mask"),
        .dx = output_named(eval, "dx"),
        .dx_bias = output_named(eval, "dx_bias"),
        .dresidual = output_named(eval, "dresidual"),
        .dweight = output_named(eval, "dweight"),
        .dbias = output_named(eval, "dbias"),
        .rows = rows.count,
        .n = rows.length,
        .eps = spec->params[sb_op_param(spec->op, "eps")].real,
        .dropout = spec->op->randomness != NULL ? sb_dropout_for(eval) : (sb_dropout){0},
        .arithmetic = sb_arithmetic_of(spec),
    };
}

bool sb_evaluate_norm(sb_eval *eval) {
    for (int t = 0; t < eval->spec->tensor_count; t++) {
        const sb_tensor *tensor = &eval->spec->tensors[t];
        sb_origin origin = sb_dtype_is_float(tensor->dtype) ? SB_COMPUTED : SB_SELECTED;
        if (sb_is_output(tensor->role) && sb_truth_start(eval, t, origin) == NULL) {
            return false;
        }
    }
    norm_job job = job_for(eval);
    int64_t elements = job.rows * job.n;
    size_t scratch_bytes = (size_t)job.n * sizeof(element);
    if (job.dy == NULL) {
        return sb_for_each(forward_row, &job, job.rows, elements, scratch_bytes);
    }
    job.moments = malloc((size_t)(job.rows + 1) * sizeof *job.moments);
    bool ok = job.moments != NULL &&
              sb_for_each(backward_row, &job, job.rows, elements, scratch_bytes) &&
              sb_for_each(backward_columns, &job, (job.n + BLOCK - 1) / BLOCK, elements, 0);
    free(job.moments);
    return ok;
}
