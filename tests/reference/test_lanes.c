/* The loops that work on many elements at once agree with the plain ones. */
#include "reference/blocks.h"
#include "reference/estimate.h"
#include "tests/reference/trial.h"

#include <omp.h>
#include <stdlib.h>

TestSuite(lanes, .timeout = 120);

static const double edges[] = {0, -0.0, INFINITY, -INFINITY, NAN, 0x1p-140, 1e-6, 6e4, -3e38};

static bool same(double a, double b) {
    return a == b || (isnan(a) && isnan(b));
}

static void sprinkle(trial *t, sb_array *array, int count) {
    for (int i = 0; i < count; i++) {
        sb_put(array, (int64_t)(draw_uniform(t) * (double)array->count), edges[i % COUNT(edges)]);
    }
}

Test(lanes, exps_are_within_two_ulps) {
    enum { N = 100003 };
    static double x[N];
    static double got[N];
    for (int i = 0; i < N; i++) {
        x[i] = i % 2 ? -708.0 * i / N : -1.0 * i / N;
    }
    sb_exps_below(0, x, N, got);
    for (int i = 0; i < N; i++) {
        cr_assert(fabsl(got[i] / expl(x[i]) - 1) <= 0x1p-51, "exp(%a)", x[i]);
    }
    sb_exps_below(3, (const double[]){3, -INFINITY, NAN, -737, -1e30}, 5, got);
    cr_expect(got[0] == 1 && got[1] == 0 && isnan(got[2]) && got[3] == exp(-740) && got[4] == 0);
}

Test(lanes, an_exp_does_not_depend_on_its_place_in_a_vector) {
    enum { N = 70 };
    double x[N];
    double single[N];
    for (int i = 0; i < N; i++) {
        x[i] = -0.151 * i * i;
        sb_exps_below(0.3, x + i, 1, single + i);
    }
    for (int count = 1; count <= N; count++) {
        double got[N];
        sb_exps_below(0.3, x, count, got);
        cr_assert_arr_eq(got, single, (size_t)count * sizeof *got, "%d", count);
    }
}

Test(lanes, writing_rounds_as_one_store_does) {
    static const sb_dtype dtypes[] = {SB_F16, SB_BF16};
    for (size_t d = 0; d < COUNT(dtypes); d++) {
        uint16_t bits[8];
        sb_array array = {.dtype = dtypes[d], .count = 8, .data = bits};
        for (int low = 0; low < 0xFFFF; low++) {
            double value = (d ? sb_bf16_value : sb_f16_value)((uint16_t)low);
            double next = (d ? sb_bf16_value : sb_f16_value)((uint16_t)(low + 1));
            double tie =
                isinf(next) ? value * (1 + sb_limits(dtypes[d]).roundoff) : value / 2 + next / 2;
            const double from[8] = {value, tie, nextafter(tie, 0), nextafter(tie, 2 * tie), 1, 1,
                                    1,     1};
            sb_array_write(&array, 0, 8, from);
            for (int i = 0; i < 4; i++) {
                if (bits[i] != (d ? sb_bf16_bits : sb_f16_bits)(from[i])) {
                    cr_assert_fail("%a became %x", from[i], bits[i]);
                }
            }
        }
    }
}

/* An f64 case takes none of the shortcuts. */
static void expect_truth_of_f64(const char *problem, int specials) {
    trial *narrow = trial_new(problem, SB_F32);
    trial *wide = trial_new(problem, SB_F64);
    for (int t = 0; t < narrow->spec.tensor_count; t++) {
        sb_array *array = &narrow->arrays[t];
        if (narrow->spec.tensors[t].role == SB_INPUT && array->count > 0) {
            sprinkle(narrow, array, specials);
            for (int64_t i = 0; i < array->count; i++) {
                sb_put(&wide->arrays[t], i, sb_at(array, i));
            }
        }
    }
    evaluate(narrow);
    evaluate(wide);
    for (int t = 0; t < narrow->spec.tensor_count; t++) {
        const sb_truth *truth = &narrow->eval.truth[t];
        for (int64_t i = 0; i < truth->count; i++) {
            double expected = wide->eval.truth[t].value[i];
            if (!same(truth->value[i], expected) &&
                !(fabs(truth->value[i] - expected) <= 0x1p-50 * truth->worst[i])) {
                cr_assert_fail("%s: [%ld] is %a, not %a", problem, (long)i, truth->value[i],
                               expected);
            }
        }
    }
    trial_free(narrow);
    trial_free(wide);
}

