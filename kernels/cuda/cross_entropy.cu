/* cross_entropy and its gradient. */
#include "kernels/cuda/softmax.cuh"

namespace {

/* Writes y, and the row's loss: rounded if it is a result, and unrounded if it is to be summed. */
template <typename T>
struct row_loss : sb_softmax_op<T> {
    using real = sb_accumulator<T>;
    using LABEL = sb_slot<2, int64_t>;
    using LOSS = sb_slot<3, T>;
    using UNROUNDED = sb_slot<4, real>;
    static constexpr int operands = 5;
    int64_t ignored;

    template <typename Row>
    __device__ __forceinline__ void operator()(Row &row) const {
        typename row_loss::totals of;
        if (!row_loss::template write_softmax<false>(row, of) || !row.leads()) {
            return;
        }
        const int64_t label = row.get(LABEL());
        real loss = label == ignored ? 0 : NAN;
        if (label != ignored && label >= 0 && label < row.length()) {
            loss = sb_log(of.sum) - (row.term_at(typename row_loss::X(), label) - of.largest);
        }
        if (row.has(UNROUNDED())) {
            row.put(UNROUNDED(), loss);
        } else {
            row.put(LOSS(), loss);
        }
    }
};

/* Treats the whole batch as one row. Gives the reduced loss, or else the count not ignored. */
template <typename T>
struct batch_totals : sb_row_op<T, 4> {
    using real = sb_accumulator<T>;
    using LABELS = sb_slot<0, int64_t>;
    using ROW_LOSSES = sb_slot<1, real>;
    using LOSS = sb_slot<2, T>;
    using COUNT = sb_slot<3, real>;
    static constexpr int operands = 4;
    static constexpr sb_row_stage stages[] = {sb_sums(2)};
    static constexpr sb_row_access fastest = SB_ANY_DIMS;
    static constexpr bool writes_terms = false;
    int64_t ignored;
    bool mean;

    template <typename Row>
    __device__ __forceinline__ void operator()(Row &row) const {
        const bool counting = row.has(COUNT());
        const auto labels = row.read(LABELS());
        decltype(row.read(ROW_LOSSES())) losses = {};
        if (!counting) {
            losses = row.read(ROW_LOSSES());
        }
        const real count = row.sum([&](int i) { return real(labels[i] != ignored); });
        const real sum = row.sum([&](int i) { return losses[i]; });
        if (!row.has_totals()) {
            return;
        }
        if (counting) {
            row.put(COUNT(), count);
        } else {
            row.put(LOSS(), mean ? sum / count : sum);
        }
    }
};

template <typename T>
struct loss_gradient : sb_row_op<T, 32> {
    using real = sb_accumulator<T>;
    using Y = sb_slot<0, T>;
    using LABEL = sb_slot<1, int64_t>;
    using DLOSS = sb_slot<2, T>;
    using COUNT = sb_slot<3, real>;
    using DX = sb_slot<4, T>;
    static constexpr int operands = 5;
    static constexpr sb_row_stage stages[] = {sb_sums(0)};
    int64_t ignored;

    template <typename Row>
    __device__ __forceinline__ void operator()(Row &row) const {
        const auto y = row.read(Y());
        const int64_t label = row.get(LABEL());
        const real scale = row.get(DLOSS()) / (row.has(COUNT()) ? row.get(COUNT()) : 1);
        row.write(DX(), [&](int i) {
            return label == ignored ? 0 : (row.is_at(i, label) ? y[i] - 1 : y[i]) * scale;
        });
    }
};

int64_t ignored_label(const sb_row_job &job) {
    return sb_param_named(job.problem, "ignore_index")->ints[0];
}

template <typename T>
void total_batch(sb_row_job &job, const sb_row_source &row_losses, const sb_row_source &count) {
    sb_tensor batch = *job.rows.x;
    for (int d = 0; d < batch.rank; d++) {
        batch.shape[d] = sb_runs_along(&job.rows, d) ? 1 : batch.shape[d];
    }
    const bool mean = sb_chose(job.problem, "reduction", "mean");
    job.launch(
        sb_rows_along(&batch, ~0U), batch_totals<T>{{}, ignored_label(job), mean},
        {job.tensor("labels", SB_PER_ROW), row_losses, job.tensor("loss", SB_PER_ROW), count});
}

void forward(sb_row_job &job) {
    sb_with_dtype(job.problem->dtype, [&](auto zero) {
        using T = decltype(zero);
        const bool reduced = !sb_chose(job.problem, "reduction", "none");
        const sb_row_source unrounded =
            reduced ? job.row_scratch(sizeof(sb_accumulator<T>)) : sb_row_source();
        job.launch(row_loss<T>{{}, ignored_label(job)},
                   {job.tensor("x"), job.tensor("y"), job.tensor("labels", SB_PER_ROW),
                    job.tensor("loss", SB_PER_ROW), unrounded});
        if (reduced) {
            total_batch<T>(job, unrounded, {});
        }
    });
}

void backward(sb_row_job &job) {
    sb_with_dtype(job.problem->dtype, [&](auto zero) {
        using T = decltype(zero);
        sb_row_source count;
        if (sb_chose(job.problem, "reduction", "mean")) {
            count.data = job.reserve(sizeof(sb_accumulator<T>));
            total_batch<T>(job, {}, count);
        }
        job.launch(loss_gradient<T>{{}, ignored_label(job)},
                   {job.tensor("y"), job.tensor("labels", SB_PER_ROW),
                    job.tensor("dloss", SB_PER_ROW), count, job.tensor("dx")});
    });
}

} // namespace

void sb_cuda_offer_cross_entropy(sb_kernel_sink *sink) {
    sb_offer_all(sink, {sb_row_kernel_of("cross_entropy", "tree", forward),
                        sb_row_kernel_of("cross_entropy_backward", "tree", backward)});
}
