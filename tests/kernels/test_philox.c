/* <samebits/philox.h> is cuRAND's generator. */
#include <criterion/criterion.h>
#include <samebits/philox.h>

Test(philox, gives_curands_known_words) {
    const uint32_t first[] = {0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8};
    const uint32_t later[] = {0xCD7AEB5C, 0xA1BD1919, 0x644AF2C9, 0x0AAB6850};
    for (int i = 0; i < 4; i++) {
        cr_assert_eq(sb_philox_word(0, i), first[i]);
        cr_assert_eq(sb_philox(0x0123456789ABCDEF, 5, (6 + i) / 4).word[(6 + i) % 4], later[i]);
    }
}

Test(philox, keeps_even_the_highest_word_at_p_0_and_none_at_p_1) {
    /* curand_uniform turns this word into 1.0. */
    cr_assert_geq(sb_philox_word(4696, 376), 0xFFFFFF80);
    cr_assert_gt(sb_keep_threshold(0), UINT32_MAX);
    cr_assert_eq(sb_keep_threshold(1), 0);
    cr_assert_eq(sb_keep_threshold(0.25), 0xC0000000);
}

#ifdef SB_HAVE_CURAND
/* From curand_words.cu: the backend's own sb_draw_words and then sb_draw_word, on the host. */
void sb_curand_words(uint64_t seed, uint64_t position, uint32_t words[5]);
#endif

Test(philox, matches_curands_header) {
#ifdef SB_HAVE_CURAND
    const uint64_t edges[] = {0, 1ULL << 32, 1ULL << 34, 1ULL << 63};
    for (int i = 0; i < 4096; i++) {
        const uint64_t seed = 0x9E3779B97F4A7C15 * (uint64_t)(i / 2);
        const uint64_t position = i % 2 ? seed >> i / 2 % 64 : edges[i / 2 % 4] - 8 + i / 8 % 16;
        uint32_t words[5];
        sb_curand_words(seed, position, words);
        /* Past word 2^64 - 1 cuRAND carries on, where a position wraps. No op draws that far. */
        for (uint64_t w = 0; w < 4 && position + w >= position; w++) {
            cr_assert_eq(words[w], sb_philox_word(seed, position + w));
        }
        cr_assert_eq(words[4], words[0]);
    }
#else
    cr_skip_test("the CUDA toolkit is not installed");
#endif
}
