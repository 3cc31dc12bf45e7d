/* Each test plays a faulty kernel, and expects its cause to be named. */
#include "harness/diagnose/explain.h"
#include "tests/reference/models.h"

#include <stdlib.h>

enum { BUDGET = 1 << 21 };

static sb_case c; /* for the strides and offsets of the trial in hand */

static trial *start(const char *text, sb_dtype dtype) {
    trial *t = trial_new(text, dtype);
    c = (sb_case){.spec = t->spec};
    return t;
}

/* Evaluates the truth, explains the trial's outputs, and frees it. */
static sb_explanation explain(trial *t, int64_t budget) {
    evaluate(t);
    sb_standard standard = {sb_default_accumulator(t->spec.dtype), SB_TYPICAL};
    int64_t wrong = 0;
    for (int o = 0; o < t->spec.tensor_count; o++) {
        if (sb_is_output(t->spec.tensors[o].role) && t->arrays[o].data != NULL) {
            wrong += sb_compare(&t->eval, o, &t->arrays[o], standard).wrong;
        }
    }
    cr_expect_gt(wrong, 0, "%s: the fault does not show", t->spec.op->name);
    sb_explanation e = sb_explain_wrong(&c, &t->eval, t->arrays, standard, budget);
    trial_free(t);
    return e;
}

#define EXPECT(t, expected, part)                                                                  \
    do {                                                                                           \
        sb_explanation e = explain(t, BUDGET);                                                     \
        cr_expect(strcmp(e.cause, expected) == 0 && strstr(e.sentence, part) != NULL,              \
                  "expected %s (%s), got %s: %s", expected, part, e.cause, e.sentence);            \
    } while (0)

static void copy_flat(sb_array *to, const sb_array *from) {
    for (int64_t i = 0; i < to->count; i++) {
        sb_put(to, i, i < from->count ? sb_at(from, i) : 0);
    }
}

/* A trial with t's inputs, as they lie in memory. */
static trial *twin(trial *t, const char *text) {
    trial *other = trial_new(text, t->spec.dtype);
    for (int i = 0; t->spec.tensors[i].role == SB_INPUT; i++) {
        copy_flat(&other->arrays[i], &t->arrays[i]);
    }
    return other;
}

/* Gives t the other trial's results as its outputs. */
static trial *take(trial *t, trial *other) {
    evaluate(other);
    copy_truth(other);
    for (int i = 0; i < t->spec.tensor_count; i++) {
        if (t->spec.tensors[i].role != SB_INPUT) {
            copy_flat(&t->arrays[i], &other->arrays[i]);
        }
    }
    trial_free(other);
    return t;
}

static trial *computed_as(const char *asked, const char *computed, sb_dtype dtype) {
    trial *t = start(asked, dtype);
    return take(t, twin(t, computed));
}

static trial *right(const char *text, sb_dtype dtype) {
    return computed_as(text, text, dtype);
}

static trial *modelled(const char *text, sb_dtype dtype, double mean, style s) {
    trial *t = start(text, dtype);
    fill_normal(t, "x", mean, 1);
    run_model(t, s);
    return t;
}

