/* Mistakes in softmax, log_softmax and cross_entropy. */
#include "reference/mistakes/model.h"
#include "reference/ops.h"
#include "reference/rows.h"

enum {
    UNSHIFTED = SB_FAITHFUL + 1,
    MAX_FROM_ZERO,
    FOLDED_SHIFT,
    NARROW_SUM,
    NARROW_EXP,
    OTHER_FORM,
    LOG_OF_SOFTMAX,
    MEAN_OF_ALL_ROWS,
    IGNORED_ROWS_COUNT,
    NO_ROW_SUM
};

/* Whether one row of y is the truth over the sum of its first `head` elements. */
static bool row_is_short(const sb_truth *truth, const sb_array *y, const sb_row_walk *rows,
                         int64_t row, int64_t head) {
    int64_t start = sb_row_start(rows, row);
    sb_extended share = 0;
    for (int64_t j = 0; j < head; j++) {
        share += truth->value[sb_row_element(rows, start, j)];
    }
    sb_format_limits limits = sb_limits(y->dtype);
    double slack = 2 * limits.roundoff +
                   8 * sqrt((double)head) * sb_limits(sb_default_accumulator(y->dtype)).roundoff;
    for (int64_t j = 0; j < head; j++) {
        int64_t index = sb_row_element(rows, start, j);
        sb_extended expected = truth->value[index] / share;
        if (!(fabsl(sb_at(y, index) - expected) <= slack * (expected + limits.smallest))) {
            return false;
        }
    }
    return true;
}

/* Whether the kernel sums only as much of each row as fits a fixed buffer. That shows only on rows
 * too long to evaluate many times, so this works from the truth and not from a model. */
static bool sums_a_fixed_size(const sb_eval *eval, const sb_array *outputs,
                              const uint8_t *const *wrong) {
    const sb_op *op = eval->spec->op;
    int y = sb_op_tensor(op, "y");
    sb_row_walk rows = sb_rows_of(eval->spec, &eval->spec->params[sb_op_param(op, "dims")]);
    for (int64_t head = 32; wrong[y] != NULL && head < rows.length - rows.length / 16; head *= 2) {
        int64_t row = 0;
        while (row < rows.count && row_is_short(&eval->truth[y], &outputs[y], &rows, row, head)) {
            row++;
        }
        if (row == rows.count) {
            return op != &sb_log_softmax_op;
        }
    }
    return false;
}

/* Whether the mean of no rows is 0. One zero is too little evidence to accept a model on, but no
 * other mistake gives this one. */
static bool averages_nothing_to_zero(const sb_eval *eval, const sb_array *outputs,
                                     const uint8_t *const *wrong) {
    const sb_op *op = eval->spec->op;
    int loss = sb_op_tensor(op, "loss");
    if (loss < 0 || wrong[loss] == NULL || wrong[sb_op_tensor(op, "y")] != NULL) {
        return false;
    }
    const sb_array *labels = &eval->inputs[sb_op_tensor(op, "labels")];
    int64_t ignored = eval->spec->params[sb_op_param(op, "ignore_index")].ints[0];
    for (int64_t row = 0; row < labels->count; row++) {
        if (sb_at(labels, row) != (double)ignored) {
            return false;
        }
    }
    return isnan(eval->truth[loss].value[0]) && sb_at(&outputs[loss], 0) == 0;
}

static const sb_mistake list[] = {
    {"overflow", "matches exp(x) taken without subtracting the row's max", UNSHIFTED},
    {"overflow", "matches the log of a softmax that has underflowed", LOG_OF_SOFTMAX},
    {"wrong_initial_value", "matches a row's max that starts from 0", MAX_FROM_ZERO},
    {"low_precision", "matches x - (max + log(sum)), which loses the sum at a large common offset",
     FOLDED_SHIFT, .model = "folded_shift"},
    {"low_precision", "matches a running sum of the exponentials in %s", NARROW_SUM,
     SB_EACH_NARROWER, "sums"},
    {"low_precision", "matches exponentials that are rounded to %s", NARROW_EXP, SB_EACH_NARROWER,
     "exponentials"},
    {"wrong_convention", "matches the op with softmax and log_softmax exchanged", OTHER_FORM},
    {"wrong_convention", "matches a mean that also counts the rows labelled ignore_index",
     MEAN_OF_ALL_ROWS},
    {"ignored_input", "matches a gradient that does not skip the rows labelled ignore_index",
     IGNORED_ROWS_COUNT},
    {"missing_term", "matches a gradient without the term that sums over the row", NO_ROW_SUM},
    {"dropped_tail",
     "each row is the softmax of only its first part, whose length is a power of two",
     .recognise = sums_a_fixed_size},
    {"wrong_convention",
     "a mean of no rows is 0, not NaN, as when the divisor counts ignored rows or is at least 1",
     .recognise = averages_nothing_to_zero},
    {0},
};

