#include "watch/cuda/gpu.h"

#include <unistd.h>

/* pages.cu, compiled. */
extern const unsigned long long page_kernels[];

/* Our own kernels take milliseconds, unless the program's keep them from starting. */
static const double OWN_WORK_SECONDS = 120;

enum { LIST_BYTES = SCAN_BATCH * (sizeof(span) + sizeof(summary)) + MOVE_BATCH * sizeof(move) };

static LIST(gpu *) gpus;

gpu *gpu_of(CUcontext context) {
    for (size_t i = 0; i < gpus.count; i++) {
        if (gpus.items[i]->context == context) {
            return gpus.items[i];
        }
    }
    return NULL;
}

gpu *gpu_current(void) {
    CUcontext context = NULL;
    if (driver.cuCtxGetCurrent(&context) != CUDA_SUCCESS || context == NULL) {
        return NULL;
    }
    gpu *g = gpu_of(context);
    if (g == NULL) {
        g = zeroed(1, sizeof *g);
        *g = (gpu){.context = context, .patience = settings.patience, .device_share = UINT64_MAX};
        driver.cuCtxGetDevice(&g->device);
        driver.cuDeviceGetAttribute(&g->reaches_all_memory,
                                    CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, g->device);
        APPEND(gpus, g);
    }
    return g;
}

void gpu_forget(gpu *g) {
    slots_release(g);
    if (g->device_range.bytes > 0) {
        driver.cuMemAddressFree(g->device_range.address, g->device_range.bytes);
    }
    for (size_t i = 0; i < gpus.count; i++) {
        if (gpus.items[i] == g) {
            gpus.items[i] = gpus.items[--gpus.count];
        }
    }
    CLEAR(g->slots);
    CLEAR(g->host_chunks);
    free(g);
}

static bool in_chunks(const address_list *chunks, uint64_t address) {
    for (size_t i = 0; i < chunks->count; i++) {
        if (address - chunks->items[i] < CHUNK_BYTES) {
            return true;
        }
    }
    return false;
}

bool is_our_memory(uint64_t address) {
    for (size_t i = 0; i < gpus.count; i++) {
        const gpu *g = gpus.items[i];
        if (address - (uint64_t)g->spans < LIST_BYTES || slot_is_on_device(g, address) ||
            in_chunks(&g->host_chunks, address)) {
            return true;
        }
    }
    return false;
}

bool gpu_check(gpu *g, CUresult result, const char *what) {
    if (result != CUDA_SUCCESS && !g->failed) {
        const char *name = NULL;
        driver.cuGetErrorName(result, &name);
        record_error("replay stopped at %s while %s", name != NULL ? name : "an error", what);
        g->failed = true;
    }
    return !g->failed;
}

static void record_environment(const gpu *g) {
    char name[256] = "";
    driver.cuDeviceGetName(name, sizeof name, g->device);
    text line;
    record_begin(&line, "environment");
    fputs(",\"values\":{\"gpu\":", line.out);
    put_json_string(line.out, name);
    fputc('}', line.out);
    record_end(&line);
}

static void set_up(gpu *g) {
    const char *what = "loading its own kernels";
    CUmodule module;
    void *lists;
    if (gpu_check(g, driver.cuModuleLoadData(&module, page_kernels), what) &&
        gpu_check(g, driver.cuModuleGetFunction(&g->scan_kernel, module, "sb_watch_scan"), what) &&
        gpu_check(g, driver.cuModuleGetFunction(&g->move_kernel, module, "sb_watch_move"), what) &&
        gpu_check(g, driver.cuStreamCreate(&g->stream, CU_STREAM_NON_BLOCKING), what) &&
        gpu_check(g, driver.cuStreamCreate(&g->spare_stream, CU_STREAM_NON_BLOCKING), what) &&
        gpu_check(g, driver.cuMemHostAlloc(&lists, LIST_BYTES, CU_MEMHOSTALLOC_DEVICEMAP), what)) {
        g->spans = lists;
        g->summaries = (summary *)(g->spans + SCAN_BATCH);
        g->moves = (move *)(g->summaries + SCAN_BATCH);
        record_environment(g);
    }
}

