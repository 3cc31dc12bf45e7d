/* Division by a number that is fixed for a whole launch. */
#ifndef SB_CUDA_DIVISOR_CUH
#define SB_CUDA_DIVISOR_CUH

#include <cuda_runtime.h>
#include <stdint.h>
#include <type_traits>

/* Made on the host from a positive value, and used on the device with dividends that are not
 * negative. Index is int32_t or int64_t. Dividing is a multiplication, an addition and a shift
 * (Granlund and Montgomery's method; the clear sign bit leaves room for the addition's carry). */
template <typename Index>
struct sb_divisor {
    using Unsigned = std::make_unsigned_t<Index>;
    Index value;
    Unsigned multiplier;
    int shift;

    sb_divisor() = default;

    /* 0 is taken as 1, so that an empty tensor's sizes need no special case. */
    explicit sb_divisor(int64_t by) : value(by > 0 ? (Index)by : 1), shift(0) {
        while ((Unsigned(1) << shift) < (Unsigned)value) {
            shift++;
        }
        unsigned __int128 excess = (Unsigned(1) << shift) - (Unsigned)value;
        multiplier = (Unsigned)((excess << (8 * sizeof(Index))) / (Unsigned)value + 1);
    }

    __device__ __forceinline__ Index quotient(Index n) const {
        if constexpr (sizeof(Index) == 4) {
            return (Index)((__umulhi(n, multiplier) + (Unsigned)n) >> shift);
        } else {
            return (Index)((__umul64hi(n, multiplier) + (Unsigned)n) >> shift);
        }
    }

    /* Takes the lowest digit off `n`: returns the remainder and leaves the quotient. */
    __device__ __forceinline__ Index peel(Index &n) const {
        Index whole = n;
        n = quotient(whole);
        return whole - n * value;
    }
};

#endif
