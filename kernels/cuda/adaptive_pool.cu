/* The adaptive pools and their gradients: the other pools' general kernels, on another axis.
 * One large window goes to the row kernels instead, and small planes' gradients go by tiles. */
#include "kernels/cuda/adaptive_pool_axis.cuh"
#include "kernels/cuda/adaptive_pool_tiles.cuh"
#include "kernels/cuda/global_pool.cuh"
#include "kernels/cuda/pool_backward.cuh"
#include "kernels/cuda/pool_forward.cuh"

namespace {

using namespace pooling;

template <template <typename...> class Op, typename T, typename Index>
using adapted = Op<T, Index, adaptive_axis<Index>>;

/* Returns launch(pool, T(), Index()). An axis multiplies its coordinates by its number of windows.
 */
template <typename Launch>
sb_status with_types(const sb_call *call, Launch launch) {
    const sb_pool pool = sb_pool_of(call->problem);
    bool narrow = fits_32_bits(call->problem, pool);
    for (const sb_axis &a : pool.axes) {
        narrow = narrow && (a.size + 1) * (a.windows + 1) <= INT32_MAX;
    }
    return sb_with_dtype(call->problem->dtype, [&](auto zero) {
        return narrow ? launch(pool, zero, int32_t()) : launch(pool, zero, int64_t());
    });
}

template <template <typename...> class Op>
sb_status run_forward(const sb_call *call, sb_message *why) {
    return with_types(call, [&](const sb_pool &pool, auto zero, auto index) {
        const adapted<Op, decltype(zero), decltype(index)> op(call, pool);
        return forward::launch_general(call, pool, op, why);
    });
}

sb_status run_average_backward(const sb_call *call, sb_message *why) {
    return with_types(call, [&](const sb_pool &pool, auto zero, auto index) {
        const adapted<backward::average, decltype(zero), decltype(index)> op(call, pool);
        return backward::launch_general(call, pool, op, why);
    });
}

/* No indices are saved, so a first launch leaves each window's winner in the workspace. */
sb_status run_maximum_backward(const sb_call *call, sb_message *why) {
    return with_types(call, [&](const sb_pool &pool, auto zero, auto index) {
        using Index = decltype(index);
        adapted<forward::maximum, decltype(zero), Index> find(call, pool);
        adapted<backward::maximum, decltype(zero), Index> gather(call, pool);
        gather.indices.data = find.indices.data = static_cast<int64_t *>(call->workspace);
        for (int d = 0; d < SB_POOL_RANK; d++) {
            gather.indices.strides[d] = find.indices.strides[d] = (Index)sb_window_stride(&pool, d);
        }
        SB_TRY(forward::launch_general(call, pool, find, why));
        return backward::launch_general(call, pool, gather, why);
    });
}

template <bool Maximum, bool Gradient>
sb_status prepare(const sb_kernel *kernel, const sb_problem *problem, sb_plan *plan,
                  sb_message *why) {
    if (global::suits(sb_pool_of(problem))) {
        plan->workspace_bytes =
            global::solve<Maximum, Gradient>(problem, nullptr, why).workspace_bytes;
    } else if (Maximum && Gradient && !tiles::suits<Maximum>(problem)) {
        plan->workspace_bytes = sb_element_count(sb_tensor_named(problem, "y")) * sizeof(int64_t);
    }
    return sb_prepare_portable(kernel, problem, plan, why);
}

template <bool Maximum, bool Gradient>
sb_status run(const sb_call *call, sb_message *why) {
    if (global::suits(sb_pool_of(call->problem))) {
        return global::solve<Maximum, Gradient>(call->problem, call, why).status;
    }
    if (Gradient && tiles::suits<Maximum>(call->problem)) {
        return tiles::launch<Maximum>(call, why);
    }
    if (Gradient) {
        return Maximum ? run_maximum_backward(call, why) : run_average_backward(call, why);
    }
    return Maximum ? run_forward<forward::maximum>(call, why)
                   : run_forward<forward::average>(call, why);
}

} // namespace

void sb_cuda_offer_adaptive_pool(sb_kernel_sink *sink) {
    static const sb_kernel kernels[] = {
        {"adaptive_max_pool", "direct", nullptr, prepare<true, false>, run<true, false>},
        {"adaptive_avg_pool", "direct", nullptr, prepare<false, false>, run<false, false>},
        {"adaptive_max_pool_backward", "gather", nullptr, prepare<true, true>, run<true, true>},
        {"adaptive_avg_pool_backward", "gather", nullptr, prepare<false, true>, run<false, true>},
    };
    sb_offer_all(sink, kernels);
}
