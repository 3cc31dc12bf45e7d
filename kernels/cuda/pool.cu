/* max_pool and avg_pool, with a kernel of their own, `strips`, for the common image pools. */
#include "kernels/cuda/pool_forward.cuh"

namespace {

using namespace pooling;
using namespace pooling::forward;

constexpr int STRIP = 4;

/* A thread for STRIP windows, one below the other. Coordinates are clamped and not tested, so all
 * its loads are in flight at once; and a row that two windows share is folded once. */
template <typename Op, int K, int S>
__global__ void __launch_bounds__(THREADS, STRIP_BLOCKS)
    strips(const Op op, const numbering<int> all) {
    point<int> strip;
    if (!all.claim(strip)) {
        return;
    }
    const geometry<int> &g = op.g;
    const int top = strip.h * STRIP * S - g.h.pad_begin;
    const int left = strip.w * S - g.w.pad_begin;

    constexpr int ROWS = (STRIP - 1) * S + K;
    typename Op::part rows[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
#pragma unroll
        for (int k = 0; k < K; k++) {
            const int h = clamp(top + r, g.h.size), w = clamp(left + k, g.w.size);
            const bool on_padding = outside(top + r, g.h.size) || outside(left + k, g.w.size);
            const auto tap = op.tap({strip.n, strip.c, 0, h, w}, on_padding);
            rows[r] = k == 0 ? tap : Op::join(rows[r], tap);
        }
    }
    /* Spare windows repeat the last one's address and are written first, so it overwrites them. A
     * branch here would let the compiler delay the loads that only later windows need. */
#pragma unroll
    for (int i = STRIP - 1; i >= 0; i--) {
        auto whole = rows[i * S];
#pragma unroll
        for (int k = 1; k < K; k++) {
            whole = Op::join(whole, rows[i * S + k]);
        }
        op.finish({strip.n, strip.c, 0, min(strip.h * STRIP + i, g.h.windows - 1), strip.w}, whole);
    }
}

template <template <typename...> class Op>
sb_status run(const sb_call *call, sb_message *why) {
    const sb_pool pool = sb_pool_of(call->problem);
    return sb_with_dtype(call->problem->dtype, [&](auto zero) {
        using T = decltype(zero);
        const auto launch_strips = [&](auto k, auto s) {
            const numbering<int> all(sb_tensor_named(call->problem, "x"), 1,
                                     sb_ceil_div(pool.axes[1].windows, STRIP),
                                     pool.axes[2].windows);
            return sb_launch(call, why, all.grid(),
                             strips<Op<T, int>, decltype(k)::value, decltype(s)::value>,
                             Op<T, int>(call, pool), all);
        };
        return dispatch(call->problem, pool, launch_strips, [&](auto index) {
            return launch_general(call, pool, Op<T, decltype(index)>(call, pool), why);
        });
    });
}

} // namespace

void sb_cuda_offer_pool(sb_kernel_sink *sink) {
    static const sb_kernel kernels[] = {
        {"max_pool", "direct", nullptr, sb_prepare_portable, run<maximum>},
        {"avg_pool", "direct", nullptr, sb_prepare_portable, run<average>},
    };
    sb_offer_all(sink, kernels);
}
