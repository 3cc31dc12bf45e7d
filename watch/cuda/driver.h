/* The driver and CUPTI, found at run time, so that loading this library needs neither. */
#ifndef SB_WATCH_DRIVER_H
#define SB_WATCH_DRIVER_H

#include "watch/cuda/support.h"

#include <cuda.h>
#include <cupti.h>

/* cuda.h turns many of these names into those of their current versions. */
// clang-format off
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuCtxGetCurrent) X(cuCtxGetDevice) X(cuCtxPopCurrent) X(cuCtxPushCurrent)                    \
    X(cuCtxRecordEvent) X(cuCtxSynchronize) X(cuDeviceGetAttribute) X(cuDeviceGetName)             \
    X(cuEventCreate) X(cuEventQuery) X(cuFuncGetModule) X(cuFuncGetName) X(cuFuncGetParamInfo)     \
    X(cuFuncLoad) X(cuGetErrorName) X(cuGraphChildGraphNodeGetGraph) X(cuGraphGetEdges)            \
    X(cuGraphGetNodes) X(cuGraphKernelNodeGetAttribute) X(cuGraphKernelNodeGetParams)              \
    X(cuGraphLaunch) X(cuGraphMemcpyNodeGetParams) X(cuGraphMemsetNodeGetParams)                   \
    X(cuGraphMemAllocNodeGetParams) X(cuGraphMemFreeNodeGetParams) X(cuGraphNodeGetType)           \
    X(cuKernelGetFunction) X(cuLaunchKernel) X(cuLaunchKernelEx) X(cuMemAddressFree)               \
    X(cuMemAddressReserve) X(cuMemGetAllocationPropertiesFromHandle) X(cuMemGetInfo)               \
    X(cuMemHostAlloc) X(cuMemMap) X(cuMemRelease) X(cuMemSetAccess) X(cuMemUnmap)                  \
    X(cuMemcpy3DAsync) X(cuMemsetD2D16Async) X(cuMemsetD2D32Async) X(cuMemsetD2D8Async)            \
    X(cuModuleGetFunction) X(cuModuleGetGlobal) X(cuModuleLoadData) X(cuStreamCreate)              \
    X(cuMemCreate) X(cuPointerGetAttributes) X(cuStreamGetCaptureInfo) X(cuStreamQuery)            \
    X(cuThreadExchangeStreamCaptureMode)
// clang-format on

#define CUPTI_FUNCTIONS(X) X(cuptiSubscribe) X(cuptiEnableCallback) X(cuptiGetResultString)

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define DECLARE_FUNCTION(name) __typeof__(name) *name;
typedef struct {
    DRIVER_FUNCTIONS(DECLARE_FUNCTION)
    CUPTI_FUNCTIONS(DECLARE_FUNCTION)
} driver_functions;

extern driver_functions driver;

/* Records an error and returns false if either library cannot be used. */
bool driver_load(void);

#endif
