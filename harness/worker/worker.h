/* The worker process. */
#ifndef SB_WORKER_WORKER_H
#define SB_WORKER_WORKER_H

#include "harness/check/job.h"

/* The worker process's main function. */
sb_exit sb_worker_main(void);
/* Has it judge kernels with a function that wraps sb_judge_kernel. */
void sb_set_kernel_judge(sb_job_fn *judge);

#endif
