/* The table of dtypes, and reading and writing their elements, on the host or in device code.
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

typedef enum { SB_NOT_A_DTYPE, SB_KIND_FLOAT, SB_KIND_SIGNED, SB_KIND_UNSIGNED } sb_dtype_kind;

/* Every fact about a dtype, in one row for each enumerator of sb_dtype:
 *
 *     kind, bytes
 *     digits       a float's significant bits, counting the leading one
 *     least        the exponent of its smallest normal number
 *     largest      its largest finite number
 *     npy          the code in a .npy file; V means raw bytes, for a dtype that NumPy lacks
 *     dlpack       the type code in DLPack
 *     names        ours, then those that other libraries use
 *
 * A new dtype needs a row here and a case in sb_load and sb_store. -Wswitch finds any other place
 * that must know of it. */
// clang-format off
#define SB_DTYPE_TABLE(ROW)                                                                        \
    ROW(SB_F32,  SB_KIND_FLOAT,    4, 24, -126,  3.4028234663852886e38,  "<f4", 2,                 \
        ("f32", "float32", "fp32", "float", "single"))                                             \
    ROW(SB_F64,  SB_KIND_FLOAT,    8, 53, -1022, 1.7976931348623157e308, "<f8", 2,                 \
        ("f64", "float64", "fp64", "double"))                                                      \
    ROW(SB_F16,  SB_KIND_FLOAT,    2, 11, -14,   65504,                  "<f2", 2,                 \
        ("f16", "float16", "fp16", "half"))                                                        \
    ROW(SB_BF16, SB_KIND_FLOAT,    2, 8,  -126,  3.3895313892515355e38,  "<V2", 4,                 \
        ("bf16", "bfloat16"))                                                                      \
    ROW(SB_I64,  SB_KIND_SIGNED,   8, 0,  0,     0,                      "<i8", 0,                 \
        ("i64", "int64"))                                                                          \
    ROW(SB_U8,   SB_KIND_UNSIGNED, 1, 0,  0,     0,                      "|u1", 1,                 \
        ("u8", "uint8"))                                                                           \
    ROW(SB_E4M3, SB_KIND_FLOAT,    1, 4,  -6,    448,                    "|V1", 10,                \
        ("e4m3", "float8_e4m3fn", "e4m3fn", "fp8_e4m3", "f8e4m3fn"))                               \
    ROW(SB_E5M2, SB_KIND_FLOAT,    1, 3,  -14,   57344,                  "|V1", 12,                \
        ("e5m2", "float8_e5m2", "fp8_e5m2", "f8e5m2"))                                             \
    ROW(SB_I8,   SB_KIND_SIGNED,   1, 0,  0,     0,                      "|i1", 0,                 \
        ("i8", "int8"))                                                                            \
    ROW(SB_I32,  SB_KIND_SIGNED,   4, 0,  0,     0,                      "<i4", 0,                 \
        ("i32", "int32"))
// clang-format on

/* 0 for a value that is not a dtype. */
SB_INLINE int sb_dtype_size(sb_dtype dtype) {
#define SB_ROW(id, kind, bytes, digits, least, largest, npy, dlpack, names)                        \
    case id:                                                                                       \
        return bytes;
    switch (dtype) { SB_DTYPE_TABLE(SB_ROW) } // NOLINT(bugprone-branch-clone)
#undef SB_ROW
    return 0;
}

SB_INLINE sb_dtype_kind sb_dtype_kind_of(sb_dtype dtype) {
#define SB_ROW(id, kind, bytes, digits, least, largest, npy, dlpack, names)                        \
    case id:                                                                                       \
        return kind;
    switch (dtype) { SB_DTYPE_TABLE(SB_ROW) } // NOLINT(bugprone-branch-clone)
#undef SB_ROW
    return SB_NOT_A_DTYPE;
}

SB_INLINE int sb_dtype_is_float(sb_dtype dtype) {
    return sb_dtype_kind_of(dtype) == SB_KIND_FLOAT;
}

