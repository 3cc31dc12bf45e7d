/* What is known of a kernel: its name, its parameters, and the state that its module keeps. */
#ifndef SB_WATCH_KERNEL_H
#define SB_WATCH_KERNEL_H

#include "watch/cuda/memory.h"

typedef struct {
    const char *symbol, *plain; /* interned; `plain` is demangled */
    bool communicates;          /* it belongs to a library of collectives */
    bool ours;                  /* it is the digest of watch/digest */
    bool
        delays; /* it is XLA's, and only holds a stream back until the work to be timed is queued */
} kernel_name;

const kernel_name *kernel_named(const char *symbol);

typedef struct {
    CUfunction handle; /* as the program gives it, which may be a CUkernel */
    CUcontext context;
    const kernel_name *name;
    LIST(span) parameters; /* offsets and sizes */
    skip_reason obstacle;
    bool may_print;
    bool checked; /* a launch of it has been seen to leave all pinned memory alone */
} kernel;

/* Loads it in this context, and adds its module's variables to the map of memory. The result lasts
 * until kernels_forget. `name` may be NULL. */
kernel *kernel_of(const gpu *g, CUfunction handle, const kernel_name *name);
/* For when a module or a context ends, since its handles may then be used again. */
void kernels_forget(void);

/* Adds a variable to the map of memory, unless it is there. */
void add_variable(span place, CUmodule module, CUlibrary library);

#endif
