/* Elements in device memory: their types, conversions and vector accesses. */
#ifndef SB_CUDA_ELEMENT_CUH
#define SB_CUDA_ELEMENT_CUH

#include "kernels/common/arithmetic.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <samebits/number.h>
#include <type_traits>

/* Calls visit(T()) with the storage type T of a floating-point dtype:
 *
 *     return sb_with_dtype(dtype, [&](auto zero) { return launch<decltype(zero)>(call, why); }); */
template <typename Visit>
auto sb_with_dtype(sb_dtype dtype, Visit visit) {
    switch (dtype) {
    case SB_F64:
        return visit(double());
    case SB_F16:
        return visit(__half());
    case SB_BF16:
        return visit(__nv_bfloat16());
    case SB_F32:
    case SB_I64: /* Never passed. Naming every dtype makes the compiler warn of a new one. */
    case SB_U8:
    case SB_E4M3:
    case SB_E5M2:
    case SB_I8:
    case SB_I32:
        break;
    }
    return visit(float());
}

/* The type in which arithmetic on stored Ts is done. */
template <typename T>
using sb_accumulator = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <typename T>
T *sb_data_as(const sb_call *call, const char *name) {
    return static_cast<T *>(sb_data(call, name));
}

template <typename T>
__device__ __forceinline__ sb_accumulator<T> sb_widen(T stored) {
    if constexpr (std::is_same_v<T, __half>) {
        return __half2float(stored);
    } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
        return __bfloat162float(stored);
    } else {
        return stored;
    }
}

/* Rounds to nearest even. Every NaN becomes the canonical one. */
template <typename T>
__device__ __forceinline__ T sb_narrow(sb_accumulator<T> value) {
    if constexpr (std::is_same_v<T, __half>) {
        return __float2half_rn(value);
    } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
        return __float2bfloat16_rn(value);
    } else {
        return sb_canonical(value);
    }
}

/* N adjacent elements, moved by one instruction for every 16 bytes. N is a power of two. */
template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) sb_vector {
    T at[N];
};

/* How many Ts make 16 bytes. */
template <typename T>
constexpr int sb_lanes = 16 / sizeof(T);

/* A GPU traps a misaligned access and a CPU may not, so the tests' emulator defines a check. */
#ifndef SB_ASSUME_ALIGNED
#define SB_ASSUME_ALIGNED(address, bytes)
#endif

/* `from` and `to` must be aligned as sb_vector<T, N> is. */
template <int N, typename T>
__device__ __forceinline__ sb_vector<T, N> sb_load_vector(const T *from) {
    SB_ASSUME_ALIGNED(from, (alignof(sb_vector<T, N>)));
    return *reinterpret_cast<const sb_vector<T, N> *>(from);
}

template <int N, typename T>
__device__ __forceinline__ void sb_store_vector(T *to, const sb_vector<T, N> &vector) {
    SB_ASSUME_ALIGNED(to, (alignof(sb_vector<T, N>)));
    *reinterpret_cast<sb_vector<T, N> *>(to) = vector;
}

/* Starts to copy a vector of whole 16 bytes from global to shared memory, or zeros if it does not
 * exist. It is there for this thread after sb_finish_copies(). */
template <int N, typename T>
__device__ __forceinline__ void sb_start_copy(T *to, const T *from, bool exists) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#pragma unroll
    for (int i = 0; i < N; i += sb_lanes<T>) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                     :
                     : "r"((unsigned)__cvta_generic_to_shared(to + i)),
                       "l"(__cvta_generic_to_global(from + i)), "r"(exists ? 16 : 0)
                     : "memory");
    }
#else
    sb_store_vector(to, exists ? sb_load_vector<N>(from) : sb_vector<T, N>());
#endif
}

__device__ __forceinline__ void sb_finish_copies() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

#endif
