/* A kernel for an op that a Python plugin defines: y = x * by. */
#include <samebits/number.h>

static sb_status run(const sb_call *call, sb_message *why) {
    (void)why;
    const sb_tensor *x = sb_tensor_named(call->problem, "x");
    const sb_tensor *y = sb_tensor_named(call->problem, "y");
    for (int64_t i = 0; i < sb_element_count(x); i++) {
        double value = sb_load(sb_data(call, "x"), x->dtype, sb_element_offset(x, i));
        sb_store(sb_data(call, "y"), y->dtype, sb_element_offset(y, i),
                 value * sb_param_named(call->problem, "by")->real);
    }
    return SB_OK;
}

static void list(const sb_problem *problem, sb_kernel_sink *sink) {
    (void)problem;
    sb_offer(sink, &(sb_kernel){.op = "times", .variant = "plain", .run = run}, 1);
}

const sb_backend *samebits_backend(void) {
    static const sb_backend backend = {SB_ABI_VERSION, sizeof backend, "c", SB_HOST, NULL, list};
    return &backend;
}
