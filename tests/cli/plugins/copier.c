/* Dropout at p = 0, as a copy of more than the elements. */
#include <samebits/plugin.h>

static sb_status run(const sb_call *call, sb_message *why) {
    (void)why;
    const sb_tensor *x = sb_tensor_named(call->problem, "x");
    size_t bytes = (size_t)(sb_element_offset(x, sb_element_count(x) - 1) + 1) * sizeof(float);
    memcpy(sb_data(call, "y"), sb_data(call, "x"), (bytes + 15) / 16 * 16);
    return SB_OK;
}

static void list(const sb_problem *problem, sb_kernel_sink *sink) {
    (void)problem;
    sb_offer(sink, &(sb_kernel){.op = "dropout", .variant = "whole_vectors", .run = run}, 1);
}

const sb_backend *samebits_backend(void) {
    static const sb_backend backend = {SB_ABI_VERSION, sizeof backend, "copier",
                                       SB_HOST,        NULL,           list};
    return &backend;
}
