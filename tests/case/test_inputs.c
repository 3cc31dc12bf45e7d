#include "harness/case/bits.h"
#include "harness/case/draw.h"
#include "tests/case/support.h"

#include <omp.h>

TestSuite(inputs, .timeout = 120);

static sb_array generate_x(const char *dtype, int64_t count, const char *input) {
    char *json = sb_format("{'op': 'softmax', 'dtype': '%s', 'shape': [%ld], 'inputs': {'x': %s},"
                           " 'seed': '0xfedcba9876543210'}",
                           dtype, (long)count, input);
    sb_array array = generate(json, "x");
    free(json);
    return array;
}

static bool same_and_free(sb_array a, sb_array b) {
    bool same = sb_array_same(&a, &b);
    sb_array_free(&a);
    sb_array_free(&b);
    return same;
}

Test(inputs, a_variance_is_valid_by_default) {
    const char *plain = "{'op': 'batch_norm', 'shape': [2, 999]}";
    const char *written = "{'op': 'batch_norm', 'shape': [2, 999], 'inputs': {'running_var': "
                          "{'fill': 'uniform', 'low': 0.25, 'high': 4}}}";
    cr_expect(same_and_free(generate(plain, "running_var"), generate(written, "running_var")));
}

/* Saved reports hold digests of results on these inputs. A change needs a new generator version. */
Test(inputs, version_1_is_frozen) {
    static const char *const rows[][3] = {
        {"f32", "{}", "3ef57bc92d08cca4fe3418634d528740"},
        {"f64", "{}", "d6cef0d0a851f968eb0af307882c8444"},
        {"f16", "{'mean': 3, 'std': 0.1}", "0f2cf1c037335a4d05b0939af4d4bb4c"},
        {"bf16", "{}", "6f60de8ea4396ed86df4efbceb098414"},
        {"f64", "{'fill': 'uniform', 'low': -1, 'high': 3}", "9de432a4acea186b7df97a58d81ec4b7"},
        {"f64", "{'fill': 'uniform', 'low': -3, 'high': -0.1}", "4a04f61e67e2e0235a6926b2473c4059"},
        {"f32", "'uniform'", "d1554255cd64f50a11e44e6701173263"},
        {"f32", "{'fill': 'integers', 'low': -3, 'high': 7}", "0094f02bd2cdf7cd4a5d6e25a3ba4b5a"},
        {"f64", "{'start': 0.1, 'step': 0.7}", "684724174cc0afc1d94304c8344940cb"},
        {"f32", "'special'", "c04dad0c139ae93d65b58e426c96f89b"},
        {"f16", "'special'", "9469f6f404f8b60713bbf2c1770eec68"},
    };
    cr_assert_eq(SB_GENERATOR_VERSION, 1);
    for (size_t i = 0; i < SB_COUNT(rows); i++) {
        sb_array x = generate_x(rows[i][0], 10001, rows[i][1]);
        sb_digest digest = sb_digest_of(x.data, sb_array_bytes(&x));
        cr_expect_str_eq(digest.hex, rows[i][2], "row %zu: %s", i, digest.hex);
        sb_array_free(&x);
    }
}

Test(inputs, an_element_comes_from_its_own_philox_words_on_any_number_of_threads) {
    const uint64_t stream = 0xAF63F54C86021707U; /* FNV-1a of "x" */
    for (int threads = 1; threads <= 3; threads += 2) {
        omp_set_num_threads(threads);
        sb_array x = generate_x("f64", 200001, "{}");
        int64_t wrong = 0;
        for (int64_t i = 0; i < x.count; i++) {
            sb_philox_block block = sb_philox(0xFEDCBA9876543210U, stream, (uint64_t)i / 2);
            uint64_t bits = block.word[i % 2 * 2] + ((uint64_t)block.word[i % 2 * 2 + 1] << 32);
            wrong += sb_at(&x, i) != sb_draw_normal(bits);
        }
        cr_expect_eq(wrong, 0);
        sb_array_free(&x);
    }
}