typedef struct {
    sb_eval *eval;
    int mutation;
    sb_dtype accumulator, summed_in, held_in;
    sb_row_walk rows;
    int y, dy, dx, labels, loss, dloss; /* -1 for those that the op lacks */
    bool logarithm;
    int64_t divisor;
    /* The present row. */
    int64_t start;
    double shift;
    sb_extended sum;
} model;

static double at(const model *m, int tensor, int64_t j) {
    return sb_at(&m->eval->inputs[tensor], sb_row_element(&m->rows, m->start, j));
}

static sb_extended exponential(const model *m, int64_t j) {
    sb_extended x = (sb_extended)at(m, 0, j) - m->shift;
    return sb_rounded(exp((double)x), m->held_in);
}

static void start_row(model *m, int64_t row) {
    m->start = sb_row_start(&m->rows, row);
    m->shift = m->mutation == UNSHIFTED || m->mutation == MAX_FROM_ZERO ? 0 : -INFINITY;
    for (int64_t j = 0; m->mutation != UNSHIFTED && j < m->rows.length; j++) {
        m->shift = fmax(m->shift, at(m, 0, j));
    }
    m->sum = 0;
    for (int64_t j = 0; j < m->rows.length; j++) {
        m->sum = sb_rounded((double)(m->sum + exponential(m, j)), m->summed_in);
    }
    m->sum = sb_rounded((double)m->sum, m->accumulator);
}

static sb_extended log_probability(const model *m, int64_t j) {
    if (m->mutation == LOG_OF_SOFTMAX) {
        return log(sb_rounded((double)(exponential(m, j) / m->sum), m->accumulator));
    }
    if (m->mutation == FOLDED_SHIFT) {
        return at(m, 0, j) -
               (sb_extended)sb_rounded(m->shift + log((double)m->sum), m->accumulator);
    }
    return ((sb_extended)at(m, 0, j) - m->shift) - log((double)m->sum);
}

/* What a backward op takes y to be, or a forward op gives. */
static sb_extended result(const model *m, int64_t j) {
    bool from_saved = m->mutation == SB_FAITHFUL || m->mutation == OTHER_FORM;
    if (m->dx >= 0 && from_saved) {
        return at(m, m->y, j);
    }
    if (m->logarithm) {
        return log_probability(m, j);
    }
    return m->mutation == FOLDED_SHIFT ? exp((double)log_probability(m, j))
                                       : exponential(m, j) / m->sum;
}

static void set(const model *m, int tensor, int64_t j, sb_extended value, sb_extended size) {
    sb_model_set(m->eval, tensor, sb_row_element(&m->rows, m->start, j), value, size,
                 m->rows.length);
}

static void softmax_gradient(const model *m) {
    sb_extended sum = 0;
    sb_extended size = 0;
    for (int64_t j = 0; m->mutation != NO_ROW_SUM && j < m->rows.length; j++) {
        sb_extended term = at(m, m->dy, j) * (m->logarithm ? 1 : result(m, j));
        sum += term;
        size += fabsl(term);
    }
    for (int64_t j = 0; j < m->rows.length; j++) {
        sb_extended y = result(m, j);
        double dy = at(m, m->dy, j);
        if (m->logarithm) {
            sb_extended p = exp((double)y);
            set(m, m->dx, j, dy - p * sum, fabs(dy) + (p > 0 ? p * (size + fabsl(y * sum)) : 0));
        } else {
            set(m, m->dx, j, y * (dy - sum), fabsl(y) * (fabs(dy) + size));
        }
    }
}

