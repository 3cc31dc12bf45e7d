/* The table of kernels, and their plans. */
#include "blind.h"

uint32_t schedule(uint32_t bound) {
    static uint64_t tick;
    return sb_philox_word(0x5EED, tick++) % bound;
}

static sb_status prepare(const sb_kernel *kernel, const sb_problem *problem, sb_plan *plan,
                         sb_message *why) {
    if (problem->dtype == SB_F64) {
        return sb_say(why, SB_UNSUPPORTED, "f64 is not implemented");
    }
    if (kernel->run == run_dropout) {
        plan->generator = SB_PHILOX_GENERATOR;
        sb_provide(problem, plan, "mask");
    } else if (kernel->run == run_cross_entropy) {
        sb_provide(problem, plan, "y");
    } else if (kernel->run == run_layer_norm_backward) {
        int64_t width = sb_element_count(sb_tensor_named(problem, "weight"));
        plan->workspace_bytes = 2 * (uint64_t)width * sizeof(double);
    } else if (kernel->run == run_max_pool_backward) {
        plan->workspace_bytes = (uint64_t)sb_element_count(problem->tensors) * sizeof(double);
    }
    return SB_OK;
}

#define KERNEL(name, method, planted)                                                              \
    {                                                                                              \
        .op = #name, .variant = (method), .user = &(const fault){planted}, .prepare = prepare,     \
        .run = run_##name                                                                          \
    }

static const sb_kernel kernels[] = {
    KERNEL(log_softmax, "healthy", HEALTHY),
    KERNEL(log_softmax, "max_from_zero", MAX_FROM_ZERO),
    KERNEL(log_softmax, "vector_sum", VECTOR_SUM),
    KERNEL(log_softmax, "dim_span", DIM_SPAN),
    KERNEL(cross_entropy, "healthy", HEALTHY),
    KERNEL(cross_entropy, "mean_of_all_rows", MEAN_OF_ALL_ROWS),
    KERNEL(cross_entropy, "atomic_total", ATOMIC_TOTAL),
    KERNEL(avg_pool, "healthy", HEALTHY),
    KERNEL(avg_pool, "dense_as_packed", DENSE_AS_PACKED),
    KERNEL(avg_pool, "unclipped_divisor", UNCLIPPED_DIVISOR),
    KERNEL(max_pool_backward, "healthy", HEALTHY),
    KERNEL(max_pool_backward, "column_scan", COLUMN_SCAN),
    KERNEL(max_pool_backward, "plain_scatter", PLAIN_SCATTER),
    KERNEL(dropout, "healthy", HEALTHY),
    KERNEL(dropout, "word_mask", WORD_MASK),
    KERNEL(dropout, "grid_counter", GRID_COUNTER),
    KERNEL(dropout, "mask_multiply", MASK_MULTIPLY),
    KERNEL(layer_norm_backward, "healthy", HEALTHY),
    KERNEL(layer_norm_backward, "whole_tiles", WHOLE_TILES),
    KERNEL(layer_norm_backward, "narrow_sums", NARROW_SUMS),
    KERNEL(layer_norm_backward, "dirty_sums", DIRTY_SUMS),
};

static void list(const sb_problem *problem, sb_kernel_sink *sink) {
    (void)problem;
    sb_offer(sink, kernels, sizeof kernels / sizeof kernels[0]);
}

const sb_backend *samebits_backend(void) {
    static const sb_backend backend = {.abi_version = SB_ABI_VERSION,
                                       .size = sizeof backend,
                                       .name = "blind",
                                       .device = SB_HOST,
                                       .list = list};
    return &backend;
}
