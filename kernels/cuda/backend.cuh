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

template <size_t N>
void sb_offer_all(sb_kernel_sink *sink, const sb_kernel (&kernels)[N]) {
    sb_offer(sink, kernels, N);
}

/* clang-format off */
#define SB_CUDA_FAMILIES(X) \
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