Test(lanes, double_gives_the_truth_that_long_double_does) {
    static const char *const problems[] = {
        "matmul 2,67,515 n=66",
        "conv 2,62,9,7 out_channels=6 groups=2 kernel=3 pads=1",
        "conv_backward_data 2,3,9,7 out_channels=70 kernel=3 pads=1 stride=2",
        "conv_backward_filter 3,2,19,17 out_channels=5 kernel=3 pads=2",
        "softmax 40,1031",
        "softmax 9,8300",
        "softmax_backward 5,67,9 dims=1",
        "log_softmax 40,259",
        "layer_norm_backward 40,517",
        "attention 2,4,70,9 kv_heads=2 causal=1",
        "attention_backward 2,4,70,9 kv_heads=2",
    };
    for (size_t i = 0; i < COUNT(problems); i++) {
        expect_truth_of_f64(problems[i], 0);
        expect_truth_of_f64(problems[i], 7);
    }
}

Test(lanes, no_truth_depends_on_the_number_of_threads) {
    static const char *const problems[] = {"matmul 100,700 n=90", "attention 1,2,200,16"};
    for (size_t i = 0; i < COUNT(problems); i++) {
        trial *t[2];
        for (int k = 0; k < 2; k++) {
            omp_set_num_threads(k == 0 ? 1 : 7);
            t[k] = trial_new(problems[i], SB_F32);
            evaluate(t[k]);
        }
        size_t bytes = (size_t)array_of(t[0], "y")->count * sizeof(double);
        cr_expect(memcmp(truth_of(t[0], "y"), truth_of(t[1], "y"), bytes) == 0, "%s", problems[i]);
        trial_free(t[0]);
        trial_free(t[1]);
    }
}

Test(lanes, a_comparison_gives_each_element_its_share) {
    trial *t = trial_new("matmul 300,9 n=500 math=tf32", SB_F32);
    sprinkle(t, array_of(t, "x"), 18);
    evaluate(t);
    copy_truth(t);
    sb_array *y = array_of(t, "y");
    for (int round = 0; round < 6; round++) {
        const sb_standard standard = {SB_F32, (sb_bound_kind)(round % 3)};
        sprinkle(t, y, round == 3 ? 90 : 0);
        sb_comparison expected = {.first = -1};
        for (int64_t i = 0; i < y->count; i++) {
            double share = sb_share(&t->eval, 2, i, sb_at(y, i), standard);
            double shares[SB_MOST_SHARES];
            sb_shares(&t->eval, 2, y, i, 1, standard, shares);
            if (shares[0] != share) {
                cr_assert_fail("element %ld in round %d", (long)i, round);
            }
            expected.first = share > 1 && expected.wrong++ == 0 ? i : expected.first;
            expected.worst = share > expected.share ? i : expected.worst;
            expected.share = fmax(expected.share, share);
        }
        sb_comparison got = sb_compare(&t->eval, 2, y, standard);
        cr_expect(got.wrong == expected.wrong && got.first == expected.first &&
                      got.worst == expected.worst && got.share == expected.share,
                  "round %d", round);
    }
    trial_free(t);
}

Test(lanes, a_large_block_serves_one_owner_at_a_time) {
    const size_t bytes = 40 << 20;
    char *first = sb_block_take(bytes);
    sb_block_give(first);
    char *again = sb_block_take(bytes);
    char *other = sb_block_take(bytes);
    cr_expect(again == first && other != first);
    sb_block_give(again);
    char *larger = sb_block_take(2 * bytes);
    larger[2 * bytes - 1] = 1;
    free(larger);
    free(other);
}
