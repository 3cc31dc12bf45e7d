/* The kernels that summarise and move pages. Their lists lie in the host's memory, so one thread
 * of each block fetches that block's entry. */
#include "watch/cuda/pages.h"

extern "C" __global__ void __launch_bounds__(PAGE_THREADS)
    sb_watch_scan(const span *pages, summary *summaries) {
    __shared__ span fetched;
    __shared__ unsigned long long hash;
    __shared__ unsigned fill, others, nonzero;
    if (threadIdx.x == 0) {
        fetched = pages[blockIdx.x];
        fill = first_word(fetched);
        hash = others = nonzero = 0;
    }
    __syncthreads();
    const span page = fetched;
    const uint32_t first = fill, whole = page.address % 16 == 0 ? page.bytes / 16 * 16 : 0;
    tally sum = {};
    uint32_t offset = threadIdx.x * 16;
    /* With no ragged edge to check for, four loads are in flight at once. */
    for (; offset + 3 * PAGE_THREADS * 16 < whole; offset += 4 * PAGE_THREADS * 16) {
        chunk loaded[4];
        for (int i = 0; i < 4; i++) {
            loaded[i] = *(const chunk *)(page.address + offset + i * PAGE_THREADS * 16);
        }
        for (int i = 0; i < 4; i++) {
            tally_loaded(&sum, loaded[i], loaded[i], offset + i * PAGE_THREADS * 16, first);
        }
    }
    for (; offset < page.bytes; offset += PAGE_THREADS * 16) {
        tally_chunk(&sum, page, offset, first);
    }
    for (int distance = 16; distance > 0; distance /= 2) {
        sum.hash += __shfl_down_sync(~0U, (unsigned long long)sum.hash, distance);
        sum.others |= __shfl_down_sync(~0U, sum.others, distance);
        sum.nonzero += __shfl_down_sync(~0U, sum.nonzero, distance);
    }
    if (threadIdx.x % 32 == 0) {
        atomicAdd(&hash, (unsigned long long)sum.hash);
        atomicOr(&others, sum.others);
        atomicAdd(&nonzero, sum.nonzero);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        summaries[blockIdx.x] = {hash, first, others == 0, nonzero};
    }
}

extern "C" __global__ void __launch_bounds__(PAGE_THREADS) sb_watch_move(const move *moves) {
    __shared__ move fetched;
    if (threadIdx.x == 0) {
        fetched = moves[blockIdx.x];
    }
    __syncthreads();
    const move m = fetched;
    for (uint32_t offset = threadIdx.x * 16; offset < m.bytes; offset += PAGE_THREADS * 16) {
        move_chunk(&m, offset);
    }
}
