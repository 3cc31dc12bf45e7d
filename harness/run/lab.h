/* What a worker keeps for its whole life: devices, backends and reusable device memory. */
#ifndef SB_RUN_LAB_H
#define SB_RUN_LAB_H

#include "harness/base/tree.h"
#include "harness/device/device.h"

/* A backend that ships with samebits. */
typedef struct {
    const char *name;
    const char *folder; /* within the build folder */
    sb_device_kind device;
    bool by_default; /* runs without being named */
} sb_builtin;

/* Ends with a NULL name. */
extern const sb_builtin sb_builtins[];
const sb_builtin *sb_builtin_named(const char *name);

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
    bool slow_plans; /* the last `prepare` for it took longer than a change of turns */
} sb_site;

typedef struct {
    const sb_backend *api;
    sb_site *site;
    bool chosen; /* its kernels are to be judged; `cpu` is loaded regardless */
    bool scalar; /* the built-in `cpu` backend */
} sb_module;

/* A kernel to be judged. */
typedef struct {
    const sb_module *module;
    sb_kernel kernel; /* `op` and `variant` point into this struct's own strings */
    char *name;       /* BACKEND/VARIANT */
    char *op;
} sb_subject;

typedef struct {
    sb_subject *items;
    size_t count;
} sb_subjects;

typedef struct {
    sb_site host, gpu;
    int gpu_index;
    bool exact_allocations; /* each tensor gets an allocation of its own size, for sanitizers */
    sb_module *modules;     /* the usable ones, `cpu` first */
    size_t module_count;
} sb_lab;

/* Opens what the supervisor's setup message names, and returns the body of the ready message. */
cJSON *sb_lab_open(sb_lab *lab, const cJSON *setup);
void sb_lab_close(sb_lab *lab);

/* Adds a module's kernels for one problem, or with `problem` NULL, for every op. */
void sb_list_subjects(const sb_module *module, const sb_problem *problem, sb_subjects *subjects);
/* The same, and for each of `globs` (which may be NULL) whose variant starts with no wildcard and
 * that then names none of the module's kernels, those that it names among the ones that a greater
 * effort finds. */
void sb_list_named_subjects(const sb_module *module, const sb_problem *problem, const cJSON *globs,
                            sb_subjects *subjects);
void sb_subjects_free(sb_subjects *subjects);

/* NULL if the device is out of memory. */
sb_block *sb_site_borrow(sb_site *site, size_t bytes);
void sb_site_return(sb_site *site, sb_block *block);
sb_status sb_site_wait(sb_site *site, sb_message *why);
/* As sb_device.copy, but quicker for large amounts. */
void sb_site_upload(sb_site *site, void *to, const void *from, size_t bytes);
void sb_site_download(sb_site *site, void *to, const void *from, size_t bytes);
/* A GPU that switches among busy processes slows each of them several times over, and blurs the
 * timing that provokes races. So workers take turns, and yield theirs for long work on the host.
 * Taking a turn that is already held costs nothing. The device must be idle to yield. */
void sb_site_take_turn(const sb_site *site);
void sb_site_yield(const sb_site *site);
/* Yields once the queued work is done. Wait for the device before the turn is next used. */
void sb_site_yield_when_idle(const sb_site *site);
/* Marks both ends of a call that is mostly quick, but may load or compile code for seconds. If it
 * lasts, the turn is yielded meanwhile. */
void sb_site_may_stall(const sb_site *site, bool may);
void sb_site_close(sb_site *site);

/* Says what this worker is about to do; "" for a job's ordinary runs. The text must last until the
 * next call. Waking the supervisor is slow, so it hears of it only at sb_worker_calls_kernel, which
 * comes before every call of a kernel's prepare or reset, and so of its run. */
void sb_worker_will(const char *doing);
void sb_worker_calls_kernel(void);

/* Undoes any change that a kernel or a library made to rounding or flush-to-zero modes. */
void sb_reset_float_modes(void);
/* The same after one module's code has run. A GPU backend does not use the other threads, so they
 * are not woken. */
void sb_reset_float_modes_after(const sb_module *module);

#endif
