/* The portable arithmetic, against MPFR and against its definitions. Compiled for each width. */
#include "kernels/common/tree.h"

#include <criterion/criterion.h>
#include <float.h>
#include <mpfr.h>
#include <samebits/philox.h>

#if SB_REAL_BITS == 32
#define LIMIT(name) FLT_##name
#define from_bits(bits) sb_f32_from_bits((uint32_t)(bits))
#define bits_of sb_f32_bits
#else
#define LIMIT(name) DBL_##name
#define from_bits sb_f64_from_bits
#define bits_of sb_f64_bits
#endif

enum { SAMPLES = 60000 };

static uint64_t random_bits(uint64_t i) {
    const sb_philox_block block = sb_philox(1, 0, i);
    return (uint64_t)block.word[0] << 32 | block.word[1];
}

static sb_real uniform(uint64_t i, double low, double high) {
    return (sb_real)(low + (high - low) * (double)random_bits(i) * 0x1p-64);
}

/* Fails if `got` is an ulp or more from exact(x). Results that overflow must be infinite. */
static void check_ulp(int (*exact)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t), sb_real x, sb_real got) {
    mpfr_t value;
    mpfr_init2(value, 100);
    mpfr_set_d(value, x, MPFR_RNDN);
    exact(value, value, MPFR_RNDN);
    const sb_real rounded = (sb_real)mpfr_get_d(value, MPFR_RNDN);
    double ulps = got == rounded || (isnan(got) && isnan(rounded)) ? 0 : INFINITY;
    if (isfinite(rounded) && mpfr_regular_p(value)) {
        const long exponent = mpfr_get_exp(value);
        mpfr_sub_d(value, value, got, MPFR_RNDN);
        mpfr_mul_2si(value, value,
                     LIMIT(MANT_DIG) - (exponent > LIMIT(MIN_EXP) ? exponent : LIMIT(MIN_EXP)),
                     MPFR_RNDN);
        ulps = fabs(mpfr_get_d(value, MPFR_RNDN));
    }
    mpfr_clear(value);
    if (!(ulps < 1)) {
        cr_assert_fail("at %a: %a is %g ulp from %a", x, got, ulps, rounded);
    }
}

static void check_exp(sb_real x) {
    check_ulp(mpfr_exp, x, sb_exp(x));
}

static void check_log(sb_real x) {
    check_ulp(mpfr_log, x, sb_log(x));
}

/* Checks the 32 numbers on each side of `centre`. */
static void check_around(void (*check)(sb_real), double centre) {
    for (int step = -32; step <= 32; step++) {
        check(from_bits(bits_of((sb_real)centre) + step));
    }
}

TestSuite(arithmetic, .fini = mpfr_free_cache);

Test(arithmetic, exp_is_within_an_ulp) {
    const double underflow = log((double)LIMIT(TRUE_MIN));
    const double overflow = log((double)LIMIT(MAX));
    for (int i = 0; i < SAMPLES; i++) {
        check_exp(from_bits(random_bits(i)));
        check_exp(uniform(i, underflow - 3, overflow + 3));
        check_exp(uniform(i, -1, 1));
    }
    const double edges[] = {0,         -0.0,
                            INFINITY,  -INFINITY,
                            overflow,  log((double)LIMIT(MIN)),
                            underflow, underflow - M_LN2};
    for (size_t i = 0; i < sizeof edges / sizeof edges[0]; i++) {
        check_around(check_exp, edges[i]);
    }
    for (int n = (int)(underflow / M_LN2); n * M_LN2 < overflow; n += 3) {
        check_around(check_exp, (n + 0.5) * M_LN2);
    }
}

Test(arithmetic, log_is_within_an_ulp) {
    for (int i = 0; i < SAMPLES; i++) {
        check_log(from_bits(random_bits(i)));
        check_log(uniform(i, 0.25, 4));
        check_log(uniform(i, 0, LIMIT(MIN)));
    }
    const double edges[] = {0, -0.0, 1, 2, M_SQRT2, M_SQRT1_2, LIMIT(MIN), INFINITY, -INFINITY};
    for (size_t i = 0; i < sizeof edges / sizeof edges[0]; i++) {
        check_around(check_log, edges[i]);
    }
}

/* A row of one element has a softmax of exactly 1, and a masked element one of exactly +0. */
Test(arithmetic, exact_values) {
    cr_assert_eq(sb_exp_nonpositive(0), 1);
    cr_assert_eq(bits_of(sb_exp_nonpositive(-INFINITY)), 0);
    cr_assert_eq(bits_of(sb_log(1)), 0);
}

Test(arithmetic, extremes_ignore_the_order_of_operands) {
    const sb_real rising[] = {-INFINITY, -1, -LIMIT(TRUE_MIN), -0.0, 0, 1, INFINITY};
    const int count = sizeof rising / sizeof rising[0];
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < count; j++) {
            cr_assert_eq(bits_of(sb_max(rising[i], rising[j])), bits_of(rising[i > j ? i : j]));
            cr_assert_eq(bits_of(sb_min(rising[i], rising[j])), bits_of(rising[i < j ? i : j]));
        }
        cr_assert(isnan(sb_max(rising[i], NAN)) && isnan(sb_max(NAN, rising[i])));
        cr_assert(isnan(sb_min(rising[i], NAN)) && isnan(sb_min(NAN, rising[i])));
    }
}

Test(arithmetic, every_nan_is_stored_as_one) {
    const sb_real nans[] = {NAN, -NAN, from_bits(bits_of(INFINITY) + 1), from_bits(UINT64_MAX)};
    for (size_t i = 0; i < sizeof nans / sizeof nans[0]; i++) {
        sb_real wide = 0;
        uint16_t narrow[2] = {0};
        sb_store_real(&wide, SB_REAL_BITS == 32 ? SB_F32 : SB_F64, 0, nans[i]);
        sb_store_real(narrow, SB_F16, 0, nans[i]);
        sb_store_real(narrow, SB_BF16, 1, nans[i]);
        cr_assert_eq(bits_of(wide), UINT64_MAX >> (65 - SB_REAL_BITS));
        cr_assert(narrow[0] == 0x7FFF && narrow[1] == 0x7FFF);
    }
}

static sb_real recursive_sum(const sb_real *terms, int count) {
    if (count == 1) {
        return terms[0];
    }
    int split = 1;
    while (2 * split < count) {
        split *= 2;
    }
    return recursive_sum(terms, split) + recursive_sum(terms + split, count - split);
}

Test(arithmetic, the_tree_follows_its_definition_and_ignores_padding) {
    enum { PADDED = 2048 };
    sb_real terms[PADDED];
    for (int i = 0; i < PADDED; i++) {
        terms[i] = (sb_real)-0.0;
    }
    cr_assert_eq(bits_of(sb_tree_sum(terms, 0)), 0);
    cr_assert_eq(bits_of(sb_tree_sum(terms, 7)), bits_of(terms[0]));
    for (int count = 1; count <= 1100; count++) {
        terms[count - 1] = uniform(count, -1, 1) * (sb_real)(1 << count % 7);
        const sb_real sum = sb_tree_sum(terms, count);
        cr_assert_eq(bits_of(sum), bits_of(recursive_sum(terms, count)), "%d terms", count);
        cr_assert_eq(bits_of(sum), bits_of(recursive_sum(terms, PADDED)), "%d padded", count);
    }
}
