/* As much of the CUDA runtime as a reproducer uses, on host memory. With NO_DEVICE set in the
 * environment, it has no memory to give. */
#ifndef SB_TESTS_HOST_CUDA_RUNTIME_H
#define SB_TESTS_HOST_CUDA_RUNTIME_H

#include <stdlib.h>
#include <string.h>

typedef enum { cudaSuccess, cudaErrorNoDevice } cudaError_t;
typedef enum { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost } cudaMemcpyKind;
typedef void *cudaStream_t;
enum { cudaStreamNonBlocking = 1 };

static inline const char *cudaGetErrorString(cudaError_t error) {
    return error == cudaSuccess ? "no error" : "no device";
}

static inline cudaError_t cudaMalloc(void **memory, size_t bytes) {
    *memory = getenv("NO_DEVICE") ? NULL : aligned_alloc(256, (bytes + 255) / 256 * 256);
    return *memory ? cudaSuccess : cudaErrorNoDevice;
}

static inline cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes,
                                     cudaMemcpyKind kind) {
    (void)kind;
    memcpy(to, from, bytes);
    return cudaSuccess;
}

static inline cudaError_t cudaMemsetAsync(void *to, int byte, size_t bytes, cudaStream_t stream) {
    (void)stream;
    memset(to, byte, bytes);
    return cudaSuccess;
}

static inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
    (void)flags;
    *stream = NULL;
    return cudaSuccess;
}

static inline cudaError_t cudaDeviceSynchronize(void) {
    return cudaSuccess;
}

#endif
