/* A CUDA backend that needs no toolkit: it has the driver compile a kernel that stores to an
 * address which is not mapped. */
#include <samebits/plugin.h>

#include <dlfcn.h>

static const char program[] = ".version 7.0\n.target sm_50\n.address_size 64\n"
                              ".visible .entry stray() {\n"
                              "  .reg .b64 address;\n"
                              "  mov.u64 address, 256;\n"
                              "  st.global.u64 [address], address;\n"
                              "  ret;\n"
                              "}\n";

static sb_status run(const sb_call *call, sb_message *why) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (driver == NULL) {
        return sb_say(why, SB_ERROR, "%s", dlerror());
    }
    int (*load)(void **, const void *) = dlsym(driver, "cuModuleLoadData");
    int (*find)(void **, void *, const char *) = dlsym(driver, "cuModuleGetFunction");
    int (*launch)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                  void *, void **, void **) = dlsym(driver, "cuLaunchKernel");
    void *module = NULL;
    void *kernel = NULL;
    int error = load(&module, program);
    error = error ? error : find(&kernel, module, "stray");
    error = error ? error : launch(kernel, 1, 1, 1, 1, 1, 1, 0, call->stream, NULL, NULL);
    return error ? sb_say(why, SB_ERROR, "the driver returned %d", error) : SB_OK;
}

static void list(const sb_problem *problem, sb_kernel_sink *sink) {
    (void)problem;
    sb_offer(sink, &(sb_kernel){.op = "log_softmax", .variant = "store", .run = run}, 1);
}

const sb_backend *samebits_backend(void) {
    static const sb_backend backend = {SB_ABI_VERSION, sizeof backend, "stray",
                                       SB_CUDA,        NULL,           list};
    return &backend;
}
