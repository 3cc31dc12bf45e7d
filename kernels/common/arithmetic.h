/* Functions that give the same bits on every processor.
 *
 * They use only operations that IEEE 754 rounds correctly, and must be compiled without
 * contraction. The text is C11 and CUDA alike, and keeps to what OpenCL C also has: no tables, no
 * pointers, and nothing from outside but fma and the bit casts of number.h. */
#ifndef SAMEBITS_COMMON_ARITHMETIC_H
#define SAMEBITS_COMMON_ARITHMETIC_H

#include <math.h>
#include <samebits/number.h>

/* Processors disagree on which NaN an operation gives, so every float passes through one of these
 * on its way to an output. The canonical NaN has every bit set but the sign, which is also what
 * sb_f16_bits(), sb_bf16_bits() and a GPU's conversions to 16 bits give. */
SB_INLINE float sb_canonical_f32(float x) {
    return sb_f32_from_bits(x != x ? 0x7FFFFFFFU : sb_f32_bits(x));
}

SB_INLINE double sb_canonical_f64(double x) {
    return sb_f64_from_bits(x != x ? 0x7FFFFFFFFFFFFFFFULL : sb_f64_bits(x));
}

/* Maximum and minimum that do not depend on the order of their operands: a NaN propagates, and +0
 * is above -0. GPUs from sm_80 on have exactly this as an f32 instruction. */
SB_INLINE float sb_max_f32(float a, float b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
#else
    if (a == b) {
        return sb_f32_from_bits(sb_f32_bits(a) & sb_f32_bits(b));
    }
    return a > b || a != a ? a : b;
#endif
}

SB_INLINE double sb_max_f64(double a, double b) {
    if (a == b) {
        return sb_f64_from_bits(sb_f64_bits(a) & sb_f64_bits(b));
    }
    return a > b || a != a ? a : b;
}

SB_INLINE float sb_min_f32(float a, float b) {
    return -sb_max_f32(-a, -b);
}

SB_INLINE double sb_min_f64(double a, double b) {
    return -sb_max_f64(-a, -b);
}

/* ln 2 rounded, and the rest of it. */
#define SB_LN2_HIGH_F32 0x1.62e43p-1F
#define SB_LN2_LOW_F32 (-0x1.05c61p-29F)
#define SB_LN2_HIGH_F64 0x1.62e42fefa39efp-1
#define SB_LN2_LOW_F64 0x1.abc9e3b39803fp-56

/* exp(x) * 2^shift, which must be a normal number. With x = n ln 2 + r, it is a
 * minimax polynomial in r times 2^(n + shift). */
SB_INLINE float sb_shifted_exp_f32(float x, int shift) {
    /* Adding 1.5 * 2^23 rounds to an integer, and leaves the biased exponent in the low bits. */
    const float rounder = 0x1.8p23F + (float)(127 + shift);
    float rounded = fmaf(x, 0x1.715476p0F, rounder);
    float n = rounded - rounder;
    float r = fmaf(n, -SB_LN2_LOW_F32, fmaf(n, -SB_LN2_HIGH_F32, x));
    float p = fmaf(0x1.6a23f4p-10F, r, 0x1.123a0cp-7F);
    p = fmaf(p, r, 0x1.5558f2p-5F);
    p = fmaf(p, r, 0x1.555492p-3F);
    p = fmaf(p, r, 0x1.fffffcp-2F);
    p = fmaf(p, r, 1.0F);
    p = fmaf(p, r, 1.0F);
    return p * sb_f32_from_bits(sb_f32_bits(rounded) << 23);
}

/* The same in f64, with the Taylor series. */
SB_INLINE double sb_shifted_exp_f64(double x, int shift) {
    const double rounder = 0x1.8p52 + (double)(1023 + shift);
    double rounded = fma(x, 0x1.71547652b82fep0, rounder);
    double n = rounded - rounder;
    double r = fma(n, -SB_LN2_LOW_F64, fma(n, -SB_LN2_HIGH_F64, x));
    double p = fma(1.0 / 6227020800.0, r, 1.0 / 479001600.0);
    p = fma(p, r, 1.0 / 39916800.0);
    p = fma(p, r, 1.0 / 3628800.0);
    p = fma(p, r, 1.0 / 362880.0);
    p = fma(p, r, 1.0 / 40320.0);
    p = fma(p, r, 1.0 / 5040.0);
    p = fma(p, r, 1.0 / 720.0);
    p = fma(p, r, 1.0 / 120.0);
    p = fma(p, r, 1.0 / 24.0);
    p = fma(p, r, 1.0 / 6.0);
    p = fma(p, r, 0.5);
    p = fma(p, r, 1.0);
    p = fma(p, r, 1.0);
    return p * sb_f64_from_bits(sb_f64_bits(rounded) << 52);
}

/* sb_exp for x <= 0 or NaN, which is all that a softmax needs, in 14 instructions. Only the last
 * product can underflow, so a subnormal result is rounded once. */
