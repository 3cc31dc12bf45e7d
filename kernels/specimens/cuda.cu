/* The `specimen_cuda` backend: stages as kernels, with a block for each item. */
#include "kernels/specimens/bodies.h"
#include "kernels/specimens/specimen.h"

#include <cuda_runtime.h>

static_assert(sizeof(sb_task) + sizeof(int64_t) <= 4096, "a task is passed as kernel arguments");

constexpr int64_t max_blocks = 1 << 20;

#define DEFINE_KERNEL(body)                                                                        \
    static __global__ void __launch_bounds__(MAX_LANES)                                            \
        body##_kernel(const __grid_constant__ sb_task task, int64_t items) {                       \
        int64_t blocks = (int64_t)gridDim.x * gridDim.y;                                           \
        for (int64_t item = blockIdx.x + blockIdx.y; item < items; item += blocks) {               \
            body(&task, item);                                                                     \
        }                                                                                          \
    }
SB_STAGES(DEFINE_KERNEL)

#define KERNEL(body) body##_kernel,
static void (*const kernels[])(sb_task, int64_t) = {SB_STAGES(KERNEL)};

/* It depends on the width alone, so that a row's sums have the same order in any batch. */
static unsigned lanes_for(int64_t width) {
    return width <= 64 ? WARP : width <= 1024 ? MAX_LANES / 2 : MAX_LANES;
}

void sb_launch(sb_launcher *launcher, sb_stage stage, int64_t items, int64_t width) {
    sb_fault fault = launcher->task.fault;
    if (launcher->status != SB_OK || (items == 0 && fault != EMPTY_GRID)) {
        return;
    }
    unsigned blocks = (unsigned)smaller(items, max_blocks);
    dim3 grid = fault == ROWS_ON_GRID_Y ? dim3(1, blocks) : dim3(blocks);
    cudaStream_t stream =
        fault == DEFAULT_STREAM ? cudaStreamLegacy : (cudaStream_t)launcher->call->stream;
    void *arguments[] = {&launcher->task, &items};
    cudaError_t error = cudaLaunchKernel((const void *)kernels[stage], grid, lanes_for(width),
                                         arguments, 0, stream);
    if (error != cudaSuccess) {
        launcher->status =
            sb_say(launcher->why, SB_ERROR, "the launch failed: %s", cudaGetErrorString(error));
    }
}

static void list(const sb_problem *, sb_kernel_sink *sink) {
    sb_offer_specimens(sink, SB_CUDA);
}

const sb_backend *samebits_backend(void) {
    static const sb_backend backend = {
        SB_ABI_VERSION, sizeof(sb_backend), "specimen_cuda", SB_CUDA, nullptr, list};
    return &backend;
}
