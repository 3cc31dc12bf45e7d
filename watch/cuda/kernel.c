#include "watch/cuda/kernel.h"
#include "watch/cuda/symbols.h"

#include <search.h>

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the C++ ABI's name, whose header is C++ */
char *__cxa_demangle(const char *symbol, char *buffer, size_t *length, int *status);

static void *names, *kernels;

static int compare_names(const void *a, const void *b) {
    return strcmp(((const kernel_name *)a)->symbol, ((const kernel_name *)b)->symbol);
}

/* These wait for their peers. Others that do are caught by the memory that they share. */
static bool communicates(const char *symbol) {
    static const char *const marks[] = {"nccl", "nvshmem", "cross_device_reduce", "multimem_"};
    for (size_t i = 0; i < COUNT(marks); i++) {
        if (strstr(symbol, marks[i]) != NULL) {
            return true;
        }
    }
    return false;
}

const kernel_name *kernel_named(const char *symbol) {
    kernel_name key = {.symbol = symbol != NULL ? symbol : "an unnamed kernel"};
    kernel_name **found = tfind(&key, &names, compare_names);
    if (found != NULL) {
        return *found;
    }
    /* A C name such as "f" would be taken for the name of a type. */
    char *plain =
        strncmp(key.symbol, "_Z", 2) == 0 ? __cxa_demangle(key.symbol, NULL, NULL, NULL) : NULL;
    kernel_name *name = zeroed(1, sizeof *name);
    *name = (kernel_name){interned(key.symbol), interned(plain != NULL ? plain : key.symbol),
                          communicates(key.symbol), strstr(key.symbol, "sb_watch_digest") != NULL,
                          strstr(key.symbol, "stream_executor") != NULL &&
                              strstr(key.symbol, "DelayKernel") != NULL};
    free(plain);
    tsearch(name, &names, compare_names);
    return name;
}

void add_variable(span place, CUmodule module, CUlibrary library) {
    const gpu *g = gpu_current();
    size_t next = memory_place(place.address);
    if (g == NULL || place.bytes == 0 ||
        (next < blocks.count && blocks.items[next]->start < place.address + place.bytes)) {
        return;
    }
    block described;
    bool managed = memory_describe(place.address, &described) && described.kind == MEMORY_MANAGED;
    memory_add((block){place.address, place.bytes, managed ? MEMORY_MANAGED : MEMORY_DEVICE,
                       g->context, g->device, .module = module, .library = library});
}

/* Returns whether the module has all of these variables. */
static bool add_variables(CUmodule module, const module_symbols *symbols) {
    bool all = true;
    for (size_t i = 0; i < symbols->variables.count; i++) {
        CUdeviceptr address;
        size_t bytes;
        if (driver.cuModuleGetGlobal(&address, &bytes, module, symbols->variables.items[i]) ==
            CUDA_SUCCESS) {
            add_variable((span){address, bytes}, module, NULL);
        } else {
            all = false;
        }
    }
    return all;
}

/* Nothing ties a symbol table to a module's handle, so every table with this function is tried. */
static void learn_module(kernel *k, CUmodule module) {
    bool complete = symbols_with(k->name->symbol, 0) == NULL;
    const module_symbols *symbols;
    for (size_t i = 0; (symbols = symbols_with(k->name->symbol, i)) != NULL; i++) {
        complete |= add_variables(module, symbols);
        k->may_print |= symbols->prints;
        k->obstacle = symbols->allocates ? SKIP_HEAP : k->obstacle;
    }
    k->obstacle = complete ? k->obstacle : SKIP_GLOBALS;
}

static void learn(kernel *k) {
    CUfunction function = k->handle;
    CUmodule module = NULL;
    if (driver.cuFuncGetModule(&module, function) != CUDA_SUCCESS &&
        (driver.cuKernelGetFunction(&function, (CUkernel)k->handle) != CUDA_SUCCESS ||
         driver.cuFuncGetModule(&module, function) != CUDA_SUCCESS)) {
        k->name = k->name != NULL ? k->name : kernel_named(NULL);
        k->obstacle = SKIP_DRIVER_ERROR;
        return;
    }
    driver.cuFuncLoad(function);
    if (k->name == NULL) {
        const char *symbol = NULL;
        driver.cuFuncGetName(&symbol, function);
        k->name = kernel_named(symbol);
    }
    size_t offset, bytes;
    while (driver.cuFuncGetParamInfo(function, k->parameters.count, &offset, &bytes) ==
           CUDA_SUCCESS) {
        APPEND(k->parameters, (span){offset, bytes});
    }
    if (k->name->communicates) {
        k->obstacle = SKIP_COMMUNICATES;
    } else {
        learn_module(k, module);
    }
}

static int compare_kernels(const void *a, const void *b) {
    return memcmp(a, b, offsetof(kernel, name));
}

kernel *kernel_of(const gpu *g, CUfunction handle, const kernel_name *name) {
    kernel key = {handle, g->context, name};
    kernel **found = tfind(&key, &kernels, compare_kernels);
    if (found != NULL) {
        return *found;
    }
    kernel *k = zeroed(1, sizeof *k);
    *k = key;
    learn(k);
    tsearch(k, &kernels, compare_kernels);
    return k;
}

static void free_kernel(void *item) {
    CLEAR(((kernel *)item)->parameters);
    free(item);
}

void kernels_forget(void) {
    tdestroy(kernels, free_kernel);
    kernels = NULL;
}
