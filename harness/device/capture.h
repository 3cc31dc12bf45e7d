/* The names of the GPU kernels that some work launches, found by capturing it in a CUDA graph.
 *
 * It calls the driver directly, so that a failure leaves no error in the harness's CUDA runtime. */
#ifndef SB_DEVICE_CAPTURE_H
#define SB_DEVICE_CAPTURE_H

#include "harness/device/device.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Does the job of sb_device.capture. `library` is the driver's handle from dlopen, or NULL. */
sb_captured sb_capture(void *library, void *stream, const sb_capture_request *request);

#ifdef __cplusplus
}
#endif

#endif
