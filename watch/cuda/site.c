#include "watch/cuda/site.h"
#include "watch/cuda/record.h"

#include <execinfo.h>
#include <limits.h>
#include <link.h>
#include <unistd.h>

static char program[PATH_MAX];

void site_start(void) {
    void *frame;
    backtrace(&frame, 1);
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0) {
        program[0] = 0;
    }
    python_start();
}

origin origin_here(const char *site) {
    origin here = {.site = site != NULL ? site : python_site()};
    here.frame_count = backtrace(here.frames, COUNT(here.frames));
    return here;
}

typedef struct {
    uint64_t address, offset;
    const char *module;
} frame;

static int find_module(struct dl_phdr_info *library, size_t size, void *sought) {
    (void)size;
    frame *f = sought;
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            f->address - (library->dlpi_addr + segment->p_vaddr) < segment->p_memsz) {
            f->offset = f->address - library->dlpi_addr;
            f->module = interned(library->dlpi_name[0] != 0 ? library->dlpi_name : program);
            return 1;
        }
    }
    return 0;
}

static frame frame_at(uint64_t address) {
    frame f = {.address = address};
    dl_iterate_phdr(find_module, &f);
    return f;
}

static bool is_plumbing(const char *module) {
    const char *name = basename(module);
    return module == frame_at((uint64_t)program).module || strncmp(name, "libcuda", 7) == 0 ||
           strncmp(name, "libcupti", 8) == 0;
}

static const char *remedy_for(const char *kernel, const char *library) {
    static const char *const xla = "set XLA_FLAGS=--xla_gpu_deterministic_ops=true";
    static const char *const torch = "call torch.use_deterministic_algorithms(True), which "
                                     "chooses another kernel or says that there is none";
    /* The first row whose mark is in the kernel's name or the library's path applies. */
    const char *const rows[][2] = {
        {"libcudnn", "choose a cuDNN algorithm or engine that is not marked nondeterministic; in "
                     "PyTorch, call torch.use_deterministic_algorithms(True)"},
        {"libcublas", "set CUBLAS_WORKSPACE_CONFIG=:4096:8, and leave cuBLAS's atomics mode off"},
        {"libcusparse", "choose an algorithm that cuSPARSE documents as deterministic"},
        {"libtorch", torch},
        {"triton_poi_", torch},
        {"triton_red_", torch},
        {"triton_per_", torch},
        {"xla_cuda", xla},
        {"jaxlib", xla},
        {"libtensorflow", "call tf.config.experimental.enable_op_determinism()"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        if (strstr(library, rows[i][0]) != NULL || strstr(kernel, rows[i][0]) != NULL) {
            return rows[i][1];
        }
    }
    return "";
}

const char *origin_members(const origin *from, const char *kernel) {
    text members;
    text_open(&members);
    if (from->site != NULL) {
        fprintf(members.out, ",\"site\":%s", from->site);
    }
    bool first = true;
    for (int i = 0; i < from->frame_count && (first || from->site == NULL); i++) {
        /* A return address lies just past its call. */
        frame f = frame_at((uint64_t)from->frames[i] - 1);
        if (f.module == NULL || is_plumbing(f.module)) {
            continue;
        }
        if (first) {
            record_string(&members, "library", f.module);
            record_string(&members, "remedy", remedy_for(kernel, f.module));
        }
        fputs(first ? ",\"frames\":[{\"module\":" : ",{\"module\":", members.out);
        put_json_string(members.out, f.module);
        fprintf(members.out, ",\"offset\":%llu}", (unsigned long long)f.offset);
        first = false;
    }
    fputs(first ? "" : "]", members.out);
    return text_intern(&members);
}