/* Whether it is an 8-bit float. These hold values, and no arithmetic is done in them. */
SB_INLINE int sb_dtype_is_fp8(sb_dtype dtype) {
    return sb_dtype_is_float(dtype) && sb_dtype_size(dtype) == 1;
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

typedef struct {
    double roundoff; /* the largest relative error of one rounding */
    double smallest; /* normal number */
    double largest;
} sb_format_limits;

SB_INLINE sb_format_limits sb_limits_from(int digits, int least, double largest) {
    const sb_format_limits limits = {sb_f64_from_bits((uint64_t)(1023 - digits) << 52),
                                     sb_f64_from_bits((uint64_t)(1023 + least) << 52), largest};
    return limits;
}

/* A float's precision and range. Integers are read as doubles, and so have the limits of f64. */
SB_INLINE sb_format_limits sb_limits(sb_dtype dtype) {
    const sb_dtype_kind own = sb_dtype_kind_of(dtype);
    const sb_dtype held = own == SB_KIND_SIGNED || own == SB_KIND_UNSIGNED ? SB_F64 : dtype;
#define SB_ROW(id, kind, bytes, digits, least, largest, npy, dlpack, names)                        \
    case id:                                                                                       \
        return sb_limits_from(digits, least, largest);
    switch (held) { SB_DTYPE_TABLE(SB_ROW) } // NOLINT(bugprone-branch-clone)
#undef SB_ROW
    return sb_limits_from(0, 0, 0);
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

SB_INLINE float sb_e5m2_value(uint8_t bits) {
    return sb_f16_value((uint16_t)(bits << 8));
}

SB_INLINE float sb_e4m3_value(uint8_t bits) {
    const int sign = (bits & 0x80) << 8;
    const int rest = bits & 0x7F;
    /* These fields, put in an f16, have a bias that is 8 too large. */
    return 256 * sb_f16_value((uint16_t)(sign | (rest == 0x7F ? 0x7E00 : rest << 7)));
}

/* Rounds to a format of `width` bits, of which `fraction` are stored digits. A magnitude that is
 * too large gets the code `overflow`. Every NaN gets all bits but the sign. */
SB_INLINE uint16_t sb_round_to_bits(double value, int width, int fraction, uint64_t overflow) {
    const int bias = (1 << (width - 2 - fraction)) - 1;
    uint64_t sign = sb_f64_bits(value) >> 63 << (width - 1);
    uint64_t rest = sb_f64_bits(value) & 0x7FFFFFFFFFFFFFFFULL;
    if (rest > 0x7FF0000000000000ULL) {
        return (uint16_t)((1 << (width - 1)) - 1);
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
    return (uint16_t)(sign | (digits < overflow ? digits : overflow));
}

/* Rounds to a 16-bit format with `fraction` stored bits: 10 for f16, 7 for bf16. */
SB_INLINE uint16_t sb_round_to_16(double value, int fraction) {
    return sb_round_to_bits(value, 16, fraction, 0x7FFFULL >> fraction << fraction);
}

/* It has no infinity, so a magnitude above 464 becomes NaN. To saturate, clamp to 448 first. */
SB_INLINE uint8_t sb_e4m3_bits(double value) {
    return (uint8_t)sb_round_to_bits(value, 8, 3, 0x7F);
}

SB_INLINE uint8_t sb_e5m2_bits(double value) {
    return (uint8_t)sb_round_to_bits(value, 8, 2, 0x7C);
}

SB_INLINE uint16_t sb_f16_bits(double value) {
    return sb_round_to_16(value, 10);
}

SB_INLINE uint16_t sb_bf16_bits(double value) {
    return sb_round_to_16(value, 7);
}

/* The element `offset` elements from `data`. Exact, but for an i64 beyond 2^53. A value that is
 * not a dtype gives NaN. */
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
    case SB_U8:
        return ((const uint8_t *)data)[offset];
    case SB_E4M3:
        return sb_e4m3_value(((const uint8_t *)data)[offset]);
    case SB_E5M2:
        return sb_e5m2_value(((const uint8_t *)data)[offset]);
    case SB_I8:
        return ((const int8_t *)data)[offset];
    case SB_I32:
        return ((const int32_t *)data)[offset];
    }
    return sb_f64_from_bits(0x7FF8000000000000ULL);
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
    case SB_U8:
        ((uint8_t *)data)[offset] = (uint8_t)value;
        break;
    case SB_E4M3:
        ((uint8_t *)data)[offset] = sb_e4m3_bits(value);
        break;
    case SB_E5M2:
        ((uint8_t *)data)[offset] = sb_e5m2_bits(value);
        break;
    case SB_I8:
        ((int8_t *)data)[offset] = (int8_t)value;
        break;
    case SB_I32:
        ((int32_t *)data)[offset] = (int32_t)value;
        break;
    }
}

#endif
