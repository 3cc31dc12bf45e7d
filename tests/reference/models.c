#include "tests/reference/models.h"

#include <samebits/philox.h>
#include <stdlib.h>

typedef struct {
    trial *t;
    style style;
    int64_t rows, n;
    double *x, *y, *terms; /* one row or column each */
} model;

#define R(value) sb_rounded(value, m->style.accumulator)

static double get(model *m, const char *name, int64_t index) {
    return sb_at(array_of(m->t, name), index);
}

static void put(model *m, const char *name, int64_t index, double value) {
    sb_put(array_of(m->t, name), index, value);
}

/* A special function's result. Exact ones stay exact, as they do in hardware. */
static double special(model *m, double value) {
    sb_format_limits limits = sb_limits(m->style.accumulator);
    if (!m->style.fast || value == 1) {
        return R(value);
    }
    double noise = 3 * limits.roundoff * (2 * draw_uniform(m->t) - 1);
    return fabs(value) < limits.smallest ? 0 : R(value * (1 + noise));
}

static double exponential(model *m, double x) {
    return special(m, m->style.fast ? exp2(R(x * R(M_LOG2E))) : exp(x));
}

static double divide(model *m, double a, double b) {
    return m->style.fast ? R(a * special(m, 1 / R(b))) : R(a / b);
}

static double pairwise(model *m, const double *terms, int64_t n) {
    if (n < 2) {
        return n == 1 ? terms[0] : 0;
    }
    return R(pairwise(m, terms, n / 2) + pairwise(m, terms + n / 2, n - n / 2));
}

/* Sums m->terms, and may reorder them. */
static double add_terms(model *m, int64_t n) {
    if (m->style.order == PAIRWISE || m->style.order == ALL_BUT_LAST) {
        return pairwise(m, m->terms, n - (m->style.order == ALL_BUT_LAST));
    }
    double sum = 0;
    for (int64_t i = 0; i < n; i++) {
        int64_t pick =
            m->style.order == SHUFFLED ? i + (int64_t)(draw_uniform(m->t) * (double)(n - i)) : i;
        sum = R(sum + m->terms[pick]);
        m->terms[pick] = m->terms[i];
    }
    return sum;
}

static void reduce_row(model *m, int64_t row) {
    bool mean = strcmp(m->t->spec.params[1].word, "mean") == 0;
    bool each = mean && m->style.method == REARRANGED;
    for (int64_t j = 0; j < m->n; j++) {
        m->terms[j] = each ? divide(m, m->x[j], (double)m->n) : m->x[j];
    }
    double sum = add_terms(m, m->n);
    put(m, "y", row, mean && !each ? divide(m, sum, (double)m->n) : sum);
}

/* Fills m->y with the row's softmax or its log. */
static void softmax_row(model *m, bool logarithm) {
    double max = m->style.method == NAIVE ? 0 : -INFINITY;
    double sum = 0;
    for (int64_t j = 0; m->style.method != NAIVE && j < m->n; j++) {
        double next = fmax(max, m->x[j]);
        if (m->x[j] != -INFINITY) {
            sum = R(R(sum * exponential(m, R(max - next))) + exponential(m, R(m->x[j] - next)));
        }
        max = next;
    }
    for (int64_t j = 0; j < m->n; j++) {
        m->y[j] = m->terms[j] = exponential(m, R(m->x[j] - max));
    }
    sum = m->style.method == ONLINE ? sum : add_terms(m, m->n);
    double log_sum = special(m, log(sum));
    for (int64_t j = 0; j < m->n; j++) {
        if (m->style.method == REARRANGED) {
            double y = R(m->x[j] - R(max + log_sum));
            m->y[j] = logarithm ? y : exponential(m, y);
        } else {
            m->y[j] = logarithm ? R(R(m->x[j] - max) - log_sum) : divide(m, m->y[j], sum);
        }
    }
}

static void softmax_family_row(model *m, int64_t row) {
    bool logarithm = m->t->spec.op->name[0] == 'l';
    softmax_row(m, logarithm);
    for (int64_t j = 0; j < m->n; j++) {
        put(m, "y", row * m->n + j, m->y[j]);
    }
    if (m->t->spec.op->forward == NULL) {
        return;
    }
    for (int64_t j = 0; j < m->n; j++) {
        double dy = get(m, "dy", row * m->n + j);
        m->y[j] = m->style.method == ONLINE ? m->y[j] : get(m, "y", row * m->n + j);
        m->terms[j] = logarithm ? dy : R(dy * m->y[j]);
    }
    double sum = add_terms(m, m->n);
    for (int64_t j = 0; j < m->n; j++) {
        double dy = get(m, "dy", row * m->n + j);
        double y = m->y[j];
        double dx = m->style.fast ? R(y * dy) - R(y * sum) : y * R(dy - sum);
        put(m, "dx", row * m->n + j, R(logarithm ? dy - R(exponential(m, y) * sum) : dx));
    }
}

