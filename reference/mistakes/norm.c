/* Mistakes in layer_norm, bias_dropout_add_layer_norm and rms_norm, which has no bias. */
#include "reference/dropout.h"
#include "reference/mistakes/model.h"

#include <stdlib.h>

enum {
    UNBIASED = SB_FAITHFUL + 1,
    EPS_OUTSIDE,
    UNCENTRED,
    CENTRED,
    WEIGHT_PLUS_ONE,
    LAST_DIM_ONLY,
    SHORT_SUMS,
    SHORT_MEAN,
    SHORT_VARIANCE,
    PADDED_VARIANCE,
    NO_LEVEL,
    NO_SLOPE,
    NARROW_COLUMNS,
    /* The rest need dropout. */
    BIAS_AFTER_DROPOUT,
    RESIDUAL_BEFORE_DROPOUT,
    UNSCALED,
    UNMASKED_GRADIENT
};

typedef struct {
    const sb_eval *eval;
    int mutation;
    int64_t amount;
    int64_t count, width; /* elements in x and in weight */
    int64_t n;            /* elements that are normalised together */
    double eps;
    sb_dropout dropout;
    int x_bias, residual, weight, bias, dy, y, mean, rstd, mask, dx, dresidual; /* or -1 */
} model;

static model model_for(const sb_eval *eval, int mutation, int64_t amount) {
    const sb_spec *spec = eval->spec;
    const sb_op *op = spec->op;
    int64_t width = eval->inputs[sb_op_tensor(op, "weight")].count;
    return (model){
        eval,
        mutation,
        amount,
        eval->inputs[0].count,
        width,
        .n = mutation == LAST_DIM_ONLY ? spec->shape[spec->rank - 1] : width,
        .eps = spec->params[sb_op_param(op, "eps")].real,
        .dropout = op->randomness != NULL ? sb_dropout_for(eval) : (sb_dropout){0},
        .x_bias = sb_op_tensor(op, "x_bias"),
        .residual = sb_op_tensor(op, "residual"),
        .weight = sb_op_tensor(op, "weight"),
        .bias = sb_op_tensor(op, "bias"),
        .dy = sb_op_tensor(op, "dy"),
        .y = sb_op_tensor(op, "y"),
        .mean = sb_op_tensor(op, "mean"),
        .rstd = sb_op_tensor(op, "rstd"),
        .mask = sb_op_tensor(op, "mask"),
        .dx = sb_op_tensor(op, "dx"),
        .dresidual = sb_op_tensor(op, "dresidual"),
    };
}

/* Element i of an input, which repeats if it is shorter than x. */
static sb_extended at(const model *m, int tensor, int64_t i) {
    const sb_array *array = &m->eval->inputs[tensor];
    return sb_at(array, i < array->count ? i : i % array->count);
}

static bool is_centred(const model *m) {
    return m->bias >= 0 ? m->mutation != UNCENTRED : m->mutation == CENTRED;
}

static sb_extended weight_at(const model *m, int64_t i) {
    return at(m, m->weight, i) + (m->mutation == WEIGHT_PLUS_ONE);
}

static sb_extended dropped(const model *m, int64_t i, sb_extended value) {
    return sb_is_kept(&m->dropout, i) ? value * (m->mutation == UNSCALED ? 1 : m->dropout.scale)
                                      : 0;
}

static sb_extended z_at(const model *m, int64_t i) {
    sb_extended x = at(m, 0, i);
    if (m->residual < 0) {
        return x;
    }
    sb_extended bias = at(m, m->x_bias, i);
    sb_extended residual = at(m, m->residual, i);
    if (m->mutation == BIAS_AFTER_DROPOUT) {
        return dropped(m, i, x) + bias + residual;
    }
    return m->mutation == RESIDUAL_BEFORE_DROPOUT ? dropped(m, i, x + bias + residual)
                                                  : dropped(m, i, x + bias) + residual;
}

typedef struct {
    sb_extended mean, rstd;
    sb_extended size; /* of the operands that h is formed from */
} moments;

