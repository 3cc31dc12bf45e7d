/* The emulator gives CUDA's results on sound kernels, and exposes unsound ones. */
#include "kernels/cuda/divisor.cuh"
#include "kernels/cuda/element.cuh"
#include "kernels/cuda/launch.cuh"

#include <criterion/criterion.h>
#include <signal.h>

namespace {

int results[1024];

sb_status launch(sb_grid grid, void (*kernel)(int), int argument = 0) {
    sb_call call = {};
    sb_message why;
    return sb_launch(&call, &why, grid, kernel, argument);
}

__global__ void shuffle(int) {
    const int lane = threadIdx.x;
    results[lane] = __shfl_xor_sync(SB_ALL_LANES, lane, 5);
    results[64 + lane] = __shfl_down_sync(SB_ALL_LANES, lane, 3, 8);
    results[128 + lane] = __shfl_up_sync(SB_ALL_LANES, lane, 3, 8);
    results[192 + lane] = __shfl_sync(lane % 32 < 16 ? 0xFFFF : 0xFFFF0000, lane, 2, 16);
    results[256 + lane] = (int)__ballot_sync(SB_ALL_LANES, lane % 4 == 0);
    results[320 + lane] = __syncthreads_or(lane == 40) + 2 * __syncthreads_and(lane != 40);
}

__global__ void reverse(int with_barrier) {
    int *shared = sb_dynamic_shared<int>();
    shared[threadIdx.x] = threadIdx.x;
    if (with_barrier) {
        __syncthreads();
    }
    results[threadIdx.x] = shared[blockDim.x - 1 - threadIdx.x];
}

__global__ void ask_neighbour(int with_last_barrier) {
    __shared__ int fixed;
    int *dynamic = sb_dynamic_shared<int>();
    fixed = blockIdx.x;
    *dynamic = 100 * blockIdx.x;
    sb_cluster_sync();
    const int next = (blockIdx.x + 1) % 4;
    results[blockIdx.x] = *sb_cluster_peer(&fixed, next) + *sb_cluster_peer(dynamic, next);
    if (with_last_barrier) {
        sb_cluster_sync();
    }
}

__global__ void diverge(int) {
    if (threadIdx.x % 2) {
        __syncthreads();
    } else {
        __syncwarp();
    }
}

__global__ void load_misaligned(int) {
    results[0] = sb_load_vector<4>(sb_dynamic_shared<int>() + 1).at[0];
}

template <typename Index>
void check_divisor(Index largest) {
    for (int bits = 0; largest >> bits; bits++) {
        for (Index by : {largest >> bits, (largest >> bits) / 2 + 1, (largest >> bits) / 3 + 2}) {
            const sb_divisor<Index> divisor(by);
            const Index top = largest / by * by;
            for (Index n : {Index(0), Index(by - 1), by, Index(top - 1), top, largest}) {
                Index rest = n;
                cr_assert_eq(divisor.peel(rest), n % by);
                cr_assert_eq(rest, n / by);
            }
        }
    }
}

} // namespace

TestSuite(emulator, .timeout = 60);

Test(emulator, shuffles_and_votes) {
    cr_assert_eq(launch({1, 64}, shuffle), SB_OK);
    for (int i = 0; i < 64; i++) {
        cr_assert_eq(results[i], i ^ 5);
        cr_assert_eq(results[64 + i], i % 8 < 5 ? i + 3 : i);
        cr_assert_eq(results[128 + i], i % 8 < 3 ? i : i - 3);
        cr_assert_eq(results[192 + i], i / 16 * 16 + 2);
        cr_assert_eq(results[256 + i], 0x11111111);
        cr_assert_eq(results[320 + i], 1);
    }
}

Test(emulator, a_missing_barrier_shows) {
    for (int with_barrier : {0, 1}) {
        cr_assert_eq(launch({1, 100, 400}, reverse, with_barrier), SB_OK);
        cr_assert_eq(results[0] == 99 && results[99] == 0, with_barrier);
    }
}

Test(emulator, blocks_of_a_cluster_see_each_other) {
    for (int repeat = 0; repeat < 4; repeat++) {
        cr_assert_eq(launch({12, 40, 4, 4}, ask_neighbour, 1), SB_OK);
        for (int b = 0; b < 12; b++) {
            cr_assert_eq(results[b], 101 * (b / 4 * 4 + (b + 1) % 4));
        }
    }
}

Test(emulator, reading_a_finished_peer_aborts, .signal = SIGABRT) {
    launch({4, 1, 4, 4}, ask_neighbour, 0);
}

Test(emulator, a_deadlock_aborts, .signal = SIGABRT) {
    launch({1, 32}, diverge);
}

Test(emulator, a_misaligned_vector_aborts, .signal = SIGABRT) {
    launch({1, 1, 32}, load_misaligned);
}

Test(emulator, an_empty_grid_is_skipped_and_a_bad_one_refused) {
    cr_assert_eq(launch({0, 32}, diverge), SB_OK);
    cr_assert_eq(launch({1, 1025}, diverge), SB_ERROR);
    cr_assert_eq(launch({1, 32, 1 << 20}, diverge), SB_ERROR);
    cr_assert_eq(launch({3, 32, 0, 2}, diverge), SB_ERROR);
    cr_assert_eq(launch({SB_MAX_BLOCKS + 1, 32}, diverge), SB_ERROR);
}

Test(emulator, fast_division_is_exact) {
    check_divisor<int32_t>(INT32_MAX);
    check_divisor<int64_t>(INT64_MAX);
}
