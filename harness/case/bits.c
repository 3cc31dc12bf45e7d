#include "harness/case/bits.h"

#include "harness/case/draw.h"

#ifdef __x86_64__
#include <immintrin.h>

/* These are sb_philox on several sets of blocks, so that one set's multiplies hide the latency of
 * another's. A set is four vectors, with each word in the low half of a 64-bit lane. The blocks are
 * dealt to the lanes in the order that the final unpacking undoes. */
enum { AVX2_SETS = 2, AVX2_BLOCKS = 4 * AVX2_SETS };
enum { AVX512_SETS = 4, AVX512_BLOCKS = 8 * AVX512_SETS };

__attribute__((target("avx2"))) static void draw_avx2(uint64_t seed, uint64_t stream, int64_t block,
                                                      uint64_t *bits) {
    __m256i c[AVX2_SETS][4];
#pragma GCC unroll 4
    for (int s = 0; s < AVX2_SETS; s++, block += 4) {
        c[s][0] = _mm256_set1_epi64x(block) + _mm256_setr_epi64x(0, 2, 1, 3);
        c[s][1] = _mm256_srli_epi64(c[s][0], 32);
        c[s][2] = _mm256_set1_epi64x((int64_t)stream);
        c[s][3] = _mm256_srli_epi64(c[s][2], 32);
    }
    __m256i key_low = _mm256_set1_epi64x((uint32_t)seed);
    __m256i key_high = _mm256_set1_epi64x((uint32_t)(seed >> 32));
#pragma GCC unroll 10
    for (int round = 0; round < 10; round++) {
#pragma GCC unroll 4
        for (int s = 0; s < AVX2_SETS; s++) {
            __m256i first = _mm256_mul_epu32(c[s][0], _mm256_set1_epi64x(0xD2511F53));
            __m256i second = _mm256_mul_epu32(c[s][2], _mm256_set1_epi64x(0xCD9E8D57));
            c[s][0] = _mm256_srli_epi64(second, 32) ^ c[s][1] ^ key_low;
            c[s][1] = second;
            c[s][2] = _mm256_srli_epi64(first, 32) ^ c[s][3] ^ key_high;
            c[s][3] = first;
        }
        key_low += _mm256_set1_epi64x(0x9E3779B9);
        key_high += _mm256_set1_epi64x(0xBB67AE85);
    }
#pragma GCC unroll 4
    for (int s = 0; s < AVX2_SETS; s++, bits += 8) {
        __m256i even = _mm256_blend_epi32(c[s][0], _mm256_slli_epi64(c[s][1], 32), 0xAA);
        __m256i odd = _mm256_blend_epi32(c[s][2], _mm256_slli_epi64(c[s][3], 32), 0xAA);
        _mm256_storeu_si256((__m256i *)bits, _mm256_unpacklo_epi64(even, odd));
        _mm256_storeu_si256((__m256i *)bits + 1, _mm256_unpackhi_epi64(even, odd));
    }
}

__attribute__((target("avx512f"))) static void draw_avx512(uint64_t seed, uint64_t stream,
                                                           int64_t block, uint64_t *bits) {
    enum { XOR_OF_THREE = 0x96 };
    __m512i c[AVX512_SETS][4];
#pragma GCC unroll 4
    for (int s = 0; s < AVX512_SETS; s++, block += 8) {
        c[s][0] = _mm512_set1_epi64(block) + _mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7);
        c[s][1] = _mm512_srli_epi64(c[s][0], 32);
        c[s][2] = _mm512_set1_epi64((int64_t)stream);
        c[s][3] = _mm512_srli_epi64(c[s][2], 32);
    }
    __m512i key_low = _mm512_set1_epi64((uint32_t)seed);
    __m512i key_high = _mm512_set1_epi64((uint32_t)(seed >> 32));
#pragma GCC unroll 10
    for (int round = 0; round < 10; round++) {
#pragma GCC unroll 4
        for (int s = 0; s < AVX512_SETS; s++) {
            __m512i first = _mm512_mul_epu32(c[s][0], _mm512_set1_epi64(0xD2511F53));
            __m512i second = _mm512_mul_epu32(c[s][2], _mm512_set1_epi64(0xCD9E8D57));
            c[s][0] = _mm512_ternarylogic_epi64(_mm512_srli_epi64(second, 32), c[s][1], key_low,
                                                XOR_OF_THREE);
            c[s][1] = second;
            c[s][2] = _mm512_ternarylogic_epi64(_mm512_srli_epi64(first, 32), c[s][3], key_high,
                                                XOR_OF_THREE);
            c[s][3] = first;
        }
        key_low += _mm512_set1_epi64(0x9E3779B9);
        key_high += _mm512_set1_epi64(0xBB67AE85);
    }
#pragma GCC unroll 4
    for (int s = 0; s < AVX512_SETS; s++, bits += 16) {
        __m512i even = _mm512_mask_blend_epi32(0xAAAA, c[s][0], _mm512_slli_epi64(c[s][1], 32));
        __m512i odd = _mm512_mask_blend_epi32(0xAAAA, c[s][2], _mm512_slli_epi64(c[s][3], 32));
        _mm512_storeu_si512(bits, _mm512_unpacklo_epi64(even, odd));
        _mm512_storeu_si512(bits + 8, _mm512_unpackhi_epi64(even, odd));
    }
}
#endif

void sb_draw_blocks(uint64_t seed, uint64_t stream, int64_t first, int64_t count, uint64_t *bits) {
    int64_t i = 0;
#ifdef __x86_64__
    for (; i + AVX512_BLOCKS <= count && __builtin_cpu_supports("avx512f"); i += AVX512_BLOCKS) {
        draw_avx512(seed, stream, first + i, bits + 2 * i);
    }
    for (; i + AVX2_BLOCKS <= count && __builtin_cpu_supports("avx2"); i += AVX2_BLOCKS) {
        draw_avx2(seed, stream, first + i, bits + 2 * i);
    }
#endif
    for (; i < count; i++) {
        sb_philox_block block = sb_philox(seed, stream, (uint64_t)(first + i));
        bits[2 * i] = sb_draw_bits(block, 0);
        bits[2 * i + 1] = sb_draw_bits(block, 1);
    }
}