static moments moments_of(const model *m, int64_t first) {
    int64_t in_mean =
        m->n - (m->mutation == SHORT_SUMS || m->mutation == SHORT_MEAN ? m->amount : 0);
    int64_t in_variance =
        m->n - (m->mutation == SHORT_SUMS || m->mutation == SHORT_VARIANCE ? m->amount : 0);
    moments s = {0};
    for (int64_t j = 0; is_centred(m) && j < in_mean; j++) {
        s.mean += z_at(m, first + j);
    }
    s.mean /= m->n;
    sb_extended squares = m->mutation == PADDED_VARIANCE ? s.mean * s.mean * m->amount : 0;
    for (int64_t j = 0; j < in_variance; j++) {
        sb_extended distance = z_at(m, first + j) - s.mean;
        squares += distance * distance;
    }
    sb_extended variance = squares / (m->n - (m->mutation == UNBIASED));
    s.rstd = 1 / (m->mutation == EPS_OUTSIDE ? sqrtl(variance) + m->eps : sqrtl(variance + m->eps));
    if ((m->mutation == SB_FAITHFUL || m->mutation == NARROW_COLUMNS) && m->dx >= 0 &&
        m->rstd >= 0) {
        s.mean = m->mean >= 0 ? at(m, m->mean, first / m->n) : 0;
        s.rstd = at(m, m->rstd, first / m->n);
    }
    s.size = (fabsl(s.mean) + sqrtl(variance)) * s.rstd;
    return s;
}

static void forward_row(sb_eval *eval, const model *m, int64_t first, const moments *s) {
    for (int64_t i = first; i < first + m->n; i++) {
        sb_extended h = (z_at(m, i) - s->mean) * s->rstd;
        sb_extended weight = weight_at(m, i);
        sb_extended bias = m->bias >= 0 ? at(m, m->bias, i) : 0;
        sb_model_set(eval, m->y, i, h * weight + bias,
                     (fabsl(h) + s->size) * fabsl(weight) + fabsl(bias), m->n);
        sb_model_set(eval, m->mask, i, m->mask >= 0 && sb_is_kept(&m->dropout, i), 0, 0);
    }
    if (first % m->width == 0) {
        sb_model_set(eval, m->mean, first / m->width, s->mean, s->size / s->rstd, m->n);
        sb_model_set(eval, m->rstd, first / m->width, s->rstd, s->rstd, m->n);
    }
}

/* `columns` has dweight, dbias and dx_bias for each element of weight. */
static void backward_row(sb_eval *eval, const model *m, int64_t first, const moments *s,
                         sb_sum (*columns)[3]) {
    sb_extended level = 0;
    sb_extended slope = 0;
    sb_extended size = 0;
    for (int64_t i = first; i < first + m->n; i++) {
        sb_extended g = at(m, m->dy, i) * weight_at(m, i) / m->n;
        level += m->mutation == NO_LEVEL || (m->bias < 0 && !is_centred(m)) ? 0 : g;
        slope += m->mutation == NO_SLOPE ? 0 : g * (z_at(m, i) - s->mean) * s->rstd;
        size += fabsl(g);
    }
    for (int64_t i = first; i < first + m->n; i++) {
        sb_extended h = (z_at(m, i) - s->mean) * s->rstd;
        sb_extended dy = at(m, m->dy, i);
        sb_extended g = dy * weight_at(m, i);
        sb_extended dx = s->rstd * (g - level - h * slope);
        sb_extended operands = s->rstd * (fabsl(g) + size * (1 + fabsl(h)) * (1 + s->size));
        if (m->dresidual >= 0) {
            sb_model_set(eval, m->dresidual, i, dx, operands, m->n);
            dx = m->mutation == UNMASKED_GRADIENT ? dx * m->dropout.scale : dropped(m, i, dx);
            operands *= dx == 0 ? 0 : m->dropout.scale;
        }
        sb_model_set(eval, m->dx, i, dx, operands, m->n);
        sb_sum *column = columns[i % m->width];
        sb_sum_add(&column[0], dy * h);
        sb_sum_add(&column[1], dy);
        sb_sum_add(&column[2], dx);
        for (int c = 0; m->mutation == NARROW_COLUMNS && c < 3; c++) {
            column[c].total = sb_rounded((double)column[c].total, (sb_dtype)m->amount);
        }
        column[0].size += fabsl(dy) * s->size;
        column[2].size += operands;
    }
}

