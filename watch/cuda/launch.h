/* One launch of a kernel, in a form that can be run again. */
#ifndef SB_WATCH_LAUNCH_H
#define SB_WATCH_LAUNCH_H

#include "watch/cuda/kernel.h"
#include "watch/cuda/site.h"

/* Launches that agree in this are instances of one distinct launch. */
typedef struct {
    CUfunction function;
    const kernel_name *name;
    const char *site; /* as in `origin` */
    unsigned grid[3], block[3];
    uint64_t shared_bytes;
} launch_key;

typedef struct {
    launch_key key;
    CUlaunchAttribute attributes[6];
    unsigned attribute_count;
    const origin *captured; /* where a graph's node was captured, or NULL */
    uint64_t op_call;       /* which call of a framework's op made it, or 0 */
    /* Our copy of the arguments, as the kernel sees them. */
    char *arguments;
    size_t argument_bytes;
    void **parameters;     /* into `arguments`; NULL if the program gave them as one buffer */
    address_list pointers; /* the words among them that could be addresses */
} launch;

/* Keeps the attribute if it decides how the kernel runs, and not when. */
void launch_add_attribute(launch *l, CUlaunchAttribute attribute);
void launch_copy_arguments(launch *l, const kernel *k, void **parameters, void **extra);
/* The 8 bytes at this offset of the arguments, or 0 if they end sooner. */
uint64_t launch_word(const launch *l, size_t offset);
bool launch_has_word(const launch *l, uint64_t word);
void launch_free(launch *l);

/* Starts it on our stream. */
bool launch_start(gpu *g, const launch *l);

#endif
