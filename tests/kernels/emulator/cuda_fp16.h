/* CUDA's f16 type, for the emulator. */
#ifndef SB_TESTS_CUDA_FP16_H
#define SB_TESTS_CUDA_FP16_H

#include <samebits/number.h>

struct __half {
    uint16_t bits;
};

#define __ushort_as_half(bits) (__half{bits})
#define __half2float(stored) sb_f16_value((stored).bits)
#define __float2half_rn(value) (__half{sb_f16_bits((float)(value))})

#endif
