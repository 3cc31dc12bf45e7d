/* cross_entropy. */
#include "reference/decisive.h"
#include "reference/mistakes.h"
#include "reference/ops.h"
#include "reference/shape.h"
#include "reference/softmax.h"

#include <stdlib.h>

enum { X, LABELS, LOSS, Y };
enum { DLOSS = 2, SAVED_LOSS, SAVED_Y, DX };
enum { DIMS, REDUCTION, IGNORE_INDEX };

/* clang-format off */
#define INPUTS \
    {"x", SB_INPUT, SB_DATA, "the logits"}, \
    {"labels", SB_INPUT, SB_INDEX, "each row's class; x's shape without the class dim"}
/* clang-format on */

static const sb_tensor_info forward_tensors[] = {
    INPUTS,
    {"loss", SB_OUTPUT, SB_DATA, "in labels' shape for reduction none, else one number"},
    {"y", SB_OPTIONAL_OUTPUT, SB_DATA, "the softmax of x", "labels"},
    {0},
};

static const sb_tensor_info backward_tensors[] = {
    INPUTS,
    {"dloss", SB_INPUT, SB_DATA, "the gradient of loss"},
    {"loss", SB_SAVED, SB_DATA, "the forward result"},
    {"y", SB_SAVED, SB_DATA, "the softmax of x"},
    {"dx", SB_OUTPUT, SB_DATA, "the gradient of x"},
    {0},
};

static const char *const reductions[] = {"none", "sum", "mean", NULL};

static const sb_param_info params[] = {
    {"dims", SB_PARAM_DIMS, "the class dim", "1, or 0 on rank 1", .aliases = sb_dims_aliases},
    {"reduction", SB_PARAM_WORD, "how the rows' losses are combined", "mean", reductions,
     .fallback = 2},
    {"ignore_index", SB_PARAM_INT, "a label whose rows add no loss and get no gradient", "-100",
     .fallback = -100, .low = -1e15, .high = 1e15},
    {0},
};

static bool reduces_by(const sb_spec *spec, const char *word) {
    return strcmp(spec->params[REDUCTION].word, word) == 0;
}

static bool resolve(sb_spec *spec, sb_message *why) {
    if (!sb_complete_params(spec, why)) {
        return false;
    }
    sb_param *dims = &spec->params[DIMS];
    if (!sb_is_given(spec, DIMS)) {
        dims->ints[0] = spec->rank > 1;
    }
    if (dims->count != 1) {
        return SB_REFUSE(why, "dims: %d were given; name the one class dim", dims->count);
    }
    int class_dim = (int)dims->ints[0];
    if (spec->shape[class_dim] == 0) {
        return SB_REFUSE(why, "dims: the class dim %d is empty, so no label is valid", class_dim);
    }
    bool rows_interact = spec->op->forward != NULL && reduces_by(spec, "mean");
    sb_set_batch_dim(spec, rows_interact ? -1 : sb_first_dim_outside(spec, 1U << class_dim));

    int64_t shape[SB_MAX_RANK] = {0};
    for (int d = 0; d < spec->rank - 1; d++) {
        shape[d] = spec->shape[d + (d >= class_dim)];
    }
    bool reduced = !reduces_by(spec, "none");
    sb_set_shape(spec, "labels", spec->rank - 1, shape, 0);
    sb_set_shape(spec, "loss", reduced ? 0 : spec->rank - 1, shape, reduced ? -1 : 0);
    spec->facts[LABELS].index_limit = spec->shape[class_dim];
    spec->facts[LABELS].has_also_valid = true;
    spec->facts[LABELS].also_valid = spec->params[IGNORE_INDEX].ints[0];
    return true;
}

typedef struct {
    sb_softmax_job softmax;
    int64_t divisor;
    sb_estimate *losses; /* by row */
    sb_steps *steps;     /* of each row's loss */
} loss_job;

static int64_t label_of(const sb_eval *eval, int64_t row) {
    return sb_index_at(&eval->inputs[LABELS], row);
}

static bool is_ignored(const sb_eval *eval, int64_t row) {
    return label_of(eval, row) == eval->spec->params[IGNORE_INDEX].ints[0];
}

static loss_job job_for(sb_eval *eval) {
    loss_job job = {sb_softmax_job_for(eval), 1};
    if (reduces_by(eval->spec, "mean")) {
        job.divisor = 0;
        for (int64_t row = 0; row < job.softmax.rows.count; row++) {
            job.divisor += !is_ignored(eval, row);
        }
    }
    return job;
}

