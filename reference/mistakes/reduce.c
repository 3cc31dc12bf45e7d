/* Mistakes in reduce. */
#include "reference/mistakes/model.h"
#include "reference/rows.h"

enum { X, Y };
enum { DIMS, KIND };
enum { STARTS_AT_ZERO = SB_FAITHFUL + 1, RUNNING, TREE, BY_WARP, BY_BLOCK };

static bool is_kind(const sb_spec *spec, const char *word) {
    return strcmp(spec->params[KIND].word, word) == 0;
}

/* Whether every wrong result is not finite, in a row whose sum or length f16 cannot hold. */
static bool passes_f16(const sb_eval *eval, const sb_array *outputs, const uint8_t *const *wrong) {
    const sb_spec *spec = eval->spec;
    double length = (double)sb_rows_of(spec, &spec->params[DIMS]).length;
    double largest = sb_limits(SB_F16).largest;
    bool mean = is_kind(spec, "mean");
    for (int64_t row = 0; row < outputs[Y].count; row++) {
        double sum = fabs(eval->truth[Y].value[row]) * (mean ? length : 1);
        double got = sb_at(&outputs[Y], row);
        bool by_sum = !isfinite(got) && sum > largest;
        bool by_length = mean && length > largest && (!isfinite(got) || got == 0);
        if (wrong[Y][row] && !(sum < sb_limits(SB_F32).largest && (by_sum || by_length))) {
            return false;
        }
    }
    return mean && sb_precision_of(spec).step_dtype == SB_F16;
}

static const sb_mistake list[] = {
    {"wrong_initial_value", "matches a max or min that starts from 0", STARTS_AT_ZERO},
    {"low_precision", "matches a running sum in %s", RUNNING, SB_EACH_NARROWER, "sums"},
    {"low_precision", "matches a pairwise sum in %s", TREE, SB_EACH_NARROWER, "pairwise_sums"},
    {"low_precision", "matches 32 running sums in %s", BY_WARP, SB_EACH_NARROWER, "warp_sums"},
    {"low_precision", "matches 256 running sums in %s", BY_BLOCK, SB_EACH_NARROWER, "block_sums"},
    {"low_precision", "the mean is lost just where the sum or the count is too large for f16",
     .recognise = passes_f16},
    {0},
};

typedef struct {
    const sb_array *x;
    sb_row_walk rows;
    int64_t start;
    sb_dtype dtype;
} terms;

static double term(const terms *t, int64_t j) {
    return sb_at(t->x, sb_row_element(&t->rows, t->start, j));
}

static double tree_sum(const terms *t, int64_t first, int64_t count) {
    if (count < 2) {
        return count == 1 ? sb_rounded(term(t, first), t->dtype) : 0;
    }
    int64_t half = 1;
    while (2 * half < count) {
        half *= 2;
    }
    return sb_rounded(tree_sum(t, first, half) + tree_sum(t, first + half, count - half), t->dtype);
}

static double lane_sum(const terms *t, int lanes) {
    double sums[256] = {0};
    for (int64_t j = 0; j < t->rows.length; j++) {
        sums[j % lanes] = sb_rounded(sums[j % lanes] + sb_rounded(term(t, j), t->dtype), t->dtype);
    }
    for (int half = lanes / 2; half > 0; half /= 2) {
        for (int lane = 0; lane < half; lane++) {
            sums[lane] = sb_rounded(sums[lane] + sums[lane + half], t->dtype);
        }
    }
    return sums[0];
}

static bool run_model(sb_eval *eval, int mutation, int64_t amount) {
    const sb_spec *spec = eval->spec;
    double sign = is_kind(spec, "max") - is_kind(spec, "min");
    if ((sign != 0) != (mutation == STARTS_AT_ZERO)) {
        return false;
    }
    if (mutation == STARTS_AT_ZERO) {
        bool ok = sb_evaluate(eval);
        for (int64_t row = 0; ok && row < eval->truth[Y].count; row++) {
            double *y = &eval->truth[Y].value[row];
            *y = sign * *y < 0 ? 0 : *y;
        }
        return ok;
    }
    terms t = {&eval->inputs[X], sb_rows_of(spec, &spec->params[DIMS]), 0, (sb_dtype)amount};
    bool ok = sb_model_start(eval);
    for (int64_t row = 0; ok && row < t.rows.count; row++) {
        t.start = sb_row_start(&t.rows, row);
        double y = mutation == TREE ? tree_sum(&t, 0, t.rows.length)
                                    : lane_sum(&t, mutation == RUNNING   ? 1
                                                   : mutation == BY_WARP ? 32
                                                                         : 256);
        y /= is_kind(spec, "mean") ? (double)t.rows.length : 1;
        sb_model_set(eval, Y, row, y, fabs(y), 1);
    }
    return ok;
}

const sb_op_mistakes sb_reduce_mistakes = {list, run_model};
