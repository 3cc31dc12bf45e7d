/* softmax and log_softmax. The variants differ in whether the shared memory in which a block's
 * warps meet has a fixed size, or is sized at launch. */
#include "kernels/cuda/softmax.cuh"

namespace {

template <typename T, bool Log, bool Dynamic>
struct softmax : sb_softmax_op<T> {
    static constexpr int operands = 2;
    static constexpr bool dynamic_shared = Dynamic;

    template <typename Row>
    __device__ __forceinline__ void operator()(Row &row) const {
        typename softmax::totals totals;
        softmax::template write_softmax<Log>(row, totals);
    }
};

template <bool Log, bool Dynamic>
void steps(sb_row_job &job) {
    sb_with_dtype(job.problem->dtype, [&](auto zero) {
        job.launch(softmax<decltype(zero), Log, Dynamic>(), {job.tensor("x"), job.tensor("y")});
    });
}

} // namespace

void sb_cuda_offer_softmax(sb_kernel_sink *sink) {
    sb_offer_all(sink, {sb_row_kernel_of("softmax", "static_shared", steps<false, false>),
                        sb_row_kernel_of("softmax", "dynamic_shared", steps<false, true>),
                        sb_row_kernel_of("log_softmax", "static_shared", steps<true, false>),
                        sb_row_kernel_of("log_softmax", "dynamic_shared", steps<true, true>)});
}
