/* attention's gradients. Each has a launch of its own, in which one thread forms each element's
 * whole sum; the probabilities are recomputed from the saved lse. */
#include "kernels/cuda/attention.cuh"

namespace {

using namespace sb_tiles;

/* sum(dy * y), with a thread for each query. */
template <typename T>
__global__ void __launch_bounds__(THREADS)
    find_row_terms(const sb_attention_call a, sb_accumulator<T> *terms, int64_t count) {
    const int64_t number = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    if (number >= count) {
        return;
    }
    const int64_t matrix = number / a.length, row = number % a.length;
    const rows<T> dy(a.dy, matrix / a.heads, matrix % a.heads, row, a.length);
    const rows<T> y(a.y, matrix / a.heads, matrix % a.heads, row, a.length);
    sb_accumulator<T> sum = 0;
    for (int64_t d = 0; d < a.width; d++) {
        sum = sb_fma(sb_widen(dy.at(0, d)), sb_widen(y.at(0, d)), sum);
    }
    terms[number] = sum;
}

/* Adds what one tile of queries and one of keys give. The block owns the queries for dq, and the
 * keys otherwise. */
template <typename T, bool OWNS_KEYS, typename Real>
__device__ __forceinline__ void add_tile(const sb_attention_call &a, const Real *terms, bool for_dv,
                                         const place &own, int64_t head, int64_t other,
                                         patch<Real> (&sums)[PANELS]) {
    tiles<T> &shared = *sb_dynamic_shared<tiles<T>>();
    const int64_t query = OWNS_KEYS ? other : own.row, key = OWNS_KEYS ? own.row : other;
    const int64_t kv_head = OWNS_KEYS ? own.head : head / a.group;
    const rows<T> q(a.q, own.batch, head, query, a.length),
        dy(a.dy, own.batch, head, query, a.length);
    const rows<T> k(a.k, own.batch, kv_head, key, a.kv_len),
        v(a.v, own.batch, kv_head, key, a.kv_len);
    const rows<Real> lse(a.lse, own.batch, head, query, a.length);
    patch<Real> weights = {}, dp = {};
    shared.add_dots(weights, OWNS_KEYS ? k : q, OWNS_KEYS ? q : k, a.width);
    if (!for_dv) {
        shared.add_dots(dp, OWNS_KEYS ? v : dy, OWNS_KEYS ? dy : v, a.width);
    }
#pragma unroll
    for (int m = 0; m < PATCH; m++) {
        const int i = (OWNS_KEYS ? patch_column() : patch_row()) + m;
        const bool exists = i < q.count;
        const Real shift = exists ? lse.at(i, 0) : 0;
        const Real term = exists ? terms[(own.batch * a.heads + head) * a.length + query + i] : 0;
#pragma unroll
        for (int n = 0; n < PATCH; n++) {
            const int j = (OWNS_KEYS ? patch_row() : patch_column()) + n;
            const int r = OWNS_KEYS ? n : m, c = OWNS_KEYS ? m : n;
            const Real s = score<T>(a, own.batch, head, query + i, key + j, weights[r][c]);
            const Real p = sb_exp_nonpositive(s - shift);
            weights[r][c] = weight_of(s, for_dv ? p : p * (dp[r][c] - term));
        }
    }
    const rows<T> x = !OWNS_KEYS ? k : rows<T>(for_dv ? dy : q);
    shared.add_weighted(sums, weights, x, own.column, a.width);
}

template <typename T, bool OWNS_KEYS>
__global__ void __launch_bounds__(THREADS)
    sum_gradient(const sb_attention_call a, const sb_accumulator<T> *terms,
                 const sb_matrices output, bool for_dv) {
    using Real = sb_accumulator<T>;
    const int64_t length = OWNS_KEYS ? a.kv_len : a.length;
    const place own(a, OWNS_KEYS ? a.kv_heads : a.heads, length);
    const int64_t heads = OWNS_KEYS ? a.group : 1;
    const int64_t first = OWNS_KEYS && a.causal ? own.row : 0;
    const int64_t end = OWNS_KEYS ? a.length : keys_seen(a, own.row);
    patch<Real> sums[PANELS] = {};
    for (int64_t head = own.head * heads; head < (own.head + 1) * heads; head++) {
        for (int64_t other = first; other < end; other += TILE) {
            add_tile<T, OWNS_KEYS>(a, terms, OWNS_KEYS && for_dv, own, head, other, sums);
        }
    }
    const rows<T> to(output, own.batch, own.head, own.row, length);
#pragma unroll
    for (int r = 0; r < PATCH; r++) {
        write(to, sums, r, for_dv ? 1 : (Real)a.scale, own.column, a.width);
    }
}

template <typename T>
sb_status launch(const sb_call *call, sb_message *why) {
    const sb_attention_call a = sb_attention_call_of(call);
    if (a.width == 0) {
        return SB_OK;
    }
    auto *terms = static_cast<sb_accumulator<T> *>(call->workspace);
    const int64_t queries = a.batch * a.heads * a.length;
    const sb_grid by_query = {place::count(a, a.heads, a.length), THREADS, sizeof(tiles<T>)};
    const sb_grid by_key = {place::count(a, a.kv_heads, a.kv_len), THREADS, sizeof(tiles<T>)};
    SB_TRY(sb_launch(call, why, {sb_ceil_div(queries, THREADS), THREADS}, find_row_terms<T>, a,
                     terms, queries));
    SB_TRY(sb_launch(call, why, by_query, sum_gradient<T, false>, a, terms, a.dq, false));
    SB_TRY(sb_launch(call, why, by_key, sum_gradient<T, true>, a, terms, a.dk, false));
    return sb_launch(call, why, by_key, sum_gradient<T, true>, a, terms, a.dv, true);
}

sb_status prepare(const sb_kernel *kernel, const sb_problem *problem, sb_plan *plan,
                  sb_message *why) {
    const sb_tensor *lse = sb_tensor_named(problem, "lse");
    plan->workspace_bytes = sb_element_count(lse) * sb_dtype_size(lse->dtype);
    return sb_prepare_portable(kernel, problem, plan, why);
}

sb_status run(const sb_call *call, sb_message *why) {
    return sb_with_dtype(call->problem->dtype,
                         [&](auto zero) { return launch<decltype(zero)>(call, why); });
}

} // namespace

void sb_cuda_offer_attention_backward(sb_kernel_sink *sink) {
    static const sb_kernel kernels[] = {{"attention_backward", "tiled", nullptr, prepare, run}};
    sb_offer_all(sink, kernels);
}
