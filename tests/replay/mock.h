/* A stand-in for NVIDIA's driver, whose kernels are host functions and whose memory is the host's.
 * Memory that is freed cannot be touched again, and a wait that would never end aborts.
 *
 * MOCK_MEGABYTES is the size of the GPU's memory. */
#ifndef SB_TESTS_MOCK_H
#define SB_TESTS_MOCK_H

#include "watch/cuda/support.h"

#include <cuda.h>
#include <cupti.h>

/* Returns false while it waits for something, and is then called again later. */
typedef bool mock_code(uint32_t *in, uint32_t *out, uint64_t count);

/* Loads a cubin for its symbols, or nothing. Any module has one variable, `counter`. */
CUmodule mock_module(const char *cubin);
uint32_t *mock_counter(CUmodule module);
CUfunction mock_function(CUmodule module, const char *symbol, mock_code *code);
/* As printf in a kernel: the text comes out when the host next waits. */
void mock_print(const char *line);
/* Device memory that no call announces. */
uint32_t *mock_hidden_memory(size_t bytes);
/* Adds a node that runs this function on the host to the graph being captured. */
void mock_capture_host_node(CUstream stream, void (*function)(void));
/* The `index`th node that was captured. */
CUgraphNode mock_node(CUgraph graph, size_t index);
/* Lets the graph's nodes run beside each other. */
void mock_remove_edges(CUgraph graph);
CUresult cuLaunchKernel_ptsz(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                             unsigned by, unsigned bz, unsigned shared, CUstream stream,
                             void **parameters, void **extra);

/* ---- Within the mock ---- */

/* For mock_cupti.c. */
extern CUpti_CallbackFunc mock_callback;
extern bool mock_enabled[CUPTI_DRIVER_TRACE_CBID_SIZE];

void mock_tell(CUpti_CallbackId id, const void *parameters, const char *symbol, CUresult *result);
void mock_lock(void);
void mock_unlock(void);

/* The body of a call that CUPTI reports: `work` gives its result. */
#define TRACED_LAUNCH(name, symbol, work, ...)                                                     \
    name##_params told = {__VA_ARGS__};                                                            \
    mock_tell(CUPTI_DRIVER_TRACE_CBID_##name, &told, symbol, NULL);                                \
    mock_lock();                                                                                   \
    CUresult result = (work);                                                                      \
    mock_unlock();                                                                                 \
    mock_tell(CUPTI_DRIVER_TRACE_CBID_##name, &told, symbol, &result);                             \
    return result
#define TRACED(name, work, ...) TRACED_LAUNCH(name, NULL, work, __VA_ARGS__)

#define MOCK_CONTEXT ((CUcontext)&mock_callback)

#endif