/* Asks about the event, or else about our stream, until its work has ended or the time is up. */
static CUresult poll_until_done(const gpu *g, CUevent event, double seconds) {
    for (double start = now();;) {
        CUresult result =
            event != NULL ? driver.cuEventQuery(event) : driver.cuStreamQuery(g->stream);
        double waited = now() - start;
        if (result != CUDA_ERROR_NOT_READY || waited > seconds) {
            return result;
        }
        if (waited > 0.05) {
            usleep(500);
        }
    }
}

skip_reason gpu_settle(gpu *g) {
    if (g->failed || (g->settled == NULL &&
                      !gpu_check(g, driver.cuEventCreate(&g->settled, CU_EVENT_DISABLE_TIMING),
                                 "making an event"))) {
        return SKIP_DRIVER_ERROR;
    }
    if (g->busy && driver.cuEventQuery(g->settled) == CUDA_ERROR_NOT_READY) {
        return SKIP_BUSY;
    }
    CUresult result = driver.cuCtxRecordEvent(g->context, g->settled);
    if (result == CUDA_SUCCESS) {
        result = poll_until_done(g, g->settled, g->patience);
    }
    g->busy = result == CUDA_ERROR_NOT_READY;
    if (g->busy) {
        /* A program whose work waits for its later calls would otherwise crawl. */
        g->patience = g->patience > settings.patience / 32 ? g->patience / 2 : g->patience;
        return SKIP_BUSY;
    }
    /* This cannot block now, and it prints what kernels have printed. An error is the program's. */
    if (result != CUDA_SUCCESS || driver.cuCtxSynchronize() != CUDA_SUCCESS) {
        return SKIP_DRIVER_ERROR;
    }
    if (g->spans == NULL) {
        set_up(g);
    }
    return g->failed ? SKIP_DRIVER_ERROR : REPLAYABLE;
}

void gpu_note_timing(gpu *g) {
    if (g != NULL && g->settled != NULL) {
        g->timing = driver.cuCtxRecordEvent(g->context, g->settled) == CUDA_SUCCESS;
    }
}

bool gpu_is_timing(gpu *g) {
    g->timing = g->timing && driver.cuEventQuery(g->settled) == CUDA_ERROR_NOT_READY;
    return g->timing;
}

bool gpu_wait(gpu *g, double seconds) {
    CUresult result = poll_until_done(g, NULL, seconds);
    return result != CUDA_ERROR_NOT_READY && gpu_check(g, result, "running a launch again");
}

/* A copy may bring us here from a thread with another context, or while a stream is captured. */
static void run_own(gpu *g, CUfunction kernel, size_t blocks, void **arguments) {
    const char *what = "saving or restoring memory";
    if (blocks == 0 || g->failed || !gpu_check(g, driver.cuCtxPushCurrent(g->context), what)) {
        return;
    }
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    CUresult result = driver.cuLaunchKernel(kernel, blocks, 1, 1, PAGE_THREADS, 1, 1, 0, g->stream,
                                            arguments, NULL);
    gpu_check(g, result == CUDA_SUCCESS ? poll_until_done(g, NULL, OWN_WORK_SECONDS) : result,
              what);
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    CUcontext ours;
    driver.cuCtxPopCurrent(&ours);
}

void gpu_scan(gpu *g, size_t count) {
    gpu_flush(g);
    run_own(g, g->scan_kernel, count, (void *[]){&g->spans, &g->summaries});
}

void gpu_move(gpu *g, move m) {
    if (g->move_count == MOVE_BATCH) {
        gpu_flush(g);
    }
    g->moves[g->move_count++] = m;
}

void gpu_flush(gpu *g) {
    run_own(g, g->move_kernel, g->move_count, (void *[]){&g->moves});
    g->move_count = 0;
}