static bool run_model(sb_eval *eval, int mutation, int64_t amount) {
    static const char *const column_names[] = {"dweight", "dbias", "dx_bias"};
    model m = model_for(eval, mutation, amount);
    bool needs_gradient = mutation == NO_LEVEL || mutation == NO_SLOPE ||
                          mutation == NARROW_COLUMNS || mutation == UNMASKED_GRADIENT;
    if (m.count == 0 || (mutation >= BIAS_AFTER_DROPOUT && m.residual < 0) ||
        (needs_gradient && m.dx < 0) || (mutation == LAST_DIM_ONLY && m.n == m.width)) {
        return false;
    }
    sb_sum(*columns)[3] = calloc(m.dx >= 0 ? (size_t)m.width : 1, sizeof *columns);
    bool ok = columns != NULL && sb_model_start(eval);
    for (int64_t first = 0; ok && first < m.count; first += m.n) {
        moments s = moments_of(&m, first);
        if (m.dx >= 0) {
            backward_row(eval, &m, first, &s, columns);
        } else {
            forward_row(eval, &m, first, &s);
        }
    }
    for (int c = 0; ok && m.dx >= 0 && c < 3; c++) {
        int tensor = sb_op_tensor(eval->spec->op, column_names[c]);
        for (int64_t j = 0; j < m.width; j++) {
            const sb_sum *sum = &columns[j][c];
            /* The terms of dbias are inputs, so the model of its narrow sum is exact. */
            const bool exact = mutation == NARROW_COLUMNS && c == 1;
            sb_model_set(eval, tensor, j, sum->total + sum->special, exact ? 0 : sum->size, m.n);
        }
    }
    free(columns);
    return ok;
}

/* Whether a row of y is the truth but for one factor on h, as it is if only the variance is off. */
static bool only_rstd_is_off(const model *m, const sb_array *y, int64_t first, const moments *s) {
    sb_extended products = 0;
    sb_extended squares = 0;
    sb_extended energy = 0;
    sb_extended rounding = 0;
    for (int64_t i = first; i < first + m->n; i++) {
        sb_extended got = sb_at(y, i) - at(m, m->bias, i);
        sb_extended right = m->eval->truth[m->y].value[i] - at(m, m->bias, i);
        products += got * right;
        squares += right * right;
        energy += got * got;
        rounding += (sb_extended)sb_at(y, i) * sb_at(y, i);
    }
    sb_extended factor = squares > 0 ? products / squares : 0;
    sb_extended storage = 2 * sb_limits(y->dtype).roundoff;
    sb_extended mean_error =
        8 * sb_arithmetic_of(m->eval->spec).roundoff * s->size * sqrtl((sb_extended)m->n);
    /* With no limit on that, any row at all would fit. */
    sb_extended unexplained = fminl(mean_error * mean_error + 0x1p-56L, 0.25L);
    return !(squares > 0 && factor < 0) &&
           !(energy - factor * products > storage * storage * rounding + unexplained * energy);
}

/* Whether every wrong row has a mean that is large for its spread, and is no further off than
 * rounding its mean square would make it. */
