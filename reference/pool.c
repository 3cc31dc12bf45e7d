/* max_pool and avg_pool, and their adaptive forms. */
#include "reference/decisive.h"
#include "reference/estimate.h"
#include "reference/mistakes.h"
#include "reference/ops.h"
#include "reference/pool_nans.h"
#include "reference/rows.h"
#include "reference/shape.h"
#include "reference/steps.h"
#include "reference/window.h"

#include <stdlib.h>

enum { X, Y, INDICES };
enum { DY = 1 };
enum { COUNT_INCLUDE_PAD = SB_CEIL_MODE + 1 };

#define X_DOC "[N, C, 1 to 3 spatial dims]"
#define Y_DOC "[N, C, the number of windows along each spatial dim]"
#define INDICES_DOC "each maximum's row-major place in its spatial plane; y's shape"

static const sb_tensor_info max_tensors[] = {
    {"x", SB_INPUT, SB_DATA, X_DOC},
    {"y", SB_OUTPUT, SB_DATA, Y_DOC},
    {"indices", SB_OPTIONAL_OUTPUT, SB_INDEX, INDICES_DOC},
    {0},
};

static const sb_tensor_info max_backward_tensors[] = {
    {"x", SB_INPUT, SB_DATA, X_DOC},
    {"dy", SB_INPUT, SB_DATA, "the gradient of y"},
    {"y", SB_SAVED, SB_DATA, Y_DOC},
    {"indices", SB_SAVED, SB_INDEX, INDICES_DOC},
    {"dx", SB_OUTPUT, SB_DATA, "the gradient of x"},
    {0},
};

static const sb_tensor_info plain_tensors[] = {
    {"x", SB_INPUT, SB_DATA, X_DOC},
    {"y", SB_OUTPUT, SB_DATA, Y_DOC},
    {0},
};

static const sb_tensor_info plain_backward_tensors[] = {
    {"x", SB_INPUT, SB_DATA, X_DOC},
    {"dy", SB_INPUT, SB_DATA, "the gradient of y"},
    {"y", SB_SAVED, SB_DATA, Y_DOC},
    {"dx", SB_OUTPUT, SB_DATA, "the gradient of x"},
    {0},
};

/* clang-format off */
#define WINDOW_PARAMS \
    SB_WINDOW_PARAMS("kernel"), \
    {"ceil_mode", SB_PARAM_FLAG, "keep a last window that overhangs the padded input", "false"}
/* clang-format on */

static const sb_param_info max_params[] = {WINDOW_PARAMS, {0}};

static const sb_param_info avg_params[] = {
    WINDOW_PARAMS,
    {"count_include_pad", SB_PARAM_FLAG, "count the taps on padding in the divisor", "true",
     .fallback = 1, .cause = "wrong_padding"},
    {0},
};

static const sb_param_info adaptive_params[] = {
    {"output_size", SB_PARAM_WINDOW, "the number of windows along each spatial dim", NULL, .low = 1,
     .high = INT32_MAX},
    {0},
};

static bool resolve(sb_spec *spec, sb_message *why) {
    int64_t shape[SB_MAX_RANK] = {0};
    bool adaptive = spec->op->params == adaptive_params;
    if (!(adaptive ? sb_resolve_adaptive : sb_resolve_windows)(spec, shape, why)) {
        return false;
    }
    sb_set_batch_dim(spec, 0);
    spec->free_dims = 1U << 1;
    sb_set_shape(spec, "y", spec->rank, shape, 0);
    sb_set_shape(spec, "indices", spec->rank, shape, 0);
    for (int t = 0; t < spec->tensor_count; t++) {
        spec->facts[t].per_window = t != X && t != sb_op_tensor(spec->op, "dx");
    }
    return true;
}

typedef struct {
    const sb_eval *eval;
    sb_windows windows;
    sb_arithmetic arithmetic;
    sb_format_limits step;
    sb_truth *values, *indices;
    int64_t *by_window; /* for a gradient: its winner, or its divisor */
} pool_job;

static pool_job job_for(const sb_eval *eval) {
    return (pool_job){eval, sb_windows_of(eval->spec), sb_arithmetic_of(eval->spec),
                      sb_precision_of(eval->spec).step};
}

static bool for_each_window(sb_task *task, const pool_job *job) {
    return sb_for_each(task, job, job->windows.count, job->eval->inputs[X].count, 0);
}

/* The logical index of the window's first NaN, or else of its first maximum; -1 if it is empty. */
static int64_t winner(const pool_job *job, int64_t window) {
    const sb_array *x = &job->eval->inputs[X];
    sb_box taps = sb_taps_of(&job->windows, window);
    if (taps.index < 0) {
        return -1;
    }
    int64_t best = taps.index;
    double largest = sb_at(x, best);
    while (!isnan(largest) && sb_box_next(&taps)) {
        double value = sb_at(x, taps.index);
        if (value > largest || isnan(value)) {
            best = taps.index;
            largest = value;
        }
    }
    return best;
}

