/* An axis of an adaptive pool, with the interface of pooling::axis. */
#ifndef SB_CUDA_ADAPTIVE_POOL_AXIS_CUH
#define SB_CUDA_ADAPTIVE_POOL_AXIS_CUH

#include "kernels/cuda/pool.cuh"

namespace pooling {

template <typename Index>
struct adaptive_axis {
    static constexpr bool adaptive = true;
    struct {
        Index value = 1;
    } dilation;
    Index size;
    sb_divisor<Index> elements, windows;

    explicit adaptive_axis(const sb_axis &a) : size(a.size), elements(a.size), windows(a.windows) {
    }

    /* The parts of `to` that part i of `from` overlaps, if both divide one length evenly. */
    static __device__ range<Index> overlapped(Index i, const sb_divisor<Index> &from, Index to) {
        const Index first = from.quotient(i * to);
        return {first, from.quotient((i + 1) * to + from.value - 1) - first};
    }

    __device__ range<Index> taps(Index window) const {
        return overlapped(window, windows, size);
    }

    __device__ Index counted(Index window) const {
        return taps(window).count;
    }

    __device__ range<Index> windows_around(Index at) const {
        return overlapped(at, elements, windows.value);
    }

    __device__ bool on_a_tap(Index, Index) const {
        return true;
    }
};

} // namespace pooling

#endif
