/* A plugin that never finishes loading; with IN_OPEN, opening. */
#include <samebits/plugin.h>

#include <unistd.h>

static sb_status open_backend(const sb_setup *setup, sb_message *why) {
    (void)setup;
    (void)why;
    sleep(60);
    return SB_OK;
}

static void list(const sb_problem *problem, sb_kernel_sink *sink) {
    (void)problem;
    (void)sink;
}

const sb_backend *samebits_backend(void) {
    static const sb_backend backend = {SB_ABI_VERSION, sizeof backend, "stuck",
                                       SB_HOST,        open_backend,   list};
#ifndef IN_OPEN
    sleep(60);
#endif
    return &backend;
}
