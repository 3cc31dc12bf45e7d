/* Fuzz targets: one for each reader of files that we wrote. `scripts/fuzz` drives them with
 * libFuzzer, and the unit tests with a short seeded run. Each has its samples in seeds/NAME. */
#ifndef SB_TESTS_FUZZ_H
#define SB_TESTS_FUZZ_H

#include "harness/base/base.h"

#include <stdlib.h>

/* Reads the file, uses what it accepted, and says whether it did accept. It aborts if the reader
 * broke its contract. */
typedef bool fuzz_target(const char *path);
fuzz_target fuzz_cases, fuzz_npy, fuzz_log, fuzz_rules, fuzz_report, fuzz_journal;

/* Aborts if there is no such target. */
fuzz_target *fuzz_find(const char *name);
/* Gives a target these bytes as a file. */
bool fuzz_run(fuzz_target *target, const void *bytes, size_t count);

/* Aborts with the message unless `holds`. */
static inline void insist(bool holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "failed on: %s\n", what);
        abort();
    }
}

/* A file's bytes, for the caller to free. */
sb_text fuzz_read(const char *path);
/* Where a target prints what nobody reads. */
FILE *fuzz_sink(void);

#endif
