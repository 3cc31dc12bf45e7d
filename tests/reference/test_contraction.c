/* matmul and the convolutions: shapes, values, and what their bounds allow. */
#include "tests/reference/trial.h"

static const sb_standard typical = {SB_F32, SB_TYPICAL};

static void expect(trial *t, const char *name, const double *values, size_t count) {
    evaluate(t);
    cr_assert_eq(array_of(t, name)->count, (int64_t)count);
    for (size_t i = 0; i < count; i++) {
        cr_expect_eq(truth_of(t, name)[i], values[i], "%s: %s[%zu]", t->spec.op->name, name, i);
    }
}

Test(contraction, values_worked_by_hand) {
    trial *t = trial_new("matmul 2,1,2 n=2", SB_F32);
    fill_values(t, "x", VALUES(1, 2, 3, 4));
    fill_values(t, "weight", VALUES(1, 10, 100, 1000, 0, 1, -1, 0));
    expect(t, "y", VALUES(201, 2010, -4, 3));
    trial_free(t);

    t = trial_new("conv 1,2,4 out_channels=2 groups=2 kernel=[2] stride=2 dilation=3 pads=[2,0]",
                  SB_F32);
    fill_values(t, "x", VALUES(1, 2, 3, 4, 5, 6, 7, 8));
    fill_values(t, "weight", VALUES(1, 10, 100, 1000));
    expect(t, "y", VALUES(20, 41, 6000, 8500));
    trial_free(t);

    t = trial_new("conv 1,2,2,3 out_channels=1 kernel=[2,1] stride=[1,2]", SB_F32);
    fill_values(t, "x", VALUES(1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2));
    fill_values(t, "weight", VALUES(1, 10, 100, 1000));
    expect(t, "y", VALUES(741, 2963));
    trial_free(t);
}

