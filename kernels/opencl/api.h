/* The part of OpenCL 1.2 that this backend calls.
 *
 * It is declared here so that every build has the backend, with no OpenCL package installed. The
 * library is loaded at run time. tests/opencl checks each number against Khronos's headers. */
#ifndef SB_OPENCL_API_H
#define SB_OPENCL_API_H

#include <samebits/plugin.h>

/* A platform, device, context, queue, buffer, program or kernel. */
typedef struct sb_cl_opaque *sb_cl_object;

// clang-format off
/* Each is SB_CL_NAME here, and CL_NAME in OpenCL. */
#define SB_CL_CONSTANTS(X) \
    X(MEM_OBJECT_ALLOCATION_FAILURE, -4) \
    X(OUT_OF_HOST_MEMORY, -6) \
    X(PLATFORM_NAME, 0x0902) \
    X(DEVICE_TYPE, 0x1000) \
    X(DEVICE_TYPE_CPU, 2) \
    X(DEVICE_TYPE_GPU, 4) \
    X(DEVICE_TYPE_ACCELERATOR, 8) \
    X(DEVICE_MAX_WORK_GROUP_SIZE, 0x1004) \
    X(DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010) \
    X(DEVICE_SINGLE_FP_CONFIG, 0x101B) \
    X(DEVICE_ENDIAN_LITTLE, 0x1026) \
    X(DEVICE_COMPILER_AVAILABLE, 0x1028) \
    X(DEVICE_NAME, 0x102B) \
    X(DRIVER_VERSION, 0x102D) \
    X(DEVICE_DOUBLE_FP_CONFIG, 0x1032) \
    X(FP_DENORM, 1) \
    X(FP_INF_NAN, 2) \
    X(FP_ROUND_TO_NEAREST, 4) \
    X(FP_FMA, 32) \
    X(FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 128) \
    X(CONTEXT_PLATFORM, 0x1084) \
    X(MEM_READ_WRITE, 1) \
    X(MEM_READ_ONLY, 4) \
    X(PROGRAM_BUILD_LOG, 0x1183)

/* Each function's place in a driver's dispatch table, result, name and parameters. */
#define SB_CL_FUNCTIONS(X) \
    X(0, int32_t, clGetPlatformIDs, uint32_t, sb_cl_object *, uint32_t *) \
    X(1, int32_t, clGetPlatformInfo, sb_cl_object, uint32_t, size_t, void *, size_t *) \
    X(2, int32_t, clGetDeviceIDs, sb_cl_object, uint64_t, uint32_t, sb_cl_object *, uint32_t *) \
    X(3, int32_t, clGetDeviceInfo, sb_cl_object, uint32_t, size_t, void *, size_t *) \
    X(4, sb_cl_object, clCreateContext, const intptr_t *, uint32_t, const sb_cl_object *, void *, \
      void *, int32_t *) \
    X(7, int32_t, clReleaseContext, sb_cl_object) \
    X(9, sb_cl_object, clCreateCommandQueue, sb_cl_object, sb_cl_object, uint64_t, int32_t *) \
    X(11, int32_t, clReleaseCommandQueue, sb_cl_object) \
    X(14, sb_cl_object, clCreateBuffer, sb_cl_object, uint64_t, size_t, void *, int32_t *) \
    X(18, int32_t, clReleaseMemObject, sb_cl_object) \
    X(26, sb_cl_object, clCreateProgramWithSource, sb_cl_object, uint32_t, const char **, \
      const size_t *, int32_t *) \
    X(29, int32_t, clReleaseProgram, sb_cl_object) \
    X(30, int32_t, clBuildProgram, sb_cl_object, uint32_t, const sb_cl_object *, const char *, \
      void *, void *) \
    X(33, int32_t, clGetProgramBuildInfo, sb_cl_object, sb_cl_object, uint32_t, size_t, void *, \
      size_t *) \
    X(34, sb_cl_object, clCreateKernel, sb_cl_object, const char *, int32_t *) \
    X(37, int32_t, clReleaseKernel, sb_cl_object) \
    X(38, int32_t, clSetKernelArg, sb_cl_object, uint32_t, size_t, const void *) \
    X(47, int32_t, clFinish, sb_cl_object) \
    X(48, int32_t, clEnqueueReadBuffer, sb_cl_object, sb_cl_object, uint32_t, size_t, size_t, \
      void *, uint32_t, const void *, void *) \
    X(49, int32_t, clEnqueueWriteBuffer, sb_cl_object, sb_cl_object, uint32_t, size_t, size_t, \
      const void *, uint32_t, const void *, void *) \
    X(59, int32_t, clEnqueueNDRangeKernel, sb_cl_object, sb_cl_object, uint32_t, const size_t *, \
      const size_t *, const size_t *, uint32_t, const void *, void *)

#define SB_CL_AS_CONSTANT(name, value) SB_CL_##name = (value),
#define SB_CL_AS_POINTER(slot, result, name, ...) result (*(name))(__VA_ARGS__);
// clang-format on

enum { SB_CL_CONSTANTS(SB_CL_AS_CONSTANT) };

typedef struct {
    SB_CL_FUNCTIONS(SB_CL_AS_POINTER)
} sb_cl_api;

/* Filled by sb_cl_load. */
extern sb_cl_api sb_cl;

/* Loads the library that SAMEBITS_OPENCL_LIBRARY names, or else the system's loader. It may also be
 * one vendor's driver, which then needs no loader. Every failure is SB_UNSUPPORTED. */
sb_status sb_cl_load(sb_message *why);

#endif
