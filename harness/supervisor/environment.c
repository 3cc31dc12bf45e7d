/* A report's "environment": where the run was made, and with what. */
#include "harness/supervisor/session.h"

#include "harness/base/file.h"
#include "harness/case/inputs.h"
#include "harness/config.h"
#include "harness/result/libraries.h"
#include "harness/supervisor/scheduler.h"
#include "kernels/common/version.h"

#include <stdlib.h>
#include <sys/utsname.h>

/* Besides the libraries' own, these variables change which code runs or how it is judged. */
static const char *const variables[] = {
    "LD_PRELOAD",      "SAMEBITS_NO_CAPTURE",   "SAMEBITS_OPENCL_DEVICE", "SAMEBITS_OPENCL_LIBRARY",
    "SAMEBITS_PYTHON", "SAMEBITS_SAMPLE_ABOVE", "SAMEBITS_SYSROOT",       NULL};

static void add_build(cJSON *environment) {
    cJSON *build = sb_object_at(environment, "build");
    sb_set_string(build, "compiler", SB_COMPILER);
    sb_set_string(build, "flags", SB_BUILD_FLAGS);
#ifdef SB_NVCC
    sb_set_string(build, "nvcc", SB_NVCC);
    sb_set_string(build, "nvcc_flags", SB_NVCC_FLAGS);
    sb_set_string(build, "gpu_archs", SB_GPU_ARCHS);
#endif
}

static void add_variables(cJSON *set, const char *const *names) {
    for (; names != NULL && *names != NULL; names++) {
        const char *value = getenv(*names);
        if (value != NULL) {
            sb_set_string(set, *names, value);
        }
    }
}

static void add_process(cJSON *environment) {
    struct utsname machine;
    sb_set_string(environment, "host", uname(&machine) == 0 ? machine.nodename : "");
    cJSON *set = sb_object_at(environment, "variables");
    for (int i = 0; i < SB_LIBRARIES; i++) {
        add_variables(set, sb_libraries[i].variables);
    }
    add_variables(set, variables);
}

static const char device_prefix[] = "device.";

static bool is_of_device(const cJSON *fact) {
    return strncmp(fact->string, device_prefix, sizeof device_prefix - 1) == 0;
}

static void note_facts(cJSON *environment, const sb_worker_pool *pool) {
    const cJSON *fact;
    cJSON_ArrayForEach(fact, sb_get(pool->ready, "facts")) {
        const cJSON *taken = sb_get(environment, fact->string);
        if (!is_of_device(fact) && (taken == NULL || cJSON_IsNull(taken))) {
            sb_set_string(environment, fact->string, fact->valuestring);
        }
    }
}

void sb_note_device(cJSON *environment, const sb_worker_pool *pool) {
    note_facts(environment, pool);
    cJSON *device = NULL;
    const cJSON *fact;
    cJSON_ArrayForEach(fact, sb_get(pool->ready, "facts")) {
        if (!is_of_device(fact)) {
            continue;
        }
        if (device == NULL) {
            device = sb_append_object(sb_get(environment, "devices"));
            sb_set_int(device, "index", sb_get_int(pool->setup, "device"));
        }
        sb_set_string(device, fact->string + sizeof device_prefix - 1, fact->valuestring);
    }
}

static int by_text(const void *a, const void *b) {
    return strcmp((*(cJSON *const *)a)->valuestring, (*(cJSON *const *)b)->valuestring);
}

static void sort_strings(cJSON *list) {
    size_t count = (size_t)cJSON_GetArraySize(list);
    cJSON **items = sb_calloc(count, sizeof(cJSON *));
    for (size_t i = 0; i < count; i++) {
        items[i] = cJSON_DetachItemFromArray(list, 0);
    }
    qsort(items, count, sizeof(cJSON *), by_text);
    for (size_t i = 0; i < count; i++) {
        cJSON_AddItemToArray(list, items[i]);
    }
    free(items);
}

/* Python's extension modules are left out: there are hundreds, and their libraries are listed. */
static bool is_library(const char *path) {
    const char *name = strrchr(path, '/');
    return strstr(name, ".so") != NULL && strstr(name, ".cpython-") == NULL &&
           strstr(name, ".abi3.") == NULL;
}

void sb_note_libraries(cJSON *environment, const sb_worker_pool *pool) {
    cJSON *libraries = sb_array_at(environment, "libraries");
    char *line = NULL;
    size_t capacity = 0;
    for (size_t i = 0; i < pool->worker_count; i++) {
        char name[32];
        snprintf(name, sizeof name, "/proc/%ld/maps", (long)pool->workers[i].process.pid);
        FILE *maps = pool->workers[i].ready ? fopen(name, "re") : NULL;
        while (maps != NULL && getline(&line, &capacity, maps) > 0) {
            line[strcspn(line, "\n")] = '\0';
            const char *path = strchr(line, '/');
            if (path != NULL && strstr(line, " r-xp ") != NULL && is_library(path) &&
                !sb_strings_hold(libraries, path)) {
                sb_append_string(libraries, path);
            }
        }
        if (maps != NULL) {
            fclose(maps);
        }
    }
    free(line);
    sort_strings(libraries);
    note_facts(environment, pool); /* a library that loaded late has told its version by now */
}

static void add_digest(cJSON *backend) {
    const char *plugin = sb_get_string(backend, "plugin");
    char *python = plugin[0] != '\0' ? sb_python_plugin_file(plugin) : NULL;
    sb_digest digest = sb_digest_of_file(python ? python : plugin);
    if (digest.hex[0] != '\0') {
        sb_set_string(backend, "digest", digest.hex);
    }
    free(python);
}

cJSON *sb_plain_environment(void) {
    cJSON *environment = cJSON_CreateObject();
    sb_set_string(sb_object_at(environment, "versions"), "samebits", SB_VERSION);
    add_process(environment);
    return environment;
}

cJSON *sb_describe_environment(const sb_worker_pool *pool) {
    cJSON *environment = cJSON_CreateObject();
    sb_array_at(environment, "devices");
    for (const sb_library *library = sb_libraries; !library->on_demand; library++) {
        cJSON_AddNullToObject(environment, library->name);
    }
    cJSON *versions = sb_object_at(environment, "versions");
    sb_set_string(versions, "samebits", SB_VERSION);
    sb_set_int(versions, "generator", SB_GENERATOR_VERSION);
    sb_set_int(versions, "digest", SB_DIGEST_VERSION);
    sb_set_int(versions, "arithmetic", SB_ARITHMETIC_VERSION);
    cJSON *backends = sb_array_at(environment, "backends");
    const cJSON *item;
    cJSON_ArrayForEach(item, sb_get(pool->ready, "backends")) {
        if (sb_get_flag(item, "chosen")) {
            cJSON *backend = cJSON_Duplicate(item, true);
            cJSON_DeleteItemFromObjectCaseSensitive(backend, "chosen");
            cJSON_DeleteItemFromObjectCaseSensitive(backend, "kernels");
            add_digest(backend);
            cJSON_AddItemToArray(backends, backend);
        }
    }
    add_process(environment);
    add_build(environment);
    sb_note_libraries(environment, pool);
    sb_note_device(environment, pool);
    return environment;
}
