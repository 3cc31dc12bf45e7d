/* A backend whose kernels can write their part of a reproducer. */
#include <samebits/plugin.h>

#include "../triage/vendor_library.h"

static sb_status prepare(const sb_kernel *kernel, const sb_problem *problem, sb_plan *plan,
                         sb_message *why) {
    (void)kernel;
    (void)plan;
    const sb_param *dims = sb_param_named(problem, "dims");
    if (problem->dtype != SB_F32 || problem->tensors[0].rank != 2 || dims->count != 1 ||
        dims->ints[0] != 1) {
        return sb_say(why, SB_UNSUPPORTED, "only the rows of an f32 matrix");
    }
    return SB_OK;
}

static vendor_task task_of(const sb_call *call) {
    const sb_tensor *x = sb_tensor_named(call->problem, "x");
    const sb_tensor *y = sb_tensor_named(call->problem, "y");
    return (vendor_task){call->kernel->variant,
                         x->shape[0],
                         x->shape[1],
                         {x->strides[0], x->strides[1]},
                         {y->strides[0], y->strides[1]}};
}

static sb_status run(const sb_call *call, sb_message *why) {
    vendor_task task = task_of(call);
    int failed = vendor_softmax(&task, sb_data(call, "x"), sb_data(call, "y"));
    return failed ? sb_say(why, SB_ERROR, "the library refused */ it") : SB_OK;
}

static sb_status source(const sb_call *call, FILE *out, sb_message *why) {
    (void)why;
    vendor_task task = task_of(call);
    fprintf(out,
            "#include <vendor_library.h>\n"
            "static int run_kernel(void *const *data, void *workspace, cudaStream_t stream) {\n"
            "    (void)workspace;\n"
            "    (void)stream;\n"
            "    vendor_task task = {\"%s\", %ld, %ld, {%ld, %ld}, {%ld, %ld}};\n"
            "    return vendor_softmax(&task, data[0], data[1]);\n"
            "}\n",
            task.fault, task.rows, task.length, task.x_strides[0], task.x_strides[1],
            task.y_strides[0], task.y_strides[1]);
    return SB_OK;
}

static void list(const sb_problem *problem, sb_kernel_sink *sink) {
    static const char *const variants[] = {
        "healthy",   "wrong",     "overflows", "unwritten",          "varies", "varies_when_large",
        "underruns", "scribbles", "crashes",   "crashes_when_large", "hangs",  "fails"};
    (void)problem;
    for (size_t i = 0; i < sizeof variants / sizeof *variants; i++) {
        sb_kernel kernel = {.op = "softmax",
                            .variant = variants[i],
                            .prepare = prepare,
                            .run = run,
                            .source = source};
        sb_offer(sink, &kernel, 1);
    }
}

const sb_backend *samebits_backend(void) {
    static const sb_backend backend = {SB_ABI_VERSION, sizeof backend, "vendor",
                                       SB_HOST,        NULL,           list};
    return &backend;
}