/* These counts reach each vector width that the processor has, with every remainder. */
Test(inputs, blocks_drawn_together_are_those_drawn_singly) {
    enum { MOST = 100 };
    const uint64_t seed = 0xFEDCBA9876543210U;
    const uint64_t stream = sb_draw_stream("x");
    static const int64_t firsts[] = {0, 3, (1LL << 32) - 37, (1LL << 61) + 5};
    for (size_t f = 0; f < SB_COUNT(firsts); f++) {
        for (int64_t count = 0; count < MOST; count++) {
            uint64_t got[2 * MOST] = {0};
            uint64_t expected[2 * MOST] = {0};
            sb_draw_blocks(seed, stream, firsts[f], count, got);
            for (int64_t i = 0; i < 2 * count; i++) {
                sb_philox_block block = sb_philox(seed, stream, (uint64_t)(firsts[f] + i / 2));
                expected[i] = sb_draw_bits(block, i);
            }
            cr_assert_arr_eq(got, expected, sizeof got, "%ld from %ld", (long)count,
                             (long)firsts[f]);
        }
    }
}

Test(inputs, normals_of_any_count_are_those_drawn_singly) {
    const uint64_t stream = sb_draw_stream("x");
    for (int64_t count = 1; count <= 600; count++) {
        sb_array x = generate_x("f64", count, "{'mean': 3, 'std': 0.7}");
        int64_t wrong = 0;
        for (int64_t i = 0; i < count; i++) {
            sb_philox_block block = sb_philox(0xFEDCBA9876543210U, stream, (uint64_t)i / 2);
            wrong += sb_at(&x, i) != 3 + 0.7 * sb_draw_normal(sb_draw_bits(block, i));
        }
        cr_assert_eq(wrong, 0, "of %ld", (long)count);
        sb_array_free(&x);
    }
}

Test(inputs, the_normal_draw_inverts_the_distribution_function) {
    for (int step = 0; step < 6300; step++) {
        uint64_t from_end = (uint64_t)exp2(step / 100.0);
        double tail = ((double)from_end + 0.5) * 0x1p-64;
        double low = sb_draw_normal(1ULL << 63 | from_end);
        double high = sb_draw_normal(INT64_MAX - from_end);
        cr_assert(fabs(erfc(-low / M_SQRT2) / 2 / tail - 1) < 2e-9 * (1 + low * low), "%g", tail);
        cr_assert(fabs(erfc(high / M_SQRT2) / 2 / tail - 1) < 2e-9 * (1 + low * low), "%g", tail);
    }
}

Test(inputs, fills_have_their_range_moments_and_full_mantissas) {
    static const struct {
        const char *input;
        double low, high, mean, variance;
        bool full_mantissa; /* adding a mean cancels some low bits */
    } rows[] = {{"{}", -7, 7, 0, 1, true},
                {"{'mean': 1, 'std': 2}", -13, 15, 1, 4, false},
                {"'uniform'", 0, 1, 0.5, 1. / 12, true},
                {"{'fill': 'uniform', 'low': -3, 'high': 3}", -3, 3, 0, 3, true},
                {"{'fill': 'uniform', 'low': -7, 'high': -1}", -7, -1, -4, 3, true},
                {"{'fill': 'integers', 'low': -1, 'high': 2}", -1, 2, 0.5, 1.25, false}};
    for (size_t r = 0; r < SB_COUNT(rows); r++) {
        const int n = 40000;
        sb_array x = generate_x("f64", n, rows[r].input);
        double sum = 0, squares = 0, odd = 0, outside = 0;
        for (int i = 0; i < n; i++) {
            double value = sb_at(&x, i);
            outside += !(value >= rows[r].low && value <= rows[r].high);
            sum += value - rows[r].mean;
            squares += (value - rows[r].mean) * (value - rows[r].mean);
            odd += (double)(sb_array_bits(&x, i) & 1);
        }
        cr_expect(outside == 0 && fabs(sum) < 4 * sqrt(rows[r].variance * n), "%s", rows[r].input);
        cr_expect(fabs(squares / n / rows[r].variance - 1) < 0.03, "%s", rows[r].input);
        cr_expect(!rows[r].full_mantissa || odd > 0.3 * n, "%s", rows[r].input);
        sb_array_free(&x);
    }
}

Test(inputs, special_has_every_edge_of_its_dtype) {
    static const uint16_t edges[] = {0x7FFF, 0x7C00, 0xFC00, 0,      0x8000,
                                     1,      0x8001, 0x400,  0x7BFF, 0xFBFF};
    sb_array x = generate_x("f16", 300, "'special'");
    for (size_t e = 0; e < SB_COUNT(edges); e++) {
        int found = 0;
        for (int i = 0; i < x.count; i++) {
            found += sb_array_bits(&x, i) == edges[e];
        }
        cr_expect_gt(found, 0, "%#x", edges[e]);
    }
    sb_array_free(&x);
}

