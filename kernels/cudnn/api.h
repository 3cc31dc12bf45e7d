/* The pointers through which this backend calls cuDNN and the CUDA runtime. */
#ifndef SB_CUDNN_API_H
#define SB_CUDNN_API_H

#include "kernels/cudnn/functions.h"

#include <cudnn.h>

// clang-format off
#define SB_AS_ENUM(name, ...) SB_FN_##name,
#define SB_AS_POINTER(name, ...) __typeof__(name) *(name);

typedef enum {
    SB_NO_FUNCTION,
    SB_CUDNN_FUNCTIONS(SB_AS_ENUM)
    SB_CUDA_FUNCTIONS(SB_AS_ENUM)
} sb_function;

typedef struct {
    SB_CUDNN_FUNCTIONS(SB_AS_POINTER)
    SB_CUDA_FUNCTIONS(SB_AS_POINTER)
    SB_CUDNN_QUERIES(SB_AS_POINTER)
    cudnnHandle_t handle; /* one for the process, made by the backend's open */
} sb_cudnn_api;
// clang-format on

/* Filled by sb_cudnn_load. */
extern sb_cudnn_api sb_cudnn;

static inline int sb_is_cuda_function(sb_function function) {
    return function >= SB_FN_cudaSetDevice;
}

#endif
