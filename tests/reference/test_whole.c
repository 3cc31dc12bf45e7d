/* An output's errors taken together, and how small an error is caught. */
#include "reference/whole.h"
#include "tests/reference/trial.h"

static const sb_standard wide = {SB_F32, SB_TYPICAL};
static const sb_standard stepwise = {SB_F32, SB_TYPICAL, 0, true};

static sb_whole whole_of(trial *t, const char *name, sb_standard standard) {
    return sb_compare_whole(&t->eval, sb_op_tensor(t->spec.op, name), array_of(t, name), standard);
}

/* Sets an output to its truth times `gain`, plus `offset`, plus uniform noise of deviation `noise`.
 */
static void spoil(trial *t, const char *name, double gain, double offset, double noise) {
    sb_array *got = array_of(t, name);
    const double *truth = truth_of(t, name);
    for (int64_t i = 0; i < got->count; i++) {
        double random = noise > 0 ? noise * sqrt(12) * (draw_uniform(t) - 0.5) : 0;
        sb_put(got, i, truth[i] * gain + offset + random);
    }
}

static bool fails(trial *t, const char *name, sb_standard standard) {
    const sb_whole whole = whole_of(t, name, standard);
    return share_of(t, name, standard) > 1 || sb_whole_is_wrong(&whole);
}

/* y is about 0.026 in size, and each element's bound is over 0.003. */
Test(together, errors_within_each_bound_fail_the_test_that_fits_them) {
    trial *t = trial_new("attention 1,4,4,64 kv_len=4096", SB_BF16);
    evaluate(t);
    static const struct {
        double gain, offset, noise;
        sb_whole_test test;
    } rows[] = {{1.03, 0, 0, SB_FACTOR}, {1, 7e-4, 0, SB_OFFSET}, {1, 0, 8e-4, SB_MEAN_SQUARE}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        spoil(t, "y", rows[i].gain, rows[i].offset, rows[i].noise);
        cr_expect_leq(share_of(t, "y", stepwise), 1, "row %zu", i);
        cr_expect_gt(whole_of(t, "y", stepwise).shares[rows[i].test], 1, "row %zu", i);
    }
    spoil(t, "y", 1, 0, 0);
    cr_expect_not(fails(t, "y", wide));
    sb_put(array_of(t, "y"), 77, truth_of(t, "y")[77] + 0.002);
    cr_expect_leq(share_of(t, "y", wide), 1);
    cr_expect_gt(whole_of(t, "y", wide).shares[SB_OUTLIER], 1);
    cr_expect_eq(whole_of(t, "y", wide).outlier, 77);
    cr_expect_not(whole_of(t, "y", (sb_standard){SB_F32, SB_WORST_CASE}).tested);
    trial_free(t);
}

static void narrow_operand(sb_array *operand, uint32_t half, uint32_t mask) {
    for (int64_t i = 0; i < operand->count; i++) {
        uint32_t *bits = (uint32_t *)operand->data + i;
        *bits = (*bits + half) & mask;
    }
}

/* Whether the product of operands that were narrowed so fails under `math: tf32`. */
static bool narrowed_product_fails(const char *text, double mean, uint32_t half, uint32_t mask) {
    trial *t = trial_new(text, SB_F32);
    trial *narrowed = trial_new(text, SB_F32);
    fill_normal(t, "x", mean, 1);
    fill_normal(narrowed, "x", mean, 1);
    narrow_operand(array_of(narrowed, "x"), half, mask);
    narrow_operand(array_of(narrowed, "weight"), half, mask);
    evaluate(t);
    evaluate(narrowed);
    fill_values(t, "y", truth_of(narrowed, "y"), (size_t)array_of(t, "y")->count);
    bool failed = fails(t, "y", wide);
    trial_free(t);
    trial_free(narrowed);
    return failed;
}

Test(together, tf32_may_round_or_cut_but_not_to_bf16) {
    static const char *const shapes[] = {
        "matmul 64,1024 n=64 math=tf32",
        "matmul 1,3 n=4096 math=tf32",
        "matmul 2048,40 n=1 math=tf32",
        "conv 2,1,60,60 out_channels=1 kernel=3 math=tf32",
    };
    for (size_t i = 0; i < COUNT(shapes); i++) {
        for (int mean = 0; mean <= 5; mean += 5) {
            cr_expect_not(narrowed_product_fails(shapes[i], mean, 0, ~0x1FFFU), "%s", shapes[i]);
            cr_expect_not(narrowed_product_fails(shapes[i], mean, 0x1000, ~0x1FFFU), "%s",
                          shapes[i]);
        }
    }
    cr_expect(narrowed_product_fails(shapes[0], 0, 0x8000, ~0xFFFFU));
}

Test(together, a_bound_that_zeros_meet_does_not_vouch_for_a_far_result) {
    const sb_standard narrow = {SB_BF16, SB_TYPICAL, 0, true};
    trial *t = trial_new("rms_norm 4,4096", SB_BF16);
    evaluate(t);
    static const struct {
        double gain;
        bool far, wrong;
    } rows[] = {{1.02, false, false}, {1.1, true, false}, {0, true, true}, {-1, true, true}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        spoil(t, "y", rows[i].gain, 0, 0);
        cr_expect_leq(share_of(t, "y", narrow), 1);
        cr_expect_eq(whole_of(t, "y", narrow).distance > SB_FARTHEST, rows[i].far, "row %zu", i);
        cr_expect_eq(fails(t, "y", narrow), rows[i].wrong, "row %zu", i);
    }
    trial_free(t);
}

