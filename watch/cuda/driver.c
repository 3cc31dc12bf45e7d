#include "watch/cuda/driver.h"
#include "watch/cuda/record.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <link.h>

driver_functions driver;

#define QUOTED(name) #name
#if CUDA_VERSION >= 13000
static const char *const cupti_names[] = {"libcupti.so.13", "libcupti.so.12"};
#else
static const char *const cupti_names[] = {"libcupti.so.12", "libcupti.so.13"};
#endif

/* Where CUPTI lies below a toolkit's root, or below the folder `nvidia` of NVIDIA's wheels. */
static const char *const cupti_folders[] = {
    "lib64",
    "lib",
    "extras/CUPTI/lib64",
    "cu13/lib",
    "cuda_cupti/lib",
    "lib/python3*/*-packages/nvidia/cu13/lib",
    "lib/python3*/*-packages/nvidia/cuda_cupti/lib",
};

static void *open_below(const char *root, const char *name) {
    void *library = NULL;
    for (size_t i = 0; root != NULL && i < COUNT(cupti_folders) && library == NULL; i++) {
        char pattern[PATH_MAX];
        snprintf(pattern, sizeof pattern, "%s/%s/%s", root, cupti_folders[i], name);
        glob_t found;
        if (glob(pattern, GLOB_NOCHECK, NULL, &found) == 0) {
            library = dlopen(found.gl_pathv[0], RTLD_NOW);
            globfree(&found);
        }
    }
    return library;
}

typedef LIST(const char *) root_list;

/* A library from a wheel has NVIDIA's wheels beside its own package. */
static int note_wheels(struct dl_phdr_info *library, size_t size, void *list) {
    (void)size;
    root_list *roots = list;
    const char *name = library->dlpi_name, *packages = strstr(name, "-packages/");
    if (packages != NULL) {
        char root[PATH_MAX];
        snprintf(root, sizeof root, "%.*s-packages/nvidia", (int)(packages - name), name);
        if (roots->count == 0 || strcmp(roots->items[roots->count - 1], root) != 0) {
            APPEND(*roots, interned(root));
        }
    }
    return 0;
}

/* A samebits that pip installed lists the folders of its own environment's wheels. */
static void *open_in_our_wheels(const char *name) {
    void *library = NULL;
    for (const char *at = getenv("SAMEBITS_WHEEL_LIBRARIES");
         at != NULL && *at != 0 && library == NULL;) {
        char path[PATH_MAX];
        size_t length = strcspn(at, ":");
        snprintf(path, sizeof path, "%.*s/%s", (int)length, at, name);
        library = dlopen(path, RTLD_NOW);
        at += length + (at[length] == ':');
    }
    return library;
}

/* A process can have only one CUPTI, so one that the program has, or would load, comes first. */
static void *find_cupti(void) {
    void *library = NULL;
    for (size_t i = 0; i < COUNT(cupti_names) && library == NULL; i++) {
        library = dlopen(cupti_names[i], RTLD_NOW | RTLD_NOLOAD);
    }
    root_list roots = {0};
    dl_iterate_phdr(note_wheels, &roots);
    const char *const variables[] = {"VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"};
    for (size_t i = 0; i < COUNT(variables); i++) {
        APPEND(roots, getenv(variables[i]));
    }
    for (size_t i = 0; i < COUNT(cupti_names) && library == NULL; i++) {
        for (size_t r = 0; r < roots.count && library == NULL; r++) {
            library = open_below(roots.items[r], cupti_names[i]);
        }
        library = library != NULL ? library : dlopen(cupti_names[i], RTLD_NOW);
        library = library != NULL ? library : open_in_our_wheels(cupti_names[i]);
        library = library != NULL ? library : open_below("/usr/local/cuda", cupti_names[i]);
    }
    CLEAR(roots);
    return library;
}

static void *open_cupti(void) {
    const char *given = getenv("SAMEBITS_CUPTI");
    void *library = given != NULL ? dlopen(given, RTLD_NOW) : find_cupti();
    if (library == NULL && given != NULL) {
        record_error("CUPTI could not be loaded from SAMEBITS_CUPTI: %s", dlerror());
    } else if (library == NULL) {
        record_error("CUPTI (%s) was not found, so no kernel was replayed. Install the CUDA "
                     "toolkit or the wheel nvidia-cuda-cupti, or set SAMEBITS_CUPTI to its path",
                     cupti_names[0]);
    }
    return library;
}

static bool find(void *library, const char *name, void *function) {
    void *found = library != NULL ? dlsym(library, name) : NULL;
    memcpy(function, &found, sizeof found);
    if (found == NULL) {
        record_error("the NVIDIA driver or CUPTI is too old for replay: it lacks %s", name);
    }
    return found != NULL;
}

#define FIND(name) &&find(library, QUOTED(name), &driver.name)

bool driver_load(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!(true DRIVER_FUNCTIONS(FIND))) {
        return false;
    }
    library = open_cupti();
    return library != NULL CUPTI_FUNCTIONS(FIND);
}
