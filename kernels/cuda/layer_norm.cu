/* layer_norm and bias_dropout_add_layer_norm. */
#include "kernels/cuda/layer_norm.cuh"
#include "kernels/cuda/random.cuh"

namespace {

template <typename T, int Held>
struct norm_op : sb_row_op<T, Held> {
    using real = sb_accumulator<T>;
    using X = sb_slot<0, T>;
    using WEIGHT = sb_slot<1, T>;
    using BIAS = sb_slot<2, T>;
    using Y = sb_slot<3, T>;
    static constexpr sb_row_stage stages[] = {sb_sums(1), sb_sums(1)};
    sb_norm_constants<real> constants;

    template <typename Row>
    __device__ __forceinline__ bool write_normalised(Row &row, real (&x)[Row::HELD], real &mean,
                                                     real &rstd) const {
        if (!constants.centre(row, x, mean, rstd)) {
            return false;
        }
        row.write(
            Y(), [&](int i, real weight, real bias) { return sb_fma(x[i] * rstd, weight, bias); },
            WEIGHT(), BIAS());
        return true;
    }
};

template <typename T>
struct layer_norm : norm_op<T, 32> {
    using real = sb_accumulator<T>;
    using MEAN = sb_slot<4, real>;
    using RSTD = sb_slot<5, real>;
    static constexpr int operands = 6;

    template <typename Row>
    __device__ __forceinline__ void operator()(Row &row) const {
        const auto input = row.read(typename layer_norm::X());
        real x[Row::HELD], mean, rstd;
        row.each([&](int i) { x[i] = input[i]; });
        if (this->write_normalised(row, x, mean, rstd)) {
            row.put(MEAN(), mean);
            row.put(RSTD(), rstd);
        }
    }
};

template <typename T>
struct fused_norm : norm_op<T, 16> {
    using real = sb_accumulator<T>;
    using X_BIAS = sb_slot<4, T>;
    using RESIDUAL = sb_slot<5, T>;
    using MASK = sb_slot<6, uint8_t>;
    using INDEX = sb_slot<7, void>;
    static constexpr int operands = 8;
    sb_keep_rule keep;

    /* Bit i is set if term i is kept. The dims are trailing, so a chunk's words are adjacent. */
    template <typename Row>
    __device__ __forceinline__ uint32_t draw_mask(const Row &row) const {
        const uint64_t start = keep.offset + row.offset(INDEX());
        uint32_t kept = 0;
#pragma unroll 1
        for (int i = 0; i < Row::HELD; i += 4) {
            const uint4 words = sb_draw_words(keep.seed, start + row.position(i));
            kept |= ((words.x < keep.threshold) | (words.y < keep.threshold) << 1 |
                     (words.z < keep.threshold) << 2 | (words.w < keep.threshold) << 3)
                    << i;
        }
        return kept;
    }

    template <typename Row>
    __device__ __forceinline__ void operator()(Row &row) const {
        const auto input = row.read(typename fused_norm::X());
        const auto residual = row.read(RESIDUAL());
        const uint32_t kept = draw_mask(row);
        real x[Row::HELD], mean, rstd;
        row.each(
            [&](int i, real x_bias) {
                x[i] = this->constants.drop(kept >> i & 1, input[i] + x_bias) + residual[i];
            },
            X_BIAS());
        if (this->write_normalised(row, x, mean, rstd)) {
            row.write(MASK(), [&](int i) { return uint8_t(kept >> i & 1); });
        }
    }
};

void plain(sb_row_job &job) {
    sb_with_dtype(job.problem->dtype, [&](auto zero) {
        using T = decltype(zero);
        job.launch(layer_norm<T>{{{}, sb_norm_constants<sb_accumulator<T>>(job.problem)}},
                   {job.tensor("x"), job.tensor("weight", SB_PER_TERM),
                    job.tensor("bias", SB_PER_TERM), job.tensor("y"),
                    job.tensor("mean", SB_PER_ROW), job.tensor("rstd", SB_PER_ROW)});
    });
}

void fused(sb_row_job &job) {
    const sb_problem *problem = job.problem;
    sb_with_dtype(problem->dtype, [&](auto zero) {
        using T = decltype(zero);
        const fused_norm<T> op = {{{}, sb_norm_constants<sb_accumulator<T>>(problem)},
                                  sb_keep_rule_of(problem)};
        job.launch(op, {job.tensor("x"), job.tensor("weight", SB_PER_TERM),
                        job.tensor("bias", SB_PER_TERM), job.tensor("y"),
                        job.tensor("x_bias", SB_PER_TERM), job.tensor("residual"),
                        job.tensor("mask"), job.logical_index()});
    });
}

} // namespace

void sb_cuda_offer_layer_norm(sb_kernel_sink *sink) {
    sb_offer_all(sink, {sb_row_kernel_of("layer_norm", "tree", plain),
                        sb_row_kernel_of("bias_dropout_add_layer_norm", "tree", fused)});
}
