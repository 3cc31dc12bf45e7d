/* The precision and range of the floating-point dtypes. */
#ifndef SB_REFERENCE_FORMAT_H
#define SB_REFERENCE_FORMAT_H

#include <float.h>
#include <samebits/number.h>

typedef struct {
    double roundoff; /* the largest relative error of one rounding */
    double smallest; /* normal number */
    double largest;
} sb_format_limits;

static inline sb_format_limits sb_limits(sb_dtype dtype) {
    switch (dtype) {
    case SB_F32:
        return (sb_format_limits){0x1p-24, FLT_MIN, FLT_MAX};
    case SB_F16:
        return (sb_format_limits){0x1p-11, 0x1p-14, 65504};
    case SB_BF16:
        return (sb_format_limits){0x1p-8, FLT_MIN, 0x1.fep127};
    default:
        return (sb_format_limits){0x1p-53, DBL_MIN, DBL_MAX};
    }
}

/* The nearest value of a floating-point dtype. Other dtypes leave it alone. */
static inline double sb_rounded(double value, sb_dtype dtype) {
    switch (dtype) {
    case SB_F32:
        return (float)value;
    case SB_F16:
        return sb_f16_value(sb_f16_bits(value));
    case SB_BF16:
        return sb_bf16_value(sb_bf16_bits(value));
    default:
        return value;
    }
}

#endif
