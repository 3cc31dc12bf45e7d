/* A short, seeded run of each fuzz target, which needs no libFuzzer. */
#include "tests/fuzz/fuzz.h"

#include <criterion/criterion.h>
#include <glob.h>
#include <samebits/philox.h>
#include <stdlib.h>

TestSuite(fuzz, .timeout = 120);

static const char *const pieces[] = {
    "0",       "1",    "7",    "-",  ".5",  "e308", "9223372036854775807",
    "\"nan\"", "null", "[",    "]",  "{",   "}",    "[]",
    "{}",      ",",    "\"",   "\\", "\\u", "/*",   "\n",
    ".",       "\xFF", "True", ">",  "(",   ")",    ""};

/* Replaces a short stretch. Every other time that is the next digit, which keeps the syntax whole
 * and so reaches the code behind the parser. */
static sb_text changed(const sb_text *text, sb_philox_block random) {
    size_t at = random.word[0] % (text->length - 3);
    size_t resume = at + random.word[1] % 3;
    size_t piece = random.word[2] % SB_COUNT(pieces);
    if (random.word[3] % 2 == 0) {
        at += strcspn(text->chars + at, "0123456789");
        resume = at + (at < text->length);
        piece %= 7;
    }
    sb_text result = {0};
    sb_text_append(&result, text->chars, at);
    sb_text_add(&result, "%s", pieces[piece]);
    sb_text_append(&result, text->chars + resume, text->length - resume);
    return result;
}

/* Every sample is accepted; of its changed copies, some are and some are not. */
static void mutate(const char *name, int rounds) {
    fuzz_target *target = fuzz_find(name);
    char *pattern = sb_format("%s/%s/*", SB_SEEDS, name);
    glob_t samples;
    cr_assert_eq(glob(pattern, 0, NULL, &samples), 0, "%s", pattern);
    int accepted = 0;
    int refused = 0;
    for (size_t s = 0; s < samples.gl_pathc; s++) {
        sb_text sample = fuzz_read(samples.gl_pathv[s]);
        cr_assert(fuzz_run(target, sample.chars, sample.length), "%s", samples.gl_pathv[s]);
        for (uint64_t round = 0; round < rounds / samples.gl_pathc; round++) {
            sb_text once = changed(&sample, sb_philox(1, 0, round));
            sb_text twice = changed(&once, sb_philox(1, 1, round));
            const sb_text *text = round % 2 == 0 ? &once : &twice;
            ++*(fuzz_run(target, text->chars, text->length) ? &accepted : &refused);
            sb_text_free(&once);
            sb_text_free(&twice);
        }
        sb_text_free(&sample);
    }
    cr_expect(accepted > 10 && refused > 10, "%d accepted, %d refused", accepted, refused);
    globfree(&samples);
    free(pattern);
}

Test(fuzz, cases) {
    mutate("cases", 3000);
}

Test(fuzz, npy) {
    mutate("npy", 1000);
}

Test(fuzz, log) {
    mutate("log", 1000);
}

Test(fuzz, rules) {
    mutate("rules", 1000);
}

Test(fuzz, report) {
    mutate("report", 160);
}

Test(fuzz, journal) {
    mutate("journal", 200);
}
