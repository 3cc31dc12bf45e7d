/* cuRAND's Philox generator, for the emulator. test_philox.c checks it against the real one. */
#ifndef SB_TESTS_CURAND_KERNEL_H
#define SB_TESTS_CURAND_KERNEL_H

#include <cuda_runtime.h>
#include <samebits/philox.h>

struct curandStatePhilox4_32_10_t {
    uint64_t seed, subsequence, block, word;
};

inline void curand_init(uint64_t seed, uint64_t subsequence, uint64_t offset,
                        curandStatePhilox4_32_10_t *state) {
    *state = {seed, subsequence, offset / 4, offset % 4};
}

inline unsigned curand(curandStatePhilox4_32_10_t *state) {
    const uint64_t word = state->word++;
    return sb_philox(state->seed, state->subsequence, state->block + word / 4).word[word % 4];
}

inline uint4 curand4(curandStatePhilox4_32_10_t *state) {
    return {curand(state), curand(state), curand(state), curand(state)};
}

#endif
