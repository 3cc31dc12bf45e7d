/* A worker's context on its device: the compiled kernels, one buffer, and launches. */
#ifndef SB_OPENCL_QUEUE_H
#define SB_OPENCL_QUEUE_H

#include "kernels/opencl/device.h"
#include "kernels/opencl/job.h"

#include <stdbool.h>

typedef struct {
    sb_cl_job job;
    int64_t groups;
    bool dynamic;       /* whether local memory is sized at launch */
    size_t local_bytes; /* and then, its size */
} sb_cl_launch;

/* Makes the context and compiles the launch's kernel, unless that is done. A failure is
 * SB_UNSUPPORTED, with the compiler's words, and is remembered. */
sb_status sb_cl_make_ready(const sb_cl_device *device, const sb_cl_launch *launch, sb_message *why);

/* Copies `memory` to the device, runs the kernel on it, copies all of it back, and waits. A failure
 * ends the context, which a fault may have spoilt, so the next launch starts afresh. */
sb_status sb_cl_run(const sb_cl_device *device, const sb_cl_launch *launch, void *memory,
                    size_t bytes, sb_message *why);

#endif
