/* Reading and writing elements of any sb_dtype, on the host or in CUDA device code.
 *
 * Conversions round once, to nearest even, and keep subnormals. */
#ifndef SAMEBITS_NUMBER_H
#define SAMEBITS_NUMBER_H

#include <samebits/plugin.h>

#ifdef __CUDACC__
#define SB_INLINE static inline __host__ __device__
#else
#define SB_INLINE static inline
#endif

SB_INLINE int sb_dtype_size(sb_dtype dtype) {
    switch (dtype) {
    case SB_F64:
    case SB_I64:
        return 8;
    case SB_F32:
        return 4;
    case SB_F16:
    case SB_BF16:
        return 2;
    default:
        return 1;
    }
}

SB_INLINE int sb_dtype_is_float(sb_dtype dtype) {
    return dtype != SB_I64 && dtype != SB_U8;
}

SB_INLINE float sb_f32_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

SB_INLINE uint32_t sb_f32_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

SB_INLINE double sb_f64_from_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

SB_INLINE uint64_t sb_f64_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

SB_INLINE float sb_bf16_value(uint16_t bits) {
    return sb_f32_from_bits((uint32_t)bits << 16);
}

SB_INLINE float sb_f16_value(uint16_t bits) {
    uint32_t sign = (uint32_t)(bits & 0x8000U) << 16;
    uint32_t rest = bits & 0x7FFFU;
    if (rest >= 0x7C00U) {
        return sb_f32_from_bits(sign | 0x7F800000U | (rest & 0x3FFU) << 13);
    }
    if (rest < 0x400U) {
        return sb_f32_from_bits(sign | sb_f32_bits((float)rest * 5.9604644775390625e-8F));
    }
    return sb_f32_from_bits(sign | ((rest << 13) + (112U << 23)));
}

/* Rounds to a 16-bit format with `fraction` stored bits: 10 for f16, 7 for bf16. Every NaN
 * becomes 0x7FFF. */
SB_INLINE uint16_t sb_round_to_16(double value, int fraction) {
    const int bias = (1 << (14 - fraction)) - 1;
    const uint64_t infinity = (uint64_t)(2 * bias + 1) << fraction;
    uint64_t sign = sb_f64_bits(value) >> 63 << 15;
    uint64_t rest = sb_f64_bits(value) & 0x7FFFFFFFFFFFFFFFULL;
    if (rest > 0x7FF0000000000000ULL) {
        return 0x7FFF;
    }
    int exponent = (int)(rest >> 52) - 1023 + bias;
    int shift = 52 - fraction + (exponent < 1 ? 1 - exponent : 0);
    if (shift > 53) {
        return (uint16_t)sign;
    }
    uint64_t digits = (rest & 0xFFFFFFFFFFFFFULL) | 1ULL << 52;
    digits = (digits + (1ULL << (shift - 1)) - 1 + (digits >> shift & 1)) >> shift;
    /* The leading digit, and any carry out of the rounding, add to the exponent field. */
    digits += (uint64_t)(exponent < 1 ? 0 : exponent - 1) << fraction;
    return (uint16_t)(sign | (digits < infinity ? digits : infinity));
}

SB_INLINE uint16_t sb_f16_bits(double value) {
    return sb_round_to_16(value, 10);
}

SB_INLINE uint16_t sb_bf16_bits(double value) {
    return sb_round_to_16(value, 7);
}

/* The element `offset` elements from `data`. Exact, but for an i64 beyond 2^53. */
SB_INLINE double sb_load(const void *data, sb_dtype dtype, int64_t offset) {
    switch (dtype) {
    case SB_F32:
        return ((const float *)data)[offset];
    case SB_F64:
        return ((const double *)data)[offset];
    case SB_F16:
        return sb_f16_value(((const uint16_t *)data)[offset]);
    case SB_BF16:
        return sb_bf16_value(((const uint16_t *)data)[offset]);
    case SB_I64:
        return (double)((const int64_t *)data)[offset];
    default:
        return ((const uint8_t *)data)[offset];
    }
}

/* Rounds `value` to `dtype` and writes it. For an integer dtype the value must be in range. */
SB_INLINE void sb_store(void *data, sb_dtype dtype, int64_t offset, double value) {
    switch (dtype) {
    case SB_F32:
        ((float *)data)[offset] = (float)value;
        break;
    case SB_F64:
        ((double *)data)[offset] = value;
        break;
    case SB_F16:
        ((uint16_t *)data)[offset] = sb_f16_bits(value);
        break;
    case SB_BF16:
        ((uint16_t *)data)[offset] = sb_bf16_bits(value);
        break;
    case SB_I64:
        ((int64_t *)data)[offset] = (int64_t)value;
        break;
    default:
        ((uint8_t *)data)[offset] = (uint8_t)value;
    }
}

#endif
