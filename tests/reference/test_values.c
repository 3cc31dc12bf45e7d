/* The definitions against values worked out on paper, and against their own derivatives. */
#include "tests/reference/trial.h"

static const sb_standard worst = {SB_F32, SB_WORST_CASE};

static trial *with_x(const char *text, const double *values, size_t count) {
    trial *t = trial_new(text, SB_F32);
    fill_values(t, "x", values, count);
    return t;
}

static void expect(trial *t, const char *name, const double *values, size_t count) {
    evaluate(t);
    cr_assert_eq(array_of(t, name)->count, (int64_t)count);
    for (size_t i = 0; i < count; i++) {
        double got = truth_of(t, name)[i];
        bool same =
            got == values[i] || (isnan(got) && isnan(values[i])) || fabs(got - values[i]) < 1e-7;
        cr_expect(same, "%s %s[%zu] is %.9g, not %.9g", t->spec.op->name, name, i, got, values[i]);
    }
}

static void expect_and_free(trial *t, const char *name, const double *values, size_t count) {
    expect(t, name, values, count);
    trial_free(t);
}

static bool is_right(trial *t, const char *name, int64_t index, double got) {
    return sb_share(&t->eval, sb_op_tensor(t->spec.op, name), index, got, worst) <= 1;
}

Test(values, softmax) {
    expect_and_free(with_x("softmax 2,2 dims=0", VALUES(0, 5, log(3), 5)), "y",
                    VALUES(0.25, 0.5, 0.75, 0.5));
    expect_and_free(with_x("softmax 2,2,2 dims=[0,2]", VALUES(9, 9, 0, -INFINITY)), "y",
                    VALUES(0.25, 0.25, 0.5, 0, 0.25, 0.25, 0.5, 0));
    expect_and_free(with_x("softmax 3,2", VALUES(-INFINITY, -INFINITY, 1, INFINITY, NAN, 1)), "y",
                    VALUES(NAN, NAN, NAN, NAN, NAN, NAN));
    expect_and_free(with_x("log_softmax 3", VALUES(1e30, 1e30, -INFINITY)), "y",
                    VALUES(-log(2), -log(2), -INFINITY));
}

Test(values, cross_entropy) {
    trial *t = with_x("cross_entropy 3,2", VALUES(0, 0, NAN, 1, 0, log(3)));
    fill_values(t, "labels", VALUES(1, -100, 0));
    expect(t, "loss", VALUES((log(2) + log(4)) / 2));
    fill_values(t, "labels", VALUES(-100));
    expect_and_free(t, "loss", VALUES(NAN));

    t = with_x("cross_entropy_backward 2,2 ignore_index=0", VALUES(NAN, 1, 0, log(3)));
    fill_values(t, "labels", VALUES(0, 1));
    fill_values(t, "dloss", VALUES(2));
    expect(t, "dx", VALUES(0, 0, 0.5, -0.5));
    fill_values(t, "labels", VALUES(0));
    expect_and_free(t, "dx", VALUES(0, 0, 0, 0));
}

Test(values, reduce) {
    expect_and_free(with_x("reduce 2,3 dims=0", VALUES(1, 2, 3, 4, 5, 6)), "y", VALUES(5, 7, 9));
    expect_and_free(with_x("reduce 2,2 kind=mean", VALUES(1, 2, 3, 4)), "y", VALUES(2.5));
    expect_and_free(with_x("reduce 2,2 dims=1 kind=min", VALUES(NAN, 2, 4, 3)), "y",
                    VALUES(NAN, 3));
    expect_and_free(with_x("reduce 2 kind=max", VALUES(-INFINITY)), "y", VALUES(-INFINITY));
    expect_and_free(trial_new("reduce 0,2 dims=0", SB_F32), "y", VALUES(0, 0));
    expect_and_free(trial_new("reduce 0 kind=mean", SB_F32), "y", VALUES(NAN));
}

