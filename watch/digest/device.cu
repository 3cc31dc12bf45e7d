/* Digests on a GPU. The caller holds Python's lock, so calls do not overlap. */
#include "watch/digest/digest.h"

#include <algorithm>
#include <cuda_runtime.h>

namespace {

constexpr int THREADS = 256, MOST_BLOCKS = 1024, MOST_DEVICES = 256;

/* As many tensors as a launch's 4 KiB of parameters hold. */
constexpr int BATCH = 16;
struct batch {
    sb_digested tensors[BATCH];
};

struct table {
    unsigned long long *slots;
    int64_t used, size;
} tables[MOST_DEVICES];

/* Tensor y is shared among the blocks of the grid's row y. */
__global__ void __launch_bounds__(THREADS)
    sb_watch_digest(const __grid_constant__ batch all, unsigned long long *slots) {
    __shared__ unsigned long long block_sum;
    const sb_digested *tensor = &all.tensors[blockIdx.y];
    uint64_t first = (uint64_t)blockIdx.x * THREADS;
    if (first >= tensor->runs) {
        return;
    }
    if (threadIdx.x == 0) {
        block_sum = 0;
    }
    __syncthreads();
    unsigned long long sum =
        sb_digest_runs(tensor, first + threadIdx.x, (uint64_t)gridDim.x * THREADS);
    for (int distance = 16; distance > 0; distance /= 2) {
        sum += __shfl_down_sync(0xFFFFFFFF, sum, distance);
    }
    if (threadIdx.x % 32 == 0) {
        atomicAdd(&block_sum, sum);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        atomicAdd(&slots[blockIdx.y], block_sum);
    }
}

cudaError_t launch(const sb_digested *tensors, int count, unsigned long long *slots,
                   cudaStream_t stream) {
    batch all = {};
    memcpy(all.tensors, tensors, count * sizeof *tensors);
    uint64_t runs = 1;
    for (int i = 0; i < count; i++) {
        runs = std::max(runs, all.tensors[i].runs);
    }
    dim3 grid((unsigned)std::min<uint64_t>((runs + THREADS - 1) / THREADS, MOST_BLOCKS), count);
    sb_watch_digest<<<grid, THREADS, 0, stream>>>(all, slots);
    return cudaGetLastError();
}

} // namespace

int64_t sb_watch_digest_open(int device, int64_t slots) {
    cudaError_t error = device < MOST_DEVICES ? cudaSetDevice(device) : cudaErrorInvalidDevice;
    unsigned long long *memory = nullptr;
    error = error ? error : cudaMalloc(&memory, slots * sizeof *memory);
    error = error ? error : cudaMemset(memory, 0, slots * sizeof *memory);
    /* The program's streams need not wait for the default one. */
    error = error ? error : cudaStreamSynchronize(nullptr);
    if (error == cudaSuccess) {
        tables[device] = {memory, 0, slots};
    }
    return -(int64_t)error;
}

int64_t sb_watch_digest_queue(int device, void *stream, const sb_digested *tensors, int count) {
    table &t = tables[device];
    int64_t first = t.used;
    cudaError_t error = first + count > t.size ? cudaErrorMemoryAllocation : cudaSetDevice(device);
    for (int done = 0; done < count && error == cudaSuccess; done += BATCH) {
        error = launch(tensors + done, std::min(count - done, BATCH), t.slots + first + done,
                       (cudaStream_t)stream);
    }
    t.used += count;
    return error ? -(int64_t)error : first;
}

int64_t sb_watch_digest_read(int device, uint64_t *digests, int64_t count) {
    cudaError_t error = cudaSetDevice(device);
    error = error ? error : cudaDeviceSynchronize();
    error = error ? error
                  : cudaMemcpy(digests, tables[device].slots, count * sizeof *digests,
                               cudaMemcpyDeviceToHost);
    return -(int64_t)error;
}