static void forward_row(const void *context, int64_t row_number, void *scratch) {
    const loss_job *job = context;
    const sb_row_walk *rows = &job->softmax.rows;
    sb_eval *eval = job->softmax.eval;
    sb_softmax row = sb_softmax_row(&job->softmax, row_number, scratch);
    sb_set_probabilities(&row, &eval->truth[Y]);
    int64_t label = label_of(eval, row_number);
    sb_estimate loss = {0};
    if (!is_ignored(eval, row_number)) {
        loss = label >= 0 && label < rows->length ? sb_log_probability(&row, label)
                                                  : (sb_estimate){NAN};
        loss.value = -loss.value;
    }
    job->losses[row_number] = loss;
    if (job->softmax.precision.has_steps) {
        const sb_softmax_steps steps = sb_softmax_steps_of(&row);
        sb_set_probability_steps(&row, &steps, &eval->truth[Y]);
        bool counts = !is_ignored(eval, row_number) && !isnan(loss.value);
        job->steps[row_number] =
            counts ? sb_log_probability_steps(&row, &steps, label) : (sb_steps){0};
    }
}

static void combine_losses(const loss_job *job, sb_truth *truth) {
    const sb_arithmetic *arithmetic = &job->softmax.arithmetic;
    if (reduces_by(job->softmax.eval->spec, "none")) {
        for (int64_t row = 0; row < truth->count; row++) {
            sb_truth_set(truth, row, &job->losses[row]);
        }
        return;
    }
    sb_inexact_sum sum = {0};
    for (int64_t row = 0; row < job->softmax.rows.count; row++) {
        sb_inexact_add(&sum, &job->losses[row]);
    }
    sb_estimate loss = sb_inexact_estimate(&sum, job->divisor, arithmetic);
    /* No loss is negative, so the total overflows if any one of them does. */
    loss.range = sb_range_of(sum.sum.total + 0 * loss.value, arithmetic);
    sb_truth_set(truth, 0, &loss);
}

/* Each row's loss may be rounded before they are added, and then their sum and the divisor. */
static void combine_steps(const loss_job *job, sb_truth *truth) {
    const sb_spec *spec = job->softmax.eval->spec;
    sb_steps sum = {0};
    for (int64_t row = 0; row < job->softmax.rows.count; row++) {
        if (reduces_by(spec, "none")) {
            sb_set_steps(truth, row, job->steps[row]);
        }
        double rounding = sb_rounding_of((double)job->losses[row].value);
        sum = SB_STEPS(sum, job->steps[row], sb_shared_step(rounding));
    }
    if (!reduces_by(spec, "none")) {
        double divisor = (double)job->divisor;
        double dividing =
            (divisor > 1) + sb_constant_rounding(divisor, job->softmax.precision.step_dtype);
        sb_set_steps(truth, 0,
                     sb_steps_plus(sb_steps_times(sum, 1 / divisor),
                                   sb_shared_step(dividing * truth->value[0])));
    }
}

static bool cross_entropy(sb_eval *eval) {
    loss_job job = job_for(eval);
    int64_t rows = job.softmax.rows.count;
    job.losses = malloc((size_t)(rows + 1) * sizeof *job.losses);
    job.steps = malloc((size_t)(rows + 1) * sizeof *job.steps);
    bool ok = job.losses != NULL && job.steps != NULL &&
              sb_steps_start(sb_truth_start(eval, LOSS, SB_COMPUTED), SB_RANDOM_STEPS) &&
              sb_steps_start(sb_truth_start(eval, Y, SB_COMPUTED), SB_RANDOM_STEPS) &&
              sb_for_each(forward_row, &job, rows, eval->truth[Y].count, job.softmax.scratch_bytes);
    if (ok) {
        combine_losses(&job, &eval->truth[LOSS]);
    }
    if (ok && job.softmax.precision.has_steps) {
        combine_steps(&job, &eval->truth[LOSS]);
    }
    free(job.losses);
    free(job.steps);
    return ok;
}

