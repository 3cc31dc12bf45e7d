/* Runs CUDA kernels on the host, so that a machine with no GPU can check their indexing, their
 * order of summing and their barriers. The CUDA headers beside this one are built on it.
 *
 * A block's threads are fibers. Each warp runs as far as it can before the next starts, and blocks,
 * warps and lanes take their turns in an order that keeps changing, so a missing barrier tends to
 * show. A deadlock, a misaligned vector or an access to a cluster peer that is not running prints
 * a message and aborts. Nothing here models timing, registers or the memory model's reorderings. */
#ifndef SB_TESTS_EMULATOR_H
#define SB_TESTS_EMULATOR_H

#include <stddef.h>
#include <stdint.h>

struct dim3 {
    unsigned x, y, z;
    dim3(unsigned x_size = 1) : x(x_size), y(1), z(1) {
    }
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

struct launch {
    unsigned blocks, threads, cluster;
    size_t shared_bytes;
    void (*thread)(const void *closure);
    const void *closure;
};

/* Returns when the whole grid has finished. */
void run(const launch &next);

[[noreturn]] void fail(const char *what);

/* Waits for the block's live threads, and returns how many of them voted true. */
int sync_block(bool vote);
void sync_cluster();

/* Waits for the live lanes in `mask`, and returns the value that each of the 32 lanes offered. A
 * lane that took no part has all bits set. */
const uint64_t *exchange(unsigned mask, uint64_t value);

void *dynamic_shared();
void *peer_shared(const void *own, unsigned rank);

} // namespace emulator

#endif
