/* A short, seeded run of the fuzz target, which needs no libFuzzer. */
#include "tests/case/fuzz.h"
#include "tests/case/support.h"

#include <samebits/philox.h>

TestSuite(fuzz, .timeout = 120);

static const char *const pieces[] = {
    "0",       "1",    "7",    "-",  ".5",  "e308", "9223372036854775807",
    "\"nan\"", "null", "[",    "]",  "{",   "}",    "[]",
    "{}",      ",",    "\"",   "\\", "\\u", "/*",   "\n",
    ".",       "\xFF", "True", ">",  "(",   ")"};

/* Each round replaces one or two short stretches of the sample. */
static void mutate(const char *sample, size_t length) {
    const int rounds = 4000;
    LLVMFuzzerTestOneInput((const uint8_t *)sample, length);
    cr_assert_eq(fuzz_accepted, 1);
    for (int round = 0; round < rounds; round++) {
        sb_text text = {0};
        sb_text_append(&text, sample, length);
        for (int change = 0; change <= round % 2; change++) {
            sb_philox_block random = sb_philox(1, (uint64_t)change, (uint64_t)round);
            size_t at = random.word[0] % (text.length - 3);
            size_t resume = at + random.word[1] % 3;
            sb_text changed = {0};
            sb_text_append(&changed, text.chars, at);
            sb_text_add(&changed, "%s", pieces[random.word[2] % SB_COUNT(pieces)]);
            sb_text_append(&changed, text.chars + resume, text.length - resume);
            sb_text_free(&text);
            text = changed;
        }
        LLVMFuzzerTestOneInput((const uint8_t *)text.chars, text.length);
        sb_text_free(&text);
    }
    cr_expect(fuzz_accepted > 10 && fuzz_accepted < (size_t)rounds, "%zu", fuzz_accepted);
}

Test(fuzz, values_and_results) {
    static const char sample[] =
        "{\"op\":\"cross_entropy\",\"shape\":[2,2],\"inputs\":{\"x\":{\"mean\":1,\"set\":[{\"at\":"
        "[1,0],\"value\":2}]},\"labels\":[1,0]},\"strides\":{\"x\":[1,1],\"y\":[4,2]},\"expected\":"
        "{\"loss\":3},\"observed\":{\"y\":{\"runs\":[[[1,2],[3,4]],[5,6,7,8]]}},\"seed\":5}";
    mutate(sample, sizeof sample - 1);
}

Test(fuzz, sweeps) {
    static const char sample[] = "{\"cases\":[{\"name\":\"s\",\"op\":\"max_pool\",\"shape\":[1,2,5,"
                                 "4],\"sweep\":{\"shape.1\":"
                                 "{\"from\":1,\"to\":2},\"params.kernel,params.pads\":[[3,1],[[2,1]"
                                 ",0]],\"offset.x\":[1]}}]}";
    mutate(sample, sizeof sample - 1);
}

Test(fuzz, npy_files) {
    static const char sample[] = "\x93NUMPY\x01\x00\x3A\x00"
                                 "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }"
                                 "abcdefghijkl";
    mutate(sample, sizeof sample - 1);
}
