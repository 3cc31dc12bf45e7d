/* Case files and .npy files. What is accepted must read back the same. */
#include "harness/case/inputs.h"
#include "harness/case/npy.h"
#include "harness/case/suite.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

static void check_entry(const sb_entry *entry) {
    sb_case c;
    sb_message why;
    insist(sb_case_from_json(&c, entry->json, &why) && sb_case_resolve(&c, &why), entry->json);
    char *json = sb_case_to_json(&c);
    insist(strcmp(json, entry->json) == 0, entry->json);
    insist(strcmp(sb_case_digest(&c).hex, entry->digest.hex) == 0, entry->json);
    for (int t = 0; t < c.spec.tensor_count; t++) {
        const sb_tensor *tensor = &c.spec.tensors[t];
        if (tensor->role == SB_INPUT && sb_element_count(tensor) + sb_tensor_span(tensor) < 4096) {
            sb_array array;
            insist(sb_generate_input(&c, t, &array), entry->json);
            sb_array_free(&array);
        }
    }
    free(json);
    sb_case_free(&c);
}

bool fuzz_cases(const char *path) {
    sb_suite suite = {0};
    bool accepted = sb_suite_load(&suite, &path, 1);
    insist(accepted == (suite.errors.length == 0), "a refusal has a message");
    for (size_t i = 0; i < suite.count && i < 8; i++) {
        check_entry(&suite.entries[i]);
    }
    sb_suite_free(&suite);
    return accepted;
}

bool fuzz_npy(const char *path) {
    const sb_tensor like = {.name = "x", .rank = 2, .shape = {2, 3}};
    bool accepted = false;
    for (sb_dtype dtype = SB_F32; (int)dtype < SB_DTYPE_COUNT; dtype++) {
        sb_array array;
        sb_message why;
        bool ok = sb_npy_read(path, &like, dtype, &array, &why);
        insist(ok ? array.count == 6 : array.data == NULL, "a .npy file");
        accepted |= ok;
        sb_array_free(&array);
    }
    return accepted;
}
