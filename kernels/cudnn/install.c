#include "kernels/cudnn/install.h"
#include "kernels/cudnn/api.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <link.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>

#define FRONT "libcudnn.so.9"
#define OLD_FRONT "libcudnn.so.8"

sb_cudnn_api sb_cudnn;
static sb_cudnn_install loaded;

/* The folder itself, a conda or toolkit prefix, Debian's /usr, and pip's site-packages. */
static const char *const subfolders[] = {
    "",  "/lib", "/lib64", "/lib/x86_64-linux-gnu", "/lib/aarch64-linux-gnu", "/nvidia/cudnn/lib",
    NULL};

/* In loading order: the others depend on the first. */
static const char *const required_parts[] = {"libcudnn_graph.so.9",
                                             "libcudnn_engines_precompiled.so.9",
                                             "libcudnn_engines_runtime_compiled.so.9",
                                             "libcudnn_heuristic.so.9",
                                             "libcudnn_ops.so.9",
                                             "libcudnn_cnn.so.9",
                                             NULL};

/* Splits a file's real path into its folder and, as the result, its name. NULL if it is missing. */
static const char *resolve(const char *path, char folder[PATH_MAX]) {
    if (!realpath(path, folder)) {
        return NULL;
    }
    char *slash = strrchr(folder, '/');
    *slash = '\0';
    return slash + 1;
}

static sb_status refuse_version_8(const char *where, sb_message *why) {
    return sb_say(why, SB_ERROR, "%s has cuDNN 8 (" OLD_FRONT "); samebits needs cuDNN 9", where);
}

static bool find_under(const char *root, const char *file, char folder[PATH_MAX]) {
    for (const char *const *subfolder = subfolders; *subfolder; subfolder++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s%s/%s", root, *subfolder, file);
        if (resolve(path, folder)) {
            return true;
        }
    }
    return false;
}

static sb_status find_chosen(const char *root, char folder[PATH_MAX], sb_message *why) {
    struct stat facts;
    if (stat(root, &facts) != 0) {
        return sb_say(why, SB_ERROR, "cuDNN folder %s: %s", root, strerror(errno));
    }
    if (!S_ISDIR(facts.st_mode)) {
        return sb_say(why, SB_ERROR, "%s is not a folder; name the one that holds " FRONT, root);
    }
    if (find_under(root, FRONT, folder)) {
        return SB_OK;
    }
    if (find_under(root, OLD_FRONT, folder)) {
        return refuse_version_8(root, why);
    }
    return sb_say(why, SB_ERROR, "no " FRONT " in %s, nor in its lib, lib64 or nvidia/cudnn/lib",
                  root);
}

static sb_status find_system(char folder[PATH_MAX], sb_message *why) {
    void *front = dlopen(FRONT, RTLD_NOW);
    if (front) {
        struct link_map *map = NULL;
        if (dlinfo(front, RTLD_DI_LINKMAP, &map) != 0 || !resolve(map->l_name, folder)) {
            return sb_say(why, SB_ERROR, "cannot tell where the system's " FRONT " is");
        }
        return SB_OK;
    }
    /* Had the file been found, the message would start with its path or a dependency's name. */
    const char *error = dlerror();
    if (strncmp(error, FRONT ": ", strlen(FRONT ": ")) != 0) {
        return sb_say(why, SB_ERROR, "the system's cuDNN is broken: %s", error);
    }
    if (dlopen(OLD_FRONT, RTLD_LAZY)) {
        return refuse_version_8("the system", why);
    }
    return sb_say(why, SB_UNSUPPORTED,
                  "cuDNN 9 is not installed: no " FRONT " on the library path (see --cudnn DIR)");
}

/* dlopen dies of SIGBUS on a library that was cut short. The section table is a file's last part.
 */
static bool is_truncated(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) {
        return false;
    }
    ElfW(Ehdr) header;
    struct stat facts;
    bool truncated =
        fread(&header, sizeof header, 1, file) == 1 &&
        memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && fstat(fileno(file), &facts) == 0 &&
        header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize > (uint64_t)facts.st_size;
    fclose(file);
    return truncated;
}

/* The library's handle, or NULL with the reason. */
static void *load_part(const char *name, sb_message *why) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", loaded.folder, name);
    struct stat facts;
    if (stat(path, &facts) != 0) {
        sb_say(why, SB_ERROR, "the cuDNN in %s is incomplete: %s is missing", loaded.folder, name);
        return NULL;
    }
    if (is_truncated(path)) {
        sb_say(why, SB_ERROR, "the cuDNN in %s is incomplete: %s is cut short", loaded.folder,
               name);
        return NULL;
    }
    void *library = dlopen(path, RTLD_NOW);
    if (!library) {
        sb_say(why, SB_ERROR, "the cuDNN in %s is broken: %s", loaded.folder, dlerror());
    }
    return library;
}

/* Later versions add parts, and those too must come from this folder. */
static sb_status load_other_parts(sb_message *why) {
    struct dirent **entries = NULL;
    int count = scandir(loaded.folder, &entries, NULL, alphasort);
    if (count < 0) {
        return sb_say(why, SB_ERROR, "cuDNN folder %s: %s", loaded.folder, strerror(errno));
    }
    sb_status status = SB_OK;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (status == SB_OK && fnmatch("libcudnn_*.so.9", name, 0) == 0 && !load_part(name, why)) {
            status = SB_ERROR;
        }
        free(entries[i]);
    }
    free(entries);
    return status;
}

