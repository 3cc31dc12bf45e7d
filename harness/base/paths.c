#include "harness/base/paths.h"

#include "harness/base/base.h"
#include "harness/config.h"

#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>

const char *sb_program_link = "/proc/self/exe";

char *sb_program_path(void) {
    return realpath(sb_program_link, NULL);
}

static char *beside_program(const char *folder, const char *file) {
    char *program = sb_program_path();
    if (program == NULL) {
        return NULL;
    }
    char *candidate = sb_format("%s/%s/%s", dirname(program), folder, file);
    char *found = realpath(candidate, NULL);
    free(candidate);
    free(program);
    return found;
}

static const char *last_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash != NULL && slash[1] != '\0' ? slash + 1 : path;
}

static bool lead_to_one_file(const char *a, const char *b) {
    struct stat first;
    struct stat second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool sb_is_same_file(const char *a, const char *b) {
    char *copies[] = {sb_strdup(a), sb_strdup(b)};
    bool same = strcmp(a, b) == 0 || lead_to_one_file(a, b) ||
                (strcmp(last_name(a), last_name(b)) == 0 &&
                 lead_to_one_file(dirname(copies[0]), dirname(copies[1])));
    free(copies[0]);
    free(copies[1]);
    return same;
}

char *sb_module_path(const char *built_in, const char *file) {
    char *built = beside_program(built_in, file);
    return built ? built : beside_program("../lib/samebits", file);
}

char *sb_data_path(const char *name) {
    char *installed = beside_program("../share/samebits", name);
    return installed ? installed : beside_program(SB_SOURCE_FROM_BUILD, name);
}
