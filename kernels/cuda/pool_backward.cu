/* The gradients of max_pool and avg_pool.
 *
 * Each element of dx gathers from the windows over it, in their logical order, so nothing is added
 * atomically. Its sum starts at +0 and so is never -0: adding +0 for a window that gives it nothing
 * changes no bit. */
#include "kernels/cuda/pool.cuh"

namespace {

using namespace pooling;

template <typename T, typename I>
struct operands {
    using Index = I;
    using Real = sb_accumulator<T>;
    geometry<Index> g;
    view<const T, Index> dy;
    view<T, Index> dx;

    operands(const sb_call *call, const sb_pool &pool) : g(pool), dy(call, "dy"), dx(call, "dx") {
    }

    __device__ void finish(const point<Index> &p, Real sum) const {
        dx[p] = sb_narrow<T>(sum);
    }
};

/* An op's `share` is what one window passes back. It is loaded by `share_of` and divided by
 * `spread`, and `to` gives the part that reaches one tap. */

template <typename T, typename Index>
struct maximum : operands<T, Index> {
    struct share {
        sb_accumulator<T> value;
        Index winner;

        __device__ void spread(sb_accumulator<T>) {
        }

        __device__ sb_accumulator<T> to(Index place) const {
            return place == winner ? value : 0;
        }
    };
    view<const int64_t, Index> indices;

    maximum(const sb_call *call, const sb_pool &pool)
        : operands<T, Index>(call, pool), indices(call, "indices") {
    }

    __device__ share share_of(const point<Index> &window) const {
        return {sb_widen(this->dy[window]), (Index)indices[window]};
    }
};

template <typename T, typename Index>
struct average : operands<T, Index> {
    struct share {
        sb_accumulator<T> value;

        __device__ void spread(sb_accumulator<T> divisor) {
            value /= divisor;
        }

        __device__ sb_accumulator<T> to(Index) const {
            return value;
        }
    };
    using operands<T, Index>::operands;

    __device__ share share_of(const point<Index> &window) const {
        return {sb_widen(this->dy[window])};
    }
};

/* Calls visit(window) for each window along the axis that has a tap at this coordinate. */
template <typename Index, typename Visit>
__device__ __forceinline__ void each_window(const axis<Index> &a, Index at, Visit visit) {
    const range<Index> around = a.windows_around(at);
#pragma unroll 1
    for (Index window = around.first; window < around.first + around.count; window++) {
        if (a.dilation.value == 1 || a.on_a_tap(window, at)) {
            visit(window);
        }
    }
}

/* A thread for each element of dx. */
template <typename Op, typename Index = typename Op::Index>
__global__ void __launch_bounds__(THREADS) gather(const Op op, const numbering<Index> elements) {
    point<Index> p;
    if (!elements.claim(p)) {
        return;
    }
    const Index place = op.g.place_in_plane(p);
    typename Op::Real sum = 0;
    each_window(op.g.d, p.d, [&](Index d) {
        each_window(op.g.h, p.h, [&](Index h) {
            each_window(op.g.w, p.w, [&](Index w) {
                const point<Index> window = {p.n, p.c, d, h, w};
                auto share = op.share_of(window);
                share.spread(op.g.template divisor<typename Op::Real>(window));
                sum += share.to(place);
            });
        });
    });
    op.finish(p, sum);
}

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

template <template <typename, typename> class Op>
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
            using Index = decltype(index);
            const numbering<Index> elements(dx, axes[0].size, axes[1].size, axes[2].size);
            return sb_launch(call, why, elements.grid(), gather<Op<T, Index>>,
                             Op<T, Index>(call, pool), elements);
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
