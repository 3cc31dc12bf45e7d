/* The `opencl` backend's entry point. */
#include "kernels/common/plan.h"
#include "kernels/opencl/rows.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static sb_cl_device device;

/* Drivers install signal handlers as they start and compile. PoCL's skips an integer division by
 * zero, which would hide that crash in another backend's kernel. */
typedef struct {
    struct sigaction of[SIGSYS + 1];
} handlers;

static void save_handlers(handlers *saved) {
    for (int number = 1; number <= SIGSYS; number++) {
        sigaction(number, NULL, &saved->of[number]);
    }
}

static void restore_handlers(const handlers *saved) {
    for (int number = 1; number <= SIGSYS; number++) {
        sigaction(number, &saved->of[number], NULL);
    }
}

static sb_status open_backend(const sb_setup *setup, sb_message *why) {
    handlers saved;
    save_handlers(&saved);
    sb_status status = sb_cl_choose_device(&device, why);
    restore_handlers(&saved);
    if (status == SB_OK) {
        setup->record(setup->recorder, "opencl", device.name);
        setup->record(setup->recorder, "opencl_driver", device.driver);
        setup->record(setup->recorder, "opencl_type",
                      device.type & SB_CL_DEVICE_TYPE_GPU   ? "gpu"
                      : device.type & SB_CL_DEVICE_TYPE_CPU ? "cpu"
                                                            : "accelerator");
    }
    return status;
}

typedef struct {
    sb_cl_op op;
    bool dynamic;
} method;

static sb_status check_device(const sb_cl_plan *own, sb_message *why) {
    if (device.lacks[0] != '\0') {
        return sb_say(why, SB_UNSUPPORTED, "%s lacks %s", device.name, device.lacks);
    }
    if (own->mirror.bytes > device.largest_buffer) {
        return sb_say(why, SB_UNSUPPORTED, "the tensors span %zu MiB; a buffer of %s holds %zu",
                      own->mirror.bytes >> 20, device.name, (size_t)(device.largest_buffer >> 20));
    }
    /* The harness holds the tensors twice, the image is a third copy, and the driver's a fourth. */
    if (own->mirror.bytes / (size_t)sysconf(_SC_PAGESIZE) > (size_t)sysconf(_SC_PHYS_PAGES) / 4) {
        return sb_say(why, SB_UNSUPPORTED,
                      "the tensors span %zu MiB, too much to copy on this host",
                      own->mirror.bytes >> 20);
    }
    handlers saved;
    save_handlers(&saved);
    sb_status status = sb_cl_make_ready(&device, &own->launch, why);
    restore_handlers(&saved);
    return status;
}

static sb_status prepare(const sb_kernel *kernel, const sb_problem *problem, sb_plan *plan,
                         sb_message *why) {
    const method *how = kernel->user;
    sb_cl_plan own;
    sb_cl_plan_rows(problem, how->op, how->dynamic, &own);
    sb_status status = check_device(&own, why);
    if (status != SB_OK) {
        return status;
    }
    /* The image that travels to the device and back follows the plan. */
    plan->state = calloc(1, sizeof own + own.mirror.bytes);
    if (plan->state == NULL) {
        return sb_say(why, SB_OUT_OF_MEMORY, "no host memory for a copy of the tensors");
    }
    memcpy(plan->state, &own, sizeof own);
    return sb_prepare_portable(kernel, problem, plan, why);
}

static sb_status run(const sb_call *call, sb_message *why) {
    sb_cl_plan *own = call->plan->state;
    unsigned char *image = (unsigned char *)(own + 1);
    sb_cl_mirror_pack(&own->mirror, call->data, image);
    sb_status status = sb_cl_run(&device, &own->launch, image, own->mirror.bytes, why);
    if (status == SB_OK) {
        sb_cl_mirror_unpack(&own->mirror, call->data, image);
    }
    return status;
}

static void release(sb_plan *plan) {
    free(plan->state);
}

static void list(const sb_problem *problem, sb_kernel_sink *sink) {
    (void)problem;
    static const struct {
        const char *op;
        method methods[2];
    } ops[] = {
#define BOTH(op) {{op, false}, {op, true}}
        {"softmax", BOTH(SB_CL_SOFTMAX)},
        {"softmax_backward", BOTH(SB_CL_SOFTMAX_BACKWARD)},
        {"log_softmax", BOTH(SB_CL_LOG_SOFTMAX)},
        {"log_softmax_backward", BOTH(SB_CL_LOG_SOFTMAX_BACKWARD)},
        {"reduce", BOTH(SB_CL_SUM)},
#undef BOTH
    };
    for (size_t i = 0; i < sizeof ops / sizeof ops[0]; i++) {
        for (const method *how = ops[i].methods; how < ops[i].methods + 2; how++) {
            const sb_kernel kernel = {.op = ops[i].op,
                                      .variant = how->dynamic ? "dynamic_local" : "static_local",
                                      .user = how,
                                      .prepare = prepare,
                                      .run = run,
                                      .release = release};
            sb_offer(sink, &kernel, 1);
        }
    }
}

const sb_backend *samebits_backend(void) {
    static const sb_backend backend = {.abi_version = SB_ABI_VERSION,
                                       .size = sizeof backend,
                                       .name = "opencl",
                                       .device = SB_HOST,
                                       .open = open_backend,
                                       .list = list};
    return &backend;
}