static int find_stranger(struct dl_phdr_info *object, size_t size, void *why) {
    (void)size;
    const char *slash = strrchr(object->dlpi_name, '/');
    const char *name = slash ? slash + 1 : object->dlpi_name;
    if (fnmatch("libcudnn[._]*so.[0-9]*", name, 0) != 0 &&
        fnmatch("libcudnn[._]*so", name, 0) != 0) {
        return 0;
    }
    char folder[PATH_MAX];
    const char *file = resolve(object->dlpi_name, folder);
    if (!file || strcmp(folder, loaded.folder) != 0) {
        return sb_say(why, SB_ERROR, "mixed cuDNN installs: %s is in use, but %s comes from %s",
                      loaded.folder, name, file ? folder : object->dlpi_name);
    }
    /* The engine libraries cannot be asked their version, but their real names often hold it. */
    const char *version = strstr(file, ".so.");
    if (loaded.version[0] && version && fnmatch(".so.*.*.*", version, 0) == 0) {
        size_t length = strlen(loaded.version);
        version += strlen(".so.");
        if (strncmp(version, loaded.version, length) != 0 ||
            (version[length] != '\0' && version[length] != '.')) {
            return sb_say(why, SB_ERROR, "mixed cuDNN versions in %s: %s is not from %s",
                          loaded.folder, file, loaded.version);
        }
    }
    return 0;
}

sb_status sb_cudnn_check_unmixed(sb_message *why) {
    return dl_iterate_phdr(find_stranger, why) ? SB_ERROR : SB_OK;
}

static int find_compiler(struct dl_phdr_info *object, size_t size, void *path) {
    (void)size;
    return strstr(object->dlpi_name, "/libnvrtc.so") &&
           snprintf(path, PATH_MAX, "%s", object->dlpi_name) > 0;
}

void sb_cudnn_keep_compiler(void) {
    static void *compiler;
    char path[PATH_MAX];
    if (!compiler && dl_iterate_phdr(find_compiler, path)) {
        compiler = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    }
}

/* libcudnn aborts if the library that it forwards to lacks a function, so look in both. A search
 * from the last library also covers those that it depends on. */
static bool bind_one(void *front, void *last, const char *name, void *pointer, sb_message *why) {
    void *address = dlsym(last, name) ? dlsym(front, name) : NULL;
    if (!address) {
        sb_say(why, SB_ERROR, "the cuDNN in %s is broken: it has no %s", loaded.folder, name);
    }
    memcpy(pointer, &address, sizeof address);
    return address != NULL;
}

static sb_status bind_functions(void *front, void *last, sb_message *why) {
    __typeof__(cudnnOpsVersionCheck) *check_versions = NULL;
    bool bound = bind_one(front, last, "cudnnOpsVersionCheck", &check_versions, why);
#define BIND(name, ...) bound = bound && bind_one(front, last, #name, &sb_cudnn.name, why);
    SB_CUDNN_QUERIES(BIND)
    SB_CUDNN_FUNCTIONS(BIND)
#define LINK(name, ...) sb_cudnn.name = name;
    SB_CUDA_FUNCTIONS(LINK)
    if (!bound) {
        return SB_ERROR;
    }
    size_t version = sb_cudnn.cudnnGetVersion();
    if (version / 10000 != 9) {
        return sb_say(why, SB_ERROR, "the cuDNN in %s says that its version is %zu, not 9.x",
                      loaded.folder, version);
    }
    snprintf(loaded.version, sizeof loaded.version, "9.%zu.%zu", version / 100 % 100,
             version % 100);
    cudnnStatus_t status = check_versions();
    if (status != CUDNN_STATUS_SUCCESS) {
        return sb_say(why, SB_ERROR, "mixed cuDNN versions in %s: cudnnOpsVersionCheck gave %s",
                      loaded.folder, sb_cudnn.cudnnGetErrorString(status));
    }
    return SB_OK;
}

/* NVIDIA's wheel of cuDNN finds the wheel of NVRTC beside it, but NVRTC then asks for its built-ins
 * by their bare name. */
static void load_compilers_builtins(void) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/../../cu13/lib", loaded.folder);
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        if (fnmatch("libnvrtc-builtins.so.*", entries[i]->d_name, 0) == 0) {
            snprintf(path, sizeof path, "%s/../../cu13/lib/%s", loaded.folder, entries[i]->d_name);
            (void)(is_truncated(path) || dlopen(path, RTLD_LAZY));
        }
        free(entries[i]);
    }
    free(entries);
}

static sb_status load_folder(sb_message *why) {
    void *last = NULL;
    for (const char *const *part = required_parts; *part; part++) {
        last = load_part(*part, why);
        if (!last) {
            return SB_ERROR;
        }
    }
    if (load_other_parts(why) != SB_OK) {
        return SB_ERROR;
    }
    void *front = load_part(FRONT, why);
    if (!front || sb_cudnn_check_unmixed(why) != SB_OK) {
        return SB_ERROR;
    }
    load_compilers_builtins();
    return bind_functions(front, last, why);
}

sb_status sb_cudnn_load(const char *library_dir, sb_cudnn_install *install, sb_message *why) {
    loaded = (sb_cudnn_install){0};
    sb_status status = library_dir ? find_chosen(library_dir, loaded.folder, why)
                                   : find_system(loaded.folder, why);
    status = status == SB_OK ? sb_cudnn_check_unmixed(why) : status;
    status = status == SB_OK ? load_folder(why) : status;
    status = status == SB_OK ? sb_cudnn_check_unmixed(why) : status;
    *install = loaded;
    return status;
}