SB_INLINE float sb_exp_nonpositive_f32(float x) {
    return sb_shifted_exp_f32(sb_max_f32(x, -105.0F), 64) * 0x1p-64F;
}

SB_INLINE double sb_exp_nonpositive_f64(double x) {
    return sb_shifted_exp_f64(x < -746.0 ? -746.0 : x, 64) * 0x1p-64;
}

/* Error under 1 ulp. exp(0) is exactly 1. */
SB_INLINE float sb_exp_f32(float x) {
    return x > 0 ? sb_shifted_exp_f32(x < 89.0F ? x : 89.0F, -64) * 0x1p64F
                 : sb_exp_nonpositive_f32(x);
}

SB_INLINE double sb_exp_f64(double x) {
    return x > 0 ? sb_shifted_exp_f64(x < 710.0 ? x : 710.0, -64) * 0x1p64
                 : sb_exp_nonpositive_f64(x);
}

/* Error under 1 ulp. log(1) is exactly +0.
 *
 * With x = 2^n (1 + f) and 1 + f within a factor sqrt 2 of 1, log(1 + f) = 2 atanh(s) for
 * s = f / (2 + f). Since 2 s = f - s f, that is f, which is exact, plus a small correction. */
SB_INLINE float sb_log_f32(float x) {
    if (!(x > 0 && x < INFINITY)) {
        return x == 0 ? -INFINITY : x < 0 ? NAN : x;
    }
    const uint32_t root_half = 0x3F3504F3U;
    int boost = x < 0x1p-126F ? 32 : 0;
    uint32_t bits = sb_f32_bits(boost ? x * 0x1p32F : x) + (0x3F800000U - root_half);
    float n = (float)((int)(bits >> 23) - 127 - boost);
    float f = sb_f32_from_bits((bits & 0x7FFFFFU) + root_half) - 1.0F;
    float s = f / (2.0F + f);
    float z = s * s;
    float series = 0;
    for (int k = 11; k >= 3; k -= 2) {
        series = (series + 2.0F / (float)k) * z;
    }
    float half_square = 0.5F * f * f;
    float correction = fmaf(s, half_square + series, n * SB_LN2_LOW_F32) - half_square;
    /* n ln 2 and f can cancel, so the rounding of their sum is recovered. */
    float head = fmaf(n, SB_LN2_HIGH_F32, f);
    return head + ((fmaf(n, SB_LN2_HIGH_F32, -head) + f) + correction);
}

SB_INLINE double sb_log_f64(double x) {
    if (!(x > 0 && x < INFINITY)) {
        return x == 0 ? -INFINITY : x < 0 ? NAN : x;
    }
    const uint64_t root_half = 0x3FE6A09E667F3BCDULL;
    int boost = x < 0x1p-1022 ? 64 : 0;
    uint64_t bits = sb_f64_bits(boost ? x * 0x1p64 : x) + (0x3FF0000000000000ULL - root_half);
    double n = (double)((int)(bits >> 52) - 1023 - boost);
    double f = sb_f64_from_bits((bits & 0xFFFFFFFFFFFFFULL) + root_half) - 1.0;
    double s = f / (2.0 + f);
    double z = s * s;
    double series = 0;
    for (int k = 23; k >= 3; k -= 2) {
        series = (series + 2.0 / (double)k) * z;
    }
    double half_square = 0.5 * f * f;
    double correction = fma(s, half_square + series, n * SB_LN2_LOW_F64) - half_square;
    double head = fma(n, SB_LN2_HIGH_F64, f);
    return head + ((fma(n, SB_LN2_HIGH_F64, -head) + f) + correction);
}

#ifdef __cplusplus
/* For templates, one name serves both widths. C gets the same names from real.h. */
#define SB_OVERLOAD(real, width)                                                                   \
    SB_INLINE real sb_canonical(real x) {                                                          \
        return sb_canonical_##width(x);                                                            \
    }                                                                                              \
    SB_INLINE real sb_max(real a, real b) {                                                        \
        return sb_max_##width(a, b);                                                               \
    }                                                                                              \
    SB_INLINE real sb_min(real a, real b) {                                                        \
        return sb_min_##width(a, b);                                                               \
    }                                                                                              \
    SB_INLINE real sb_exp(real x) {                                                                \
        return sb_exp_##width(x);                                                                  \
    }                                                                                              \
    SB_INLINE real sb_exp_nonpositive(real x) {                                                    \
        return sb_exp_nonpositive_##width(x);                                                      \
    }                                                                                              \
    SB_INLINE real sb_log(real x) {                                                                \
        return sb_log_##width(x);                                                                  \
    }
SB_OVERLOAD(float, f32)
SB_OVERLOAD(double, f64)
#undef SB_OVERLOAD

SB_INLINE float sb_fma(float a, float b, float c) {
    return fmaf(a, b, c);
}

SB_INLINE double sb_fma(double a, double b, double c) {
    return fma(a, b, c);
}

SB_INLINE float sb_sqrt(float x) {
    return sqrtf(x);
}

SB_INLINE double sb_sqrt(double x) {
    return sqrt(x);
}
#endif

#endif
