/* attention and its gradients. Each kv head of each batch element is one item of work. */
#include "kernels/common/attention.h"
#include "kernels/common/tree.h"
#include "kernels/cpu/cpu.h"

#include <assert.h>
#include <stdlib.h>

typedef struct {
    sb_attention_call a;
    sb_dtype dtype;
    int64_t batch, kv_head;
    sb_real *k, *v, *dk, *dv; /* kv_len rows */
    sb_real *q, *dy, *sums;   /* one row */
} group;

static void read_rows(const group *g, const sb_matrices *m, int64_t head, int64_t first,
                      int64_t count, sb_real *to) {
    for (int64_t i = first; i < first + count; i++) {
        for (int64_t d = 0; d < g->a.width; d++) {
            assert(m->data != NULL);
            *to++ = sb_load_real(m->data, g->dtype, sb_matrix_offset(m, g->batch, head, i, d));
        }
    }
}

/* Adding +0 hides the sign of a zero, which is all that a term of 0 could have changed. */
static void write_row(const group *g, const sb_matrices *m, int64_t head, int64_t i,
                      const sb_real *from, sb_real factor) {
    for (int64_t d = 0; d < g->a.width; d++) {
        assert(m->data != NULL);
        sb_store_real(m->data, g->dtype, sb_matrix_offset(m, g->batch, head, i, d),
                      from[d] * factor + 0);
    }
}

static sb_real dot(const group *g, const sb_real *a, const sb_real *b) {
    sb_real sum = 0;
    for (int64_t d = 0; d < g->a.width; d++) {
        sum = sb_fma(a[d], b[d], sum);
    }
    return sum;
}

static void add_weighted(const group *g, sb_real *sums, sb_real weight, const sb_real *x) {
#pragma omp simd
    for (int64_t d = 0; d < g->a.width; d++) {
        sums[d] = sb_fma(weight, x[d], sums[d]);
    }
}

/* -inf for a masked key. */
static sb_real score(const group *g, int64_t head, int64_t i, int64_t j) {
    const sb_matrices *m = &g->a.bias;
    sb_real bias =
        m->data ? sb_load_real(m->data, g->dtype, sb_matrix_offset(m, g->batch, head, i, j)) : 0;
    return bias == -INFINITY
               ? bias
               : sb_fma(dot(g, g->q, g->k + j * g->a.width), (sb_real)g->a.scale, bias);
}

static sb_real *lse_of(const group *g, int64_t head, int64_t i) {
    assert(g->a.lse.data != NULL);
    return (sb_real *)g->a.lse.data + sb_matrix_offset(&g->a.lse, g->batch, head, i, 0);
}

static void forward_row(const group *g, int64_t head, int64_t i, int64_t keys) {
    sb_real max = -INFINITY;
    sb_real total = 0;
    for (int64_t first = 0; first < keys; first += SB_KEY_BLOCK) {
        int64_t count = keys - first < SB_KEY_BLOCK ? keys - first : SB_KEY_BLOCK;
        sb_real scores[SB_KEY_BLOCK];
        sb_real exps[SB_KEY_BLOCK];
        sb_real old_max = max;
        for (int64_t j = 0; j < count; j++) {
            scores[j] = score(g, head, i, first + j);
            max = sb_max(max, scores[j]);
        }
        sb_real decay = old_max == max ? 1 : sb_exp_nonpositive(old_max - max);
        for (int64_t d = 0; d < g->a.width; d++) {
            g->sums[d] *= decay;
        }
        for (int64_t j = 0; j < count; j++) {
            exps[j] = 0;
            if (scores[j] != -INFINITY) {
                exps[j] = sb_exp_nonpositive(scores[j] - max);
                add_weighted(g, g->sums, exps[j], g->v + (first + j) * g->a.width);
            }
        }
        total = sb_fma(total, decay, sb_tree_sum(exps, count));
    }
    write_row(g, &g->a.y, head, i, g->sums, total == 0 ? 0 : 1 / total);
    *lse_of(g, head, i) = sb_canonical(max + sb_log(total));
}