static void max_window(const void *context, int64_t window, void *scratch) {
    (void)scratch;
    const pool_job *job = context;
    int64_t best = winner(job, window);
    job->values->value[window] = best < 0 ? -INFINITY : sb_at(&job->eval->inputs[X], best);
    if (job->indices != NULL) {
        job->indices->value[window] = (double)(best % job->windows.plane);
    }
}

static bool max_pool(sb_eval *eval) {
    pool_job job = job_for(eval);
    job.values = sb_truth_start(eval, Y, SB_SELECTED);
    bool indexed = eval->spec->tensor_count > INDICES;
    job.indices = indexed ? sb_truth_start(eval, INDICES, SB_SELECTED) : NULL;
    return job.values != NULL && (job.indices != NULL || !indexed) &&
           for_each_window(max_window, &job);
}

static bool is_a_nan_index(const sb_eval *eval, int tensor, int64_t window, double got) {
    if (tensor != INDICES || !isnan(eval->truth[Y].value[window])) {
        return false;
    }
    sb_windows windows = sb_windows_of(eval->spec);
    sb_box taps = sb_taps_of(&windows, window);
    do {
        if ((double)(taps.index % windows.plane) == got) {
            return isnan(sb_at(&eval->inputs[X], taps.index));
        }
    } while (sb_box_next(&taps));
    return false;
}

static void find_winner(const void *context, int64_t window, void *scratch) {
    (void)scratch;
    const pool_job *job = context;
    job->by_window[window] = winner(job, window);
}

static void max_gradient(const void *context, int64_t index, void *scratch) {
    (void)scratch;
    const pool_job *job = context;
    sb_sum sum = {0};
    sb_box over;
    for (bool more = sb_windows_over(&job->windows, index, &over); more;
         more = sb_box_next(&over)) {
        if (job->by_window[over.index] == index) {
            sb_sum_add(&sum, sb_at(&job->eval->inputs[DY], over.index));
        }
    }
    sb_estimate dx = sb_sum_estimate(&sum, &job->arithmetic);
    sb_truth_set(job->values, index, &dx);
}

static bool has_another_nan(const sb_eval *eval, const sb_windows *windows, int64_t window,
                            int64_t index) {
    sb_box taps = sb_taps_of(windows, window);
    do {
        if (taps.index != index && isnan(sb_at(&eval->inputs[X], taps.index))) {
            return true;
        }
    } while (sb_box_next(&taps));
    return false;
}

/* A NaN gets the gradient of each window in which it is the only one, and may get that of any
 * window that it shares. Past the first few shared windows, only the range of their sum counts. */
static bool is_a_nan_gradient(const sb_eval *eval, int tensor, int64_t index, double got) {
    enum { MAX_CHOICES = 10 };
    if (!isnan(sb_at(&eval->inputs[X], index))) {
        return false;
    }
    sb_windows windows = sb_windows_of(eval->spec);
    double choices[MAX_CHOICES];
    int count = 0;
    sb_sum all = {0};
    sb_extended low = 0;
    sb_extended high = 0;
    sb_box over;
    for (bool more = sb_windows_over(&windows, index, &over); more; more = sb_box_next(&over)) {
        double dy = sb_at(&eval->inputs[DY], over.index);
        bool shared = has_another_nan(eval, &windows, over.index, index);
        sb_sum_add(&all, dy);
        if (shared && count < MAX_CHOICES) {
            choices[count++] = dy;
        } else {
            low += !shared || dy < 0 ? dy : 0;
            high += !shared || dy > 0 ? dy : 0;
        }
    }
    sb_format_limits limits = sb_limits(eval->truth[tensor].dtype);
    if (count > 0 && !isfinite(got)) {
        return all.special != 0 || all.size > limits.largest;
    }
    sb_extended slack = limits.roundoff * (sb_extended)all.count * all.size;
    for (int subset = 0; count > 0 && subset < 1 << count; subset++) {
        sb_extended rest = got;
        for (int i = 0; i < count; i++) {
            rest -= subset >> i & 1 ? choices[i] : 0;
        }
        if (rest >= low - slack && rest <= high + slack) {
            return true;
        }
    }
    return false;
}

static int max_exact_limit(const sb_spec *spec, sb_dtype accumulator) {
    sb_windows windows = sb_windows_of(spec);
    int64_t terms = spec->op->forward != NULL ? sb_most_windows_over(&windows) : 1;
    return sb_exact_limit_of_sum(spec, accumulator, terms);
}

