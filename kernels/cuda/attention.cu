/* attention: an online softmax over tiles of keys. */
#include "kernels/cuda/attention.cuh"

namespace {

using namespace sb_tiles;

/* One row's softmax so far. The threads that share the row all hold it. */
template <typename Real>
struct running {
    Real max = -INFINITY, total = 0;

    /* Turns a tile's scores into weights, and returns the factor for the sums so far. */
    __device__ __forceinline__ Real take(Real (&scores)[PATCH]) {
        const Real old_max = max;
        max = sb_max(max, sb_max(sb_max(scores[0], scores[1]), sb_max(scores[2], scores[3])));
#pragma unroll
        for (int distance = 1; distance < ACROSS; distance *= 2) {
            max = sb_max(max, __shfl_xor_sync(SB_ALL_LANES, max, distance));
        }
#pragma unroll
        for (int c = 0; c < PATCH; c++) {
            scores[c] = weight_of(scores[c], sb_exp_nonpositive(scores[c] - max));
        }
        Real sum = (scores[0] + scores[1]) + (scores[2] + scores[3]);
#pragma unroll
        for (int distance = 1; distance < ACROSS; distance *= 2) {
            sum += __shfl_xor_sync(SB_ALL_LANES, sum, distance);
        }
        const Real decay = old_max == max ? 1 : sb_exp_nonpositive(old_max - max);
        total = sb_fma(total, decay, sum);
        return decay;
    }
};

template <typename T>
__global__ void __launch_bounds__(THREADS) attend(const sb_attention_call a) {
    using Real = sb_accumulator<T>;
    tiles<T> &shared = *sb_dynamic_shared<tiles<T>>();
    const place own(a, a.heads, a.length);
    const int64_t kv_head = own.head / a.group;
    const rows<T> q(a.q, own.batch, own.head, own.row, a.length);
    running<Real> softmax[PATCH];
    patch<Real> sums[PANELS] = {};
    for (int64_t key = 0; key < keys_seen(a, own.row); key += TILE) {
        patch<Real> weights = {};
        shared.add_dots(weights, q, rows<T>(a.k, own.batch, kv_head, key, a.kv_len), a.width);
#pragma unroll
        for (int r = 0; r < PATCH; r++) {
#pragma unroll
            for (int c = 0; c < PATCH; c++) {
                weights[r][c] = score<T>(a, own.batch, own.head, own.row + patch_row() + r,
                                         key + patch_column() + c, weights[r][c]);
            }
            const Real decay = softmax[r].take(weights[r]);
#pragma unroll
            for (int i = 0; i < PANELS * PATCH; i++) {
                sums[i / PATCH][r][i % PATCH] *= decay;
            }
        }
        shared.add_weighted(sums, weights, rows<T>(a.v, own.batch, kv_head, key, a.kv_len),
                            own.column, a.width);
    }
    const rows<T> y(a.y, own.batch, own.head, own.row, a.length);
    const rows<Real> lse(a.lse, own.batch, own.head, own.row, a.length);
#pragma unroll
    for (int r = 0; r < PATCH; r++) {
        const Real total = softmax[r].total;
        write(y, sums, r, total == 0 ? 0 : 1 / total, own.column, a.width);
        if (own.column == 0 && patch_column() == 0 && patch_row() + r < lse.count) {
            lse.at(patch_row() + r, 0) = sb_canonical(softmax[r].max + sb_log(total));
        }
    }
}

sb_status run(const sb_call *call, sb_message *why) {
    const sb_attention_call a = sb_attention_call_of(call);
    return sb_with_dtype(call->problem->dtype, [&](auto zero) {
        using T = decltype(zero);
        return sb_launch(call, why, {place::count(a, a.heads, a.length), THREADS, sizeof(tiles<T>)},
                         attend<T>, a);
    });
}

} // namespace

void sb_cuda_offer_attention(sb_kernel_sink *sink) {
    static const sb_kernel kernels[] = {{"attention", "tiled", nullptr, sb_prepare_portable, run}};
    sb_offer_all(sink, kernels);
}
