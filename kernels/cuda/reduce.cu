/* reduce, which also combines the partial totals of every op's split rows. */
#include "kernels/cuda/row_job.cuh"

namespace {

/* A sum is divided by `factor`. A maximum is taken of the terms times `factor`, and multiplied by
 * it again, so -1 gives the minimum. */
template <typename T, bool Maximum>
struct reduction : sb_row_op<T, 32> {
    using X = sb_slot<0, T>;
    using Y = sb_slot<1, T>;
    static constexpr int operands = 2;
    static constexpr sb_row_stage stages[] = {{Maximum, 1}};
    static constexpr bool writes_terms = false;
    sb_accumulator<T> factor;

    template <typename Row>
    __device__ __forceinline__ void operator()(Row &row) const {
        const auto x = row.read(X());
        const auto result = Maximum ? row.max([&](int i) { return x[i] * factor; }) * factor
                                    : row.sum([&](int i) { return x[i]; }) / factor;
        if (row.has_totals()) {
            row.put(Y(), result);
        }
    }
};

void reduce(sb_row_job &job, const sb_rows &rows, sb_dtype dtype, bool maximum, int64_t factor,
            const sb_row_source (&sources)[2]) {
    sb_with_dtype(dtype, [&](auto zero) {
        using T = decltype(zero);
        if (maximum) {
            job.launch(rows, reduction<T, true>{{}, sb_accumulator<T>(factor)}, sources);
        } else {
            job.launch(rows, reduction<T, false>{{}, sb_accumulator<T>(factor)}, sources);
        }
    });
}

void steps(sb_row_job &job) {
    const bool minimum = sb_chose(job.problem, "kind", "min");
    const bool maximum = minimum || sb_chose(job.problem, "kind", "max");
    const int64_t divisor = sb_chose(job.problem, "kind", "mean") ? job.rows.terms : 1;
    reduce(job, job.rows, job.problem->dtype, maximum, minimum ? -1 : divisor,
           {job.tensor("x"), job.tensor("y", SB_PER_ROW)});
}

} // namespace

void sb_row_job::combine(bool maximum, int64_t count, int64_t parts, void *partials, void *totals) {
    const sb_dtype dtype = problem->dtype == SB_F64 ? SB_F64 : SB_F32;
    const sb_tensor lists = {"partials", SB_INPUT, dtype, 2, 256, {count, parts}, {parts, 1}};
    reduce(*this, sb_rows_along(&lists, 1U << 1), dtype, maximum, 1,
           {{partials, {parts, 1}, true, sb_dtype_size(dtype)}, {totals, {1, 0}}});
}

void sb_cuda_offer_reduce(sb_kernel_sink *sink) {
    sb_offer_all(sink, {sb_row_kernel_of("reduce", "tree", steps)});
}
