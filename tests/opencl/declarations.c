/* Compiles only if the backend's numbers are those of Khronos's headers. */
#include "kernels/opencl/api.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_icd.h>

#define CHECK_CONSTANT(name, value) _Static_assert(CL_##name == (value), #name);
SB_CL_CONSTANTS(CHECK_CONSTANT)

#define CHECK_SLOT(slot, result, name, ...)                                                        \
    _Static_assert(offsetof(cl_icd_dispatch, name) == (slot) * sizeof(void *), #name);
SB_CL_FUNCTIONS(CHECK_SLOT)
