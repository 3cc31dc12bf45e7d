/* The `cudnn` backend. A kernel is a translator and a cuDNN mode; a plan's state is a script. */
#include "kernels/cudnn/families.h"
#include "kernels/cudnn/install.h"
#include "kernels/cudnn/source.h"

typedef struct {
    const char *op;
    const char *variant;
    sb_translator *translate;
    int mode;
    const char *mode_name;
} method;

#define MODE(name) name, #name

static const method methods[] = {
    {"softmax", "fast", sb_cudnn_softmax, MODE(CUDNN_SOFTMAX_FAST)},
    {"softmax", "accurate", sb_cudnn_softmax, MODE(CUDNN_SOFTMAX_ACCURATE)},
    {"softmax_backward", "fast", sb_cudnn_softmax_backward, MODE(CUDNN_SOFTMAX_FAST)},
    {"softmax_backward", "accurate", sb_cudnn_softmax_backward, MODE(CUDNN_SOFTMAX_ACCURATE)},
    {"log_softmax", "log", sb_cudnn_softmax, MODE(CUDNN_SOFTMAX_LOG)},
    {"log_softmax_backward", "log", sb_cudnn_softmax_backward, MODE(CUDNN_SOFTMAX_LOG)},
    {"reduce", "reduce_tensor", sb_cudnn_reduce},
    {"max_pool", "max", sb_cudnn_pool, MODE(CUDNN_POOLING_MAX)},
    {"max_pool", "max_deterministic", sb_cudnn_pool, MODE(CUDNN_POOLING_MAX_DETERMINISTIC)},
    {"max_pool_backward", "max", sb_cudnn_pool_backward, MODE(CUDNN_POOLING_MAX)},
    {"max_pool_backward", "max_deterministic", sb_cudnn_pool_backward,
     MODE(CUDNN_POOLING_MAX_DETERMINISTIC)},
    /* count_include_pad switches these two to the other average mode. */
    {"avg_pool", "average", sb_cudnn_pool, MODE(CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING)},
    {"avg_pool_backward", "average", sb_cudnn_pool_backward,
     MODE(CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING)},
    {"dropout", "default", sb_cudnn_dropout},
    {"dropout_backward", "default", sb_cudnn_dropout_backward},
    {"layer_norm", "default", sb_cudnn_norm, MODE(CUDNN_LAYER_NORM)},
    {"layer_norm_backward", "default", sb_cudnn_norm_backward, MODE(CUDNN_LAYER_NORM)},
};

static sb_status prepare(const sb_kernel *kernel, const sb_problem *problem, sb_plan *plan,
                         sb_message *why) {
    if (!sb_cudnn.handle) {
        return sb_say(why, SB_ERROR, "the cudnn backend is not open");
    }
    for (int t = 0; t < problem->tensor_count; t++) {
        if (sb_element_count(&problem->tensors[t]) == 0) {
            return sb_say(why, SB_UNSUPPORTED, "%s is empty; cuDNN's sizes must be positive",
                          problem->tensors[t].name);
        }
    }
    sb_script *script = sb_script_new(NULL);
    if (!script) {
        return sb_say(why, SB_OUT_OF_MEMORY, "out of host memory");
    }
    const method *how = kernel->user;
    sb_arg mode = {.kind = SB_ARG_INTEGER, .integer = how->mode, .text = how->mode_name};
    how->translate(script, problem, mode, plan);
    sb_status status = script->status;
    if (status != SB_OK) {
        *why = script->why;
        sb_script_release(script);
        return status;
    }
    plan->workspace_bytes = script->workspace_bytes;
    plan->state = script;
    return SB_OK;
}

static sb_status reset(const sb_call *call, sb_message *why) {
    return sb_script_play(call->plan->state, SB_RESET, call, why);
}

static sb_status run(const sb_call *call, sb_message *why) {
    return sb_script_play(call->plan->state, SB_RUN, call, why);
}

static void release(sb_plan *plan) {
    sb_script_release(plan->state);
    plan->state = NULL;
}

static sb_status source(const sb_call *call, FILE *out, sb_message *why) {
    sb_write_source(call->plan->state, out);
    return ferror(out) ? sb_say(why, SB_ERROR, "cannot write the reproducer") : SB_OK;
}

static void list(const sb_problem *problem, sb_kernel_sink *sink) {
    (void)problem;
    for (size_t i = 0; i < sizeof methods / sizeof *methods; i++) {
        sb_kernel kernel = {.op = methods[i].op,
                            .variant = methods[i].variant,
                            .user = &methods[i],
                            .prepare = prepare,
                            .run = run,
                            .reset = reset,
                            .release = release,
                            .source = source};
        sb_offer(sink, &kernel, 1);
    }
}

/* The handle lasts as long as the process: cached plans refer to it. */
static sb_status create_handle(int device, sb_message *why) {
    sb_script *script = sb_script_new(NULL);
    if (!script) {
        return sb_say(why, SB_OUT_OF_MEMORY, "out of host memory");
    }
    SB_CALL(script, cudaSetDevice, SB_INT(device));
    SB_CALL(script, cudnnCreate, SB_POINTER(&sb_cudnn.handle));
    sb_status status = script->status;
    *why = script->why;
    sb_script_release(script);
    /* An install that refuses this GPU is unusable, not absent. */
    return status == SB_UNSUPPORTED ? SB_ERROR : status;
}

static sb_status open_backend(const sb_setup *setup, sb_message *why) {
    sb_cudnn_install install;
    sb_status status = sb_cudnn_load(setup->library_dir, &install, why);
    if (status != SB_OK) {
        return status;
    }
    setup->record(setup->recorder, "cudnn", install.version);
    setup->record(setup->recorder, "cudnn_path", install.folder);
    status = sb_cudnn.handle ? SB_OK : create_handle(setup->device, why);
    return status == SB_OK ? sb_cudnn_check_unmixed(why) : status;
}

const sb_backend *samebits_backend(void) {
    static const sb_backend backend = {.abi_version = SB_ABI_VERSION,
                                       .size = sizeof backend,
                                       .name = "cudnn",
                                       .device = SB_CUDA,
                                       .open = open_backend,
                                       .list = list};
    return &backend;
}
