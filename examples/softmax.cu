// A plugin with one CUDA kernel.
//
//     nvcc -shared -Xcompiler -fPIC $(pkg-config --cflags samebits) softmax.cu -o softmax_cuda.so
//     samebits run --plugin softmax_cuda.so --op softmax
#include <samebits/plugin.h>

// One warp for each row.
static __global__ void softmax_rows(const float *x, float *y, int64_t n) {
    x += blockIdx.x * n;
    y += blockIdx.x * n;
    float max = -INFINITY;
    float sum = 0;
    for (int64_t i = threadIdx.x; i < n; i += 32) {
        max = fmaxf(max, x[i]);
    }
    for (int lanes = 16; lanes > 0; lanes /= 2) {
        max = fmaxf(max, __shfl_xor_sync(~0U, max, lanes));
    }
    for (int64_t i = threadIdx.x; i < n; i += 32) {
        sum += expf(x[i] - max);
    }
    for (int lanes = 16; lanes > 0; lanes /= 2) {
        sum += __shfl_xor_sync(~0U, sum, lanes);
    }
    for (int64_t i = threadIdx.x; i < n; i += 32) {
        y[i] = expf(x[i] - max) / sum;
    }
}

static sb_status prepare(const sb_kernel *, const sb_problem *problem, sb_plan *plan,
                         sb_message *why) {
    const sb_tensor *x = sb_tensor_named(problem, "x");
    const sb_param *dims = sb_param_named(problem, "dims");
    if (problem->dtype != SB_F32 || dims->count != 1 || dims->ints[0] != x->rank - 1 ||
        !sb_is_packed(x) || !sb_is_packed(sb_tensor_named(problem, "y"))) {
        return sb_say(why, SB_UNSUPPORTED, "only packed f32, over the last dim");
    }
    plan->promises |= SB_BATCH_INVARIANT;
    return SB_OK;
}

static sb_status run(const sb_call *call, sb_message *why) {
    const sb_tensor *x = sb_tensor_named(call->problem, "x");
    int64_t count = sb_element_count(x);
    int64_t n = x->shape[x->rank - 1];
    if (count > 0) {
        softmax_rows<<<count / n, 32, 0, static_cast<cudaStream_t>(call->stream)>>>(
            static_cast<float *>(sb_data(call, "x")), static_cast<float *>(sb_data(call, "y")), n);
    }
    cudaError_t error = cudaGetLastError();
    return error == cudaSuccess ? SB_OK : sb_say(why, SB_ERROR, "%s", cudaGetErrorString(error));
}

static void list(const sb_problem *, sb_kernel_sink *sink) {
    static const sb_kernel kernel = {"softmax", "warp", nullptr, prepare, run};
    sb_offer(sink, &kernel, 1);
}

const sb_backend *samebits_backend() {
    static const sb_backend backend = {SB_ABI_VERSION, sizeof backend, "example_cuda",
                                       SB_CUDA,        nullptr,        list};
    return &backend;
}