static void backward_row(const group *g, int64_t head, int64_t i, int64_t keys) {
    int64_t width = g->a.width;
    sb_real *y = g->dy + width;
    read_rows(g, &g->a.dy, head, i, 1, g->dy);
    read_rows(g, &g->a.y, head, i, 1, y);
    sb_real term = dot(g, g->dy, y);
    sb_real lse = *lse_of(g, head, i);
    for (int64_t j = 0; j < keys; j++) {
        sb_real s = score(g, head, i, j);
        if (s != -INFINITY) {
            sb_real p = sb_exp_nonpositive(s - lse);
            sb_real ds = p * (dot(g, g->dy, g->v + j * width) - term);
            add_weighted(g, g->sums, ds, g->k + j * width);
            add_weighted(g, g->dk + j * width, ds, g->q);
            add_weighted(g, g->dv + j * width, p, g->dy);
        }
    }
    write_row(g, &g->a.dq, head, i, g->sums, (sb_real)g->a.scale);
}

/* False if memory ran out. */
static bool run_group(group g, int64_t number, bool backward) {
    const sb_attention_call *a = &g.a;
    int64_t count = a->kv_len * a->width;
    sb_real *scratch = calloc((backward ? 4 : 2) * count + 4 * a->width + 1, sizeof *scratch);
    if (scratch == NULL) {
        return false;
    }
    g.batch = number / a->kv_heads;
    g.kv_head = number % a->kv_heads;
    g.sums = scratch;
    g.q = g.sums + a->width;
    g.dy = g.q + a->width;
    g.k = g.dy + 2 * a->width;
    g.v = g.k + count;
    g.dk = backward ? g.v + count : NULL;
    g.dv = backward ? g.dk + count : NULL;
    read_rows(&g, &a->k, g.kv_head, 0, a->kv_len, g.k);
    read_rows(&g, &a->v, g.kv_head, 0, a->kv_len, g.v);
    for (int64_t head = g.kv_head * a->group; head < (g.kv_head + 1) * a->group; head++) {
        for (int64_t i = 0; i < a->length; i++) {
            read_rows(&g, &a->q, head, i, 1, g.q);
            memset(g.sums, 0, a->width * sizeof *g.sums);
            int64_t keys = a->causal && i < a->kv_len ? i + 1 : a->kv_len;
            (backward ? backward_row : forward_row)(&g, head, i, keys);
        }
    }
    for (int64_t j = 0; backward && j < a->kv_len; j++) {
        write_row(&g, &a->dk, g.kv_head, j, g.dk + j * a->width, (sb_real)a->scale);
        write_row(&g, &a->dv, g.kv_head, j, g.dv + j * a->width, 1);
    }
    free(scratch);
    return true;
}

static sb_status run(const sb_call *call, bool backward, sb_message *why) {
    const group g = {sb_attention_call_of(call), call->problem->dtype};
    bool any_output = backward ? g.a.dq.data || g.a.dk.data : g.a.lse.data != NULL;
    int64_t groups = any_output ? g.a.batch * g.a.kv_heads : 0;
    double work = (double)sb_element_count(call->problem->tensors) * (double)g.a.kv_len;
    bool ok = true;
#pragma omp parallel for reduction(&& : ok) if (work > 1 << 22)
    for (int64_t number = 0; number < groups; number++) {
        ok = ok && run_group(g, number, backward);
    }
    return ok ? SB_OK : sb_say(why, SB_OUT_OF_MEMORY, "no memory for a head's keys and values");
}

sb_status SB_CPU(attention)(const sb_call *call, sb_message *why) {
    return run(call, false, why);
}

sb_status SB_CPU(attention_backward)(const sb_call *call, sb_message *why) {
    return run(call, true, why);
}
