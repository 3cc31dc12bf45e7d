/* Opening the devices and backends that a worker was asked for. */
#include "harness/exec/runtime.h"

#include "harness/base/paths.h"
#include "harness/exec/module.h"
#include "harness/exec/notify.h"
#include "harness/result/backends.h"
#include "harness/result/libraries.h"

#include <fenv.h>
#include <stdlib.h>

void sb_reset_float_modes(void) {
#pragma omp parallel
    fesetenv(FE_DFL_ENV);
}

void sb_reset_float_modes_after(const sb_module *module) {
    if (module->api->device != SB_HOST) {
        fesetenv(FE_DFL_ENV);
    } else if (!module->scalar) {
        sb_reset_float_modes();
    }
}

static void record_fact(void *facts, const char *key, const char *value) {
    sb_set_string(facts, key, value);
}

static sb_setup setup_for(cJSON *ready, int device, const char *library_dir) {
    return (sb_setup){.size = sizeof(sb_setup),
                      .device = device,
                      .library_dir = library_dir,
                      .record = record_fact,
                      .recorder = sb_object_at(ready, "facts")};
}

static void set_state(cJSON *entry, sb_status status, const sb_message *why) {
    sb_set_string(entry, "state",
                  status == SB_OK            ? "ready"
                  : status == SB_UNSUPPORTED ? "absent"
                                             : "broken");
    if (status != SB_OK) {
        sb_set_string(entry, "reason", why->text);
    }
}

sb_status sb_open_cuda(const sb_setup *setup, sb_device *device, sb_message *why) {
    char *path = sb_module_path("harness/device", "device-cuda.so");
    if (path == NULL) {
        return sb_say(why, SB_UNSUPPORTED, "samebits was built without the CUDA toolkit");
    }
    sb_open_device_fn *open = sb_load_symbol(path, "samebits_open_cuda", why);
    free(path);
    return open ? open(setup, device, why) : SB_ERROR;
}

/* Opens the GPU when a backend first needs it, and returns its entry in the ready message. */
static const cJSON *need_gpu(sb_runtime *runtime, cJSON *ready) {
    if (sb_get(ready, "gpu") == NULL) {
        sb_worker_phase(SB_OPENING_GPU, "opening the GPU");
        sb_message why = {""};
        sb_message evidence;
        sb_setup setup = setup_for(ready, runtime->gpu_index, NULL);
        sb_status status = sb_open_cuda(&setup, &runtime->gpu.device, &why);
        if (status == SB_UNSUPPORTED && sb_gpu_is_present(&evidence)) {
            sb_message cause = why;
            const char *visible = getenv("CUDA_VISIBLE_DEVICES");
            status =
                sb_say(&why, SB_ERROR, "a GPU is present (%s) but unusable: %s%s", evidence.text,
                       cause.text, visible ? "; CUDA_VISIBLE_DEVICES is set" : "");
        }
        set_state(sb_object_at(ready, "gpu"), status, &why);
    }
    return sb_get(ready, "gpu");
}

static sb_status gpu_status(sb_runtime *runtime, cJSON *ready, sb_message *why) {
    const cJSON *gpu = need_gpu(runtime, ready);
    sb_status status = sb_get_is(gpu, "state", "ready")    ? SB_OK
                       : sb_get_is(gpu, "state", "absent") ? SB_UNSUPPORTED
                                                           : SB_ERROR;
    return sb_say(why, status, "%s", sb_get_string(gpu, "reason"));
}

static void note_declarations(const sb_backend *api, cJSON *entry) {
    if (api->size < offsetof(sb_backend, enumerated) + sizeof api->enumerated) {
        return;
    }
    for (const char *const *name = api->components; name != NULL && *name != NULL; name++) {
        sb_append_string(sb_array_at(entry, "components"), *name);
    }
    if (api->enumerated != NULL) {
        sb_set_string(entry, "enumerated", api->enumerated);
    }
}

static void open_module(sb_runtime *runtime, sb_module module, const cJSON *installs, cJSON *ready,
                        cJSON *entry) {
    note_declarations(module.api, entry);
    const char *library_dir = cJSON_GetStringValue(sb_install_for(installs, entry));
    bool on_gpu = module.api->device == SB_CUDA;
    sb_message why = {""};
    sb_status status = on_gpu ? gpu_status(runtime, ready, &why) : SB_OK;
    if (status == SB_OK && module.api->open != NULL) {
        sb_worker_opens_backend(module.api->name);
        sb_setup setup = setup_for(ready, on_gpu ? runtime->gpu_index : -1, library_dir);
        status = module.api->open(&setup, &why);
    }
    sb_set_string(entry, "device", on_gpu ? "cuda" : "host");
    set_state(entry, status, &why);
    if (status == SB_OK) {
        module.ctx = on_gpu ? &runtime->gpu : &runtime->host;
        runtime->modules[runtime->module_count++] = module;
    }
}

