/* A plugin whose kernel raises the signal of an integer division by zero. */
#include <samebits/plugin.h>

#include <signal.h>

static sb_status run(const sb_call *call, sb_message *why) {
#ifdef __x86_64__
    volatile uint32_t zero = 0;
    return sb_say(why, SB_ERROR, "it went on, with %u", call->size / zero);
#else
    raise(SIGFPE);
    return sb_say(why, SB_ERROR, "it went on");
#endif
}

static void list(const sb_problem *problem, sb_kernel_sink *sink) {
    (void)problem;
    sb_offer(sink, &(sb_kernel){.op = "softmax", .run = run}, 1);
}

const sb_backend *samebits_backend(void) {
    static const sb_backend backend = {SB_ABI_VERSION, sizeof backend, "divides", .list = list};
    return &backend;
}
