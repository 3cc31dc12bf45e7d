/* What a worker keeps for its whole life: devices, backends and reusable device memory. */
#ifndef SB_EXEC_RUNTIME_H
#define SB_EXEC_RUNTIME_H

#include "harness/base/tree.h"
#include "harness/device/device.h"

/* A device, with blocks of its memory that trials borrow, so that small cases allocate nothing. */
enum { SB_BLOCKS = 4 };
typedef struct {
    void *memory;
    size_t bytes;
    bool in_use;
} sb_block;

typedef struct {
    sb_device device;
    sb_block blocks[SB_BLOCKS];
    char *locked;    /* page-locked host memory for transfers, once one has needed it */
    bool lost;       /* an error has made it unusable in this process */
    bool shared;     /* other workers use it too */
    bool slow_plans; /* the last `prepare` for it took longer than passing the GPU lock on */
} sb_context;

typedef struct {
    const sb_backend *api;
    sb_context *ctx;
    bool chosen; /* its kernels are to be judged; `cpu` is loaded regardless */
    bool scalar; /* the built-in `cpu` backend */
} sb_module;

/* A kernel to be judged. */
typedef struct {
    const sb_module *module;
    sb_kernel kernel; /* `op` and `variant` point into this struct's own strings */
    char *name;       /* BACKEND/VARIANT */
    char *op;
} sb_impl;

typedef struct {
    sb_impl *items;
    size_t count;
} sb_impls;

typedef struct {
    sb_context host, gpu;
    int gpu_index;
    bool exact_allocations; /* each tensor gets an allocation of its own size, for sanitizers */
    sb_module *modules;     /* the usable ones, `cpu` first */
    size_t module_count;
} sb_runtime;

/* Opens what the supervisor's setup message names, and returns the body of the ready message. */
cJSON *sb_runtime_open(sb_runtime *runtime, const cJSON *setup);
void sb_runtime_close(sb_runtime *runtime);
/* Loads the CUDA device's module, and opens a GPU with it. */
sb_open_device_fn sb_open_cuda;

/* Adds a module's kernels for one problem, or with `problem` NULL, for every op. */
void sb_list_impls(const sb_module *module, const sb_problem *problem, sb_impls *impls);
void sb_impls_free(sb_impls *impls);

/* NULL if the device is out of memory. */
sb_block *sb_context_borrow(sb_context *ctx, size_t bytes);
void sb_context_return(sb_context *ctx, sb_block *block);
sb_status sb_context_wait(sb_context *ctx, sb_message *why);
/* As sb_device.copy, but quicker for large amounts. */
void sb_context_upload(sb_context *ctx, void *to, const void *from, size_t bytes);
void sb_context_download(sb_context *ctx, void *to, const void *from, size_t bytes);
/* A GPU that switches among busy processes slows each of them several times over, and blurs the
 * timing that provokes races. So a worker locks the GPU, and unlocks it for long work on the host.
 * Locking it again costs nothing. The device must be idle when it is unlocked. */
void sb_context_lock(const sb_context *ctx);
void sb_context_unlock(const sb_context *ctx);
/* Unlocks once the queued work is done. Wait for the device before locking it again. */
void sb_context_unlock_when_idle(const sb_context *ctx);
/* Marks both ends of a call that is mostly quick, but may load or compile code for seconds. If it
 * lasts, the GPU is unlocked until it ends. */
void sb_context_may_stall(const sb_context *ctx, bool may);
void sb_context_close(sb_context *ctx);

/* Undoes any change that a kernel or a library made to rounding or flush-to-zero modes. */
void sb_reset_float_modes(void);
/* The same after one module's code has run. A GPU backend does not use the other threads, so they
 * are not woken. */
void sb_reset_float_modes_after(const sb_module *module);

#endif
