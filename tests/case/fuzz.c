#include "tests/case/fuzz.h"

#include "harness/case/inputs.h"
#include "harness/case/npy.h"
#include "harness/case/suite.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

size_t fuzz_accepted;

static void insist(bool holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "failed on: %s\n", what);
        abort();
    }
}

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

static void read_cases(const char *path) {
    sb_suite suite = {0};
    fuzz_accepted += sb_suite_load(&suite, &path, 1);
    for (size_t i = 0; i < suite.count && i < 8; i++) {
        check_entry(&suite.entries[i]);
    }
    sb_suite_free(&suite);
}

static void read_array(const char *path) {
    const sb_tensor like = {.name = "x", .rank = 2, .shape = {2, 3}};
    for (sb_dtype dtype = SB_F32; dtype <= SB_U8; dtype++) {
        sb_array array;
        sb_message why;
        bool ok = sb_npy_read(path, &like, dtype, &array, &why);
        insist(ok ? array.count == 6 : array.data == NULL, "a .npy file");
        fuzz_accepted += ok && dtype == SB_F64;
        sb_array_free(&array);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    int file = memfd_create("input", 0);
    insist(file >= 0 && write(file, bytes, count) == (ssize_t)count, "writing the input");
    char *path = sb_format("/proc/self/fd/%d", file);
    if (count > 0 && bytes[0] == 0x93) {
        read_array(path);
    } else {
        read_cases(path);
    }
    free(path);
    close(file);
    return 0;
}
