/* dropout and its gradient. Both scale what is kept: the forward op draws the mask and writes it,
 * and the backward op reads it. */
#include "kernels/common/keep.h"
#include "kernels/cuda/backend.cuh"
#include "kernels/cuda/divisor.cuh"
#include "kernels/cuda/element.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/random.cuh"

#include <algorithm>

namespace {

constexpr int THREADS = 256;

enum { FROM, TO, MASK, LOGICAL, PLACES };

template <typename T, bool DRAWS>
struct dropout {
    const T *from;
    T *to;
    uint8_t *mask;
    sb_keep_rule rule;
    sb_accumulator<T> scale;

    __device__ T apply(T value, bool kept) const {
        return sb_narrow<T>(kept ? sb_widen(value) * scale : 0);
    }

    template <typename Index>
    __device__ void one_element(const Index (&at)[PLACES]) const {
        const T value = from[at[FROM]];
        bool kept;
        if constexpr (DRAWS) {
            kept = sb_draw_word(rule.seed, rule.offset + at[LOGICAL]) < rule.threshold;
            mask[at[MASK]] = kept;
        } else {
            kept = mask[at[MASK]] != 0;
        }
        to[at[TO]] = apply(value, kept);
    }
};

/* Whole Philox blocks and whole 16-byte vectors. */
template <typename T>
constexpr int GROUP = sb_lanes<T> < 4 ? 4 : sb_lanes<T>;

/* Packed, aligned tensors: a thread for each group of elements. */
template <typename T, bool DRAWS>
__global__ void __launch_bounds__(THREADS) packed(const dropout<T, DRAWS> op, int64_t count) {
    constexpr int N = GROUP<T>;
    const int64_t first = ((int64_t)blockIdx.x * THREADS + threadIdx.x) * N;
    if (first + N > count) {
#pragma unroll 1
        for (int64_t i = first; i < count; i++) {
            op.template one_element<int64_t>({i, i, i, i});
        }
        return;
    }
    sb_vector<T, N> values = sb_load_vector<N>(op.from + first);
    sb_vector<uint8_t, N> kept;
    if constexpr (DRAWS) {
#pragma unroll
        for (int i = 0; i < N; i += 4) {
            const uint4 words = sb_draw_words(op.rule.seed, op.rule.offset + first + i);
            kept.at[i] = words.x < op.rule.threshold;
            kept.at[i + 1] = words.y < op.rule.threshold;
            kept.at[i + 2] = words.z < op.rule.threshold;
            kept.at[i + 3] = words.w < op.rule.threshold;
        }
        sb_store_vector(op.mask + first, kept);
    } else {
        kept = sb_load_vector<N>(op.mask + first);
    }
#pragma unroll
    for (int i = 0; i < N; i++) {
        values.at[i] = op.apply(values.at[i], kept.at[i] != 0);
    }
    sb_store_vector(op.to + first, values);
}

/* The dims with more than one element, in the output's memory order, fastest first. */
template <typename Index>
struct walk {
    struct dim {
        sb_divisor<Index> size;
        Index strides[PLACES];
    } dims[SB_MAX_RANK] = {};
    int rank = 0;

    explicit walk(const sb_tensor *const (&tensors)[LOGICAL]) {
        int64_t logical = 1;
        for (int d = tensors[TO]->rank - 1; d >= 0; logical *= tensors[TO]->shape[d--]) {
            if (tensors[TO]->shape[d] > 1) {
                dims[rank++] = {sb_divisor<Index>(tensors[TO]->shape[d]),
                                {(Index)tensors[FROM]->strides[d], (Index)tensors[TO]->strides[d],
                                 (Index)tensors[MASK]->strides[d], (Index)logical}};
            }
        }
        std::stable_sort(dims, dims + rank,
                         [](const dim &a, const dim &b) { return a.strides[TO] < b.strides[TO]; });
    }
};

/* Any other layout: a thread for each element. Neighbours in memory seldom share a Philox block. */
template <typename T, bool DRAWS, typename Index>
__global__ void __launch_bounds__(THREADS)
    strided(const dropout<T, DRAWS> op, const walk<Index> order, Index count) {
    Index number = (Index)blockIdx.x * THREADS + (Index)threadIdx.x;
    if (number >= count) {
        return;
    }
    Index at[PLACES] = {};
#pragma unroll
    for (int d = 0; d < SB_MAX_RANK; d++) {
        if (d == order.rank) {
            break;
        }
        const Index coordinate = order.dims[d].size.peel(number);
#pragma unroll
        for (int i = 0; i < PLACES; i++) {
            at[i] += coordinate * order.dims[d].strides[i];
        }
    }
    op.one_element(at);
}

template <typename T, bool DRAWS>
sb_status launch(const sb_call *call, sb_message *why) {
    const sb_problem *problem = call->problem;
    const char *from = DRAWS ? "x" : "dy", *to = DRAWS ? "y" : "dx";
    const sb_tensor *const tensors[] = {sb_tensor_named(problem, from),
                                        sb_tensor_named(problem, to),
                                        sb_tensor_named(problem, "mask")};
    const sb_keep_rule rule = sb_keep_rule_of(problem);
    const dropout<T, DRAWS> op = {sb_data_as<T>(call, from), sb_data_as<T>(call, to),
                                  sb_data_as<uint8_t>(call, "mask"), rule,
                                  (sb_accumulator<T>)rule.scale};
    const int64_t count = sb_element_count(tensors[TO]);

    if (std::all_of(tensors, tensors + LOGICAL,
                    [](const sb_tensor *t) { return sb_is_packed(t) && t->alignment >= 16; })) {
        return sb_launch(call, why, {sb_ceil_div(count, THREADS * GROUP<T>), THREADS},
                         packed<T, DRAWS>, op, count);
    }
    const auto launch_strided = [&](auto index) {
        using Index = decltype(index);
        return sb_launch(call, why, {sb_ceil_div(count, THREADS), THREADS},
                         strided<T, DRAWS, Index>, op, walk<Index>(tensors), (Index)count);
    };
    return sb_offsets_fit_32_bits(problem) ? launch_strided(int32_t()) : launch_strided(int64_t());
}

template <bool DRAWS>
sb_status run(const sb_call *call, sb_message *why) {
    return sb_with_dtype(call->problem->dtype,
                         [&](auto zero) { return launch<decltype(zero), DRAWS>(call, why); });
}

} // namespace

void sb_cuda_offer_dropout(sb_kernel_sink *sink) {
    static const sb_kernel kernels[] = {
        {"dropout", "philox", nullptr, sb_prepare_portable, run<true>},
        {"dropout_backward", "masked", nullptr, sb_prepare_portable, run<false>},
    };
    sb_offer_all(sink, kernels);
}
