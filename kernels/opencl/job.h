/* What the host tells rows.cl. The text is C11 and OpenCL C alike, and every member has 64 bits so
 * that both lay it out in one way. */
#ifndef SB_OPENCL_JOB_H
#define SB_OPENCL_JOB_H

#include <samebits/plugin.h>

enum {
    SB_CL_GROUP = 64,          /* work-items in a group; some drivers compile anew for each size */
    SB_CL_FIXED_SLOTS = 128,   /* partial results in local memory of fixed size */
    SB_CL_LAUNCH_SLOTS = 1024, /* the most in local memory sized at launch */
};

typedef enum {
    SB_CL_SOFTMAX,
    SB_CL_LOG_SOFTMAX,
    SB_CL_SOFTMAX_BACKWARD,
    SB_CL_LOG_SOFTMAX_BACKWARD,
    SB_CL_SUM,
    SB_CL_MEAN,
    SB_CL_MAX,
    SB_CL_MIN
} sb_cl_op;

/* The operands. SB_CL_IN is x, or for a gradient the saved y; only a gradient has SB_CL_DY. */
enum { SB_CL_OUT, SB_CL_IN, SB_CL_DY, SB_CL_OPERANDS };

/* The dims that run across the rows, or those that run along each. The rank is at least 1. */
typedef struct {
    int64_t rank;
    int64_t shape[SB_MAX_RANK];
    int64_t strides[SB_CL_OPERANDS][SB_MAX_RANK];
} sb_cl_dims;

/* A row is cut into parts, each a subtree of its sum. A few work-items, its lanes, share the parts,
 * and each part's result goes into a slot of local memory. */
typedef struct {
    int64_t op, dtype;
    int64_t rows, terms;
    int64_t part_terms; /* a power of two; the last part may have fewer */
    int64_t parts;
    int64_t lanes;                 /* a power of two, at most SB_CL_GROUP */
    int64_t start[SB_CL_OPERANDS]; /* in the buffer, in elements */
    sb_cl_dims across, along;
} sb_cl_job;

#endif
