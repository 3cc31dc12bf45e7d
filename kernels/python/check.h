/* samebits.check: one job, in the calling process, on an op that is made for the call.
 * samebits._check.native mirrors these structs. One job runs at a time. */
#ifndef SB_PYTHON_CHECK_H
#define SB_PYTHON_CHECK_H

#include "harness/case/defined.h"
#include "harness/check/job.h"

#define SB_EXPORTED __attribute__((visibility("default")))

/* An input as the caller holds it. */
typedef struct {
    const void *values; /* packed, on the job's device or the host; NULL for generated values */
    int64_t offset;     /* as in sb_case_tensor */
    int64_t strides[SB_MAX_RANK];
    bool has_strides;
} sb_check_input;

/* One run of the kernel. */
typedef struct {
    const sb_tensor *tensors;
    void *const *data;
    int64_t plan;    /* a number that is the same for runs whose tensors have the same geometry */
    uint8_t poison;  /* for the memory that the kernel allocates */
    bool quiet;      /* every stream has to be idle before and after the kernel */
    bool as_written; /* the inputs are the caller's own */
} sb_check_run;

typedef struct {
    const char *descriptor; /* this, `shapes` and `truth` are as in harness/case/defined.h */
    /* The callbacks answer through pointers. A return value would be garbage if an exception, such
     * as the one for Ctrl-C, escaped from one. `status` is an sb_status. `truth` may be NULL. */
    void (*shapes)(const char *question, const char **answer);
    void (*truth)(const sb_array *inputs, bool special, bool hypothesis, sb_eval *eval,
                  int *status);
    void (*run)(const sb_check_run *run, int *status, sb_message *why);
    const sb_check_input *inputs;
    int64_t rows; /* the op's one size, if it has any */
    int64_t repeats;
    sb_dtype dtype, accumulator;
    uint32_t promises, require, precision;
    bool on_gpu;
    bool gradients; /* runs use samebits_check_keep_inputs */
    bool plain;     /* as in sb_request */
    bool special_values;
    bool tied;    /* as in sb_supplied */
    bool stopped; /* the caller sets it during the job, to end that soon */
} sb_check_call;

/* Sets the library up, and describes its dtypes as sb_describe_tables does. */
SB_EXPORTED const char *samebits_check_start(const char *program);
/* Opens the process's one GPU if it is not yet open, waits for it, and gives its stream. */
SB_EXPORTED sb_status samebits_check_open_gpu(int index, void **stream, sb_message *why);
/* The job's result as JSON, which lasts until the next call. NULL if it could not be run. */
SB_EXPORTED const char *samebits_check(sb_check_call *call, sb_message *why);

/* For use during a run: as sb_device.copy and sb_device.wait. */
SB_EXPORTED void samebits_check_copy(void *to, const void *from, size_t bytes);
SB_EXPORTED void samebits_check_wait(void);
/* Saves the run's inputs, or restores them. A backward pass may overwrite what it is handed. */
SB_EXPORTED void samebits_check_keep_inputs(bool restore);
/* For use in `truth`: sb_truth_from_derived. */
SB_EXPORTED bool samebits_check_take_truth(sb_eval *eval, int tensor, const void *derived);

/* allocated.c: memory that the kernel allocates is poisoned, and followed by a guard. */
enum { SB_ALLOCATED_GUARD = 4096, SB_ALLOCATED_GUARD_BYTE = 0xA5 };

/* sb_judge_kernel, with a finding for the first such guard that a run overwrote. */
sb_job_fn sb_judge_with_allocations;
/* Says that this call is under way, and gives its conditions. 0 if it is only being timed, and its
 * allocations are then to be left alone. */
SB_EXPORTED int samebits_begin_run(const sb_call *call, uint8_t *poison, bool *quiet);
SB_EXPORTED void samebits_end_run(void);
/* Waits for the job's device. */
SB_EXPORTED void samebits_settle_allocations(void);
/* Inspects the guard after a block of memory on that device. */
SB_EXPORTED void samebits_inspect_guard(const char *block, size_t bytes);
/* A PyDataMem_Handler for NumPy, which inspects each block's guard when that is freed. */
SB_EXPORTED const void *samebits_numpy_handler(void);

#endif
