/* The gradients of softmax and log_softmax, from the saved y. */
#include "kernels/cuda/row_job.cuh"

namespace {

template <typename T, bool Log>
struct softmax_gradient : sb_row_op<T, 16> {
    using Y = sb_slot<0, T>;
    using DY = sb_slot<1, T>;
    using DX = sb_slot<2, T>;
    static constexpr int operands = 3;
    static constexpr sb_row_stage stages[] = {sb_sums(1)};

    template <typename Row>
    __device__ __forceinline__ void operator()(Row &row) const {
        const auto y = row.read(Y());
        const auto dy = row.read(DY());
        const auto sum = row.sum([&](int i) { return Log ? dy[i] : y[i] * dy[i]; });
        if (row.has_totals()) {
            row.write(DX(), [&](int i) {
                return Log ? sb_fma(sb_exp_nonpositive(y[i]), -sum, dy[i]) : y[i] * (dy[i] - sum);
            });
        }
    }
};

template <bool Log>
void steps(sb_row_job &job) {
    sb_with_dtype(job.problem->dtype, [&](auto zero) {
        job.launch(softmax_gradient<decltype(zero), Log>(),
                   {job.tensor("y"), job.tensor("dy"), job.tensor("dx")});
    });
}

} // namespace

void sb_cuda_offer_softmax_backward(sb_kernel_sink *sink) {
    sb_offer_all(sink, {sb_row_kernel_of("softmax_backward", "tree", steps<false>),
                        sb_row_kernel_of("log_softmax_backward", "tree", steps<true>)});
}
