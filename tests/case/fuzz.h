#ifndef SB_TESTS_CASE_FUZZ_H
#define SB_TESTS_CASE_FUZZ_H

#include <stddef.h>
#include <stdint.h>

/* libFuzzer's entry point. It reads the bytes as a .npy file if they start like one, and otherwise
 * as a case file, and aborts if what it accepted does not read back the same. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);

/* How many inputs so far were accepted. */
extern size_t fuzz_accepted;

#endif
