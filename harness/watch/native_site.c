/* The source line of a launch in a compiled program. */
#include "harness/watch/kernel_records.h"

#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static bool has_any(const char *text, const char *const *parts, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (strstr(text, parts[i]) != NULL) {
            return true;
        }
    }
    return false;
}

/* These are not the user's, and some are so large that reading their symbols takes seconds. */
static bool is_installed(const char *module) {
    static const char *const parts[] = {"-packages/", "/libcu",   "/libnv",     "/libnccl",
                                        "/libtorch",  "/libc.so", "/libstdc++", "/libpython"};
    return module[0] != '/' || has_any(module, parts, SB_COUNT(parts));
}

/* nvcc gives each kernel a host function of the same name, which launches it. */
static bool is_named_like(const char *function, const char *kernel) {
    size_t length = strcspn(function, "(<");
    const char *at = length > 0 ? memmem(kernel, strlen(kernel), function, length) : NULL;
    return at != NULL && (at == kernel || at[-1] == ' ' || at[-1] == ':') &&
           (at[length] == 0 || at[length] == '(' || at[length] == '<');
}

static bool is_plumbing(const char *function, const char *file, const char *kernel) {
    static const char *const functions[] = {"cudaLaunch", "cudaGraphLaunch", "__device_stub",
                                            "cudart",     "cub::",           "thrust::"};
    static const char *const files[] = {"/cuda_runtime", "/crt/", ".stub.c", "/cub/", "/thrust/"};
    return strcmp(function, "??") == 0 || has_any(function, functions, SB_COUNT(functions)) ||
           has_any(file, files, SB_COUNT(files)) || is_named_like(function, kernel);
}

/* Reads pairs of lines, a function and then "FILE:LINE", from the innermost inlined one outwards.
 */
static void read_places(FILE *in, sb_watch_site *site, const char *kernel) {
    char *function = NULL, *file = NULL;
    size_t function_size = 0, file_size = 0;
    while (getline(&function, &function_size, in) > 0 && getline(&file, &file_size, in) > 0) {
        function[strcspn(function, "\n")] = 0;
        char *colon = strrchr(file, ':');
        if (!sb_given(site->function) && colon != NULL && !is_plumbing(function, file, kernel)) {
            *colon = 0;
            sb_assign(&site->function, function);
            site->line = strtol(colon + 1, NULL, 10);
            sb_assign(&site->file, site->line > 0 ? file : NULL);
        }
    }
    free(function);
    free(file);
}

static void look_up(sb_watch_site *site, const char *module, int64_t offset, const char *kernel) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return;
    }
    char address[24];
    snprintf(address, sizeof address, "%#" PRIx64, (uint64_t)offset);
    char *words[] = {"addr2line", "-Cfie", (char *)module, address, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t child;
    bool started = posix_spawnp(&child, words[0], &actions, NULL, words, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    FILE *in = fdopen(ends[0], "r");
    if (in != NULL) {
        read_places(in, site, kernel);
        fclose(in);
    }
    if (started) {
        waitpid(child, NULL, 0);
    }
}

void sb_find_native_site(sb_watch_site *site, const cJSON *frames, const char *kernel) {
    const cJSON *frame;
    cJSON_ArrayForEach(frame, frames) {
        const char *module = sb_get_string(frame, "module");
        if (!sb_given(site->function) && !is_installed(module)) {
            look_up(site, module, sb_get_int(frame, "offset"), kernel);
        }
    }
}