static void backward_row(const void *context, int64_t row_number, void *scratch) {
    const loss_job *job = context;
    const sb_row_walk *rows = &job->softmax.rows;
    const sb_arithmetic *arithmetic = &job->softmax.arithmetic;
    sb_eval *eval = job->softmax.eval;
    sb_softmax row = sb_softmax_row(&job->softmax, row_number, scratch);
    bool ignored = is_ignored(eval, row_number);
    double dloss = sb_at(&eval->inputs[DLOSS], reduces_by(eval->spec, "none") ? row_number : 0);
    sb_extended scale = (sb_extended)dloss / job->divisor;
    double size = fabs((double)scale);
    for (int64_t j = 0; j < rows->length; j++) {
        sb_estimate dx = {0};
        if (!ignored) {
            sb_estimate y = sb_probability(&row, j);
            int onehot = j == label_of(eval, row_number);
            dx.value = (y.value - onehot) * scale;
            dx.summing = y.summing;
            dx.carried = sb_carried_by_y(&job->softmax, y.carried * size);
            dx.range = sb_range_of(fabs(dloss) + 0 * row.sum, arithmetic);
            for (int k = 0; k < SB_KINDS; k++) {
                double scaling = (SB_FAST_OP + 3) * ((double)y.value + onehot);
                dx.error[k] = size * (y.error[k] + scaling) + 2 * arithmetic->flush;
            }
        }
        sb_truth_set(&eval->truth[DX], sb_row_element(rows, row.start, j), &dx);
    }
    if (job->softmax.precision.has_steps) {
        sb_set_loss_gradient_steps(&row, label_of(eval, row_number), ignored ? 0 : size,
                                   job->divisor, &eval->truth[DX]);
    }
}

static bool cross_entropy_backward(sb_eval *eval) {
    loss_job job = job_for(eval);
    sb_truth *dx = sb_truth_start(eval, DX, SB_COMPUTED_FROM_SAVED);
    return sb_steps_start(dx, SB_RANDOM_STEPS) &&
           sb_for_each(backward_row, &job, job.softmax.rows.count, dx->count,
                       job.softmax.scratch_bytes);
}

/* The chosen rows get losses whose total is well within f16's range, and the others get none. The
 * last has half of it, so that a mean changes even if a row is lost from its divisor too. */
static void favour_rows(const sb_spec *spec, const sb_row_walk *rows, const sb_row_walk *losses,
                        sb_array *inputs) {
    const sb_chosen chosen = sb_choose_terms(spec, losses, 0);
    sb_lower_logits(spec, rows, &inputs[X]);
    for (int64_t row = 0; row < rows->count; row++) {
        const int64_t label = sb_index_at(&inputs[LABELS], row);
        double logit = 0;
        for (int i = chosen.count - 1; i >= 0; i--) {
            logit = chosen.at[i] == row ? -8192.0 / (i == 0 ? 1 : chosen.count) : logit;
        }
        if (label >= 0 && label < rows->length) {
            sb_put_unless_masked(&inputs[X], sb_row_element(rows, sb_row_start(rows, row), label),
                                 logit);
        }
    }
}

static bool make_decisive(const sb_spec *spec, sb_array *inputs) {
    const sb_row_walk rows = sb_rows_of(spec, &spec->params[DIMS]);
    const sb_row_walk losses = {.count = 1, .length = rows.count};
    const bool along = sb_needs_set(spec, SB_ALONG_ROWS, &rows);
    /* Random rows have such similar losses that even a short mean can hide one. */
    const bool first = sb_purpose_of(spec) == SB_ACROSS_ROWS && sb_draw_of(spec) == 0;
    const bool across = spec->op->forward == NULL && !reduces_by(spec, "none") && rows.count > 1 &&
                        (first || sb_needs_set(spec, SB_ACROSS_ROWS, &losses));
    if (along && inputs != NULL) {
        sb_favour_classes(spec, &rows, &inputs[X], NULL, &inputs[LABELS],
                          spec->params[IGNORE_INDEX].ints[0]);
    } else if (across && inputs != NULL) {
        favour_rows(spec, &rows, &losses, inputs);
    }
    return along || across;
}

const sb_op sb_cross_entropy_op = {
    .name = "cross_entropy",
    .doc = "Each row's loss is -log_softmax(x)[label], or 0 if its label is ignore_index. The mean "
           "divides by the number of rows not ignored.",
    .tensors = forward_tensors,
    .params = params,
    .resolve = resolve,
    .evaluate = cross_entropy,
    .make_decisive = make_decisive,
    .mistakes = &sb_softmax_mistakes,
};

const sb_op sb_cross_entropy_backward_op = {
    .name = "cross_entropy_backward",
    .doc = "dx = (y - onehot(label)) * dloss, over the number of rows not ignored for the mean. "
           "An ignored row gets 0.",
    .forward = &sb_cross_entropy_op,
    .tensors = backward_tensors,
    .params = params,
    .resolve = resolve,
    .evaluate = cross_entropy_backward,
    .make_decisive = make_decisive,
    .mistakes = &sb_softmax_mistakes,
};
