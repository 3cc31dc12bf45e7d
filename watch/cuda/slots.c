/* Room for saved pages: up to half of what is free on the device, and then pinned host memory. */
#include "watch/cuda/gpu.h"

/* The driver itself needs some of the device's memory, for code and for threads' stacks. */
enum { DRIVER_MARGIN = 1 << 30 };

static uint64_t free_on_device(gpu *g) {
    size_t unused = 0, total = 0;
    driver.cuMemGetInfo(&unused, &total);
    g->headroom = unused;
    return unused;
}

static bool reserve_addresses(gpu *g) {
    size_t unused = 0, total = 0;
    CUdeviceptr start;
    if (g->device_range.bytes == 0 && driver.cuMemGetInfo(&unused, &total) == CUDA_SUCCESS) {
        size_t bytes = (total / 2 / CHUNK_BYTES + 1) * CHUNK_BYTES;
        if (driver.cuMemAddressReserve(&start, bytes, 0, 0, 0) == CUDA_SUCCESS) {
            g->device_range = (span){start, bytes};
        }
    }
    return g->device_bytes < least(g->device_range.bytes, g->device_share);
}

/* Unlike cuMemFree, unmapping neither waits for the program's work nor breaks its captures. */
static uint64_t device_chunk(gpu *g) {
    CUmemLocation location = {CU_MEM_LOCATION_TYPE_DEVICE, g->device};
    CUmemAllocationProp kind = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
    CUmemAccessDesc access = {location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle;
    if (!reserve_addresses(g) ||
        free_on_device(g) < CHUNK_BYTES + greatest(g->device_bytes, DRIVER_MARGIN) ||
        driver.cuMemCreate(&handle, CHUNK_BYTES, &kind, 0) != CUDA_SUCCESS) {
        return 0;
    }
    CUdeviceptr address = g->device_range.address + g->device_bytes;
    bool mapped = driver.cuMemMap(address, CHUNK_BYTES, 0, handle, 0) == CUDA_SUCCESS;
    driver.cuMemRelease(handle);
    if (mapped && driver.cuMemSetAccess(address, CHUNK_BYTES, &access, 1) != CUDA_SUCCESS) {
        driver.cuMemUnmap(address, CHUNK_BYTES);
        mapped = false;
    }
    g->headroom -= mapped ? CHUNK_BYTES : 0;
    g->device_bytes += mapped ? CHUNK_BYTES : 0;
    return mapped ? address : 0;
}

/* The number on the first line of the file that fits the format, or else `otherwise`. */
static uint64_t number_in(const char *path, const char *format, uint64_t otherwise) {
    unsigned long long number = otherwise;
    FILE *file = fopen(path, "re");
    if (file != NULL) {
        char line[256];
        while (fgets(line, sizeof line, file) != NULL && sscanf(line, format, &number) != 1) {
        }
        fclose(file);
    }
    return number;
}

static uint64_t free_on_host(void) {
    uint64_t limit =
        least(number_in("/sys/fs/cgroup/memory.max", "%llu", UINT64_MAX),
              number_in("/sys/fs/cgroup/memory/memory.limit_in_bytes", "%llu", UINT64_MAX));
    uint64_t used = greatest(number_in("/sys/fs/cgroup/memory.current", "%llu", 0),
                             number_in("/sys/fs/cgroup/memory/memory.usage_in_bytes", "%llu", 0));
    return least(number_in("/proc/meminfo", "MemAvailable: %llu", 0) << 10,
                 limit - least(used, limit));
}

/* We take at most two thirds of what the host has free. */
static uint64_t host_chunk(gpu *g) {
    void *memory;
    if (free_on_host() < CHUNK_BYTES + g->host_chunks.count * (uint64_t)CHUNK_BYTES / 2 ||
        driver.cuMemHostAlloc(&memory, CHUNK_BYTES, CU_MEMHOSTALLOC_DEVICEMAP) != CUDA_SUCCESS) {
        return 0;
    }
    APPEND(g->host_chunks, (uint64_t)memory);
    return (uint64_t)memory;
}

static void divide(address_list *slots, uint64_t start) {
    for (uint64_t offset = 0; start != 0 && offset < CHUNK_BYTES; offset += PAGE_BYTES) {
        APPEND(*slots, start + offset);
    }
}

uint64_t slot_take(gpu *g) {
    if (g->slots.count == 0) {
        uint64_t start = device_chunk(g);
        divide(&g->slots, start != 0 ? start : host_chunk(g));
    }
    return g->slots.count > 0 ? g->slots.items[--g->slots.count] : 0;
}

void slot_give(gpu *g, uint64_t slot) {
    if (slot != 0) {
        APPEND(g->slots, slot);
    }
}

bool slots_in_the_way(gpu *g, uint64_t bytes) {
    if (g->device_bytes == 0) {
        return false;
    }
    /* Asking the driver is slow, so it is asked only when the estimate runs low. */
    if (g->headroom / 2 < bytes + DRIVER_MARGIN && free_on_device(g) < bytes + DRIVER_MARGIN) {
        return true;
    }
    g->headroom -= bytes;
    return false;
}

void slots_release(gpu *g) {
    for (uint64_t offset = 0; offset < g->device_bytes; offset += CHUNK_BYTES) {
        driver.cuMemUnmap(g->device_range.address + offset, CHUNK_BYTES);
    }
    /* Taking as much again would soon mean giving it back again. */
    g->device_share = g->device_bytes / 2;
    g->device_bytes = 0;
    size_t left = 0;
    for (size_t i = 0; i < g->slots.count; i++) {
        if (!slot_is_on_device(g, g->slots.items[i])) {
            g->slots.items[left++] = g->slots.items[i];
        }
    }
    g->slots.count = left;
}