Test(inputs, place_in_memory_never_changes_the_logical_input) {
    static const char *const places[] = {"'layout': 'column_major'", "'layout': 'channels_last'",
                                         "'strides': {'x': [1, 200, 4, 30]}", "'offset': {'x': 5}"};
    const char *form = "{'op': 'softmax', 'shape': [2, 3, 4, 5], 'inputs': {'x': {'set':"
                       " [{'at': [1, 0, 2, 3], 'value': 9}]}}, %s}";
    char *plain = sb_format(form, "");
    for (size_t i = 0; i < SB_COUNT(places); i++) {
        char *json = sb_format(form, places[i]);
        sb_array x = generate(json, "x");
        cr_expect_eq(sb_at(&x, 73), 9);
        cr_expect(same_and_free(x, generate(plain, "x")), "%s", places[i]);
        free(json);
    }
    free(plain);
}

Test(inputs, seed_and_name_decide_and_the_op_does_not) {
    const char *backward = "{'op': 'softmax_backward', 'shape': [2, 8]}";
    cr_expect(
        same_and_free(generate(backward, "x"), generate("{'op': 'reduce', 'shape': [16]}", "x")));
    cr_expect_not(same_and_free(generate(backward, "x"), generate(backward, "dy")));
    cr_expect_not(same_and_free(
        generate(backward, "x"),
        generate("{'op': 'reduce', 'shape': [16], 'seed': 9223372036854775808}", "x")));
}

Test(inputs, elements_that_share_memory_share_a_value) {
    cr_expect(same_and_free(
        generate("{'op': 'softmax', 'shape': [2, 3], 'strides': {'x': [0, 1]}, 'inputs': {'x':"
                 " {'fill': 'ramp', 'set': [{'at': [0, 1], 'value': 9}]}}}",
                 "x"),
        generate_x("f32", 6, "[3, 9, 5, 3, 9, 5]")));
    cr_expect(same_and_free(
        generate(
            "{'op': 'softmax', 'shape': [2, 3], 'strides': {'x': [2, 1]}, 'inputs': {'x': 'ramp'}}",
            "x"),
        generate_x("f32", 6, "[0, 1, 3, 3, 4, 5]")));
}

Test(inputs, default_labels_are_all_the_classes_but_the_ignored_one) {
    for (int ignored = -1; ignored <= 4; ignored++) {
        char *json = sb_format(
            "{'op': 'cross_entropy', 'shape': [200, 4], 'params': {'ignore_index': %d}}", ignored);
        sb_array labels = generate(json, "labels");
        unsigned seen = 0;
        for (int i = 0; i < labels.count; i++) {
            seen |= 1U << sb_array_bits(&labels, i);
        }
        cr_expect_eq(seen, ignored < 0 ? 15 : 15 & ~(1U << ignored));
        sb_array_free(&labels);
        free(json);
    }
}

Test(inputs, only_resolved_independent_draws_count_as_random) {
    static const struct {
        const char *members;
        bool random;
    } rows[] = {{"", true},
                {"'inputs': {'x': 'uniform', 'labels': 0}, 'dtype': 'bf16'", true},
                {"'inputs': {'x': {'mean': 1000}}, 'strides': {'x': [1, 9]}", true},
                {"'inputs': {'x': {'mean': 1000}}, 'dtype': 'f16'"},
                {"'inputs': {'x': {'std': 1e-7}}, 'dtype': 'f16'"},
                {"'inputs': {'x': {'std': 0}}"},
                {"'inputs': {'x': 'special'}"},
                {"'inputs': {'x': {'fill': 'integers', 'low': 0, 'high': 99}}"},
                {"'inputs': {'x': {'set': {'at': [0, 0], 'value': 1}}}"},
                {"'strides': {'x': [0, 1]}"}};
    for (size_t i = 0; i < SB_COUNT(rows); i++) {
        char *json = sb_format("{'op': 'cross_entropy', 'shape': [4, 8], %s}", rows[i].members);
        sb_case c = parse_case(json);
        cr_expect_eq(sb_inputs_are_random(&c), rows[i].random, "%s", json);
        sb_case_free(&c);
        free(json);
    }
}
