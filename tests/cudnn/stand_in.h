/* cuDNN with no GPU. Descriptors, graphs and heuristics are the real library's, planning for an
 * H100. The calls that would launch work are replaced by host code that does what NVIDIA documents,
 * going only by the descriptors and addresses that it is given. */
#ifndef SB_TESTS_CUDNN_STAND_IN_H
#define SB_TESTS_CUDNN_STAND_IN_H

#include "kernels/cudnn/api.h"

#include <dlfcn.h>
#include <stdbool.h>

typedef struct {
    void *library;
    void *stream;    /* the handle's */
    int allocations; /* of device memory, not yet freed */
    int seedings;
    int plans_built;
    int plans_to_refuse;
    bool real_plans; /* cuDNN builds those that need no compiler; any other wants 512 bytes */
    uint32_t notes;  /* if not 0, every engine has the numerical notes whose bits these are */
    int algorithm;   /* of the last legacy convolution */
    cudnnMathType_t math;
} stand_in_state;

extern stand_in_state stand_in;

/* Each gives NULL, or says what it needs that is not installed. The second includes the first. */
const char *start_stand_in(void);
const char *start_graph_stand_in(void);

/* Makes the backend take the library for another version, such as 91400. */
void pretend_version(size_t version);

/* The real library's function. */
#define REAL(name) ((__typeof__(name) *)dlsym(stand_in.library, #name))

/* The rest is between the stand-in's own files. */

void use_cnn_stand_in(void);

/* An attribute as it was last set on a backend descriptor, or NULL. `count` may be NULL. */
const void *recorded(const void *descriptor, cudnnBackendAttributeName_t name, int64_t *count);
#define RECORDED(type, descriptor, ATTRIBUTE)                                                      \
    ((type const *)recorded(descriptor, CUDNN_ATTR_##ATTRIBUTE, NULL))

/* Computes a graph's operations, in order, on the memory that the variant pack names. */
void interpret(const void *graph, const void *pack);

#endif
