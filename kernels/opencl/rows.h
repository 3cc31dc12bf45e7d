/* Planning a launch of rows.cl. */
#ifndef SB_OPENCL_ROWS_H
#define SB_OPENCL_ROWS_H

#include "kernels/opencl/mirror.h"
#include "kernels/opencl/queue.h"

typedef struct {
    sb_cl_launch launch;
    sb_cl_mirror mirror;
} sb_cl_plan;

/* For reduce, `op` is SB_CL_SUM, and the problem's `kind` refines it. */
void sb_cl_plan_rows(const sb_problem *problem, sb_cl_op op, bool dynamic, sb_cl_plan *plan);

#endif
