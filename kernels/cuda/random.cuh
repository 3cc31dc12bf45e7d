/* The words of <samebits/philox.h>, drawn through cuRAND. */
#ifndef SB_CUDA_RANDOM_CUH
#define SB_CUDA_RANDOM_CUH

#include <curand_kernel.h>
#include <stdint.h>

/* Words `position` to `position` + 3 of subsequence 0. That takes one Philox block if `position`
 * is a multiple of 4, and two if not. */
__device__ __forceinline__ uint4 sb_draw_words(uint64_t seed, uint64_t position) {
    curandStatePhilox4_32_10_t state;
    /* Knowing the low bits lets the compiler drop the block that cuRAND computes ahead. */
    if (position % 4 == 0) {
        curand_init(seed, 0, position / 4 * 4, &state);
        return curand4(&state);
    }
    curand_init(seed, 0, position, &state);
    return curand4(&state);
}

__device__ __forceinline__ uint32_t sb_draw_word(uint64_t seed, uint64_t position) {
    curandStatePhilox4_32_10_t state;
    curand_init(seed, 0, position, &state);
    return curand(&state);
}

#endif