static const sb_param *param(const model *m, const char *name) {
    return &m->eval->spec->params[sb_op_param(m->eval->spec->op, name)];
}

static bool counts(const model *m, int64_t row) {
    return m->mutation == IGNORED_ROWS_COUNT ||
           sb_at(&m->eval->inputs[m->labels], row) != (double)param(m, "ignore_index")->ints[0];
}

/* Gives the row's loss, and sets its gradient. */
static sb_extended cross_entropy_row(const model *m, int64_t row) {
    double label = sb_at(&m->eval->inputs[m->labels], row);
    if (!counts(m, row)) {
        return 0;
    }
    for (int64_t j = 0; m->dx >= 0 && j < m->rows.length; j++) {
        const sb_array *dloss = &m->eval->inputs[m->dloss];
        sb_extended scale = (sb_extended)sb_at(dloss, dloss->count > 1 ? row : 0) / m->divisor;
        sb_extended y = result(m, j);
        int onehot = (double)j == label;
        set(m, m->dx, j, (y - onehot) * scale, (fabsl(y) + onehot) * fabsl(scale));
    }
    return label >= 0 && label < (double)m->rows.length ? -log_probability(m, (int64_t)label) : NAN;
}

static void cross_entropy(model *m) {
    bool mean = strcmp(param(m, "reduction")->word, "mean") == 0;
    bool reduced = strcmp(param(m, "reduction")->word, "none") != 0;
    m->divisor = !mean;
    for (int64_t row = 0; mean && row < m->rows.count; row++) {
        m->divisor += m->mutation == MEAN_OF_ALL_ROWS || counts(m, row);
    }
    sb_extended total = 0;
    for (int64_t row = 0; row < m->rows.count; row++) {
        start_row(m, row);
        for (int64_t j = 0; m->dx < 0 && j < m->rows.length; j++) {
            sb_extended y = result(m, j);
            set(m, m->y, j, y, fabsl(y));
        }
        total = cross_entropy_row(m, row) / m->divisor + (reduced ? total : 0);
        sb_model_set(m->eval, m->loss, reduced ? 0 : row, total, 1 + fabsl(total),
                     m->rows.length + (reduced ? row : 0));
    }
}

static bool run_model(sb_eval *eval, int mutation, int64_t amount) {
    const sb_op *op = eval->spec->op;
    bool logarithm = op == &sb_log_softmax_op || op == &sb_log_softmax_backward_op;
    model m = {
        .eval = eval,
        .mutation = mutation,
        .accumulator = sb_default_accumulator(eval->spec->dtype),
        .summed_in = mutation == NARROW_SUM ? (sb_dtype)amount : SB_F64,
        .held_in =
            mutation == NARROW_EXP ? (sb_dtype)amount : sb_default_accumulator(eval->spec->dtype),
        .rows = sb_rows_of(eval->spec, &eval->spec->params[sb_op_param(op, "dims")]),
        .y = sb_op_tensor(op, "y"),
        .dy = sb_op_tensor(op, "dy"),
        .dx = sb_op_tensor(op, "dx"),
        .labels = sb_op_tensor(op, "labels"),
        .loss = sb_op_tensor(op, "loss"),
        .dloss = sb_op_tensor(op, "dloss"),
        .logarithm = logarithm != (mutation == OTHER_FORM),
    };
    bool needs_labels = mutation == MEAN_OF_ALL_ROWS || mutation == IGNORED_ROWS_COUNT;
    if ((needs_labels && m.labels < 0) || (mutation == NO_ROW_SUM && m.dy < 0) ||
        !sb_model_start(eval)) {
        return false;
    }
    if (m.labels >= 0) {
        cross_entropy(&m);
        return true;
    }
    for (int64_t row = 0; row < m.rows.count; row++) {
        start_row(&m, row);
        if (m.dx >= 0) {
            softmax_gradient(&m);
        }
        for (int64_t j = 0; m.dx < 0 && j < m.rows.length; j++) {
            sb_extended y = result(&m, j);
            set(&m, m.y, j, y, fabsl(y) + m.logarithm);
        }
    }
    return true;
}

const sb_op_mistakes sb_softmax_mistakes = {list, run_model};
