/* A plugin with one host kernel.
 *
 *     cc -shared -fPIC -O2 $(pkg-config --cflags samebits) softmax.c -o softmax.so -lm
 *     samebits run --plugin softmax.so --op softmax
 */
#include <math.h>
#include <samebits/plugin.h>

static sb_status prepare(const sb_kernel *kernel, const sb_problem *problem, sb_plan *plan,
                         sb_message *why) {
    (void)kernel;
    const sb_param *dims = sb_param_named(problem, "dims");
    int last = sb_tensor_named(problem, "x")->rank - 1;
    if (problem->dtype != SB_F32 || dims->count != 1 || dims->ints[0] != last) {
        return sb_say(why, SB_UNSUPPORTED, "only f32, over the last dim");
    }
    plan->promises |= SB_BATCH_INVARIANT;
    return SB_OK;
}

static sb_status run(const sb_call *call, sb_message *why) {
    (void)why;
    const sb_tensor *x = sb_tensor_named(call->problem, "x");
    const sb_tensor *y = sb_tensor_named(call->problem, "y");
    int last = x->rank - 1;
    int64_t n = x->shape[last];
    for (int64_t first = 0; first < sb_element_count(x); first += n) {
        const float *in = (const float *)sb_data(call, "x") + sb_element_offset(x, first);
        float *out = (float *)sb_data(call, "y") + sb_element_offset(y, first);
        float max = -INFINITY;
        float sum = 0;
        for (int64_t i = 0; i < n; i++) {
            max = fmaxf(max, in[i * x->strides[last]]);
        }
        for (int64_t i = 0; i < n; i++) {
            sum += expf(in[i * x->strides[last]] - max);
        }
        for (int64_t i = 0; i < n; i++) {
            out[i * y->strides[last]] = expf(in[i * x->strides[last]] - max) / sum;
        }
    }
    return SB_OK;
}

static void list(const sb_problem *problem, sb_kernel_sink *sink) {
    (void)problem;
    static const sb_kernel kernel = {
        .op = "softmax", .variant = "three_pass", .prepare = prepare, .run = run};
    sb_offer(sink, &kernel, 1);
}

const sb_backend *samebits_backend(void) {
    static const sb_backend backend = {.abi_version = SB_ABI_VERSION,
                                       .size = sizeof backend,
                                       .name = "example",
                                       .device = SB_HOST,
                                       .list = list};
    return &backend;
}
