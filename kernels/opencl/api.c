/* Loading OpenCL. */
#include "kernels/opencl/api.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>

sb_cl_api sb_cl;

/* A loader exports every function. */
static bool bind_exported(void *library) {
    bool whole = true;
#define BIND(slot, result, name, ...)                                                              \
    sb_cl.name = dlsym(library, #name);                                                            \
    whole &= sb_cl.name != NULL;
    SB_CL_FUNCTIONS(BIND)
#undef BIND
    return whole;
}

/* A driver exports a way to list its platforms, and each of those begins with its functions. */
static sb_status bind_driver(void *library, const char *name, sb_message *why) {
    void *(*find)(const char *) = dlsym(library, "clGetExtensionFunctionAddress");
    __typeof__(sb_cl.clGetPlatformIDs) list = find ? find("clIcdGetPlatformIDsKHR") : NULL;
    if (list == NULL) {
        return sb_say(why, SB_UNSUPPORTED, "%s is neither an OpenCL loader nor a driver", name);
    }
    sb_cl_object platform = NULL;
    uint32_t count = 0;
    int32_t error = list(1, &platform, &count);
    if (error != 0 || count == 0 || platform == NULL) {
        return sb_say(why, SB_UNSUPPORTED, "%s has no platform (OpenCL error %d)", name, error);
    }
    void *const *table = *(void *const *const *)platform;
#define BIND(slot, result, name, ...) sb_cl.name = table[slot];
    SB_CL_FUNCTIONS(BIND)
#undef BIND
    sb_cl.clGetPlatformIDs = list;
    return SB_OK;
}

sb_status sb_cl_load(sb_message *why) {
    const char *name = getenv("SAMEBITS_OPENCL_LIBRARY");
    bool named = name != NULL && name[0] != '\0';
    name = named ? name : "libOpenCL.so.1";
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) {
        return named ? sb_say(why, SB_UNSUPPORTED, "SAMEBITS_OPENCL_LIBRARY: %s", dlerror())
                     : sb_say(why, SB_UNSUPPORTED,
                              "cannot load %s; SAMEBITS_OPENCL_LIBRARY can name a driver", name);
    }
    return bind_exported(library) ? SB_OK : bind_driver(library, name, why);
}
