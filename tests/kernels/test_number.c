/* The conversions of <samebits/number.h>, at every value and every rounding boundary. */
#include <criterion/criterion.h>
#include <float.h>
#include <math.h>
#include <samebits/number.h>
#include <stdlib.h>

/* IEEE 754's value for a code with no sign. Infinity's code gives the next power of two. */
static double magnitude(int code, int fraction) {
    const int bias = (1 << (14 - fraction)) - 1;
    const int exponent = code >> fraction;
    const int digits = code % (1 << fraction) + (exponent > 0 ? 1 << fraction : 0);
    return ldexp(digits, (exponent > 0 ? exponent : 1) - bias - fraction);
}

static void check_rounding(sb_dtype dtype, double value, int code) {
    uint16_t stored[2] = {0};
    sb_store(stored, dtype, 0, value);
    sb_store(stored, dtype, 1, -value);
    if (stored[0] != code || stored[1] != (isnan(value) ? code : code | 0x8000)) {
        cr_assert_fail("%a gave %#x and its negative %#x, not %#x", value, stored[0], stored[1],
                       code);
    }
}

static void check_reading(sb_dtype dtype, int code, double value) {
    const uint16_t stored[2] = {code, code | 0x8000};
    for (int i = 0; i < 2; i++) {
        const double got = sb_load(stored, dtype, i);
        if (isnan(value) ? !isnan(got) : sb_f64_bits(got) != sb_f64_bits(i ? -value : value)) {
            cr_assert_fail("%#x was read as %a", stored[i], got);
        }
    }
}

static void check_format(sb_dtype dtype, int fraction) {
    const int infinity = 0x7FFF >> fraction << fraction;
    for (int code = 0; code < infinity; code++) {
        const double value = magnitude(code, fraction);
        const double midpoint = (value + magnitude(code + 1, fraction)) / 2;
        check_reading(dtype, code, value);
        check_rounding(dtype, value, code);
        /* Rounding through f32 would take both of these for the midpoint. */
        check_rounding(dtype, nextafter(midpoint, 0), code);
        check_rounding(dtype, nextafter(midpoint, INFINITY), code + 1);
        check_rounding(dtype, midpoint, code + code % 2);
    }
    for (int code = infinity; code <= 0x7FFF; code++) {
        check_reading(dtype, code, code == infinity ? INFINITY : NAN);
    }
    check_rounding(dtype, DBL_TRUE_MIN, 0);
    check_rounding(dtype, DBL_MAX, infinity);
    check_rounding(dtype, INFINITY, infinity);
    check_rounding(dtype, NAN, 0x7FFF);
}

Test(number, f16) {
    check_format(SB_F16, 10);
    cr_assert_eq(sb_f16_bits(65504), 0x7BFF);
}

Test(number, bf16) {
    check_format(SB_BF16, 7);
    cr_assert_eq(sb_bf16_bits(1), 0x3F80);
}

/* Each float's row in the table must describe what sb_store and sb_load do. */
Test(number, the_table_gives_each_floats_limits) {
#define ENUMERATOR(dtype, ...) dtype,
    const sb_dtype dtypes[] = {SB_DTYPE_TABLE(ENUMERATOR)};
    for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++) {
        const sb_dtype dtype = dtypes[i];
        cr_assert_eq(dtype, i, "the rows are in the order of the enumerators");
        if (!sb_dtype_is_float(dtype)) {
            continue;
        }
        const sb_format_limits limits = sb_limits(dtype);
        const double tiniest = limits.smallest * (2 * limits.roundoff);
        const double pairs[][2] = {{1 + limits.roundoff, 1},
                                   {1 + 2 * limits.roundoff, 1 + 2 * limits.roundoff},
                                   {tiniest, tiniest},
                                   {tiniest / 2, 0},
                                   {limits.largest, limits.largest},
                                   {limits.largest * (1 + 2 * limits.roundoff), INFINITY}};
        void *element = malloc((size_t)sb_dtype_size(dtype));
        const size_t count = sizeof pairs / sizeof *pairs - (dtype == SB_E4M3); /* no infinity */
        for (size_t p = 0; p < count; p++) {
            sb_store(element, dtype, 0, pairs[p][0]);
            cr_expect_eq(sb_load(element, dtype, 0), pairs[p][1], "dtype %zu, pair %zu", i, p);
        }
        free(element);
    }
    const sb_dtype unknown = (sb_dtype)(sizeof dtypes / sizeof *dtypes);
    cr_expect(sb_dtype_size(unknown) == 0 && !sb_dtype_is_float(unknown));
    cr_expect(isnan(sb_load(dtypes, unknown, 0)));
}

/* PyTorch checks the rest, in tests/torch, but it rounds from f32 and its versions differ on
 * overflow. */
Test(number, an_8_bit_float_rounds_once_and_overflows_past_the_midpoint) {
    for (int code = 0; code < 0x7B; code++) {
        const double e4m3 = (sb_e4m3_value(code) + (double)sb_e4m3_value(code + 1)) / 2;
        const double e5m2 = (sb_e5m2_value(code) + (double)sb_e5m2_value(code + 1)) / 2;
        cr_assert(sb_e4m3_bits(nextafter(e4m3, 0)) == code &&
                  sb_e4m3_bits(nextafter(e4m3, INFINITY)) == code + 1);
        cr_assert(sb_e5m2_bits(nextafter(e5m2, 0)) == code &&
                  sb_e5m2_bits(nextafter(e5m2, INFINITY)) == code + 1);
    }
    cr_expect(sb_e4m3_bits(464) == 0x7E && sb_e4m3_bits(nextafter(464, 500)) == 0x7F);
    cr_expect(sb_e4m3_bits(-INFINITY) == 0xFF && sb_e4m3_bits(NAN) == 0x7F);
    cr_expect(sb_e5m2_bits(nextafter(61440, 0)) == 0x7B && sb_e5m2_bits(61440) == 0x7C);
    cr_expect(sb_e5m2_bits(-DBL_MAX) == 0xFC && sb_e5m2_bits(NAN) == 0x7F);
}
