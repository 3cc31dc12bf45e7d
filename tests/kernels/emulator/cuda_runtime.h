/* The part of CUDA's runtime and device language that our kernels use, on top of emulator.h. */
#ifndef SB_TESTS_CUDA_RUNTIME_H
#define SB_TESTS_CUDA_RUNTIME_H

#include "emulator.h"

#include <math.h>
#include <string.h>
#include <type_traits>

/* Keywords and types. */

#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static thread_local
#define __align__(bytes) __attribute__((aligned(bytes)))

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

/* Arithmetic. */

namespace emulator {
template <typename To, typename From>
To bits_as(From from) {
    To to{};
    memcpy((void *)&to, (const void *)&from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}
} // namespace emulator

#define __uint_as_float emulator::bits_as<float, unsigned>
#define __int_as_float emulator::bits_as<float, int>
#define __float_as_uint emulator::bits_as<unsigned, float>
#define __float_as_int emulator::bits_as<int, float>
#define __longlong_as_double emulator::bits_as<double, long long>
#define __double_as_longlong emulator::bits_as<long long, double>
#define __popc __builtin_popcount
#define __ffs __builtin_ffs

inline unsigned __umulhi(unsigned a, unsigned b) {
    return (unsigned)((uint64_t)a * b >> 32);
}

inline uint64_t __umul64hi(uint64_t a, uint64_t b) {
    return (uint64_t)((unsigned __int128)a * b >> 64);
}

template <typename T>
T min(T a, T b) {
    static_assert(std::is_integral_v<T>, "use sb_min for floats");
    return a < b ? a : b;
}

template <typename T>
T max(T a, T b) {
    static_assert(std::is_integral_v<T>, "use sb_max for floats");
    return a > b ? a : b;
}

/* Memory. */

#define SB_ASSUME_ALIGNED sb_emulated_alignment
inline void sb_emulated_alignment(const void *address, size_t bytes) {
    if ((uintptr_t)address % bytes != 0) {
        emulator::fail("misaligned address");
    }
}

template <typename T>
T __ldg(const T *from) {
    SB_ASSUME_ALIGNED(from, alignof(T));
    return *from;
}

#define __ldcs __ldg

template <typename T>
void __stcs(T *to, T value) {
    SB_ASSUME_ALIGNED(to, alignof(T));
    *to = value;
}

#define sb_emulated_dynamic_shared emulator::dynamic_shared
#define __cluster_map_shared_rank emulator::peer_shared

/* Barriers, shuffles and votes. */

#define __syncthreads() ((void)emulator::sync_block(false))
#define __syncthreads_or(vote) (emulator::sync_block(vote) != 0)
#define __syncthreads_and(vote) (emulator::sync_block(!(vote)) == 0)
#define __cluster_barrier_arrive() ((void)0)
#define __cluster_barrier_wait emulator::sync_cluster

inline void __syncwarp(unsigned mask = 0xFFFFFFFF) {
    emulator::exchange(mask, 0);
}

template <typename T>
T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
    static_assert(sizeof(T) <= 8, "too wide to shuffle");
    const unsigned source = (threadIdx.x % 32 & -width) | (lane & (width - 1));
    return emulator::bits_as<T>(
        emulator::exchange(mask, emulator::bits_as<uint64_t>(value))[source]);
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {
    const int lane = threadIdx.x % 32;
    return __shfl_sync(mask, value, (lane ^ flip) > (lane | (width - 1)) ? lane : lane ^ flip);
}

template <typename T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
    const unsigned lane = threadIdx.x % width;
    return __shfl_sync(mask, value, lane < delta ? lane : lane - delta, width);
}

template <typename T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
    const unsigned lane = threadIdx.x % width;
    return __shfl_sync(mask, value, lane + delta < (unsigned)width ? lane + delta : lane, width);
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
    const uint64_t *votes = emulator::exchange(mask, vote != 0);
    unsigned ballot = 0;
    for (int lane = 0; lane < 32; lane++) {
        ballot |= (unsigned)(votes[lane] == 1) << lane;
    }
    return ballot;
}

#define __any_sync(mask, vote) (__ballot_sync(mask, vote) != 0)
#define __all_sync(mask, vote) (__ballot_sync(mask, !(vote)) == 0)

/* The runtime. Device 0 is like an H100, and device 1 like a T4, which has no clusters. Both have
 * few multiprocessors, so that small cases fill them. */

#define CUDART_VERSION 0

enum cudaError_t { cudaSuccess, cudaErrorMemoryAllocation, cudaErrorInvalidConfiguration };
enum { cudaFuncAttributeMaxDynamicSharedMemorySize, cudaLaunchAttributeClusterDimension };
using cudaStream_t = struct emulated_stream *;

struct cudaDeviceProp {
    const char *name;
    int major, minor, multiProcessorCount, clusterLaunch;
    size_t sharedMemPerBlockOptin;
};

struct cudaFuncAttributes {
    int ptxVersion;
};

struct cudaLaunchAttribute {
    int id;
    struct {
        dim3 clusterDim;
    } val;
};

struct cudaLaunchConfig_t {
    dim3 gridDim, blockDim;
    size_t dynamicSmemBytes;
    cudaStream_t stream;
    cudaLaunchAttribute *attrs;
    unsigned numAttrs;
};

namespace emulator {
inline const cudaDeviceProp devices[] = {{"emulated H100", 9, 0, 4, 1, 227 << 10},
                                         {"emulated T4", 7, 5, 2, 0, 64 << 10}};
inline const cudaDeviceProp *device = devices;
} // namespace emulator

inline cudaError_t cudaSetDevice(int device) {
    emulator::device = &emulator::devices[device == 1];
    return cudaSuccess;
}

inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device) {
    *properties = emulator::devices[device == 1];
    return cudaSuccess;
}

inline cudaError_t cudaGetLastError() {
    return cudaSuccess;
}

inline const char *cudaGetErrorString(cudaError_t) {
    return "invalid configuration";
}

template <typename Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, Kernel) {
    attributes->ptxVersion = emulator::device->major * 10 + emulator::device->minor;
    return cudaSuccess;
}

template <typename Kernel>
cudaError_t cudaFuncSetAttribute(Kernel, int, int bytes) {
    return (size_t)bytes <= emulator::device->sharedMemPerBlockOptin
               ? cudaSuccess
               : cudaErrorInvalidConfiguration;
}

template <typename... Params, typename... Args>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Params...),
                               Args... args) {
    const unsigned blocks = config->gridDim.x;
    const unsigned threads = config->blockDim.x;
    const unsigned cluster = config->numAttrs ? config->attrs->val.clusterDim.x : 1;
    if (blocks == 0 || threads == 0 || threads > 1024 || blocks % cluster != 0 ||
        cluster > (emulator::device->clusterLaunch ? 8 : 1)) {
        return cudaErrorInvalidConfiguration;
    }
    auto thread = [&] { kernel(args...); };
    emulator::run({blocks, threads, cluster, config->dynamicSmemBytes,
                   [](const void *closure) { (*static_cast<const decltype(thread) *>(closure))(); },
                   &thread});
    return cudaSuccess;
}

#endif