/* With reduction none. */
static void cross_entropy_row(model *m, int64_t row) {
    int64_t label = (int64_t)get(m, "labels", row);
    softmax_row(m, true);
    put(m, "loss", row, -m->y[label]);
    softmax_row(m, false);
    for (int64_t j = 0; j < m->n; j++) {
        int64_t index = row * m->n + j;
        put(m, "y", index, m->y[j]);
        if (m->t->spec.op->forward != NULL) {
            put(m, "dx", index, R(R(get(m, "y", index) - (j == label)) * get(m, "dloss", row)));
        }
    }
}

typedef struct {
    double count, mean, squares;
} moments;

static moments single(double x) {
    return (moments){1, x, 0 * x};
}

static moments merge(model *m, moments a, moments b) {
    double count = a.count + b.count;
    double gap = R(b.mean - a.mean);
    double share = divide(m, b.count, count);
    double mean = m->style.method == ONLINE
                      ? a.mean + R(gap * share)
                      : R(R(a.count / count) * a.mean) + R(R(b.count / count) * b.mean);
    double between = R(R(R(gap * gap) * a.count) * share);
    return (moments){count, R(mean), R(R(a.squares + b.squares) + between)};
}

static moments merged(model *m, const double *x, int64_t n) {
    return n == 1 ? single(x[0]) : merge(m, merged(m, x, n / 2), merged(m, x + n / 2, n - n / 2));
}

static bool is_centred(const model *m) {
    return sb_op_tensor(m->t->spec.op, "bias") >= 0;
}

static moments moments_of(model *m) {
    moments all = single(m->x[0]);
    if (!is_centred(m)) {
        for (int64_t j = 0; j < m->n; j++) {
            m->terms[j] = R(m->x[j] * m->x[j]);
        }
        return (moments){(double)m->n, 0, add_terms(m, m->n)};
    }
    if (m->style.method == REARRANGED) {
        return merged(m, m->x, m->n);
    }
    if (m->style.method == ONLINE) {
        for (int64_t j = 1; j < m->n; j++) {
            all = merge(m, all, single(m->x[j]));
        }
        return all;
    }
    memcpy(m->terms, m->x, (size_t)m->n * sizeof *m->x);
    all.mean = divide(m, add_terms(m, m->n), (double)m->n);
    double shift = m->style.method == NAIVE ? 0 : all.mean;
    for (int64_t j = 0; j < m->n; j++) {
        m->terms[j] = R(R(m->x[j] - shift) * R(m->x[j] - shift));
    }
    all.squares = add_terms(m, m->n);
    if (m->style.method == NAIVE) {
        all.squares = fmax(0, R(all.squares - R(R(all.mean * all.mean) * (double)m->n)));
    }
    return all;
}

static double dropped(model *m, int64_t index, double value) {
    double p = m->t->spec.params[0].real;
    bool kept = sb_philox_word(m->t->spec.seed, (uint64_t)index) < sb_keep_threshold(p);
    return kept ? R(value * R(1 / R(1 - R(p)))) : 0;
}

/* Leaves the gradient of the row in m->y. */
static void norm_gradient(model *m, int64_t row, double mean, double rstd) {
    bool folded = m->style.method == REARRANGED;
    double n = (double)m->n;
    for (int64_t j = 0; j < m->n; j++) {
        m->terms[j] = m->y[j] = R(get(m, "dy", row * m->n + j) * get(m, "weight", j));
    }
    double level = is_centred(m) ? add_terms(m, m->n) : 0;
    for (int64_t j = 0; j < m->n; j++) {
        m->terms[j] = R(m->y[j] * (folded ? m->x[j] : R(R(m->x[j] - mean) * rstd)));
    }
    double slope = add_terms(m, m->n);
    double b = divide(m, R(R(R(R(R(level * mean) - slope) * rstd) * rstd) * rstd), n);
    double c = is_centred(m) ? R(R(-b * mean) - divide(m, R(level * rstd), n)) : 0;
    for (int64_t j = 0; j < m->n; j++) {
        double h = R(R(m->x[j] - mean) * rstd);
        m->y[j] = folded ? R(R(R(rstd * m->y[j]) + R(b * m->x[j])) + c)
                         : R(R(R(R(n * m->y[j]) - R(h * slope)) - level) * divide(m, rstd, n));
    }
}

