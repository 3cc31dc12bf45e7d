/* Guards for the memory that a kernel allocates for itself, which lies outside the arena. */
#include "kernels/python/check.h"

#include "harness/check/finding.h"

#include <inttypes.h>
#include <stdlib.h>

enum { HEADER = 64 }; /* it holds the block's size, and keeps the block aligned for any vector */

static struct {
    sb_job *job;
    const sb_problem *run;
    uint8_t poison;
} now;

/* The first guard that was overwritten. */
static struct {
    size_t block, first, count;
    int tensor; /* an output of the block's size, or -1 */
    const char *doing;
} overrun;

int samebits_begin_run(const sb_call *call, uint8_t *poison, bool *quiet) {
    if (now.job == NULL) {
        return 0;
    }
    const sb_conditions *conditions = &sb_trial_of(call)->conditions;
    now.run = now.job->timing ? NULL : call->problem;
    *poison = now.poison = conditions->poison.output;
    *quiet = conditions->quiet;
    return now.run != NULL;
}

void samebits_end_run(void) {
    now.run = NULL;
}

void samebits_settle_allocations(void) {
    sb_message ignored;
    sb_context_wait(now.job->impl->module->ctx, &ignored);
}

static int output_of_size(size_t bytes) {
    for (int t = 0; t < sb_job_spec(now.job)->tensor_count; t++) {
        const sb_tensor *tensor = &now.run->tensors[t];
        if (sb_is_output(tensor->role) && sb_shared_input(sb_job_spec(now.job), t) < 0 &&
            (size_t)(sb_element_count(tensor) * sb_dtype_size(tensor->dtype)) == bytes) {
            return t;
        }
    }
    return -1;
}

static void inspect(const uint8_t *guard, size_t block) {
    if (now.run == NULL || overrun.count > 0 ||
        (guard[0] == SB_ALLOCATED_GUARD_BYTE &&
         !memcmp(guard, guard + 1, SB_ALLOCATED_GUARD - 1))) {
        return;
    }
    for (size_t i = SB_ALLOCATED_GUARD; i-- > 0;) {
        overrun.first = guard[i] != SB_ALLOCATED_GUARD_BYTE ? i : overrun.first;
        overrun.count += guard[i] != SB_ALLOCATED_GUARD_BYTE;
    }
    overrun.block = block;
    overrun.tensor = output_of_size(block);
    overrun.doing = now.job->doing;
}

void samebits_inspect_guard(const char *block, size_t bytes) {
    uint8_t guard[SB_ALLOCATED_GUARD];
    sb_context *ctx = now.job->impl->module->ctx;
    sb_message ignored;
    ctx->device.copy(guard, block + bytes, sizeof guard);
    if (sb_context_wait(ctx, &ignored) == SB_OK) {
        inspect(guard, bytes);
    }
}

static void report_overrun(sb_job *job) {
    if (overrun.count == 0) {
        return;
    }
    const bool related = overrun.doing[0] != '\0';
    sb_finding *finding = SB_FINDING(
        job, SB_OUT_OF_BOUNDS,
        overrun.tensor < 0 ? "workspace" : sb_job_spec(job)->tensors[overrun.tensor].name,
        "writes %s%zu bytes outside a block of %zu bytes that it allocated, starting %zu bytes "
        "past "
        "its end%s%s",
        overrun.first + overrun.count == SB_ALLOCATED_GUARD ? "at least " : "", overrun.count,
        overrun.block, overrun.first, related ? ", while " : "", overrun.doing);
    finding->bytes = (int64_t)overrun.count;
    finding->byte_offset = sb_some((int64_t)(overrun.block + overrun.first));
    finding->origin = related ? SB_ON_RELATED_CASE : SB_AS_WRITTEN;
    sb_set_cause(finding, "overrun", "");
    overrun.count = 0;
}

sb_status sb_judge_with_allocations(sb_job *job, sb_message *why) {
    now.job = job;
    const sb_status status = sb_judge_kernel(job, why);
    now.job = NULL;
    report_overrun(job);
    return status;
}

static void *allocate(size_t bytes, uint8_t fill) {
    void *memory;
    if (bytes > SIZE_MAX / 2 ||
        posix_memalign(&memory, HEADER, HEADER + bytes + SB_ALLOCATED_GUARD)) {
        return NULL;
    }
    *(size_t *)memory = bytes;
    char *block = (char *)memory + HEADER;
    memset(block, fill, bytes);
    memset(block + bytes, SB_ALLOCATED_GUARD_BYTE, SB_ALLOCATED_GUARD);
    return block;
}

static size_t size_of(const void *block) {
    return *(const size_t *)((const char *)block - HEADER);
}

static void *numpy_malloc(void *unused, size_t bytes) {
    (void)unused;
    return allocate(bytes, now.poison);
}

static void *numpy_calloc(void *unused, size_t count, size_t size) {
    (void)unused;
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? NULL : allocate(bytes, 0);
}

static void numpy_free(void *unused, void *block, size_t claimed) {
    (void)unused;
    (void)claimed;
    if (block != NULL) {
        inspect((uint8_t *)block + size_of(block), size_of(block));
        free((char *)block - HEADER);
    }
}

static void *numpy_realloc(void *unused, void *block, size_t bytes) {
    void *moved = numpy_malloc(unused, bytes);
    if (moved != NULL && block != NULL) {
        memcpy(moved, block, bytes < size_of(block) ? bytes : size_of(block));
        numpy_free(unused, block, 0);
    }
    return moved;
}

const void *samebits_numpy_handler(void) {
    static const struct {
        char name[127];
        uint8_t version;
        void *context;
        void *(*allocate)(void *, size_t);
        void *(*allocate_zeros)(void *, size_t, size_t);
        void *(*reallocate)(void *, void *, size_t);
        void (*release)(void *, void *, size_t);
    } handler = {"samebits", 1, NULL, numpy_malloc, numpy_calloc, numpy_realloc, numpy_free};
    return &handler;
}