static void add_builtin(sb_runtime *runtime, const sb_builtin *builtin, const cJSON *setup,
                        cJSON *ready) {
    sb_module module = {.chosen = sb_strings_hold(sb_get(setup, "backends"), builtin->name),
                        .scalar = builtin == sb_builtins};
    if (!module.chosen && !module.scalar) {
        return;
    }
    cJSON *entry = sb_append_object(sb_array_at(ready, "backends"));
    sb_set_string(entry, "name", builtin->name);
    sb_set_flag(entry, "chosen", module.chosen);
    char *file = sb_format("%s.so", builtin->name);
    char *path = sb_module_path(builtin->folder, file);
    sb_message why = {""};
    if (path == NULL) {
        sb_status status = builtin->device == SB_CUDA ? gpu_status(runtime, ready, &why) : SB_OK;
        if (status == SB_OK) {
            status = sb_say(&why, SB_UNSUPPORTED, "this build of samebits has no %s", file);
        }
        set_state(entry, status, &why);
    } else if (!sb_module_load(&module, path, sb_array_at(entry, "kernels"), &why)) {
        set_state(entry, SB_ERROR, &why);
    } else {
        open_module(runtime, module, sb_get(setup, "installs"), ready, entry);
    }
    free(path);
    free(file);
}

static bool name_is_free(const cJSON *ready, const char *name, sb_message *why) {
    bool taken = sb_builtin_named(name) != NULL || strcmp(name, "reference") == 0 ||
                 strcmp(name, "observed") == 0;
    const cJSON *other;
    cJSON_ArrayForEach(other, sb_get(ready, "backends")) {
        taken |= sb_get_is(other, "name", name);
    }
    if (taken) {
        sb_say(why, SB_ERROR, "the backend name \"%s\" is taken; rename the plugin", name);
    }
    return !taken;
}

static void add_plugin(sb_runtime *runtime, const char *given, const cJSON *setup, cJSON *ready) {
    sb_worker_phase(SB_LOADING_PLUGIN, "loading the plugin %s", given);
    cJSON *entry = sb_append_object(sb_array_at(ready, "backends"));
    sb_set_string(entry, "plugin", given);
    sb_set_flag(entry, "chosen", true);
    /* dlopen searches the library path for a bare name. */
    char *path = sb_format("%s%s", strchr(given, '/') ? "" : "./", given);
    sb_module module = {.chosen = true};
    sb_message why = {""};
    if (sb_module_load(&module, path, sb_array_at(entry, "kernels"), &why) &&
        name_is_free(ready, module.api->name, &why)) {
        sb_set_string(entry, "name", module.api->name);
        open_module(runtime, module, sb_get(setup, "installs"), ready, entry);
    } else {
        sb_set_string(entry, "state", "bad");
        sb_set_string(entry, "reason", why.text);
    }
    free(path);
}

cJSON *sb_runtime_open(sb_runtime *runtime, const cJSON *setup) {
    const cJSON *plugins = sb_get(setup, "plugins");
    *runtime = (sb_runtime){
        .host.device = *sb_host_device(),
        .gpu.shared = true,
        .gpu_index = (int)sb_get_int(setup, "device"),
        .exact_allocations = sb_get_flag(setup, "exact_allocations"),
        .modules = sb_calloc(SB_BUILTINS + (size_t)cJSON_GetArraySize(plugins), sizeof(sb_module)),
    };
    cJSON *ready = cJSON_CreateObject();
    for (const sb_builtin *builtin = sb_builtins; builtin->name != NULL; builtin++) {
        add_builtin(runtime, builtin, setup, ready);
    }
    const cJSON *plugin;
    cJSON_ArrayForEach(plugin, plugins) {
        add_plugin(runtime, plugin->valuestring, setup, ready);
    }
    sb_reset_float_modes();
    return ready;
}

void sb_runtime_close(sb_runtime *runtime) {
    sb_context_close(&runtime->host);
    free(runtime->modules);
}
