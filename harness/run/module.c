#include "harness/run/module.h"

#include "harness/base/paths.h"
#include "reference/op.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/stat.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

void *sb_load_symbol(const char *path, const char *symbol, sb_message *why) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) {
        sb_say(why, SB_ERROR, "%s", dlerror());
        return NULL;
    }
    void *address = dlsym(library, symbol);
    if (address == NULL) {
        sb_say(why, SB_ERROR, "it does not export %s(); see samebits/plugin.h", symbol);
    }
    return address;
}

static bool is_name(const char *name, const char *characters) {
    return name != NULL && name[0] != '\0' && name[strspn(name, characters)] == '\0';
}

static struct {
    sb_python_loader *load;
    const char *ops;
} python;

void sb_set_python_loader(sb_python_loader *loader, const char *ops) {
    python.load = loader;
    python.ops = ops;
}

char *sb_python_plugin_file(const char *given) {
    while (strncmp(given, "./", 2) == 0 && given[2] != '/') {
        given += 2;
    }
    const char *extension = strrchr(given, '.');
    if (extension != NULL && strcmp(extension, ".py") == 0) {
        return sb_strdup(given);
    }
    struct stat file;
    if (!is_name(given, NAME_CHARACTERS) || (stat(given, &file) == 0 && S_ISREG(file.st_mode))) {
        return NULL;
    }
    char *name = sb_format("kernels/python/backends/%s.py", given);
    char *shipped = sb_data_path(name);
    free(name);
    return shipped;
}

static const sb_backend *find_backend(const char *path, sb_message *why) {
    char *file = python.load ? sb_python_plugin_file(path) : NULL;
    if (file != NULL) {
        const sb_backend *api = python.load(file, python.ops, why);
        free(file);
        return api;
    }
    const sb_backend *(*entry)(void) = sb_load_symbol(path, "samebits_backend", why);
    const sb_backend *api = entry ? entry() : NULL;
    if (entry != NULL && api == NULL) {
        sb_say(why, SB_ERROR, "samebits_backend() returned NULL");
    }
    return api;
}

static sb_status check_backend(const sb_backend *api, sb_message *why) {
    if (api->abi_version != SB_ABI_VERSION) {
        return sb_say(why, SB_ERROR, "it was built for ABI version %u, and this samebits has %d",
                      api->abi_version, SB_ABI_VERSION);
    }
    if (api->size < offsetof(sb_backend, list) + sizeof api->list) {
        return sb_say(why, SB_ERROR, "sb_backend.size is %u; set it to sizeof(sb_backend)",
                      api->size);
    }
    if (!is_name(api->name, NAME_CHARACTERS)) {
        return sb_say(why, SB_ERROR, "sb_backend.name must be letters, digits, '_' and '-'");
    }
    if (api->device != SB_HOST && api->device != SB_CUDA) {
        return sb_say(why, SB_ERROR, "sb_backend.device must be SB_HOST or SB_CUDA");
    }
    return api->list ? SB_OK : sb_say(why, SB_ERROR, "sb_backend.list is NULL");
}

static sb_status check_kernel(const sb_subjects *all, size_t index, sb_message *why) {
    const sb_subject *subject = &all->items[index];
    if (sb_op_named(subject->op) == NULL) {
        return sb_say(why, SB_ERROR,
                      "%s is for the unknown op \"%s\"; `samebits list --ops` names the ops",
                      subject->name, subject->op);
    }
    if (!is_name(subject->kernel.variant, NAME_CHARACTERS ".+=")) {
        return sb_say(why, SB_ERROR, "the variant \"%s\" must be letters, digits and any of _-.+=",
                      subject->kernel.variant);
    }
    if (subject->kernel.run == NULL) {
        return sb_say(why, SB_ERROR, "%s for %s has no run function", subject->name, subject->op);
    }
    for (size_t i = 0; i < index; i++) {
        if (strcmp(all->items[i].name, subject->name) == 0 &&
            strcmp(all->items[i].op, subject->op) == 0) {
            return sb_say(why, SB_ERROR, "%s is offered twice for %s", subject->name, subject->op);
        }
    }
    return SB_OK;
}

bool sb_module_load(sb_module *module, const char *path, cJSON *kernels, sb_message *why) {
    module->api = find_backend(path, why);
    if (module->api == NULL || check_backend(module->api, why) != SB_OK) {
        return false;
    }
    sb_subjects subjects = {0};
    sb_list_subjects(module, NULL, &subjects);
    bool valid = true;
    for (size_t i = 0; i < subjects.count && valid; i++) {
        valid = check_kernel(&subjects, i, why) == SB_OK;
        cJSON *kernel = sb_append_object(kernels);
        sb_set_string(kernel, "op", subjects.items[i].op);
        sb_set_string(kernel, "variant", subjects.items[i].kernel.variant);
    }
    sb_subjects_free(&subjects);
    return valid;
}
