/* CUDA's bf16 type, for the emulator. */
#ifndef SB_TESTS_CUDA_BF16_H
#define SB_TESTS_CUDA_BF16_H

#include <samebits/number.h>

struct __nv_bfloat16 {
    uint16_t bits;
};

#define __bfloat162float(stored) sb_bf16_value((stored).bits)
#define __float2bfloat16_rn(value) (__nv_bfloat16{sb_bf16_bits((float)(value))})

#endif