static bool cancels(const sb_eval *eval, const sb_array *outputs, const uint8_t *const *wrong) {
    model m = model_for(eval, SB_FAITHFUL, 0);
    int tensor = m.dx >= 0 ? m.dx : wrong[m.y] != NULL ? m.y : m.rstd;
    m.rstd = -1; /* recompute the moments */
    int mean = sb_op_tensor(eval->spec->op, "mean");
    if (tensor < 0 || wrong[tensor] == NULL || m.count == 0 || (mean >= 0 && wrong[mean] != NULL)) {
        return false;
    }
    int64_t length = outputs[tensor].count / (m.count / m.n);
    for (int64_t row = 0; row < m.count / m.n; row++) {
        if (memchr(wrong[tensor] + row * length, 1, (size_t)length) == NULL) {
            continue;
        }
        moments s = moments_of(&m, row * m.n);
        sb_extended loss = sb_arithmetic_of(eval->spec).roundoff * s.size * s.size *
                           (8 + 4 * sqrtl((sb_extended)m.n));
        sb_extended largest = 0;
        sb_extended error = 0;
        for (int64_t i = row * length; i < (row + 1) * length; i++) {
            sb_extended gap =
                fabsl(sb_at(&outputs[tensor], i) - (sb_extended)eval->truth[tensor].value[i]);
            largest = fmaxl(largest, fabs(eval->truth[tensor].value[i]));
            error = wrong[tensor][i] ? fmaxl(error, isnan(gap) ? INFINITY : gap) : error;
        }
        loss += sb_limits(outputs[tensor].dtype).roundoff;
        if (!(s.size > 8) || (loss < 0.5 && error > 2 * loss * largest) ||
            (tensor == m.y && !only_rstd_is_off(&m, &outputs[tensor], row * m.n, &s))) {
            return false;
        }
    }
    return true;
}

static const sb_mistake list[] = {
    {"wrong_convention", "matches the unbiased variance, over n - 1", UNBIASED},
    {"wrong_convention", "matches eps added outside the square root", EPS_OUTSIDE},
    {"missing_term", "matches the op without the mean subtracted", UNCENTRED},
    {"wrong_dims", "matches normalising over the last dim only", LAST_DIM_ONLY},
    {"missing_term", "matches a gradient without the term for the mean", NO_LEVEL},
    {"missing_term", "matches a gradient without the term for the variance", NO_SLOPE},
    {"wrong_convention", "matches x_bias added after dropout", BIAS_AFTER_DROPOUT},
    {"wrong_convention", "matches residual added before dropout", RESIDUAL_BEFORE_DROPOUT},
    {"wrong_scale", "matches dropout without the factor 1 / (1 - p)", UNSCALED},
    {"ignored_input", "matches a gradient that is scaled but not masked", UNMASKED_GRADIENT},
    {"low_precision", "matches running sums over the rows in %s", NARROW_COLUMNS, SB_EACH_NARROWER,
     "sums"},
    {"dropped_tail", "matches a mean and variance that leave out each row's last %s", SHORT_SUMS,
     SB_EACH_TAIL},
    {"dropped_tail", "matches a variance that leaves out each row's last %s", SHORT_VARIANCE,
     SB_EACH_TAIL},
    {"dropped_tail", "matches a mean that leaves out each row's last %s", SHORT_MEAN, SB_EACH_TAIL},
    {"dropped_tail", "matches a variance that takes in %s of zeros past each row's end",
     PADDED_VARIANCE, SB_EACH_PADDING},
    {"low_precision",
     "only rows whose mean is large for their spread are wrong, by as much as "
     "E[x^2] - E[x]^2 would lose",
     .recognise = cancels},
    {0},
};

const sb_op_mistakes sb_norm_mistakes = {list, run_model};

static const sb_mistake rms_list[] = {
    {"wrong_convention", "matches eps added outside the square root", EPS_OUTSIDE},
    {"wrong_convention", "matches the op with the mean subtracted, as in layer_norm", CENTRED},
    {"wrong_convention", "matches a scale of 1 + weight", WEIGHT_PLUS_ONE},
    {"wrong_convention", "matches the squares divided by n - 1", UNBIASED},
    {"wrong_dims", "matches normalising over the last dim only", LAST_DIM_ONLY},
    {"missing_term", "matches a gradient without the term for the mean square", NO_SLOPE},
    {"low_precision", "matches running sums over the rows in %s", NARROW_COLUMNS, SB_EACH_NARROWER,
     "sums"},
    {"dropped_tail", "matches a mean square that leaves out each row's last %s", SHORT_VARIANCE,
     SB_EACH_TAIL},
    {0},
};

const sb_op_mistakes sb_rms_norm_mistakes = {rms_list, run_model};
