/* The accumulator type of a C file that is compiled once for each width: with SB_REAL_BITS 32 it
 * serves f32, f16 and bf16 cases, and with 64 it serves f64 cases. */
#ifndef SAMEBITS_COMMON_REAL_H
#define SAMEBITS_COMMON_REAL_H

#include "kernels/common/arithmetic.h"

/* SB_REAL_NAME(name) is name_f32 or name_f64. */
#if SB_REAL_BITS == 32
typedef float sb_real;
#define SB_REAL_NAME(name) name##_f32
#define sb_fma fmaf
#define sb_sqrt sqrtf
#elif SB_REAL_BITS == 64
typedef double sb_real;
#define SB_REAL_NAME(name) name##_f64
#define sb_fma fma
#define sb_sqrt sqrt
#else
#error "define SB_REAL_BITS as 32 or 64"
#endif

#define sb_canonical SB_REAL_NAME(sb_canonical)
#define sb_max SB_REAL_NAME(sb_max)
#define sb_min SB_REAL_NAME(sb_min)
#define sb_exp SB_REAL_NAME(sb_exp)
#define sb_exp_nonpositive SB_REAL_NAME(sb_exp_nonpositive)
#define sb_log SB_REAL_NAME(sb_log)

/* Reads an element of a float dtype that this width serves. Exact. The switch names every dtype so
 * that the compiler warns of a new one. */
static inline sb_real sb_load_real(const void *data, sb_dtype dtype, int64_t offset) {
    switch (dtype) {
    case SB_F16:
        return sb_f16_value(((const uint16_t *)data)[offset]);
    case SB_BF16:
        return sb_bf16_value(((const uint16_t *)data)[offset]);
    case SB_F32:
    case SB_F64:
    case SB_I64:
    case SB_U8:
    case SB_E4M3:
    case SB_E5M2:
    case SB_I8:
    case SB_I32:
        break;
    }
    return ((const sb_real *)data)[offset];
}

/* Writes one, rounding once, and any NaN as the canonical one. */
static inline void sb_store_real(void *data, sb_dtype dtype, int64_t offset, sb_real value) {
    if (dtype == SB_F16 || dtype == SB_BF16) {
        sb_store(data, dtype, offset, value);
    } else {
        ((sb_real *)data)[offset] = sb_canonical(value);
    }
}

#endif
