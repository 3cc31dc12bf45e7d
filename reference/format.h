/* The dtypes as the host sees them. The facts come from the table in <samebits/number.h>, which
 * also has sb_dtype_size, sb_dtype_is_float and sb_limits. */
#ifndef SB_REFERENCE_FORMAT_H
#define SB_REFERENCE_FORMAT_H

#include <float.h>
#include <samebits/number.h>

typedef struct {
    const char *const *names; /* ours, then PyTorch's, then any others, then NULL */
    const char *npy;
    int dlpack;
} sb_dtype_info;

/* The dtypes are the numbers from 0 to SB_DTYPE_COUNT - 1. */
#define SB_PLUS_ONE(...) +1 // NOLINT(bugprone-macro-parentheses)
enum { SB_DTYPE_COUNT = 0 SB_DTYPE_TABLE(SB_PLUS_ONE) };
#undef SB_PLUS_ONE
extern const sb_dtype_info sb_dtypes[SB_DTYPE_COUNT];

/* "?" for a value that is not a dtype. */
const char *sb_dtype_name(sb_dtype dtype);
/* The dtype whose own name this is, or -1. */
int sb_dtype_named(const char *name);

/* The names of the dtypes that a case may have, which are the floats, then NULL. A name's place in
 * this list need not be its dtype's number. */
extern const char *const sb_dtype_words[];

/* The value, or the dtype's largest with that sign if the value is beyond it. NaN stays NaN. */
static inline double sb_saturated(double value, sb_dtype dtype) {
    const double largest = sb_limits(dtype).largest;
    return value > largest ? largest : value < -largest ? -largest : value;
}

/* The dtype in which a kernel computes on values of this one, if it does not use its accumulator.
 */
static inline sb_dtype sb_computed_in(sb_dtype dtype) {
    return sb_dtype_is_fp8(dtype) ? SB_BF16 : dtype;
}

/* The nearest value of a floating-point dtype. Integer dtypes leave it alone. */
static inline double sb_rounded(double value, sb_dtype dtype) {
    union {
        double f64;
        float f32;
        uint16_t half;
    } element;
    if (!sb_dtype_is_float(dtype)) {
        return value;
    }
    sb_store(&element, dtype, 0, value);
    return sb_load(&element, dtype, 0);
}

#endif