Test(values, max_pool) {
    trial *t = with_x("max_pool 1,2,5 kernel=[2] pads=[1,0]",
                      VALUES(-INFINITY, 7, 7, NAN, NAN, -3, -INFINITY, -INFINITY, 1, 2));
    expect(t, "y", VALUES(-INFINITY, 7, NAN, -3, -INFINITY, 2));
    expect(t, "indices", VALUES(0, 1, 3, 0, 1, 4));
    cr_expect(is_right(t, "indices", 2, 4));
    cr_expect_not(is_right(t, "indices", 2, 2));
    cr_expect_not(is_right(t, "indices", 1, 2));
    cr_expect_not(is_right(t, "y", 0, -FLT_MAX));
    cr_expect_not(is_right(t, "y", 1, nextafterf(7, 8)));
    trial_free(t);
    expect_and_free(
        with_x("max_pool 1,1,3,3 kernel=2 dilation=2", VALUES(1, 9, 2, 9, 9, 9, 4, 9, 3)),
        "indices", VALUES(6));
}

Test(values, a_window_may_give_its_gradient_to_any_nan) {
    trial *t = with_x("max_pool_backward 1,1,4 kernel=[2] stride=1", VALUES(0, NAN, NAN, 0));
    fill_values(t, "dy", VALUES(1, 2, 4));
    expect(t, "dx", VALUES(0, 3, 4, 0));
    cr_expect(is_right(t, "dx", 1, 1));
    cr_expect(is_right(t, "dx", 2, 6));
    cr_expect_not(is_right(t, "dx", 1, 2));
    cr_expect_not(is_right(t, "dx", 2, 0));
    cr_expect_not(is_right(t, "dx", 2, NAN));
    cr_expect_not(is_right(t, "dx", 0, 1));
    trial_free(t);
}

Test(values, avg_pool_divisors) {
    expect_and_free(with_x("avg_pool 1,1,4 kernel=[3] stride=2 pads=1 ceil_mode=1", VALUES(6)), "y",
                    VALUES(4, 6, 3));
    expect_and_free(
        with_x("avg_pool 1,1,4 kernel=[3] stride=2 pads=1 ceil_mode=1 count_include_pad=0",
               VALUES(1, 2, 3, 4)),
        "y", VALUES(1.5, 3, 4));
}

Test(values, adaptive_pools) {
    expect_and_free(with_x("adaptive_avg_pool 1,1,5 output_size=3", VALUES(1, 3, 8, 4, 0)), "y",
                    VALUES(2, 5, 2));
    expect_and_free(with_x("adaptive_avg_pool 1,1,2 output_size=3", VALUES(1, 3)), "y",
                    VALUES(1, 2, 3));
    expect_and_free(with_x("adaptive_max_pool 1,1,5 output_size=3", VALUES(-1, -3, -8, -4, NAN)),
                    "y", VALUES(-1, -3, NAN));
    trial *t = with_x("adaptive_max_pool_backward 1,1,5 output_size=3", VALUES(0, 7, 7, 7, 7));
    fill_values(t, "dy", VALUES(1, 2, 4));
    expect_and_free(t, "dx", VALUES(0, 3, 0, 4, 0));
}

Test(values, index_add) {
    trial *t = with_x("index_add 2,3 dims=1 count=3", VALUES(10, 20, 30));
    fill_values(t, "index", VALUES(2, 0, 2));
    fill_values(t, "source", VALUES(1, 2, 3, 4, NAN, 6));
    expect_and_free(t, "y", VALUES(12, 20, 34, NAN, 20, 40));
}

Test(values, rms_norm) {
    trial *t = with_x("rms_norm 2,2 eps=3", VALUES(1, 5, 2, INFINITY));
    fill_values(t, "weight", VALUES(4, 8));
    expect(t, "y", VALUES(1, 10, 0, NAN));
    expect_and_free(t, "rstd", VALUES(0.25, 0));
}

static trial *one_channel(const char *text) {
    trial *t = with_x(text, VALUES(1, 5));
    fill_values(t, "weight", VALUES(6));
    fill_values(t, "bias", VALUES(1));
    fill_values(t, "running_mean", VALUES(-1));
    fill_values(t, "running_var", VALUES(31));
    return t;
}

