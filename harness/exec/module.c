#include "harness/exec/module.h"

#include "harness/case/case.h"
#include "harness/result/backends.h"
#include "reference/op.h"

#include <dlfcn.h>
#include <stdlib.h>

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

static sb_python_loader *python_loader;

void sb_set_python_loader(sb_python_loader *loader) {
    python_loader = loader;
}

static const sb_backend *find_backend(const char *path, sb_message *why) {
    char *file = python_loader ? sb_python_plugin_file(path) : NULL;
    if (file != NULL) {
        const sb_backend *api = python_loader(file, why);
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
    if (!sb_is_name(api->name, SB_NAME_CHARACTERS)) {
        return sb_say(why, SB_ERROR, "sb_backend.name must be letters, digits, '_' and '-'");
    }
    if (api->device != SB_HOST && api->device != SB_CUDA) {
        return sb_say(why, SB_ERROR, "sb_backend.device must be SB_HOST or SB_CUDA");
    }
    return api->list ? SB_OK : sb_say(why, SB_ERROR, "sb_backend.list is NULL");
}

static sb_status check_kernel(const sb_impls *all, size_t index, sb_message *why) {
    const sb_impl *impl = &all->items[index];
    if (sb_op_named(impl->op) == NULL) {
        return sb_say(why, SB_ERROR,
                      "%s is for the unknown op \"%s\"; `samebits list --ops` names the "
                      "ops" SB_UNKNOWN_OP_HINT,
                      impl->name, impl->op);
    }
    if (!sb_is_name(impl->kernel.variant, SB_NAME_CHARACTERS ".+=")) {
        return sb_say(why, SB_ERROR, "the variant \"%s\" must be letters, digits and any of _-.+=",
                      impl->kernel.variant);
    }
    if (impl->kernel.run == NULL) {
        return sb_say(why, SB_ERROR, "%s for %s has no run function", impl->name, impl->op);
    }
    for (size_t i = 0; i < index; i++) {
        if (strcmp(all->items[i].name, impl->name) == 0 &&
            strcmp(all->items[i].op, impl->op) == 0) {
            return sb_say(why, SB_ERROR, "%s is offered twice for %s", impl->name, impl->op);
        }
    }
    return SB_OK;
}

bool sb_module_load(sb_module *module, const char *path, cJSON *kernels, sb_message *why) {
    module->api = find_backend(path, why);
    if (module->api == NULL || check_backend(module->api, why) != SB_OK) {
        return false;
    }
    sb_impls impls = {0};
    sb_list_impls(module, NULL, &impls);
    bool valid = true;
    for (size_t i = 0; i < impls.count && valid; i++) {
        valid = check_kernel(&impls, i, why) == SB_OK;
        cJSON *kernel = sb_append_object(kernels);
        sb_set_string(kernel, "op", impls.items[i].op);
        sb_set_string(kernel, "variant", impls.items[i].kernel.variant);
    }
    sb_impls_free(&impls);
    return valid;
}
