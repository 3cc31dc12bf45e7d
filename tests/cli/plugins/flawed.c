/* A backend whose description a test spoils, by defining one of these macros. */
#include <samebits/plugin.h>

#include <signal.h>

#ifndef ABI
#define ABI SB_ABI_VERSION
#endif
#ifndef NAME
#define NAME "flawed"
#endif
#ifndef DEVICE
#define DEVICE SB_HOST
#endif
#ifndef OP
#define OP "softmax"
#endif
#ifndef COPIES
#define COPIES 1
#endif
#ifndef OPENS
#define OPENS SB_OK
#endif
#ifndef SIGNAL
#define SIGNAL 0
#endif
#ifndef ENTRY
#define ENTRY samebits_backend
#endif

static sb_status run(const sb_call *call, sb_message *why) {
    (void)call;
    return sb_say(why, SB_UNSUPPORTED, "it computes nothing");
}

static void list(const sb_problem *problem, sb_kernel_sink *sink) {
    (void)problem;
    for (int i = 0; i < COPIES; i++) {
        sb_offer(sink, &(sb_kernel){.op = OP, .variant = "only", .run = run}, 1);
    }
}

static sb_status open_backend(const sb_setup *setup, sb_message *why) {
    (void)setup;
    return sb_say(why, OPENS, "its library is missing");
}

const sb_backend *ENTRY(void) {
    static const sb_backend backend = {ABI, sizeof backend, NAME, DEVICE, open_backend, list};
    raise(SIGNAL);
    return &backend;
}
