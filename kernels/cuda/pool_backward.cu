/* The gradients of max_pool and avg_pool, with a kernel of their own for the common image pools. */
#include "kernels/cuda/pool_backward.cuh"

namespace {

using namespace pooling;
using namespace pooling::backward;

/* A strip's length, in window strides. */
constexpr int STEPS = 4;

__device__ __forceinline__ bool within(int at, int size) {
    return (unsigned)at < (unsigned)size;
}

/* A thread for a strip of elements of dx, one below the other. Strips are cut from the padded
 * input, so which windows cover which of their rows is known when compiling. */
template <typename Op, int K, int S>
__global__ void __launch_bounds__(THREADS, STRIP_BLOCKS)
    gather_strips(const Op op, const numbering<int> all) {
    constexpr int STRIP = STEPS * S;
    point<int> strip;
    if (!all.claim(strip)) {
        return;
    }
    const geometry<int> &g = op.g;
    const int top = strip.h * STRIP - g.h.pad_begin;
    const unsigned column = strip.w + g.w.pad_begin;

    /* The strip meets a patch of windows, EARLIER of which start above it and to its left. */
    constexpr int EARLIER = (K - 1) / S, HIGH = EARLIER + STEPS, WIDE = EARLIER + 1;
    const int first_h = strip.h * STEPS - EARLIER, first_w = (int)(column / S) - EARLIER;

    /* All the loads come first, clamped and not tested, because a division branches. */
    using Real = typename Op::Real;
    typename Op::share shares[HIGH][WIDE];
    Real heights[HIGH], widths[WIDE];
#pragma unroll
    for (int i = 0; i < HIGH; i++) {
#pragma unroll
        for (int j = 0; j < WIDE; j++) {
            const int h = clamp(first_h + i, g.h.windows), w = clamp(first_w + j, g.w.windows);
            shares[i][j] = op.share_of({strip.n, strip.c, 0, h, w});
            heights[i] = g.h.counted(h);
            widths[j] = g.w.counted(w);
        }
    }
    Real sums[STRIP] = {};
#pragma unroll
    for (int i = 0; i < HIGH; i++) {
#pragma unroll
        for (int j = 0; j < WIDE; j++) {
            const bool covers = within(first_h + i, g.h.windows) &&
                                within(first_w + j, g.w.windows) &&
                                (int)column - (first_w + j) * S < K;
            auto share = shares[i][j];
            share.spread(heights[i] * widths[j]);
            share.value = covers ? share.value : 0;
#pragma unroll
            for (int r = 0; r < STRIP; r++) {
                if (within(r - (i - EARLIER) * S, K)) {
                    sums[r] += share.to(g.place_in_plane({0, 0, 0, top + r, strip.w}));
                }
            }
        }
    }
#pragma unroll
    for (int r = 0; r < STRIP; r++) {
        if (within(top + r, g.h.size)) {
            op.finish({strip.n, strip.c, 0, top + r, strip.w}, sums[r]);
        }
    }
}

template <template <typename...> class Op>
sb_status run(const sb_call *call, sb_message *why) {
    const sb_pool pool = sb_pool_of(call->problem);
    const sb_tensor *dx = sb_tensor_named(call->problem, "dx");
    const sb_axis *axes = pool.axes;
    return sb_with_dtype(call->problem->dtype, [&](auto zero) {
        using T = decltype(zero);
        const auto launch_strips = [&](auto k, auto s) {
            const numbering<int> all(
                dx, 1, sb_ceil_div(axes[1].pad_begin + axes[1].size, STEPS * s), axes[2].size);
            return sb_launch(call, why, all.grid(),
                             gather_strips<Op<T, int>, decltype(k)::value, decltype(s)::value>,
                             Op<T, int>(call, pool), all);
        };
        return dispatch(call->problem, pool, launch_strips, [&](auto index) {
            return launch_general(call, pool, Op<T, decltype(index)>(call, pool), why);
        });
    });
}

} // namespace

void sb_cuda_offer_pool_backward(sb_kernel_sink *sink) {
    static const sb_kernel kernels[] = {
        {"max_pool_backward", "gather", nullptr, sb_prepare_portable, run<maximum>},
        {"avg_pool_backward", "gather", nullptr, sb_prepare_portable, run<average>},
    };
    sb_offer_all(sink, kernels);
}