Test(explain, other_parameters) {
    static const char *const rows[][4] = {
        {"softmax 1,2,1,3 dims=0", "softmax 1,2,1,3 dims=1", "wrong_dims",
         "matches softmax over dim 1; the case asks for dim 0"},
        {"log_softmax 1,2,1,3 dims=1", "log_softmax 1,2,1,3 dims=0", "wrong_dims", "over dim 0"},
        {"softmax 3,4,5 dims=0", "softmax 3,4,5 dims=2", "wrong_dims", "other end"},
        {"softmax 16,32,200 dims=[1,2]", "softmax 16,32,200 dims=2", "wrong_dims", "over dim 2"},
        {"reduce 3,4,5 dims=1", "reduce 3,4,5 dims=2", "wrong_dims", "over dim 2"},
        {"layer_norm_backward 3,4,5 dims=[1,2]", "layer_norm_backward 3,4,5", "wrong_dims", ""},
        {"reduce 6,5 dims=1 kind=mean", "reduce 6,5 dims=1", "ignored_input", "sum"},
        {"layer_norm 4,9 eps=0.5", "layer_norm 4,9", "ignored_input", "eps"},
        {"dropout 40 offset=3", "dropout 40", "ignored_input", "offset"},
        {"avg_pool 1,2,6,6 kernel=3 pads=1", "avg_pool 1,2,6,6 kernel=3 pads=1 count_include_pad=0",
         "wrong_padding", "count_include_pad"},
        {"avg_pool 1,2,6,6 kernel=3 pads=1 count_include_pad=0", "avg_pool 1,2,6,6 kernel=3 pads=1",
         "ignored_input", "count_include_pad"},
        {"cross_entropy_backward 4,5", "cross_entropy_backward 4,5 reduction=sum", "wrong_scale",
         "reduction \"sum\"; the case asks for reduction \"mean\"; every element"},
        {"max_pool 1,2,7,7 kernel=3 stride=2 pads=[0,0,1,1]",
         "max_pool 1,2,7,7 kernel=3 stride=2 pads=[1,1,0,0]", "wrong_padding", "exchanged"},
        {"max_pool_backward 1,2,6,6 kernel=2 stride=3 dilation=2",
         "max_pool_backward 1,2,6,6 kernel=2 stride=3", "ignored_input", "no dilation"},
        {"avg_pool 1,2,5,5 kernel=2 stride=[2,3]", "avg_pool 1,2,5,5 kernel=2 stride=[3,2]",
         "wrong_stride", "reverse"},
        {"max_pool 2,2,8,8 kernel=3 stride=2 ceil_mode=1", "max_pool 2,2,8,8 kernel=3 stride=2",
         "wrong_output_size", "ceil_mode were false"},
        {"avg_pool 1,4,5,4 kernel=2", "avg_pool 1,4,5,4 kernel=2 ceil_mode=1", "wrong_output_size",
         "too many"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        for (sb_dtype dtype = SB_F32; dtype <= SB_BF16; dtype++) {
            EXPECT(computed_as(rows[i][0], rows[i][1], dtype), rows[i][2], rows[i][3]);
        }
    }
}

Test(explain, a_gradient_over_other_dims_from_the_right_saved_result) {
    trial *t = start("softmax_backward 5,7 dims=0", SB_F16);
    trial *forward = trial_new("softmax 5,7 dims=0", SB_F16);
    evaluate(forward);
    copy_truth(forward);
    const sb_array *y = array_of(forward, "y");
    for (int64_t i = 0; i < 35; i++) {
        double dot = 0;
        for (int64_t j = i - i % 7; j < i - i % 7 + 7; j++) {
            dot += sb_at(y, j) * sb_at(array_of(t, "dy"), j);
        }
        sb_put(array_of(t, "dx"), i, sb_at(y, i) * (sb_at(array_of(t, "dy"), i) - dot));
    }
    trial_free(forward);
    EXPECT(t, "wrong_dims", "over dim 1");
}

static sb_tensor *lay_out(const char *name, const int64_t *strides) {
    sb_tensor *tensor = &c.spec.tensors[sb_op_tensor(c.spec.op, name)];
    memcpy(tensor->strides, strides, (size_t)tensor->rank * sizeof *strides);
    return tensor;
}

/* Moves the elements into memory as `written` has them, and back out as `read` has them. */
static void relay(sb_array *array, const sb_tensor *written, const sb_tensor *read) {
    double memory[1024] = {0};
    sb_array_scatter(array, written, memory);
    sb_array_gather(array, read, memory);
}

Test(explain, addressing) {
    const char *text = "max_pool 2,3,6,6 kernel=3";
    trial *t = right(text, SB_F32);
    relay(array_of(t, "y"), &t->spec.tensors[1], lay_out("y", (int64_t[]){12, 1, 6, 3}));
    EXPECT(t, "wrong_layout", "y written as if packed");

    t = start(text = "softmax 6,10", SB_BF16);
    trial *other = twin(t, text);
    relay(array_of(other, "x"), lay_out("x", (int64_t[]){1, 6}), &t->spec.tensors[0]);
    relay(array_of(take(t, other), "y"), &t->spec.tensors[1], lay_out("y", (int64_t[]){1, 6}));
    EXPECT(t, "wrong_layout", "x and y");

    t = start(text = "softmax 4,4,3", SB_F32);
    other = twin(t, text);
    sb_tensor faulty = t->spec.tensors[0];
    faulty.strides[0] = 3;
    faulty.strides[1] = 12;
    relay(array_of(other, "x"), &t->spec.tensors[0], &faulty);
    EXPECT(take(t, other), "wrong_stride", "dims 0 and 1 exchanged");

    t = start(text = "layer_norm 6,9", SB_F32);
    other = twin(t, text);
    for (int64_t i = 0; i < 54; i++) {
        sb_put(array_of(other, "x"), i, sb_at(array_of(t, "x"), i - i / 9 * 9 % 4));
    }
    EXPECT(take(t, other), "misaligned", "16 bytes");

    t = right("softmax 12,9", SB_F32);
    for (int64_t row = 0; row < 12; row++) {
        sb_put(array_of(t, "y"), row * 9, row % 4 == 0 ? sb_at(array_of(t, "y"), row * 9) : 7);
    }
    EXPECT(t, "misaligned", "wrong rows");

    t = start(text = "reduce 70,1000 dims=1", SB_F32);
    other = twin(t, text);
    for (int64_t i = 0; i < 70000; i++) {
        sb_put(array_of(other, "x"), i, sb_at(array_of(t, "x"), (uint16_t)i));
    }
    EXPECT(take(t, other), "overflow", "2^16 elements");
}

static trial *with_input(const char *text, const char *name, int64_t period, int64_t from,
                         double value) {
    trial *t = start(text, SB_F32);
    trial *other = twin(t, text);
    for (int64_t i = 0; i < array_of(other, name)->count; i++) {
        if (i % period >= from) {
            sb_put(array_of(other, name), i, value);
        }
    }
    return take(t, other);
}

Test(explain, ignored_inputs) {
    EXPECT(with_input("cross_entropy_backward 4,5 reduction=sum", "labels", 1, 0, -1),
           "ignored_input", "labels");
    EXPECT(with_input("cross_entropy_backward 4,5", "dloss", 1, 0, 1), "ignored_input", "dloss");
    EXPECT(with_input("layer_norm_backward 4,5", "weight", 1, 0, 1), "ignored_input", "weight");
    EXPECT(with_input("bias_dropout_add_layer_norm 4,5", "x_bias", 1, 0, 0), "ignored_input",
           "x_bias");
}

static trial *with_output(const char *text, int64_t period, int64_t from, double value) {
    trial *t = right(text, SB_F32);
    for (int64_t i = 0; i < array_of(t, "y")->count; i++) {
        if (i % period >= from) {
            sb_put(array_of(t, "y"), i, value);
        }
    }
    return t;
}

Test(explain, tails) {
    EXPECT(with_input("reduce 5,45 dims=1", "x", 45, 32, 0), "dropped_tail", "first 32 of the 45");
    EXPECT(with_input("reduce 1,65537", "x", 65537, 65536, 0), "dropped_tail", "first 65536");
    EXPECT(with_input("softmax 8,1500", "x", 1500, 1024, -INFINITY), "dropped_tail", "");
    EXPECT(with_input("softmax_backward 3,35", "dy", 35, 32, 0), "dropped_tail", "first 32");
    EXPECT(with_input("cross_entropy 37,4", "labels", 37, 32, -100), "dropped_tail",
           "32 of 37 rows");
    EXPECT(modelled("softmax 4,33", SB_F32, 0, (style){SB_F32, ALL_BUT_LAST}), "dropped_tail",
           "first 32");
    EXPECT(modelled("layer_norm 4,33", SB_F16, 0, (style){SB_F32, ALL_BUT_LAST}), "dropped_tail",
           "last 1 term");
    EXPECT(with_output("dropout 3,7 p=0", 21, 20, 0), "dropped_tail", "index 19");
    EXPECT(with_output("layer_norm 3,70", 70, 64, 5), "dropped_tail", "index 63");
    EXPECT(with_output("softmax 66000,2", 132000, 131070, 0), "launch_limit", "65534");
}

Test(explain, precision_and_range) {
    static const char *const texts[] = {"reduce 8,300 dims=1", "softmax 8,300",
                                        "log_softmax_backward 8,300", "layer_norm 8,300",
                                        "layer_norm_backward 8,300"};
    for (size_t i = 0; i < COUNT(texts); i++) {
        /* Only the first has no step in f16 but its sum, so no model gives the others. */
        EXPECT(modelled(texts[i], SB_F16, 0, (style){SB_F16, RUNNING}),
               i == 0 ? "low_precision" : "unknown", "16");
        EXPECT(modelled(texts[i], SB_F32, 0, (style){SB_BF16, SHUFFLED}), "low_precision", "16");
        EXPECT(modelled(texts[i], SB_F64, 0, (style){SB_F32, SHUFFLED}), "low_precision", "f32");
    }
    EXPECT(modelled("reduce 2,9000 dims=1 kind=mean", SB_F16, 1, (style){SB_F16, RUNNING}),
           "low_precision", "running");
    EXPECT(modelled("reduce 1,70000 dims=1 kind=mean", SB_F16, 1, (style){SB_F16, PAIRWISE}),
           "low_precision", "f16");
    style naive = {SB_F32, RUNNING, NAIVE};
    EXPECT(modelled("layer_norm 8,300", SB_F32, 1000, naive), "low_precision", "E[x^2]");
    EXPECT(modelled("layer_norm 8,300", SB_F32, 1e4, naive), "low_precision", "E[x^2]");
    EXPECT(modelled("softmax 2,512", SB_F32, -1000, naive), "overflow", "max");
    EXPECT(modelled("softmax 4,50", SB_F32, 87, naive), "overflow", "");
    EXPECT(modelled("cross_entropy 4,9 reduction=none", SB_F32, 200, naive), "overflow", "max");
    EXPECT(modelled("log_softmax 8,9", SB_F32, 1e5, (style){SB_F32, RUNNING, REARRANGED}),
           "low_precision", "offset");
}

Test(explain, special_values) {
    const char *text = "max_pool 1,1,8 kernel=[2]";
    trial *t = start(text, SB_F32);
    fill_values(t, "x", VALUES(NAN, NAN, 1, 2, 3, 4, 5, 6));
    sb_put(array_of(take(t, twin(t, text)), "y"), 0, -FLT_MAX);
    EXPECT(t, "nan_handling", "");

    t = start(text = "softmax 3,4", SB_F32);
    sb_put(array_of(t, "x"), 4, -INFINITY);
    trial *other = twin(t, text);
    sb_put(array_of(other, "x"), 4, NAN);
    EXPECT(take(t, other), "nan_handling", "infinity");
}

Test(explain, ties) {
    trial *t = start("max_pool 1,1,2001 kernel=[2001]", SB_F32);
    fill_values(t, "x", VALUES(0));
    fill_values(t, "indices", VALUES(2000));
    EXPECT(t, "tie_break", "");

    t = start("max_pool_backward 1,1,6 kernel=[2]", SB_F32);
    fill_values(t, "x", VALUES(1));
    fill_values(t, "dy", VALUES(0.3, 0.7, -1.1));
    fill_values(t, "dx", VALUES(0, 0.3, 0, 0.7, 0, -1.1));
    EXPECT(t, "tie_break", "last");

    t = start("max_pool 1,1,8 kernel=[2] pads=1", SB_F32);
    fill_values(t, "x", VALUES(-1, -2, -3, -4));
    fill_values(t, "y", VALUES(0, -2, -1, -2, 0));
    sb_array_free(array_of(t, "indices"));
    EXPECT(t, "wrong_padding", "with 0");
}

static trial *scaled(trial *t, const char *name, double factor) {
    for (int64_t i = 0; i < array_of(t, name)->count; i++) {
        sb_put(array_of(t, name), i, factor * sb_at(array_of(t, name), i));
    }
    return t;
}

Test(explain, conventions) {
    EXPECT(scaled(right("dropout 50 p=0.25", SB_F32), "y", 0.75), "wrong_scale", "0.75");
    EXPECT(scaled(right("softmax 8,1025", SB_F32), "y", 1025.0 / 1024), "wrong_scale",
           "1025 / 1024");
    EXPECT(scaled(right("cross_entropy_backward 4,5", SB_F16), "dx", -1), "wrong_scale", "-");
    EXPECT(scaled(right("layer_norm 6,5 eps=0", SB_F32), "rstd", sqrt(0.8)), "wrong_convention",
           "unbiased");
}

Test(explain, a_given_mask_fixes_the_rate) {
    for (int drops = 0; drops < 2; drops++) {
        trial *t = computed_as("dropout 40 p=0.5", "dropout 40 p=0", SB_F32);
        uint8_t mask[40];
        for (int i = 0; i < 40; i++) {
            mask[i] = !drops || i % 2;
            sb_put(array_of(t, "y"), i, mask[i] * sb_at(array_of(t, "y"), i));
        }
        sb_array_free(array_of(t, "mask"));
        sb_eval eval = {&t->spec, t->arrays, mask};
        cr_assert(sb_evaluate(&eval));
        sb_explanation e =
            sb_explain_wrong(&c, &eval, t->arrays, (sb_standard){SB_F32, SB_TYPICAL}, BUDGET);
        cr_expect_str_eq(e.cause, drops ? "wrong_scale" : "ignored_input", "%s", e.sentence);
        sb_eval_free(&eval);
        trial_free(t);
    }
}

Test(explain, a_mean_that_counts_ignored_rows) {
    for (int kept = 0; kept <= 3; kept += 3) {
        trial *t = start("cross_entropy 4,5", SB_F32);
        for (int row = kept; row < 4; row++) {
            sb_put(array_of(t, "labels"), row, -100);
        }
        take(t, twin(t, "cross_entropy 4,5 reduction=sum"));
        EXPECT(scaled(t, "loss", 0.25), "wrong_convention", "counts");
    }
}

Test(explain, a_row_max_that_starts_from_zero) {
    trial *t = start("softmax 2,4", SB_F32);
    fill_values(t, "x", VALUES(-200, -201, -202, -203, 200, 201, 202, 203));
    take(t, twin(t, "softmax 2,4"));
    for (int i = 0; i < 4; i++) {
        sb_put(array_of(t, "y"), i, NAN);
    }
    EXPECT(t, "wrong_initial_value", "starts from 0");
}

Test(explain, an_overwritten_gradient) {
    trial *t = start("max_pool_backward 1,1,5 kernel=[3] stride=2", SB_F32);
    fill_values(t, "x", VALUES(1, 2, 9, 3, 4));
    fill_values(t, "dy", VALUES(0.3, 0.7));
    fill_values(t, "dx", VALUES(0, 0, 0.7, 0, 0));
    EXPECT(t, "lost_update", "overwriting");
}

Test(explain, missing_terms) {
    trial *t = start("log_softmax_backward 3,6", SB_F32);
    copy_flat(array_of(t, "dx"), array_of(t, "dy"));
    EXPECT(t, "missing_term", "sums over the row");

    t = start("layer_norm 1,4 eps=0", SB_F32);
    fill_values(t, "x", VALUES(1, 1, 3, 5));
    fill_values(t, "weight", VALUES(1));
    fill_values(t, "bias", VALUES(0));
    fill_values(t, "y", VALUES(1.0 / 3, 1.0 / 3, 1, 5.0 / 3));
    sb_array_free(array_of(t, "mean"));
    sb_array_free(array_of(t, "rstd"));
    EXPECT(t, "missing_term", "without the mean");
}

Test(explain, index_conventions) {
    enum { SIDE = 18, WINDOWS = SIDE / 2 * (SIDE / 2) };
    static const char *const expected[][2] = {{"wrong_convention", "within the window"},
                                              {"wrong_convention", "within the whole tensor"},
                                              {"wrong_layout", "column-major"},
                                              {"overflow", "8 bits"}};
    for (size_t way = 0; way < COUNT(expected); way++) {
        trial *t = right("max_pool 1,2,18,18 kernel=2", SB_F32);
        sb_array *indices = array_of(t, "indices");
        for (int64_t i = 0; i < indices->count; i++) {
            int64_t index = (int64_t)sb_at(indices, i);
            int64_t row = index / SIDE;
            int64_t column = index % SIDE;
            const int64_t ways[] = {row % 2 * 2 + column % 2, i / WINDOWS * SIDE * SIDE + index,
                                    column * SIDE + row, index % 256};
            sb_put(indices, i, (double)ways[way]);
        }
        EXPECT(t, expected[way][0], expected[way][1]);
    }
}

Test(explain, gaps_that_were_read_as_zeros) {
    const char *text = "reduce 5,12 dims=0";
    trial *t = start(text, SB_F32);
    trial *other = twin(t, text);
    relay(array_of(other, "x"), lay_out("x", (int64_t[]){16, 1}), &t->spec.tensors[0]);
    take(t, other);
    evaluate(t);
    sb_explanation e =
        sb_explain_overread(&c, &t->eval, t->arrays, (sb_standard){SB_F32, SB_WORST_CASE}, BUDGET);
    cr_expect_str_eq(e.cause, "wrong_stride");
    cr_expect_not_null(strstr(e.sentence, "no gaps"), "%s", e.sentence);
    trial_free(t);
}

Test(explain, noise_is_unknown) {
    static const char *const texts[] = {
        "softmax 2,3",
        "log_softmax_backward 7,33",
        "reduce 9,40 dims=1",
        "reduce 5",
        "cross_entropy 6,5",
        "max_pool 1,2,6,6 kernel=3 stride=2 pads=1",
        "avg_pool_backward 1,2,7 kernel=[2]",
        "dropout 100",
        "layer_norm 5,17",
        "bias_dropout_add_layer_norm_backward 4,6",
    };
    for (size_t i = 0; i < COUNT(texts); i++) {
        for (int round = 0; round < 12; round++) {
            trial *t = right(texts[i], round % 4);
            int o = 0;
            while (t->spec.tensors[o].role != SB_OUTPUT) {
                o++;
            }
            sb_array *output = &t->arrays[o];
            t->spec.seed += t->spec.op->randomness == NULL ? (uint64_t)round : 0;
            for (int64_t j = 0; j < output->count; j++) {
                /* All of it, one element, or a scattered tenth. */
                if (round < 4 || j == output->count / 2 || (round >= 8 && draw_uniform(t) < 0.1)) {
                    sb_put(output, j,
                           sb_at(output, j) + (draw_uniform(t) + 0.5) * (j % 2 ? 1 : -1));
                }
            }
            sb_explanation e = explain(t, BUDGET);
            cr_expect_str_eq(e.cause, "unknown", "%s, round %d: %s", texts[i], round, e.sentence);
        }
    }
}

/* The right result, with `count` elements from `first` on made too small by `error` of their size.
 */
static trial *shrunk(const char *text, sb_dtype dtype, double error, int64_t first, int64_t count) {
    trial *t = start(text, dtype);
    fill_normal(t, "x", 3, 1);
    fill_normal(t, "weight", 3, 1);
    evaluate(t);
    copy_truth(t);
    sb_array *y = array_of(t, "y");
    for (int64_t i = first; i < first + count; i++) {
        sb_put(y, i, truth_of(t, "y")[i] * (1 - error));
    }
    return t;
}

Test(explain, errors_of_rounding_size_are_not_a_factor_or_a_place) {
    const char *text = "matmul 4,300 n=6";
    EXPECT(shrunk(text, SB_BF16, 0.012, 0, 24), "unknown", "0.988");
    EXPECT(shrunk(text, SB_BF16, 0.012, 6, 18), "unknown", "0.988");
    EXPECT(shrunk(text, SB_F16, 0.002, 6, 18), "unknown", "0.998");
    EXPECT(shrunk(text, SB_BF16, 0.25, 0, 24), "wrong_scale", "0.7");
    EXPECT(shrunk(text, SB_BF16, 0.25, 6, 18), "unknown", "first slice");
}

Test(explain, a_trace_where_integers_cancel_is_not_a_factor) {
    trial *t = start("matmul 6,2 n=1", SB_F16);
    fill_values(t, "x", VALUES(1, 1, 2, 1, 3, 3, 9, 2, 5, 5, 4, 7));
    fill_values(t, "weight", VALUES(1, -1));
    evaluate(t);
    fill_values(t, "y", VALUES(1e-6, 1, -2e-6, 7, 1e-6, -3));
    sb_explanation e =
        sb_explain_wrong(&c, &t->eval, t->arrays, (sb_standard){SB_F32, SB_EXACT}, BUDGET);
    cr_expect(strcmp(e.cause, "unknown") == 0, "%s: %s", e.cause, e.sentence);
    trial_free(t);
}

Test(explain, a_spent_budget_gives_unknown) {
    sb_explanation e = explain(computed_as("softmax 40,50 dims=0", "softmax 40,50", SB_F32), 100);
    cr_expect_str_eq(e.cause, "unknown");
    cr_expect_not_null(strstr(e.sentence, "too large"));
}

Test(explain, a_short_buffer_is_named_without_any_budget) {

    trial *t = with_input("softmax 2,9000", "x", 9000, 1024, -INFINITY);
    sb_put(array_of(t, "y"), 8999, 1);
    sb_put(array_of(t, "y"), 17999, 1);
    sb_explanation e = explain(t, 0);
    cr_expect_not_null(strstr(e.sentence, "first part"), "%s", e.sentence);
}

Test(explain, a_tiny_case_names_what_else_fits) {
    trial *t = computed_as("softmax 2,2 dims=0", "softmax 2,2", SB_F32);
    lay_out("x", (int64_t[]){1, 2});
    lay_out("y", (int64_t[]){1, 2});
    EXPECT(t, "wrong_dims", "wrong_layout fits too");
}
