/* The command line that starts a worker. */
#include "harness/supervisor/process.h"

#include "harness/base/paths.h"
#include "harness/result/backends.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_program(const char *path) {
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0;
}

/* Links are left as they are: a virtual environment is known by the link that starts it. */
static char *find_program(const char *name) {
    if (strchr(name, '/') != NULL) {
        return is_program(name) ? sb_strdup(name) : NULL;
    }
    const char *folder = getenv("PATH");
    for (folder = folder ? folder : "/usr/bin:/bin";; folder++) {
        int length = (int)strcspn(folder, ":");
        char *path = length ? sb_format("%.*s/%s", length, folder, name) : sb_format("./%s", name);
        if (is_program(path)) {
            return path;
        }
        free(path);
        folder += length;
        if (*folder == '\0') {
            return NULL;
        }
    }
}

/* A library built with AddressSanitizer needs its runtime loaded first, and Python frees too little
 * for the leak check. */
static void preload_sanitizer(sb_strings *command) {
    Dl_info runtime;
    void *symbol = dlsym(RTLD_DEFAULT, "__asan_init");
    if (symbol == NULL || dladdr(symbol, &runtime) == 0 || !strstr(runtime.dli_fname, ".so")) {
        return;
    }
    const char *options = getenv("ASAN_OPTIONS");
    char *words[] = {sb_strdup("/usr/bin/env"), sb_format("LD_PRELOAD=%s", runtime.dli_fname),
                     sb_format("ASAN_OPTIONS=%s:detect_leaks=0", options ? options : "")};
    for (size_t i = 0; i < SB_COUNT(words); i++) {
        sb_strings_add(command, words[i]);
        free(words[i]);
    }
}

bool sb_python_command(sb_strings *command, sb_message *why) {
    const char *chosen = getenv("SAMEBITS_PYTHON");
    bool named = chosen != NULL && chosen[0] != '\0';
    const char *wheels = getenv("SAMEBITS_WHEEL_PYTHON"); /* see python/samebits/__main__.py */
    char *python = find_program(named ? chosen : wheels ? wheels : "python3");
    char *script = sb_data_path("kernels/python/worker.py");
    char *library = sb_module_path("kernels/python", "python.so");
    bool found = python != NULL && script != NULL && library != NULL;
    if (found) {
        preload_sanitizer(command);
        const char *words[] = {python, "-u", script, library};
        for (size_t i = 0; i < SB_COUNT(words); i++) {
            sb_strings_add(command, words[i]);
        }
    } else if (python != NULL) {
        sb_say(why, SB_ERROR, "Python plugins cannot run: this build of samebits has no %s",
               library ? "worker.py" : "python.so");
    } else if (named) {
        sb_say(why, SB_ERROR, "SAMEBITS_PYTHON is \"%s\", which is not a program", chosen);
    } else {
        sb_say(why, SB_ERROR, "Python plugins need python3 on PATH, or SAMEBITS_PYTHON");
    }
    free(python);
    free(script);
    free(library);
    return found;
}

/* Adds each Python plugin as it was given, and then its file. */
static void add_python_plugins(sb_strings *words, const cJSON *setup) {
    const cJSON *plugin;
    cJSON_ArrayForEach(plugin, sb_get(setup, "plugins")) {
        char *file = sb_python_plugin_file(plugin->valuestring);
        if (file != NULL) {
            sb_strings_add(words, plugin->valuestring);
            sb_strings_add(words, file);
        }
        free(file);
    }
}

bool sb_has_python_plugin(const cJSON *setup) {
    sb_strings words = {0};
    add_python_plugins(&words, setup);
    bool any = words.count > 0;
    sb_strings_free(&words);
    return any;
}

char *sb_worker_library_path(const cJSON *setup) {
    const char *wheels = getenv("SAMEBITS_WHEEL_LIBRARIES"); /* see python/samebits/__main__.py */
    const char *python = getenv("SAMEBITS_PYTHON");
    /* A chosen install or another interpreter brings its own libraries, which ours would hide. */
    if (wheels == NULL || wheels[0] == '\0' || sb_get(setup, "installs") != NULL ||
        (python != NULL && python[0] != '\0' && sb_has_python_plugin(setup))) {
        return NULL;
    }
    const char *users = getenv("LD_LIBRARY_PATH");
    return users != NULL && users[0] != '\0' ? sb_format("%s:%s", users, wheels)
                                             : sb_strdup(wheels);
}

bool sb_worker_command(sb_strings *command, const cJSON *setup, sb_message *why) {
    bool python = sb_has_python_plugin(setup);
    if (python && !sb_python_command(command, why)) {
        return false;
    }
    char *program = sb_program_path();
    sb_strings_add(command, program ? program : sb_program_link);
    free(program);
    if (python) {
        sb_strings_add(command, sb_get_flag(setup, "definitions") ? "define" : "work");
        add_python_plugins(command, setup);
    } else {
        sb_strings_add(command, "worker");
    }
    return true;
}
