/* Small CUDA programs for the mock driver: programs NAME [ARGUMENT]. Each prints its results. */
#include "tests/replay/host_kernels.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORDS = 1000, BYTES = 4 * WORDS };

static CUmodule module;
static const char *argument;

/* ---- Helpers ---- */

static void must(CUresult result) {
    if (result != CUDA_SUCCESS) {
        printf("error %d\n", result);
        exit(9);
    }
}

static CUdeviceptr buffer_of(size_t bytes) {
    CUdeviceptr address;
    must(cuMemAlloc(&address, bytes));
    return address;
}

static CUdeviceptr buffer(void) {
    return buffer_of(BYTES);
}

static CUstream new_stream(void) {
    CUstream stream;
    must(cuStreamCreate(&stream, 0));
    return stream;
}

#define FUNCTION(code)                                                                             \
    ({                                                                                             \
        static CUfunction made;                                                                    \
        made = made != NULL ? made : mock_function(module, #code, code);                           \
    })
#define ARGUMENTS(in, out) ((void *[]){&(uint64_t){in}, &(uint64_t){out}, &(uint64_t){WORDS}})
#define LAUNCH_ON(stream, f, in, out)                                                              \
    must(cuLaunchKernel(f, 4, 1, 1, 32, 1, 1, 0, stream, ARGUMENTS(in, out), NULL))
#define LAUNCH(code, in, out) LAUNCH_ON(NULL, FUNCTION(code), in, out)

static void show(CUdeviceptr address) {
    uint32_t words[WORDS], digest = 0;
    must(cuCtxSynchronize());
    must(cuMemcpyDtoH(words, address, BYTES));
    for (size_t i = 0; i < WORDS; i++) {
        digest = digest * 31 + words[i];
    }
    printf("%08x\n", digest);
}

static CUdeviceptr mapped(void) {
    CUdeviceptr address;
    CUmemGenericAllocationHandle handle;
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    must(cuMemAddressReserve(&address, 3 << 12, 0, 0, 0));
    for (CUdeviceptr piece = address; piece < address + (3 << 12); piece += 1 << 12) {
        must(cuMemCreate(&handle, 1 << 12, &(CUmemAllocationProp){0}, 0));
        must(cuMemMap(piece, 1 << 12, 0, handle, 0));
    }
    /* The last piece stays closed, and the buffer straddles the other two. */
    must(cuMemSetAccess(address, 2 << 12, &access, 1));
    return address + 2048;
}

static CUdeviceptr buffer_by(const char *way) {
    CUdeviceptr address = 0;
    size_t pitch;
    if (strcmp(way, "pitched") == 0) {
        must(cuMemAllocPitch(&address, &pitch, 4, 8, 4));
    } else if (strcmp(way, "pool") == 0) {
        must(cuMemAllocAsync(&address, BYTES, NULL));
    } else if (strcmp(way, "managed") == 0) {
        must(cuMemAllocManaged(&address, BYTES, CU_MEM_ATTACH_GLOBAL));
    } else if (strcmp(way, "pinned") == 0) {
        must(cuMemHostAlloc((void **)&address, BYTES, 0));
    } else if (strcmp(way, "registered") == 0) {
        address = (CUdeviceptr)zeroed(BYTES + 8, 1) + 4;
        must(cuMemHostRegister(as_pointer(address), BYTES + 1, 0));
    } else {
        address = strcmp(way, "mapped") == 0 ? mapped() : buffer();
    }
    return address;
}

/* ---- Programs ---- */

static void memory(void) {
    CUdeviceptr in = buffer(), steady = buffer_by(argument), out = buffer_by(argument);
    LAUNCH(accumulates, in, steady);
    LAUNCH_ON(NULL, mock_function(module, "_Z7scatterIfEvPT_", races), steady, out); /* SCATTER */
    show(steady);
    show(out);
}

static void launches(void) {
    CUdeviceptr in = buffer(), out[] = {buffer(), buffer(), buffer(), buffer()};
    CUlaunchConfig config = {2, 1, 1, 64, 1, 1, 128, new_stream()};
    must(
        cuLaunchKernelEx(&config, mock_function(module, "ex", races), ARGUMENTS(in, out[0]), NULL));
    must(cuLaunchCooperativeKernel(mock_function(module, "cooperative", races), 1, 1, 1, 1, 1, 1, 0,
                                   NULL, ARGUMENTS(in, out[1])));
    must(cuLaunchKernel_ptsz(mock_function(module, "per_thread", races), 1, 1, 1, 1, 1, 1, 0, NULL,
                             ARGUMENTS(in, out[2]), NULL));
    void *extra[] = {as_pointer(1), (uint64_t[]){in, out[3], WORDS}, as_pointer(2), &(size_t){24},
                     NULL};
    must(cuLaunchKernel(mock_function(module, "packed", races), 1, 1, 1, 1, 1, 1, 0, NULL, NULL,
                        extra));
    /* The driver refuses this one. */
    cuLaunchKernel(FUNCTION(races), 1, 1, 1, 2048, 1, 1, 0, NULL, ARGUMENTS(in, in), NULL);
    for (size_t i = 0; i < COUNT(out); i++) {
        show(out[i]);
    }
}

/* Memory that is freed is left alone, and so is that of a context that has ended. */
static void frees(void) {
    for (int round = 0; round < 2; round++) {
        CUdeviceptr gone[] = {buffer(), buffer_by("pool"), buffer_by("pinned"), mapped()};
        CUdeviceptr kept = buffer();
        hidden = as_pointer(kept);
        LAUNCH(accumulates_elsewhere, gone[0], gone[1]);
        must(cuCtxSynchronize());
        must(cuMemFree(gone[0]));
        must(cuMemFreeAsync(gone[1], NULL));
        must(cuMemFreeHost(as_pointer(gone[2])));
        must(cuMemUnmap(gone[3] - 2048, 1 << 12));
        LAUNCH(accumulates, kept, kept);
        show(kept);
        must(cuDevicePrimaryCtxReset(0));
    }
}

static void scratch(void) {
    CUdeviceptr work = buffer(), staged = buffer(), out = buffer(), zeros = buffer();
    LAUNCH(splits, zeros, work);
    if (strcmp(argument, "staged") == 0) {
        LAUNCH(copies, work, staged);
        LAUNCH(totals, staged, out);
        LAUNCH(copies, zeros, staged);
    } else {
        LAUNCH(totals, work, out);
    }
    if (strcmp(argument, "filled") == 0) {
        must(cuMemsetD32Async(work, 0, 2, NULL));
        show(work);
    } else if (strcmp(argument, "half-filled") == 0) {
        must(cuMemsetD32Async(work, 0, 1, NULL));
        show(work);
    } else if (strcmp(argument, "left") != 0) {
        LAUNCH(copies, zeros, work);
        show(work);
    }
    show(out);
}

/* Many launches lie between the one that varies and the one that reads what it wrote. */
static void spreads(void) {
    CUdeviceptr in = buffer(), gradient = buffer(), weights = buffer(), other = buffer();
    LAUNCH(races, in, gradient);
    for (int i = 0; i < 300; i++) {
        LAUNCH(accumulates, in, other);
    }
    LAUNCH_ON(NULL, mock_function(module, "update", accumulates), gradient, weights);
    must(cuMemsetD32Async(gradient, 0, WORDS, NULL));
    show(other);
}

/* A kernel that varies by itself follows scratch, and may or may not be given it. */
static void neighbours(void) {
    CUdeviceptr in = buffer(), work = buffer(), out = buffer();
    LAUNCH(splits, in, work);
    LAUNCH(races, strcmp(argument, "given") == 0 ? work : in, out);
    show(out);
}

static void rounding(void) {
    CUdeviceptr wide = buffer(), out = buffer();
    if (strcmp(argument, "pointers") == 0) {
        LAUNCH(takes_pointer, out, wide);
        LAUNCH(follows, wide, out);
    } else {
        LAUNCH(sums, out, wide);
        LAUNCH(narrows, strcmp(argument, "cast") == 0 ? wide : out, out);
    }
    must(cuMemsetD32Async(wide, 0, WORDS, NULL));
    show(out);
}

/* Only the last of its results is read. */
static void benchmark(void) {
    CUdeviceptr out = buffer();
    CUstream stream = new_stream();
    CUgraph captured;
    CUgraphExec executable;
    must(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    must(cuMemsetD32Async(out, 0, WORDS, stream));
    LAUNCH_ON(stream, FUNCTION(sums), out, out);
    must(cuStreamEndCapture(stream, &captured));
    must(cuGraphInstantiateWithFlags(&executable, captured, 0));
    for (int i = 0; i < 7; i++) {
        if (strcmp(argument, "graph") == 0) {
            must(cuGraphLaunch(executable, stream));
        } else {
            must(cuMemsetD32Async(out, 0, WORDS, stream));
            LAUNCH_ON(stream, FUNCTION(sums), out, out);
        }
    }
    show(out);
}

static void later(void) {
    CUdeviceptr in = buffer(), out = buffer();
    for (unsigned step = 0; step < 10; step++) {
        must(cuMemsetD32Async(in, step, 1, NULL));
        LAUNCH(races_on_big_data, in, out);
    }
    show(out);
}

static void rare(void) {
    CUdeviceptr out = buffer();
    hidden = as_pointer(out);
    if (strcmp(argument, "stray") == 0) {
        LAUNCH(strays, 0, 0);
    } else {
        LAUNCH(races_rarely, out, out);
    }
    show(out);
}

static void on_host(void) {
    puts("on the host");
}

static void graph(void) {
    CUdeviceptr in = buffer(), sum = buffer(), out = buffer(), copy = buffer(), moved = buffer();
    CUstream stream = new_stream();
    CUgraph captured;
    CUgraphExec executable;
    must(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    must(cuMemsetD32Async(in, 3, WORDS, stream));
    LAUNCH_ON(stream, FUNCTION(accumulates), in, sum);
    if (strcmp(argument, "races") == 0) {
        LAUNCH_ON(stream, FUNCTION(races), sum, out); /* CAPTURED */
    } else if (strcmp(argument, "host") == 0) {
        mock_capture_host_node(stream, on_host);
    } else if (strcmp(argument, "scratch") == 0) {
        LAUNCH_ON(stream, FUNCTION(splits), in, moved);
        LAUNCH_ON(stream, FUNCTION(totals), moved, out);
    } else if (strcmp(argument, "beside") == 0) {
        LAUNCH(copies, in, moved);
    }
    must(cuMemcpyAsync(copy, sum, BYTES, stream));
    must(cuStreamEndCapture(stream, &captured));
    if (strcmp(argument, "unordered") == 0) {
        mock_remove_edges(captured);
    }
    must(cuGraphInstantiateWithFlags(&executable, captured, 0));
    for (int i = 0; i < (strcmp(argument, "races") == 0 ? 1 : 3); i++) {
        must(cuGraphLaunch(executable, stream));
    }
    if (strcmp(argument, "updated") == 0) {
        CUDA_KERNEL_NODE_PARAMS changed = {FUNCTION(races),   1, 1, 1, 32, 1, 1, 0,
                                           ARGUMENTS(in, out)};
        must(cuGraphExecKernelNodeSetParams(executable, mock_node(captured, 1), &changed));
        must(cuGraphLaunch(executable, stream));
    }
    show(copy);
    show(out);
}

static void waiting(void) {
    CUdeviceptr flag = buffer(), out = buffer();
    CUstream stream = new_stream();
    if (strcmp(argument, "timer") == 0) {
        CUfunction timed = FUNCTION(accumulates);
        LAUNCH_ON(stream, timed, flag, out);
        must(cuCtxSynchronize());
        LAUNCH_ON(stream, mock_function(module, "stream_executor_DelayKernel", waits), flag, out);
        LAUNCH_ON(stream, timed, flag, out);
        must(cuMemsetD32Async(flag, 1, 1, NULL));
    } else if (strcmp(argument, "stream") == 0) {
        LAUNCH_ON(stream, FUNCTION(waits), flag, out);
        LAUNCH(signals, flag, flag);
    } else if (strcmp(argument, "outside") == 0) {
        LAUNCH(shakes_hands, flag, out);
    } else {
        CUgraph captured;
        CUgraphExec executable;
        must(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        LAUNCH_ON(stream, FUNCTION(signals), flag, flag);
        LAUNCH_ON(stream, FUNCTION(waits), flag, out);
        must(cuStreamEndCapture(stream, &captured));
        mock_remove_edges(captured);
        must(cuGraphInstantiateWithFlags(&executable, captured, 0));
        must(cuGraphLaunch(executable, stream));
    }
    show(out);
    LAUNCH(accumulates, flag, out);
    show(out);
}

/* Most of these launches change what a replay could not put back. */
static void unrestorable(void) {
    CUdeviceptr in = buffer(), shared = buffer(), pinned = buffer_by("pinned"), out = buffer();
    CUdeviceptr unseen = (CUdeviceptr)mock_hidden_memory(BYTES);
    must(cuIpcGetMemHandle(&(CUipcMemHandle){0}, shared));
    LAUNCH_ON(NULL, mock_function(module, "ncclDevKernel_AllReduce", accumulates), in, out);
    LAUNCH_ON(NULL, mock_function(module, "on_shared", accumulates), in, shared);
    LAUNCH_ON(NULL, mock_function(module, "on_unseen", accumulates), in, unseen);
    static uint32_t ordinary[WORDS];
    LAUNCH_ON(NULL, mock_function(module, "on_ordinary", accumulates), in, (CUdeviceptr)ordinary);
    show((CUdeviceptr)ordinary);
    uint32_t local[WORDS] = {0};
    LAUNCH_ON(NULL, mock_function(module, "to_stack", accumulates), in, (CUdeviceptr)local);
    LAUNCH_ON(NULL, mock_function(module, "from_stack", accumulates), (CUdeviceptr)local, out);
    show((CUdeviceptr)local);
    const CUdeviceptr targets[] = {shared, pinned};
    for (size_t i = 0; i < COUNT(targets); i++) {
        must(cuCtxSynchronize());
        hidden = as_pointer(targets[i]);
        const char *name = i == 0 ? "to_shared" : "to_pinned";
        LAUNCH_ON(NULL, mock_function(module, name, accumulates_elsewhere), in, in);
        show(targets[i]);
    }
    LAUNCH(accumulates, in, out);
    show(unseen);
    show(out);
}

static void lost(void) {
    CUdeviceptr in = buffer(), out = buffer();
    LAUNCH(races, in, out);
    LAUNCH_ON(NULL, mock_function(module, "ncclDevKernel_AllReduce", accumulates), in, out);
}

static CUmodule with_variables;

static bool counts(uint32_t *in, uint32_t *out, uint64_t count) {
    out[0] = ++*mock_counter(with_variables);
    return true;
}

/* The argument is the folder of the cubins. */
static void modules(void) {
    CUdeviceptr out = buffer();
    must(chdir(argument) == 0 ? CUDA_SUCCESS : CUDA_ERROR_FILE_NOT_FOUND);
    with_variables = mock_module("variables.cubin");
    CUfunction counting = mock_function(with_variables, "counts", counts);
    for (int i = 0; i < 3; i++) {
        LAUNCH_ON(NULL, counting, out, out);
    }
    LAUNCH_ON(NULL, mock_function(with_variables, "prints", prints), out, out);
    LAUNCH_ON(NULL, mock_function(mock_module("heap.cubin"), "allocates", accumulates), out, out);
    show(out);
}

/* It takes all of the GPU's memory for a moment, between two launches. */
static void greedy(void) {
    CUdeviceptr in = buffer(), out = buffer_of(3 << 18);
    size_t unused, total;
    LAUNCH(accumulates, in, out);
    must(cuMemGetInfo(&unused, &total));
    printf("%zu free\n", unused);
    must(cuMemFree(buffer_of(unused)));
    LAUNCH(races, in, out + (1 << 18) - 32);
    show(out + (1 << 18) - 32);
}

static void *work_alone(void *out) {
    CUstream stream = new_stream();
    CUfunction f = mock_function(module, "accumulates", accumulates);
    for (int i = 0; i < 40; i++) {
        LAUNCH_ON(stream, f, (CUdeviceptr)out, (CUdeviceptr)out);
        must(cuMemsetD32Async((CUdeviceptr)out + 4 * (CUdeviceptr)i, i, 1, stream));
        must(cuMemFree(buffer()));
    }
    return NULL;
}

static void threads(void) {
    pthread_t workers[4];
    CUdeviceptr all = buffer_of(COUNT(workers) * BYTES);
    for (size_t i = 0; i < COUNT(workers); i++) {
        pthread_create(&workers[i], NULL, work_alone, as_pointer(all + i * BYTES));
    }
    for (size_t i = 0; i < COUNT(workers); i++) {
        pthread_join(workers[i], NULL);
    }
    for (size_t i = 0; i < COUNT(workers); i++) {
        show(all + i * BYTES);
    }
}

/* For Python, which loads this file as a library. */
void start(void);
CUdeviceptr race_once(void);

void start(void) {
    must(cuInit(0));
    module = mock_module(NULL);
}

CUdeviceptr race_once(void) {
    CUdeviceptr out = buffer();
    LAUNCH(races, out, out);
    return out;
}

int main(int count, char **words) {
    static const struct {
        const char *name;
        void (*run)(void);
    } programs[] = {
        {"memory", memory},
        {"rounding", rounding},
        {"benchmark", benchmark},
        {"launches", launches},
        {"frees", frees},
        {"scratch", scratch},
        {"spreads", spreads},
        {"neighbours", neighbours},
        {"later", later},
        {"rare", rare},
        {"graph", graph},
        {"waiting", waiting},
        {"lost", lost},
        {"modules", modules},
        {"greedy", greedy},
        {"threads", threads},
        {"unrestorable", unrestorable},
    };
    argument = count > 2 ? words[2] : "";
    /* A child does the work, and ends without running exit handlers. */
    bool forks = strcmp(argument, "in-child") == 0;
    if (forks && fork() != 0) {
        return wait(NULL) < 0;
    }
    start();
    for (size_t i = 0; i < COUNT(programs); i++) {
        if (strcmp(words[1], programs[i].name) == 0) {
            programs[i].run();
        }
    }
    fflush(stdout);
    if (forks) {
        _exit(0);
    }
    return 0;
}