Test(values, batch_norm) {
    trial *t = one_channel("batch_norm 2,1 eps=5 momentum=0.25");
    expect(t, "y", VALUES(-3, 5));
    expect(t, "new_mean", VALUES(0));
    expect(t, "new_var", VALUES(25.25));
    cr_expect_not(is_right(t, "new_var", 0, 31));
    trial_free(t);

    t = one_channel("batch_norm 2,1 eps=5 training=0");
    expect(t, "y", VALUES(3, 7));
    expect(t, "new_var", VALUES(31));
    cr_expect_not(is_right(t, "new_mean", 0, nextafterf(-1, 0)));
    trial_free(t);

    t = one_channel("batch_norm 0,1");
    expect(t, "new_var", VALUES(NAN));
    cr_expect(is_right(t, "new_var", 0, 31));
    cr_expect_not(is_right(t, "new_var", 0, 0));
    trial_free(t);
}

Test(values, dropout) {
    /* Seed 0 draws 6627e8d5 e169c58d bc57ac4c 9b00dbd8. */
    trial *t = with_x("dropout 3 p=0.25 offset=1", VALUES(NAN, 3, 6));
    t->spec.seed = 0;
    expect(t, "y", VALUES(0, 4, 8));
    t->eval.mask = (const uint8_t[]){1, 0, 1};
    expect_and_free(t, "y", VALUES(NAN, 0, 8));
    expect_and_free(with_x("dropout 2 p=1", VALUES(1, INFINITY)), "y", VALUES(0, 0));
    t = with_x("dropout 2 p=0", VALUES(1, 0x1p-149));
    expect(t, "mask", VALUES(1, 1));
    cr_expect_not(is_right(t, "y", 0, nextafterf(1, 0)));
    cr_expect_not(is_right(t, "y", 1, 0));
    trial_free(t);
}

Test(values, layer_norm) {
    trial *t = with_x("layer_norm 1,2 eps=5", VALUES(1, 5));
    fill_values(t, "weight", VALUES(3, 6));
    fill_values(t, "bias", VALUES(1, 0));
    expect(t, "y", VALUES(-1, 4));
    expect(t, "mean", VALUES(3));
    expect_and_free(t, "rstd", VALUES(1.0 / 3));

    t = with_x("bias_dropout_add_layer_norm 1,2 eps=5", VALUES(NAN, 1));
    t->eval.mask = (const uint8_t[]){0, 1};
    fill_values(t, "x_bias", VALUES(0.5));
    fill_values(t, "residual", VALUES(1, 2));
    fill_values(t, "weight", VALUES(3, 6));
    fill_values(t, "bias", VALUES(1, 0));
    expect_and_free(t, "y", VALUES(-1, 4));
    expect_and_free(trial_new("layer_norm 1,0", SB_F32), "mean", VALUES(NAN));
    expect_and_free(trial_new("layer_norm_backward 0,2", SB_F32), "dweight", VALUES(0, 0));
}

Test(values, order_sensitive_sums_are_counted) {
    trial *t = with_x("reduce 5,3 dims=1",
                      VALUES(0, 0, 0.1, 0, 0.1, 0.7, 0.1, 0.1, 0.1, 1, -2, 5, 0.1, 0.7, -1e-3));
    evaluate(t);
    cr_expect_eq(t->eval.sums, 4);
    cr_expect_eq(t->eval.order_sensitive, 1);
    trial_free(t);
}

/* The forward op's first output, weighted by the backward op's upstream gradient. */
static double weighted_output(trial *forward, const sb_array *upstream, int output) {
    evaluate(forward);
    double sum = 0;
    for (int64_t i = 0; i < upstream->count; i++) {
        sum += forward->eval.truth[output].value[i] * sb_at(upstream, i);
    }
    return sum;
}

