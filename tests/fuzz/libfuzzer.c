/* libFuzzer's entry point. FUZZ_TARGET names the target. */
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    static fuzz_target *target;
    if (target == NULL) {
        const char *name = getenv("FUZZ_TARGET");
        target = fuzz_find(name != NULL ? name : "");
    }
    fuzz_run(target, bytes, count);
    return 0;
}
