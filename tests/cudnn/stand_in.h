/* cuDNN with no GPU. Descriptors, graphs and heuristics are the real library's, planning for an
 * H100. The calls that would launch work are replaced by host code that does what NVIDIA documents,
 * going only by the descriptors and addresses that it is given. */
#ifndef SB_TESTS_CUDNN_STAND_IN_H
#define SB_TESTS_CUDNN_STAND_IN_H

#include "kernels/cudnn/api.h"

#include <stdbool.h>

typedef struct {
    void *stream;    /* the handle's */
    int allocations; /* of device memory, not yet freed */
    int seedings;
    int plans_built;
    int plans_to_refuse;
    bool nondeterministic; /* engines claim that note */
    double eps;            /* as last executed */
} stand_in_state;

extern stand_in_state stand_in;

/* Each skips the test if what it needs is not installed. The second includes the first. */
void use_stand_in(void);
void use_graph_stand_in(void);

/* The address that the last execution gave to the tensor in this attribute of its operation. */
void *stand_in_address(cudnnBackendAttributeName_t attribute);

#endif
