/* cuDNN's API logs. Whatever is imported must be a valid case file. */
#include "harness/case/suite.h"
#include "harness/import/import.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static bool loads(const char *path) {
    sb_suite suite = {0};
    insist(sb_suite_load(&suite, &path, 1), sb_text_view(&suite.errors));
    sb_suite_free(&suite);
    return true;
}

bool fuzz_log(const char *path) {
    sb_import import = {0};
    int file = open(path, O_RDONLY | O_CLOEXEC);
    insist(file >= 0 && sb_import_log(&import, file) == 0, "reading the log");
    close(file);
    sb_print_imported(&import, fuzz_sink());
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    sb_write_imported(&import, out);
    fclose(out);
    bool accepted = import.cases.count > 0 && fuzz_run(loads, text, length) && import.refused == 0;
    free(text);
    sb_import_free(&import);
    return accepted;
}
