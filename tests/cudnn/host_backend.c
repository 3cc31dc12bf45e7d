/* The cudnn backend as a plugin that runs on the stand-ins, so that the whole harness can be tried
 * on it with no GPU. With STAND_IN_FAULT set, the variant that it names writes nothing. */
#include "tests/cudnn/stand_in.h"

#include <samebits/plugin.h>
#include <stdlib.h>

/* backend.c's samebits_backend, which the build renames. */
const sb_backend *gpu_backend(void);

static sb_kernel original;

/* The stand-ins expect a stream, and the host has none. */
static sb_call with_stream(const sb_call *call) {
    sb_call copy = *call;
    copy.stream = &stand_in;
    return copy;
}

static sb_status run(const sb_call *call, sb_message *why) {
    const char *faulty = getenv("STAND_IN_FAULT");
    sb_call copy = with_stream(call);
    return faulty && strcmp(faulty, call->kernel->variant) == 0 ? SB_OK : original.run(&copy, why);
}

static sb_status reset(const sb_call *call, sb_message *why) {
    sb_call copy = with_stream(call);
    return original.reset(&copy, why);
}

typedef struct {
    sb_kernel_sink sink;
    sb_kernel_sink *next;
} relay;

static void pass_on(sb_kernel_sink *sink, const sb_kernel *kernel, size_t size) {
    (void)size;
    sb_kernel changed = original = *kernel;
    changed.run = run;
    changed.reset = reset;
    sb_offer(((relay *)sink)->next, &changed, 1);
}

static void list(const sb_problem *problem, sb_kernel_sink *sink) {
    gpu_backend()->list(problem, &(relay){{pass_on}, sink}.sink);
}

static sb_status open_stand_in(const sb_setup *setup, sb_message *why) {
    (void)setup;
    const char *lacking = start_graph_stand_in();
    return lacking ? sb_say(why, SB_UNSUPPORTED, "%s", lacking) : SB_OK;
}

const sb_backend *samebits_backend(void) {
    static const sb_backend backend = {.abi_version = SB_ABI_VERSION,
                                       .size = sizeof backend,
                                       .name = "stand_in",
                                       .device = SB_HOST,
                                       .open = open_stand_in,
                                       .list = list};
    return &backend;
}