/* The sums over rows are running ones, as atomics make them. */
static void norm_row(model *m, int64_t row, double (*columns)[3]) {
    const sb_op *op = m->t->spec.op;
    bool fused = op->randomness != NULL;
    for (int64_t j = 0, i = row * m->n; fused && j < m->n; j++, i++) {
        m->x[j] = R(dropped(m, i, R(m->x[j] + get(m, "x_bias", j))) + get(m, "residual", i));
        put(m, "mask", i, dropped(m, i, 1) != 0);
    }
    moments all = moments_of(m);
    double eps = R(m->t->spec.params[sb_op_param(op, "eps")].real);
    double rstd = special(m, 1 / sqrt(R(divide(m, all.squares, (double)m->n) + eps)));
    if (!fused) {
        put(m, "rstd", row, rstd);
    }
    if (!fused && is_centred(m)) {
        put(m, "mean", row, all.mean);
    }
    if (op->forward != NULL) {
        norm_gradient(m, row, all.mean, rstd);
    }
    for (int64_t j = 0, i = row * m->n; j < m->n; j++, i++) {
        double h = m->style.method == REARRANGED ? R(R(m->x[j] * rstd) - R(all.mean * rstd))
                                                 : R(R(m->x[j] - all.mean) * rstd);
        put(m, "y", i, R(R(h * get(m, "weight", j)) + (is_centred(m) ? get(m, "bias", j) : 0)));
        if (op->forward == NULL) {
            continue;
        }
        double dx = fused ? dropped(m, i, m->y[j]) : m->y[j];
        put(m, "dx", i, dx);
        put(m, "dweight", j, columns[j][0] = R(columns[j][0] + R(get(m, "dy", i) * h)));
        if (is_centred(m)) {
            put(m, "dbias", j, columns[j][1] = R(columns[j][1] + get(m, "dy", i)));
        }
        if (fused) {
            put(m, "dresidual", i, m->y[j]);
            put(m, "dx_bias", j, columns[j][2] = R(columns[j][2] + dx));
        }
    }
}

/* As PyTorch does it: the sum of dy * (x - mean) is scaled afterwards. */
static void channel_gradient(model *m, int64_t c, double mean, double rstd, bool training) {
    for (int64_t j = 0; j < m->n; j++) {
        m->terms[j] = m->y[j] = get(m, "dy", c * m->n + j);
    }
    double dbias = add_terms(m, m->n);
    for (int64_t j = 0; j < m->n; j++) {
        m->terms[j] = R(m->y[j] * R(m->x[j] - mean));
    }
    double dot = add_terms(m, m->n);
    double slope = R(R(divide(m, dot, (double)m->n) * rstd) * rstd);
    for (int64_t j = 0; j < m->n; j++) {
        double g =
            training ? R(R(m->y[j] - R(R(m->x[j] - mean) * slope)) - divide(m, dbias, (double)m->n))
                     : m->y[j];
        put(m, "dx", c * m->n + j, R(g * R(rstd * get(m, "weight", c))));
    }
    put(m, "dweight", c, R(dot * rstd));
    put(m, "dbias", c, dbias);
}

static void update(model *m, const char *from, const char *to, int64_t c, double batch) {
    double share = R(m->t->spec.params[1].real);
    double old = get(m, from, c);
    double now = m->style.fast ? R(old + R(share * R(batch - old)))
                               : R(R(R(1 - share) * old) + R(share * batch));
    put(m, to, c, m->t->spec.params[0].ints[0] ? now : old);
}

static void batch_norm_channel(model *m, int64_t c) {
    bool training = m->t->spec.params[0].ints[0];
    moments all = moments_of(m);
    double mean = training ? all.mean : get(m, "running_mean", c);
    double variance = training ? divide(m, all.squares, (double)m->n) : get(m, "running_var", c);
    double rstd = special(m, 1 / sqrt(R(variance + R(m->t->spec.params[2].real))));
    if (m->t->spec.op->forward != NULL) {
        channel_gradient(m, c, mean, rstd, training);
        return;
    }
    double weight = get(m, "weight", c);
    double bias = get(m, "bias", c);
    double scale = R(rstd * weight);
    for (int64_t j = 0; j < m->n; j++) {
        put(m, "y", c * m->n + j,
            m->style.method == REARRANGED ? R(R(m->x[j] * scale) + R(bias - R(mean * scale)))
                                          : R(R(R(R(m->x[j] - mean) * rstd) * weight) + bias));
    }
    update(m, "running_mean", "new_mean", c, mean);
    update(m, "running_var", "new_var", c, divide(m, all.squares, (double)m->n - 1));
}

void run_model(trial *t, style s) {
    int64_t n = t->spec.shape[t->spec.rank - 1];
    double *memory = calloc((size_t)n * 6, sizeof *memory);
    cr_assert_not_null(memory);
    model m = {t, s, t->spec.shape[t->spec.rank - 2], n, memory, memory + n, memory + 2 * n};
    const char *op = t->spec.op->name;
    for (int64_t row = 0; row < m.rows; row++) {
        for (int64_t j = 0; j < n; j++) {
            m.x[j] = sb_rounded(sb_at(&t->arrays[0], row * n + j), s.accumulator);
        }
        if (strstr(op, "softmax") != NULL) {
            softmax_family_row(&m, row);
        } else if (strstr(op, "cross_entropy") != NULL) {
            cross_entropy_row(&m, row);
        } else if (strstr(op, "batch_norm") != NULL) {
            batch_norm_channel(&m, row);
        } else if (strstr(op, "norm") != NULL) {
            norm_row(&m, row, (double(*)[3])(memory + 3 * n));
        } else {
            reduce_row(&m, row);
        }
    }
    free(memory);
}
