/* The `cuda` backend: tuned kernels with the bits of the `cpu` backend.
 *
 * Each family file defines one function that offers its kernels, and backend.cu calls them all.
 * A kernel's prepare is sb_prepare_portable, or calls it and then asks for a workspace. */
#ifndef SB_CUDA_BACKEND_CUH
#define SB_CUDA_BACKEND_CUH

#include "kernels/common/plan.h"

/* The open GPU. Launch shapes may follow from it; results never do. */
struct sb_gpu_facts {
    int multiprocessors;
    size_t shared_bytes; /* the most that one block can have, static and dynamic together */
    bool clusters;       /* both the GPU and the code compiled for it have them */
};
const sb_gpu_facts &sb_gpu();

/* Whether every tensor's element count and offsets fit in an int32_t, with room for the spare
 * threads of a last block. */
inline bool sb_offsets_fit_32_bits(const sb_problem *problem) {
    const int64_t limit = INT32_MAX - (1 << 20);
    for (int i = 0; i < problem->tensor_count; i++) {
        const sb_tensor *tensor = &problem->tensors[i];
        const int64_t count = sb_element_count(tensor);
        if (count > limit || sb_element_offset(tensor, count - 1) > limit) {
            return false;
        }
    }
    return true;
}

template <size_t N>
void sb_offer_all(sb_kernel_sink *sink, const sb_kernel (&kernels)[N]) {
    sb_offer(sink, kernels, N);
}

/* clang-format off */
#define SB_CUDA_FAMILIES(X) \
    X(dropout) \
    X(pool) \
    X(pool_backward) \
    X(adaptive_pool) \
    X(batch_norm) \
    X(batch_norm_backward) \
    X(index_add) \
    X(rms_norm) \
    X(contraction) \
    X(attention) \
    X(attention_backward) \
    X(cross_entropy) \
    X(layer_norm) \
    X(layer_norm_backward) \
    X(reduce) \
    X(softmax) \
    X(softmax_backward) \
    /* One family a line. */
/* clang-format on */

#define SB_CUDA_DECLARE(family) void sb_cuda_offer_##family(sb_kernel_sink *sink);
SB_CUDA_FAMILIES(SB_CUDA_DECLARE)

#endif
