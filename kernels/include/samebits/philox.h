/* Philox4x32-10 as cuRAND lays it out, and the dropout rule built on it. */
#ifndef SAMEBITS_PHILOX_H
#define SAMEBITS_PHILOX_H

#include <samebits/number.h>

typedef struct {
    uint32_t word[4];
} sb_philox_block;

/* Words 4 * block to 4 * block + 3 of what curand_init(seed, subsequence, 0) would draw. */
SB_INLINE sb_philox_block sb_philox(uint64_t seed, uint64_t subsequence, uint64_t block) {
    sb_philox_block c = {{(uint32_t)block, (uint32_t)(block >> 32), (uint32_t)subsequence,
                          (uint32_t)(subsequence >> 32)}};
    uint32_t key_low = (uint32_t)seed;
    uint32_t key_high = (uint32_t)(seed >> 32);
#if defined(__GNUC__) && !defined(__CUDACC__)
#pragma GCC unroll 10
#endif
    for (int round = 0; round < 10; round++) {
        uint64_t first = 0xD2511F53ULL * c.word[0];
        uint64_t second = 0xCD9E8D57ULL * c.word[2];
        c.word[0] = (uint32_t)(second >> 32) ^ c.word[1] ^ key_low;
        c.word[1] = (uint32_t)second;
        c.word[2] = (uint32_t)(first >> 32) ^ c.word[3] ^ key_high;
        c.word[3] = (uint32_t)first;
        key_low += 0x9E3779B9U;
        key_high += 0xBB67AE85U;
    }
    return c;
}

/* Word `position` of subsequence 0. */
SB_INLINE uint32_t sb_philox_word(uint64_t seed, uint64_t position) {
    return sb_philox(seed, 0, position / 4).word[position % 4];
}

/* Dropout keeps the element with logical index i if word `offset + i` is below this threshold.
 * Comparing integers makes both ends exact: p = 0 gives 2^32, and p = 1 gives 0. */
SB_INLINE uint64_t sb_keep_threshold(double p) {
    return (uint64_t)((1.0 - p) * 4294967296.0);
}

#endif