static int64_t divisor_of(const pool_job *job, int64_t window) {
    const sb_spec *spec = job->eval->spec;
    return sb_tap_count(&job->windows, window,
                        spec->op->params == avg_params && spec->params[COUNT_INCLUDE_PAD].ints[0]);
}

static void average_window(const void *context, int64_t window, void *scratch) {
    (void)scratch;
    const pool_job *job = context;
    sb_sum sum = {0};
    sb_box taps = sb_taps_of(&job->windows, window);
    for (bool more = taps.index >= 0; more; more = sb_box_next(&taps)) {
        sb_sum_add(&sum, sb_at(&job->eval->inputs[X], taps.index));
    }
    int64_t divisor = divisor_of(job, window);
    sb_estimate y = sb_mean_estimate(&sum, divisor, &job->arithmetic);
    sb_truth_set(job->values, window, &y);
    /* The sum may be rounded, and the divisor or its reciprocal. */
    sb_set_worst_steps(job->values, window, divisor > 1 ? 2 * fabs((double)y.value) : 0);
}

static bool avg_pool(sb_eval *eval) {
    pool_job job = job_for(eval);
    job.values = sb_truth_start(eval, Y, SB_COMPUTED);
    return sb_steps_start(job.values, SB_WORST_STEPS) && for_each_window(average_window, &job);
}

static void find_divisor(const void *context, int64_t window, void *scratch) {
    (void)scratch;
    const pool_job *job = context;
    job->by_window[window] = divisor_of(job, window);
}

static void average_gradient(const void *context, int64_t index, void *scratch) {
    (void)scratch;
    const pool_job *job = context;
    sb_sum sum = {0};
    sb_extended undivided = 0;
    sb_box over;
    for (bool more = sb_windows_over(&job->windows, index, &over); more;
         more = sb_box_next(&over)) {
        sb_extended dy = sb_at(&job->eval->inputs[DY], over.index);
        sb_sum_add(&sum, dy / job->by_window[over.index]);
        undivided += isfinite(dy) ? fabsl(dy) : 0;
    }
    sb_estimate dx = sb_sum_estimate(&sum, &job->arithmetic);
    for (int k = 0; k < SB_KINDS; k++) {
        dx.error[k] +=
            (double)((1 + SB_FAST_OP) * sum.size) + (double)sum.count * job->arithmetic.smallest;
    }
    /* A kernel may add first and divide afterwards. */
    dx.range =
        sb_wider(dx.range, sb_range_of(isnan(sum.special) ? 0 : undivided, &job->arithmetic));
    sb_truth_set(job->values, index, &dx);
    /* Each term may be rounded once itself, and once more by its divisor or by dividing in two
     * steps. */
    double underflow = (double)sum.count * job->step.smallest;
    sb_set_worst_steps(job->values, index,
                       undivided > sum.size ? 2 * ((double)sum.size + underflow) : 0);
}

/* `prepare` gives each window the number that `gather` needs of it. */
static bool gather_gradient(sb_eval *eval, sb_task *prepare, sb_task *gather, unsigned steps) {
    pool_job job = job_for(eval);
    job.values = sb_truth_start(eval, sb_op_tensor(eval->spec->op, "dx"), SB_COMPUTED);
    job.by_window = malloc((size_t)(job.windows.count + 1) * sizeof *job.by_window);
    bool ok = sb_steps_start(job.values, steps) && job.by_window != NULL &&
              for_each_window(prepare, &job) &&
              sb_for_each(gather, &job, job.values->count, job.values->count, 0);
    free(job.by_window);
    return ok;
}

static bool max_pool_backward(sb_eval *eval) {
    return gather_gradient(eval, find_winner, max_gradient, 0);
}

static bool avg_pool_backward(sb_eval *eval) {
    return gather_gradient(eval, find_divisor, average_gradient, SB_WORST_STEPS);
}

/* Windows overlap by at most one element, but there may be many more of them than elements. */
static double adaptive_taps(const sb_spec *spec) {
    double taps = (double)spec->shape[0] * (double)spec->shape[1];
    for (int d = 2; d < spec->rank; d++) {
        taps *= (double)(spec->shape[d] + spec->params[0].ints[d - 2] - 1);
    }
    return taps;
}

