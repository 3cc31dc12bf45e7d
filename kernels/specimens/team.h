/* The lanes that share an item: a block of whole warps on the GPU, one lane on the host. */
#ifndef SB_SPECIMENS_TEAM_H
#define SB_SPECIMENS_TEAM_H

#include "kernels/specimens/task.h"

enum { WARP = 32, MAX_LANES = 256 };

#ifdef __CUDA_ARCH__
#define LANE ((int64_t)threadIdx.x)
#define LANES ((int64_t)blockDim.x)
#define TEAM_MEMORY __shared__
#else
#define LANE 0
#define LANES 1
#define TEAM_MEMORY
#endif

/* This lane's share of 0 to count - 1. NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define FOR_LANE(i, count) for (int64_t i = LANE, i##_end = (count); i < i##_end; i += LANES)

/* Under the UNEVEN method, delays one warp in `odds`. */
SB_INLINE void hold_up(const sb_task *t, unsigned odds, unsigned nanoseconds) {
#ifdef __CUDA_ARCH__
    if (t->method == UNEVEN) {
        uint64_t warp = (uint64_t)blockIdx.x * MAX_LANES + threadIdx.x / WARP;
        uint64_t now = __shfl_sync(~0U, clock64(), 0);
        if (scramble(now + (warp << 40)) % odds == 0) {
            __nanosleep(nanoseconds);
        }
        __syncwarp();
    }
#else
    (void)t, (void)odds, (void)nanoseconds;
#endif
}

/* Combines one value from each lane, and gives every lane the result. All lanes must call it. */
SB_OUTLINE double across_team(const sb_task *t, sb_reduction reduction, double value) {
#ifdef __CUDA_ARCH__
    __shared__ volatile double partials[MAX_LANES / WARP];
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        value = combine(t, reduction, value, __shfl_xor_sync(~0U, value, distance));
    }
    if (blockDim.x == WARP) {
        return value;
    }
    hold_up(t, 4, 2000);
    if (threadIdx.x % WARP == 0) {
        partials[threadIdx.x / WARP] = value;
    }
    if (t->fault != NO_BARRIER_BEFORE_READ) {
        __syncthreads();
    }
    hold_up(t, 512, 50000);
    value = partials[0];
    for (unsigned warp = 1; warp < blockDim.x / WARP; warp++) {
        value = combine(t, reduction, value, partials[warp]);
    }
    if (t->fault != NO_BARRIER_BEFORE_REUSE) {
        __syncthreads();
    }
#else
    (void)t, (void)reduction;
#endif
    return value;
}

/* Adds to an f32 or f64 element that other teams add to as well. */
SB_INLINE void add_to(const sb_task *t, sb_row row, int64_t i, double value) {
#ifdef __CUDA_ARCH__
    if (t->fault == ATOMIC_ADDS) {
        if (row.view->dtype == SB_F64) {
            atomicAdd((double *)row.view->data + offset_of(row, i), value);
        } else {
            atomicAdd((float *)row.view->data + offset_of(row, i), (float)value);
        }
        return;
    }
#endif
    put(row, i, get(row, i) + rounded(t->accumulator, value));
}

#endif