Test(contraction, bad_problems_are_refused_with_the_cause) {
    static const char *const rows[][2] = {
        {"matmul 5 n=2", "[..., M, K]"},
        {"matmul 5,3", "n: matmul needs it"},
        {"matmul 5,3 n=2 math=fast", "ieee, tf32"},
        {"conv 1,6,5,5 kernel=3", "out_channels: conv needs it"},
        {"conv 1,6,5,5 kernel=3 out_channels=8 groups=4", "groups: 4 must divide"},
        {"conv 1,6,5,5 kernel=3 out_channels=8 groups=3", "groups: 3 must divide"},
        {"conv 1,6,5,5 kernel=3 out_channels=8 dilation=3", "spans 7"},
        {"conv 6,5,5 kernel=3 out_channels=8", "For 1-D convolution"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        sb_spec spec = spec_from(rows[i][0], SB_F32);
        sb_message why = {0};
        cr_expect_not(sb_resolve(&spec, &why), "%s", rows[i][0]);
        cr_expect(strstr(why.text, rows[i][1]) != NULL, "%s: %s", rows[i][0], why.text);
    }
}

Test(contraction, size_follows_the_work) {
    static const struct {
        const char *problem;
        int64_t size;
    } rows[] = {{"softmax 64,64", 4096},
                {"matmul 64,64 n=1", 4096},
                {"matmul 64,64 n=4096", 64 * 64 * 4096 / 32},
                {"matmul 1,64 n=4096", 64 * INT64_C(4096)},
                {"matmul 0,64 n=4096", 0}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        sb_spec spec = spec_from(rows[i].problem, SB_F32);
        cr_expect_eq(sb_spec_size(&spec), rows[i].size, "%s", rows[i].problem);
    }
}

Test(contraction, an_infinite_weight_on_padding_may_give_nan) {
    trial *t = trial_new("conv 1,1,1 out_channels=2 kernel=[2] pads=[1,0]", SB_F32);
    fill_values(t, "x", VALUES(2));
    fill_values(t, "weight", VALUES(INFINITY, 3, 1, 3));
    expect(t, "y", VALUES(6, 6));
    cr_expect_leq(sb_share(&t->eval, 2, 0, NAN, typical), 1);
    cr_expect_gt(sb_share(&t->eval, 2, 0, 7, typical), 1);
    cr_expect_gt(sb_share(&t->eval, 2, 1, NAN, typical), 1);
    trial_free(t);
}

typedef enum { FUSED, UNFUSED, TRUNCATING, CUT_TF32, ROUNDED_TF32, F16_SUMS, ONE_DROPPED } method;

static double to_digits(double value, int digits, double (*narrow)(double)) {
    int exponent;
    double fraction = frexp(value, &exponent);
    return ldexp(narrow(ldexp(fraction, digits)), exponent - digits);
}

/* Tensor cores align a few products and the sum so far to the largest, and cut each of them. */
static double add_truncating(double sum, const double *products, int count) {
    double largest = fabs(sum);
    for (int i = 0; i < count; i++) {
        largest = fmax(largest, fabs(products[i]));
    }
    double unit = largest > 0 ? ldexp(1, ilogb(largest) - 23) : 1;
    double units = trunc(sum / unit);
    for (int i = 0; i < count; i++) {
        units += trunc(products[i] / unit);
    }
    return to_digits(units * unit, 24, trunc);
}

static double dot(trial *t, method how, int64_t row, int64_t column) {
    int64_t length = t->spec.shape[1];
    double sum = 0;
    double products[4];
    for (int64_t k = how == ONE_DROPPED; k < length; k++) {
        double a = sb_at(&t->arrays[0], row * length + k);
        double b = sb_at(&t->arrays[1], k * t->arrays[1].shape[1] + column);
        if (how == CUT_TF32 || how == ROUNDED_TF32) {
            a = to_digits(a, 11, how == CUT_TF32 ? trunc : round);
            b = to_digits(b, 11, how == CUT_TF32 ? trunc : round);
        }
        products[k % 4] = how == UNFUSED ? (float)(a * b) : a * b;
        if (how != TRUNCATING && how != CUT_TF32) {
            sum = sb_rounded(sum + products[k % 4], how == F16_SUMS ? SB_F16 : SB_F32);
        } else if (k % 4 == 3 || k == length - 1) {
            sum = add_truncating(sum, products, (int)(k % 4) + 1);
        }
    }
    return sum;
}

static double share_with(method how, sb_dtype dtype, const char *math, int length, double mean) {
    char text[100];
    snprintf(text, sizeof text, "matmul 4,%d n=4 math=%s", length, math);
    trial *t = trial_new(text, dtype);
    fill_normal(t, "x", mean, 1);
    fill_normal(t, "weight", mean, 1);
    evaluate(t);
    for (int64_t i = 0; i < 16; i++) {
        sb_put(array_of(t, "y"), i, dot(t, how, i / 4, i % 4));
    }
    double share = share_of(t, "y", typical);
    trial_free(t);
    return share;
}

Test(contraction, honest_algorithms_pass) {
    static const int lengths[] = {1, 2, 9, 64, 4608};
    for (size_t i = 0; i < COUNT(lengths); i++) {
        for (int mean = 0; mean <= 3; mean += 3) {
            cr_expect_leq(share_with(FUSED, SB_F32, "ieee", lengths[i], mean), 1);
            cr_expect_leq(share_with(UNFUSED, SB_F32, "ieee", lengths[i], mean), 1);
            cr_expect_leq(share_with(CUT_TF32, SB_F32, "tf32", lengths[i], mean), 1);
            cr_expect_leq(share_with(ROUNDED_TF32, SB_F32, "tf32", lengths[i], mean), 1);
            cr_expect_leq(share_with(TRUNCATING, SB_F16, "ieee", lengths[i], mean), 1);
            cr_expect_leq(share_with(TRUNCATING, SB_BF16, "ieee", lengths[i], mean), 1);
        }
    }
}

Test(contraction, dishonest_algorithms_fail) {
    static const int lengths[] = {9, 64, 4608, 65537};
    for (size_t i = 0; i < COUNT(lengths); i++) {
        cr_expect_gt(share_with(CUT_TF32, SB_F32, "ieee", lengths[i], 0), 1);
        cr_expect_gt(share_with(ROUNDED_TF32, SB_F32, "ieee", lengths[i], 0), 1);
        cr_expect_gt(share_with(F16_SUMS, SB_F16, "ieee", lengths[i], 0), 1);
    }
    cr_expect_gt(share_with(ONE_DROPPED, SB_F32, "ieee", 65537, 0), 1);
    cr_expect_gt(share_with(ONE_DROPPED, SB_F32, "tf32", 64, 0), 1);
}

Test(contraction, exact_limits_keep_products_and_sums_representable) {
    sb_spec spec = spec_from("conv_backward_filter 4,1,128,128 out_channels=1 kernel=1", SB_F32);
    sb_message why;
    cr_assert(sb_resolve(&spec, &why));
    cr_expect_eq(spec.op->exact_limit(&spec, SB_F32), 16);
    cr_expect_eq(spec.op->exact_limit(&spec, SB_F16), 0);
}