/* Each window is a row. Where windows overlap, each also holds the others' chosen taps. */
static bool make_decisive(const sb_spec *spec, sb_array *inputs) {
    const sb_windows windows = sb_windows_of(spec);
    sb_row_walk rows = {.count = windows.count, .length = 1};
    for (int s = 0; s < windows.rank; s++) {
        const sb_axis *axis = &windows.axes[s];
        rows.length *= axis->kernel < axis->size ? axis->kernel : axis->size;
    }
    const bool needed = sb_needs_set(spec, SB_ALONG_ROWS, &rows);
    if (needed && inputs != NULL) {
        sb_fill_between(spec, &inputs[X], 0, 0);
        for (int64_t window = 0; window < windows.count; window++) {
            const sb_box taps = sb_taps_of(&windows, window);
            rows.length = sb_tap_count(&windows, window, false);
            const sb_chosen chosen = sb_choose_terms(spec, &rows, window);
            for (int i = 0; i < chosen.count; i++) {
                int64_t index = taps.index;
                for (int64_t s = taps.rank - 1, j = chosen.at[i]; s >= 0; j /= taps.count[s--]) {
                    index += j % taps.count[s] * taps.step[s];
                }
                sb_put(&inputs[X], index, SB_TALL);
            }
        }
    }
    return needed;
}

const sb_op sb_max_pool_op = {
    .name = "max_pool",
    .doc = "The largest element of each window; padding never wins. A tie goes to the first. A "
           "window with NaNs gives NaN and the index of any of them.",
    .tensors = max_tensors,
    .params = max_params,
    .resolve = resolve,
    .evaluate = max_pool,
    .also_right = is_a_nan_index,
    .exact_limit = max_exact_limit,
    .mistakes = &sb_pool_mistakes,
};

const sb_op sb_max_pool_backward_op = {
    .name = "max_pool_backward",
    .doc = "Each element of dx sums dy over the windows that it won.",
    .forward = &sb_max_pool_op,
    .tensors = max_backward_tensors,
    .params = max_params,
    .resolve = resolve,
    .evaluate = max_pool_backward,
    .also_right = is_a_nan_gradient,
    .check_totals = sb_check_nan_gradients,
    .exact_limit = max_exact_limit,
    .mistakes = &sb_pool_mistakes,
};

const sb_op sb_avg_pool_op = {
    .name = "avg_pool",
    .doc = "Each window's sum over its number of taps: those within the padded input, or with "
           "count_include_pad false those within the input.",
    .tensors = plain_tensors,
    .params = avg_params,
    .resolve = resolve,
    .evaluate = avg_pool,
    .make_decisive = make_decisive,
    .mistakes = &sb_pool_mistakes,
};

const sb_op sb_avg_pool_backward_op = {
    .name = "avg_pool_backward",
    .doc = "Each element of dx sums dy / divisor over the windows that cover it.",
    .forward = &sb_avg_pool_op,
    .tensors = plain_backward_tensors,
    .params = avg_params,
    .resolve = resolve,
    .evaluate = avg_pool_backward,
    .mistakes = &sb_pool_mistakes,
};

const sb_op sb_adaptive_max_pool_op = {
    .name = "adaptive_max_pool",
    .doc = "max_pool over windows that divide each spatial dim: window i of n over size s runs "
           "from floor(i * s / n) up to ceil((i + 1) * s / n).",
    .tensors = plain_tensors,
    .params = adaptive_params,
    .resolve = resolve,
    .evaluate = max_pool,
    .exact_limit = max_exact_limit,
    .multiply_adds = adaptive_taps,
    .mistakes = &sb_adaptive_pool_mistakes,
};

const sb_op sb_adaptive_max_pool_backward_op = {
    .name = "adaptive_max_pool_backward",
    .doc = "Each element of dx sums dy over the windows that it won. A tie goes to the first.",
    .forward = &sb_adaptive_max_pool_op,
    .tensors = plain_backward_tensors,
    .params = adaptive_params,
    .resolve = resolve,
    .evaluate = max_pool_backward,
    .also_right = is_a_nan_gradient,
    .check_totals = sb_check_nan_gradients,
    .exact_limit = max_exact_limit,
    .multiply_adds = adaptive_taps,
    .mistakes = &sb_adaptive_pool_mistakes,
};

const sb_op sb_adaptive_avg_pool_op = {
    .name = "adaptive_avg_pool",
    .doc = "The mean of each window, with the windows of adaptive_max_pool.",
    .tensors = plain_tensors,
    .params = adaptive_params,
    .resolve = resolve,
    .evaluate = avg_pool,
    .make_decisive = make_decisive,
    .multiply_adds = adaptive_taps,
    .mistakes = &sb_adaptive_pool_mistakes,
};

const sb_op sb_adaptive_avg_pool_backward_op = {
    .name = "adaptive_avg_pool_backward",
    .doc = "Each element of dx sums dy / the window's size over the windows that cover it.",
    .forward = &sb_adaptive_avg_pool_op,
    .tensors = plain_backward_tensors,
    .params = adaptive_params,
    .resolve = resolve,
    .evaluate = avg_pool_backward,
    .multiply_adds = adaptive_taps,
    .mistakes = &sb_adaptive_pool_mistakes,
};
