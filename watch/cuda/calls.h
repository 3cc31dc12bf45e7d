/* The driver's calls that we take part in. Each file of handlers has a table of them. */
#ifndef SB_WATCH_CALLS_H
#define SB_WATCH_CALLS_H

#include "watch/cuda/driver.h"

typedef struct {
    const void *parameters;
    const char *symbol; /* of a launch's kernel */
    bool per_thread;    /* stream 0 is this thread's own */
    CUresult result;    /* after the call */
} call;

typedef struct {
    CUpti_CallbackId id;
    CUpti_CallbackId per_thread_id; /* of its form for per-thread streams, or 0 */
    void (*before)(const call *);
    void (*after)(const call *);
    bool even_if_it_fails; /* `after` is called all the same */
} handler;

#define CALL(name) CUPTI_DRIVER_TRACE_CBID_##name, 0
#define STREAM_CALL(name) CUPTI_DRIVER_TRACE_CBID_##name, CUPTI_DRIVER_TRACE_CBID_##name##_ptsz
#define SYNC_CALL(name) CUPTI_DRIVER_TRACE_CBID_##name, CUPTI_DRIVER_TRACE_CBID_##name##_ptds

/* Each ends with a row of zeros. */
extern const handler memory_handlers[], copy_handlers[], launch_handlers[], graph_handlers[];

#endif