/* The second range does not fill a whole number of spacings, so its running sum really drifts. */
Test(drift, a_long_positive_sum_is_held_to_what_its_terms_can_drift) {
    static const double ranges[][2] = {{0, 1}, {0.3, 0.9}};
    for (size_t i = 0; i < 2 * COUNT(ranges); i++) {
        trial *t = trial_new(i % 2 ? "reduce 1,4194305 kind=mean" : "reduce 1,4194305", SB_F32);
        sb_array *x = array_of(t, "x");
        const double *range = ranges[i / 2];
        for (int64_t j = 0; j < x->count; j++) {
            sb_put(x, j, range[0] + (range[1] - range[0]) * draw_uniform(t));
        }
        evaluate(t);
        float total = 0;
        float of_quotients = 0;
        for (int64_t j = 0; j < x->count; j++) {
            total += (float)sb_at(x, j);
            of_quotients += (float)sb_at(x, j) / (float)x->count;
        }
        cr_expect_leq(sb_share(&t->eval, 1, 0, i % 2 ? total / (float)x->count : total, wide), 1);
        cr_expect(i % 2 == 0 || sb_share(&t->eval, 1, 0, of_quotients, wide) <= 1);
        cr_expect(i >= 2 || sb_share(&t->eval, 1, 0, 1.003 * truth_of(t, "y")[0], wide) > 1);
        trial_free(t);
    }
}

/* The smallest uniform error that fails, rounded up to a power of 2^(1/8), in the output that hides
 * it best. */
static double smallest_caught(trial *t, sb_standard standard) {
    double most = 0;
    for (int o = 0; o < t->spec.tensor_count; o++) {
        const sb_tensor *tensor = &t->spec.tensors[o];
        if (tensor->role != SB_OUTPUT) {
            continue;
        }
        double power = 0;
        for (int step = tensor->dtype == SB_F64 ? 256 : 128; step > 0; step /= 2) {
            spoil(t, tensor->name, 1 + exp2((power - step) / 8), 0, 0);
            power -= fails(t, tensor->name, standard) ? step : 0;
        }
        most = fmax(most, exp2(power / 8));
    }
    return most;
}

/* With --verbose this prints the figures of the table in docs/bounds.md. */
Test(sensitivity, an_error_of_5_percent_fails_at_a_models_size) {
    static const char *const rows[][2] = {
        {"reduce 16,4096 dims=1 kind=mean"},
        {"softmax 4,32000", "softmax_backward"},
        {"log_softmax 4,32000", "log_softmax_backward"},
        {"cross_entropy 4,32000", "cross_entropy_backward"},
        {"rms_norm 32,4096", "rms_norm_backward"},
        {"layer_norm 128,768", "layer_norm_backward"},
        {"bias_dropout_add_layer_norm 128,768 p=0.1", "bias_dropout_add_layer_norm_backward"},
        {"batch_norm 8,64,14,14", "batch_norm_backward"},
        {"dropout 128,768 p=0.1", "dropout_backward"},
        {"max_pool 1,16,56,56 kernel=3 stride=2", "max_pool_backward"},
        {"avg_pool 1,16,56,56 kernel=3 stride=2", "avg_pool_backward"},
        {"adaptive_max_pool 4,256,7,7 output_size=1", "adaptive_max_pool_backward"},
        {"adaptive_avg_pool 4,256,7,7 output_size=1", "adaptive_avg_pool_backward"},
        {"index_add 64,768", "index_add_backward"},
        {"matmul 16,4096 n=256"},
        {"conv 1,64,14,14 out_channels=64 kernel=3 pads=1", "conv_backward_data"},
        {"conv_backward_filter 8,16,28,28 out_channels=16 kernel=3 pads=1"},
        {"attention 1,2,256,64 causal=1", "attention_backward"},
        {"attention 1,4,1,128 kv_heads=1 kv_len=32768"},
    };
    static const sb_dtype dtypes[] = {SB_F64, SB_F32, SB_F16, SB_BF16};
    for (size_t i = 0; i < 2 * COUNT(rows); i++) {
        const char *forward = rows[i / 2][0];
        char text[200];
        if (i % 2 && rows[i / 2][1] == NULL) {
            continue;
        }
        snprintf(text, sizeof text, "%s%s", i % 2 ? rows[i / 2][1] : "",
                 i % 2 ? strchr(forward, ' ') : forward);
        char line[400];
        int length = snprintf(line, sizeof line, "| %s |", text);
        for (size_t d = 0; d < COUNT(dtypes); d++) {
            trial *t = trial_new(text, dtypes[d]);
            evaluate(t);
            for (int steps = 0; steps <= (sb_dtype_size(dtypes[d]) == 2); steps++) {
                const sb_standard standard = {sb_default_accumulator(dtypes[d]), SB_TYPICAL, 0,
                                              steps};
                double caught = smallest_caught(t, standard);
                cr_expect_lt(caught, 0.05, "%s in %s", text, sb_dtype_name(dtypes[d]));
                length +=
                    snprintf(line + length, sizeof line - (size_t)length, " %.2g |", 100 * caught);
            }
            trial_free(t);
        }
        cr_log_info("%s", line);
    }
}
