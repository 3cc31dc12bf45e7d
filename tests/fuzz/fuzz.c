#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

sb_text fuzz_read(const char *path) {
    sb_text text = {0};
    FILE *file = fopen(path, "rbe");
    insist(file != NULL, path);
    char block[4096];
    for (size_t count; (count = fread(block, 1, sizeof block, file)) > 0;) {
        sb_text_append(&text, block, count);
    }
    fclose(file);
    return text;
}

FILE *fuzz_sink(void) {
    static FILE *sink;
    sink = sink != NULL ? sink : fopen("/dev/null", "we");
    return sink;
}

fuzz_target *fuzz_find(const char *name) {
    static const struct {
        const char *name;
        fuzz_target *target;
    } targets[] = {
        {"cases", fuzz_cases}, {"npy", fuzz_npy},       {"log", fuzz_log},
        {"rules", fuzz_rules}, {"report", fuzz_report}, {"journal", fuzz_journal},
    };
    for (size_t i = 0; i < SB_COUNT(targets); i++) {
        if (strcmp(name, targets[i].name) == 0) {
            return targets[i].target;
        }
    }
    insist(false, "finding the target");
    return NULL;
}

bool fuzz_run(fuzz_target *target, const void *bytes, size_t count) {
    int file = memfd_create("input", 0);
    insist(file >= 0 && write(file, bytes, count) == (ssize_t)count, "writing the input");
    char *path = sb_format("/proc/self/fd/%d", file);
    bool accepted = target(path);
    free(path);
    close(file);
    return accepted;
}
