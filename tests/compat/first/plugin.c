/* Row sums, built against the copy of the header beside this file. It touches every struct of the
 * ABI, and fails if the harness lays one out differently. */
#include "plugin.h"

#include <stdlib.h>

typedef struct {
    int64_t rows, length;
    int was_reset;
} state;

static const float no_error = 0, an_error = 1;

static sb_status prepare(const sb_kernel *kernel, const sb_problem *problem, sb_plan *plan,
                         sb_message *why) {
    const sb_tensor *x = sb_tensor_named(problem, "x");
    const sb_param *dims = sb_param_named(problem, "dims");
    if (problem->size < sizeof *problem || plan->size < sizeof *plan ||
        plan->promises != SB_RUN_TO_RUN || strcmp(problem->op, kernel->op) != 0 || x == NULL ||
        x->role != SB_INPUT || dims == NULL) {
        return sb_say(why, SB_ERROR, "the ABI has changed");
    }
    if (strcmp(kernel->variant, "declines") == 0 || problem->dtype != SB_F32 || x->rank != 2 ||
        dims->count != 1 || dims->ints[0] != 1 ||
        strcmp(sb_param_named(problem, "kind")->word, "sum") != 0) {
        return sb_say(why, SB_UNSUPPORTED, "only the sums of f32 rows");
    }
    state *s = plan->state = malloc(sizeof *s);
    if (s == NULL) {
        return sb_say(why, SB_OUT_OF_MEMORY, "no memory");
    }
    *s = (state){x->shape[0], x->shape[1], 0};
    plan->promises |= SB_BATCH_INVARIANT;
    plan->accumulator = SB_F64;
    plan->workspace_bytes = sizeof(double);
    plan->facts = "{\"abi\": \"first\"}";
    snprintf(plan->note, sizeof plan->note, "a running sum");
    return SB_OK;
}

static sb_status reset(const sb_call *call, sb_message *why) {
    (void)why;
    ((state *)call->plan->state)->was_reset = 1;
    return SB_OK;
}

static sb_status run(const sb_call *call, sb_message *why) {
    const state *s = call->plan->state;
    if (call->size < sizeof *call || !s->was_reset || call->stream != NULL) {
        return sb_say(why, SB_ERROR, "the ABI has changed");
    }
    const float *x = sb_data(call, "x");
    float *y = sb_data(call, "y");
    double *sum = call->workspace;
    for (int64_t row = 0; row < s->rows; row++) {
        *sum = *(const float *)call->kernel->user;
        for (int64_t i = 0; i < s->length; i++) {
            *sum += x[sb_element_offset(sb_tensor_named(call->problem, "x"), row * s->length + i)];
        }
        y[sb_element_offset(sb_tensor_named(call->problem, "y"), row)] = (float)*sum;
    }
    return SB_OK;
}

static void release(sb_plan *plan) {
    free(plan->state);
}

static void list(const sb_problem *problem, sb_kernel_sink *sink) {
    static const sb_kernel kernels[] = {
        {"reduce", "right", &no_error, prepare, run, reset, release},
        {"reduce", "wrong", &an_error, prepare, run, reset, release},
        {"reduce", "excused", &an_error, prepare, run, reset, release},
        {"reduce", "declines", &no_error, prepare, run, reset, release},
    };
    (void)problem;
    sb_offer(sink, kernels, sizeof kernels / sizeof *kernels);
}

static sb_status open_backend(const sb_setup *setup, sb_message *why) {
    if (setup->size < sizeof *setup || setup->device != -1 || setup->library_dir != NULL) {
        return sb_say(why, SB_ERROR, "the ABI has changed");
    }
    setup->record(setup->recorder, "cudnn", "9.1.0");
    return SB_OK;
}

const sb_backend *samebits_backend(void) {
    static const sb_backend backend = {SB_ABI_VERSION, sizeof backend, "plugin",
                                       SB_HOST,        open_backend,   list};
    return &backend;
}
