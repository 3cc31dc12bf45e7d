/* The OpenCL device that a worker uses. */
#ifndef SB_OPENCL_DEVICE_H
#define SB_OPENCL_DEVICE_H

#include "kernels/opencl/api.h"

typedef struct {
    sb_cl_object platform, id;
    char name[256]; /* "DEVICE (PLATFORM)" */
    char driver[128];
    uint64_t type; /* SB_CL_DEVICE_TYPE_... */
    uint64_t largest_buffer;
    char lacks[256]; /* what the portable arithmetic needs and it has not; empty if it will do */
} sb_cl_device;

/* Loads OpenCL and chooses, among the devices that SAMEBITS_OPENCL_DEVICE allows, the first GPU
 * that will do; failing that, the first device that will do; failing that, the first. Every failure
 * is SB_UNSUPPORTED: a machine's OpenCL is often half installed, and that must matter only to a run
 * that names this backend. */
sb_status sb_cl_choose_device(sb_cl_device *device, sb_message *why);

#endif