static void check_gradients(const sb_op *op, const char *rest) {
    char text[200];
    snprintf(text, sizeof text, "%s %s", op->forward->name, rest);
    trial *forward = trial_new(text, SB_F64);
    snprintf(text, sizeof text, "%s %s", op->name, rest);
    trial *backward = trial_new(text, SB_F64);
    evaluate(backward);
    int inputs = 0;
    while (forward->spec.tensors[inputs].role == SB_INPUT) {
        cr_assert(sb_array_same(&forward->arrays[inputs], &backward->arrays[inputs]));
        inputs++;
    }
    for (int t = 0; t < inputs; t++) {
        char name[32];
        snprintf(name, sizeof name, "d%s", forward->spec.tensors[t].name);
        sb_array *input = &forward->arrays[t];
        if (sb_op_tensor(op, name) < 0) {
            continue;
        }
        for (int64_t i = 0; input->dtype == SB_F64 && i < input->count; i++) {
            const double step = 1e-6;
            double x = sb_at(input, i);
            sb_put(input, i, x + step);
            double above = weighted_output(forward, &backward->arrays[inputs], inputs);
            sb_put(input, i, x - step);
            double below = weighted_output(forward, &backward->arrays[inputs], inputs);
            sb_put(input, i, x);
            cr_expect_float_eq(truth_of(backward, name)[i], (above - below) / (2 * step), 1e-7,
                               "%s: %s[%lld]", text, name, (long long)i);
        }
    }
    trial_free(forward);
    trial_free(backward);
}

Test(gradients, match_finite_differences) {
    static const char *const rows[][2] = {
        {"softmax", "2,3,4 dims=[0,2]"},
        {"log_softmax", "2,3,4 dims=1"},
        {"cross_entropy", "4,3,2 ignore_index=1"},
        {"cross_entropy", "4,3 dims=0 reduction=sum"},
        {"cross_entropy", "2,3,4 dims=2 reduction=none ignore_index=0"},
        {"max_pool", "2,1,7,6 kernel=3 stride=[2,1] pads=[1,0,2,1] ceil_mode=1"},
        {"max_pool", "1,2,13 kernel=[3] stride=2 dilation=3 pads=2"},
        {"avg_pool", "1,2,6,7 kernel=[3,2] stride=[2,3] pads=1 ceil_mode=1"},
        {"avg_pool",
         "1,1,5,4,9 kernel=[2,2,3] stride=1 dilation=[2,1,2] pads=1 count_include_pad=0"},
        {"conv", "2,4,5,6 out_channels=6 groups=2 kernel=[3,2] stride=[2,1] pads=[1,0,2,1]"},
        {"conv", "2,2,11 out_channels=3 kernel=[3] stride=4 dilation=2 pads=5"},
        {"conv", "1,2,3,4,5 out_channels=2 groups=2 kernel=2 stride=[1,3,2] dilation=[2,1,3]"},
        {"attention", "2,4,3,2 kv_len=5 kv_heads=2 causal=1 has_bias=1"},
        {"attention", "1,2,4,3 kv_len=2 scale=-0.7"},
        {"dropout", "3,5 p=0.3 offset=2"},
        {"adaptive_max_pool", "2,1,7,3 output_size=[4,5]"},
        {"adaptive_avg_pool", "1,2,5,3,7 output_size=[3,7,2]"},
        {"index_add", "2,3,2 dims=1 count=7"},
        {"rms_norm", "3,2,4 dims=[1,2] eps=0.1"},
        {"batch_norm", "3,2,4 eps=0.1"},
        {"batch_norm", "3,2,4 training=0"},
        {"layer_norm", "3,2,4 dims=[1,2] eps=0.1"},
        {"bias_dropout_add_layer_norm", "3,19 p=0.25"},
    };
    for (const sb_op *const *op = sb_ops(); *op != NULL; op++) {
        bool checked = (*op)->forward == NULL;
        for (size_t i = 0; (*op)->forward != NULL && i < COUNT(rows); i++) {
            if (strcmp(rows[i][0], (*op)->forward->name) == 0) {
                check_gradients(*op, rows[i][1]);
                checked = true;
            }
        }
        cr_expect(checked, "%s has no row here", (*op)->name);
    }
}
