/* The CUDA backend's random words, compiled for the host with cuRAND's real header. */
#include <cuda_runtime.h>

/* cuRAND's functions are device-only unless this is defined. */
#define QUALIFIERS static inline
#include "kernels/cuda/random.cuh"

extern "C" void sb_curand_words(uint64_t seed, uint64_t position, uint32_t words[5]) {
    const uint4 drawn = sb_draw_words(seed, position);
    words[0] = drawn.x;
    words[1] = drawn.y;
    words[2] = drawn.z;
    words[3] = drawn.w;
    words[4] = sb_draw_word(seed, position);
}
