/* The values of attention and its gradients, with their error sizes. docs/bounds.md derives them.
 *
 * A group is one kv head of one batch element, with all the query rows that use it. Every output
 * element is a weighted sum: of v by p, of k and q by ds, of dy by p. */
#include "reference/attention.h"
#include "reference/rows.h"

typedef struct {
    sb_eval *eval;
    sb_attention a;
    sb_arithmetic arithmetic;
    sb_format_limits storage;
    bool backward;
    double scale_size; /* |scale|, or more if it is subnormal */
} job;

typedef struct {
    sb_inexact_sum terms;
    double carried;
} weighted_sum;

/* One key, as the current row sees it. */
typedef struct {
    sb_estimate score, p, dp; /* the score is -inf if the key is masked */
} pair;

typedef struct {
    const job *job;
    pair *pairs;
    weighted_sum *row_sums, *dk, *dv;
    double *k, *v, *q, *dy;
    double largest_k, largest_v;
    sb_range range; /* of dk and dv */
} group;

typedef struct {
    int64_t number; /* among all rows of q */
    int64_t keys;   /* those that the causal rule leaves */
    double q_size;
    sb_real max;
    sb_estimate lse;
    double shared[SB_KINDS];   /* the relative error that all its probabilities have */
    double rescales[SB_KINDS]; /* how often an online softmax meets a new maximum */
    sb_range range;
} row;

static bool is_masked(const pair *key) {
    return key->score.value == -INFINITY;
}

/* Returns the largest size among the elements, which is infinite if one is NaN. */
static double load(const job *j, int tensor, int64_t first, int64_t count, double *to) {
    double largest = 0;
    for (int64_t i = 0; i < count; i++) {
        to[i] = sb_at(&j->eval->inputs[tensor], first + i);
        largest = isnan(to[i]) ? INFINITY : fmax(largest, fabs(to[i]));
    }
    return largest;
}

static sb_range at_risk(sb_real size, double largest) {
    return size <= largest ? SB_IN_RANGE : SB_MAY_OVERFLOW;
}

/* `size` becomes the sum of the finite products' sizes. */
static sb_estimate dot(const job *j, const double *a, const double *b, sb_real *size) {
    sb_sum sum = {0};
    for (int64_t d = 0; d < j->a.width; d++) {
        sb_sum_add(&sum, (sb_real)a[d] * b[d]);
    }
    sb_estimate result = sb_sum_estimate(&sum, &j->arithmetic);
    for (int k = 0; k < SB_KINDS; k++) {
        result.error[k] += (double)sum.size + (double)j->a.width * j->arithmetic.flush;
    }
    *size = sum.size;
    return result;
}

static void add_weighted(const job *j, weighted_sum *sums, const sb_estimate *weight,
                         const double *x) {
    for (int64_t d = 0; d < j->a.width; d++) {
        double size = fabs(x[d]);
        sb_sum_add(&sums[d].terms.sum, weight->value * x[d]);
        for (int k = 0; k < SB_KINDS; k++) {
            sums[d].terms.error[k] += sb_times(weight->error[k], size);
        }
        sums[d].carried += sb_times(weight->carried, size);
    }
}

/* The error of the sum's own arithmetic: the adds, and `roundings` more of every term. */
static sb_estimate adding(const job *j, const weighted_sum *sum, const double *roundings) {
    const sb_sum *terms = &sum->terms.sum;
    sb_estimate result = sb_sum_estimate(terms, &j->arithmetic);
    for (int k = 0; k < SB_KINDS; k++) {
        result.error[k] +=
            roundings[k] * (double)terms->size + 2 * (double)terms->count * j->arithmetic.flush;
    }
    return result;
}

static void set_output(const job *j, int tensor, int64_t index, const weighted_sum *sum,
                       sb_estimate result, sb_range range) {
    for (int k = 0; k < SB_KINDS; k++) {
        result.error[k] += sum->terms.error[k];
    }
    result.error[SB_TYPICAL] = fmin(result.error[SB_TYPICAL], result.error[SB_WORST_CASE]);
    result.carried += sum->carried;
    result.range = sb_wider(result.range, range);
    sb_truth_set(&j->eval->truth[tensor], index, &result);
}

static void find_scores(const group *g, row *r) {
    const job *j = g->job;
    double gain = 4 * fmax(1, j->scale_size); /* covers log2(e), and a difference of two scores */
    /* A tiled kernel also computes some masked scores, and multiplies some masked values by 0. */
    r->range = sb_wider(
        at_risk((sb_real)r->q_size * g->largest_k * j->a.width * gain, j->arithmetic.largest),
        at_risk((sb_real)g->largest_v * j->a.kv_len, j->arithmetic.largest));
    for (int64_t key = 0; key < j->a.kv_len; key++) {
        double bias = 0;
        if (j->a.bias_scale != 0) {
            bias =
                j->a.bias_scale * sb_at(&j->eval->inputs[SB_BIAS], r->number * j->a.kv_len + key);
        }
        r->range = sb_wider(r->range, at_risk(bias, j->arithmetic.largest));
        sb_estimate *score = &g->pairs[key].score;
        if (key >= r->keys || bias == -INFINITY) {
            score->value = -INFINITY;
            continue;
        }
        sb_real size;
        *score = dot(j, g->q, g->k + key * j->a.width, &size);
        if (size * gain > j->arithmetic.largest) {
            r->range = SB_UNDETERMINED;
        }
        /* The scale, its product with log2(e), and applying it; then adding the bias. */
        double operands = j->scale_size * (double)fabsl(score->value) + fabs(bias);
        for (int k = 0; k < SB_KINDS; k++) {
            score->error[k] = j->scale_size * score->error[k] + 5 * operands + j->arithmetic.flush;
        }
        score->value = j->a.scale * score->value + bias;
        r->max = score->value > r->max ? score->value : r->max;
    }
}

/* Turns a score's error into the relative error of its exponential. */
static void size_exp_error(const job *j, row *r, sb_estimate *score) {
    double distance = (double)(r->max - score->value);
    /* Beyond this the errors are no longer linear, unless the term vanishes whatever they are. */
    double doubt =
        j->arithmetic.roundoff * (score->error[SB_WORST_CASE] + 2 * (double)fabsl(r->max));
    bool vanishes = 0.5 * distance > -log(j->arithmetic.smallest) &&
                    (isinf(doubt) ? distance > DBL_MAX / 64 : 0.5 * distance > doubt);
    if (doubt > 0x1p-6 && !vanishes && isfinite(r->max) && !isnan(distance)) {
        r->range = SB_UNDETERMINED;
    }
    for (int k = 0; k < SB_KINDS; k++) {
        double own = score->error[k] + 3 * distance + 2 * (double)fabsl(r->max);
        score->error[k] = vanishes ? 0 : own + SB_FAST_OP * (1 + r->rescales[k]);
    }
}

static void find_probabilities(const group *g, row *r) {
    const job *j = g->job;
    double n = fmax(1, (double)r->keys);
    r->rescales[SB_WORST_CASE] = n - 1;
    r->rescales[SB_TYPICAL] = fmin(n - 1, 2 * log2(n));
    sb_sum sum = {0};
    for (int64_t key = 0; key < r->keys; key++) {
        pair *at = &g->pairs[key];
        if (!is_masked(at)) {
            size_exp_error(j, r, &at->score);
            at->p.value = expl(at->score.value - r->max);
            sb_sum_add(&sum, at->p.value);
        }
    }
    if (j->a.keys_added > 0) {
        sum.total += j->a.keys_added * expl(-r->max);
    }
    sb_estimate total = sb_sum_estimate(&sum, &j->arithmetic);
    r->lse = (sb_estimate){r->max + logl(total.value), .summing = total.summing};
    if (!isfinite(r->lse.value)) {
        r->range = sb_wider(r->range, SB_MAY_OVERFLOW);
    }
    for (int k = 0; k < SB_KINDS && total.value > 0; k++) {
        /* A division; or a log, added to the max, that goes back through exp. */
        r->shared[k] = total.error[k] / (double)total.value + r->rescales[k] + 10 +
                       9 * fabs((double)logl(total.value)) + 3 * (double)fabsl(r->lse.value);
    }
    for (int64_t key = 0; key < r->keys; key++) {
        pair *at = &g->pairs[key];
        if (is_masked(at)) {
            continue;
        }
        at->p = (sb_estimate){at->p.value / total.value};
        double p = (double)at->p.value;
        at->p.carried = p + j->storage.smallest;
        for (int k = 0; k < SB_KINDS; k++) {
            /* Terms too small to change a running sum are all lost, which is no random walk. */
            bool absorbed = k == SB_TYPICAL && p < 2 * j->arithmetic.roundoff;
            at->p.error[k] =
                p * (at->score.error[k] + (absorbed ? 1 / j->arithmetic.roundoff : 0)) +
                2 * j->arithmetic.flush;
            r->shared[k] += at->p.error[k];
        }
    }
}

/* Leaves the terms of y in the row's sums. */
static void weigh_values(const group *g, const row *r) {
    const job *j = g->job;
    memset(g->row_sums, 0, (size_t)j->a.width * sizeof *g->row_sums);
    for (int64_t key = 0; key < r->keys; key++) {
        if (!is_masked(&g->pairs[key])) {
            add_weighted(j, g->row_sums, &g->pairs[key].p, g->v + key * j->a.width);
        }
    }
}

/* An element of y, without the errors that come from the probabilities. */
static sb_estimate y_of(const group *g, const row *r, int64_t d) {
    const double roundings[] = {2 + SB_FAST_OP + r->rescales[0], 2 + SB_FAST_OP + r->rescales[1]};
    return adding(g->job, &g->row_sums[d], roundings);
}

static void finish_forward(const group *g, row *r) {
    const job *j = g->job;
    for (int64_t d = 0; d < j->a.width; d++) {
        sb_estimate y = y_of(g, r, d);
        y.carried = (double)fabsl(y.value); /* the divisor may sum the rounded probabilities */
        for (int k = 0; k < SB_KINDS; k++) {
            y.error[k] += sb_times(r->shared[k], y.carried);
        }
        set_output(j, SB_ATTENTION_Y, r->number * j->a.width + d, &g->row_sums[d], y, r->range);
    }
    memcpy(r->lse.error, r->shared, sizeof r->shared);
    set_output(j, SB_LSE, r->number, &(weighted_sum){0}, r->lse, r->range);
}

/* sum(dy * y), whether from the saved y or as sum(p * dp). Also sets each key's dp. */
static sb_estimate row_term(const group *g, const row *r) {
    const job *j = g->job;
    weighted_sum by_y = {0};
    weighted_sum by_p = {0};
    double error[SB_KINDS] = {0};
    for (int64_t d = 0; d < j->a.width; d++) {
        sb_estimate y = y_of(g, r, d);
        sb_sum_add(&by_y.terms.sum, y.value * g->dy[d]);
        by_y.carried += fabs(g->dy[d]) * ((double)fabsl(y.value) + j->storage.smallest);
        for (int k = 0; k < SB_KINDS; k++) {
            error[k] += sb_times(fabs(g->dy[d]), y.error[k]);
        }
    }
    for (int64_t key = 0; key < r->keys; key++) {
        pair *at = &g->pairs[key];
        if (is_masked(at)) {
            continue;
        }
        sb_real size;
        at->dp = dot(j, g->dy, g->v + key * j->a.width, &size);
        sb_sum_add(&by_p.terms.sum, at->p.value * at->dp.value);
        for (int k = 0; k < SB_KINDS; k++) {
            error[k] += sb_times(at->p.error[k], (double)fabsl(at->dp.value)) +
                        sb_times((double)at->p.value, at->dp.error[k]);
        }
    }
    const double once[] = {1, 1};
    sb_estimate term = adding(j, &by_y, once);
    sb_estimate other = adding(j, &by_p, once);
    for (int k = 0; k < SB_KINDS; k++) {
        term.error[k] = fmax(term.error[k], other.error[k]) + error[k] +
                        sb_times(r->shared[k], (double)fabsl(term.value));
    }
    term.carried = by_y.carried;
    term.value = j->a.no_row_term ? 0 : term.value;
    return term;
}

/* scale * p * (dp - term). A kernel may round it to the dtype before or after it scales it. */
static sb_estimate score_gradient(const job *j, const pair *at, const sb_estimate *term) {
    double p = (double)at->p.value;
    double gap = (double)fabsl(at->dp.value - term->value);
    double operands = (double)(fabsl(at->dp.value) + fabsl(term->value));
    double gain = fmax(1, j->scale_size);
    sb_estimate ds = {j->a.scale * at->p.value * (at->dp.value - term->value)};
    for (int k = 0; k < SB_KINDS; k++) {
        double of_gap = at->dp.error[k] + term->error[k] + 4 * operands;
        ds.error[k] = j->scale_size * (sb_times(at->p.error[k], gap) + sb_times(p, of_gap)) +
                      2 * gain * j->arithmetic.flush;
    }
    /* p may have been rounded as well. */
    ds.carried = j->scale_size * (sb_times(at->p.carried + p, gap) + sb_times(p, term->carried)) +
                 gain * j->storage.smallest;
    return ds;
}

static void set_gradients(const job *j, int tensor, int64_t first, const weighted_sum *sums,
                          int64_t count, sb_range range) {
    const double roundings[] = {3, 3};
    for (int64_t i = 0; i < count; i++) {
        sb_estimate result = adding(j, &sums[i], roundings);
        for (int k = 0; k < SB_KINDS; k++) { /* products that underflow before they are scaled */
            result.error[k] +=
                (double)sums[i].terms.sum.count * j->scale_size * j->arithmetic.flush;
        }
        /* Heads that share k and v may each round their part of the gradient. */
        if (tensor != SB_DQ && j->a.heads > j->a.kv_heads && sums[i].terms.sum.count > 0) {
            result.carried =
                (double)sums[i].terms.sum.size + (double)j->a.heads * j->storage.smallest;
        }
        set_output(j, tensor, first + i, &sums[i], result, range);
    }
}

static void finish_backward(group *g, row *r) {
    const job *j = g->job;
    int64_t width = j->a.width;
    sb_real dy_size = load(j, SB_ATTENTION_DY, r->number * width, width, g->dy);
    sb_real ds_size = 2 * dy_size * g->largest_v * width * fmax(1, j->scale_size);
    sb_real rows = (sb_real)j->a.heads * j->a.length;
    sb_real sums = ds_size * (g->largest_k + r->q_size * rows) + dy_size * rows;
    r->range = sb_wider(r->range, sb_wider(at_risk(ds_size, j->storage.largest),
                                           at_risk(sums, j->arithmetic.largest)));
    g->range = sb_wider(g->range, r->range);

    sb_estimate term = row_term(g, r);
    memset(g->row_sums, 0, (size_t)width * sizeof *g->row_sums);
    for (int64_t key = 0; key < r->keys; key++) {
        pair *at = &g->pairs[key];
        if (is_masked(at)) {
            continue;
        }
        for (int k = 0; k < SB_KINDS; k++) {
            at->p.error[k] += sb_times((double)at->p.value, r->shared[k]);
        }
        sb_estimate ds = score_gradient(j, at, &term);
        add_weighted(j, g->row_sums, &ds, g->k + key * width);
        add_weighted(j, g->dk + key * width, &ds, g->q);
        add_weighted(j, g->dv + key * width, &at->p, g->dy);
    }
    set_gradients(j, SB_DQ, r->number * width, g->row_sums, width, r->range);
}

static void evaluate_head(group *g, int64_t head) {
    const job *j = g->job;
    for (int64_t i = 0; i < j->a.length; i++) {
        row r = {head * j->a.length + i, j->a.kv_len - j->a.keys_dropped, .max = -INFINITY};
        r.keys = i + j->a.reach < r.keys ? i + j->a.reach + 1 : r.keys;
        r.q_size = load(j, SB_Q, r.number * j->a.width, j->a.width, g->q);
        find_scores(g, &r);
        find_probabilities(g, &r);
        weigh_values(g, &r);
        if (j->backward) {
            finish_backward(g, &r);
        } else {
            finish_forward(g, &r);
        }
    }
}

/* How many elements of dk a group has. */
static int64_t gradient_count(const job *j) {
    return j->backward ? j->a.kv_len * j->a.width : 0;
}

static size_t scratch_bytes(const job *j) {
    return (size_t)j->a.kv_len * sizeof(pair) +
           (size_t)(j->a.width + 2 * gradient_count(j)) * sizeof(weighted_sum) +
           (size_t)(2 * (j->a.kv_len + 1) * j->a.width) * sizeof(double);
}

static void evaluate_group(const void *context, int64_t number, void *scratch) {
    const job *j = context;
    int64_t count = j->a.kv_len * j->a.width;
    group g = {j, scratch};
    g.row_sums = (weighted_sum *)(g.pairs + j->a.kv_len);
    g.dk = g.row_sums + j->a.width;
    g.dv = g.dk + gradient_count(j);
    g.k = (double *)(g.dv + gradient_count(j));
    g.v = g.k + count;
    g.q = g.v + count;
    g.dy = g.q + j->a.width;
    g.largest_k = load(j, SB_K, number * count, count, g.k);
    g.largest_v = load(j, SB_V, number * count, count, g.v);

    int64_t members = j->a.heads / j->a.kv_heads;
    int64_t kv_head = number % j->a.kv_heads;
    for (int64_t m = 0; m == 0 || m < members; m++) {
        if (m == 0 || j->a.last_head_only) {
            memset(g.dk, 0, (size_t)(2 * gradient_count(j)) * sizeof *g.dk);
        }
        int64_t head = j->a.heads_interleaved ? m * j->a.kv_heads + kv_head : kv_head * members + m;
        if (m < members) {
            evaluate_head(&g, number / j->a.kv_heads * j->a.heads + head);
        }
    }
    set_gradients(j, SB_DK, number * count, g.dk, gradient_count(j), g.range);
    set_gradients(j, SB_DV, number * count, g.dv, gradient_count(j), g.range);
}

bool sb_evaluate_attention(sb_eval *eval, const sb_attention *attention) {
    const sb_spec *spec = eval->spec;
    job j = {eval, *attention, sb_arithmetic_of(spec), sb_limits(spec->dtype),
             spec->op->forward != NULL};
    j.scale_size = fabs(j.a.scale) + j.arithmetic.smallest;
    int64_t outputs = 0;
    for (int t = 0; t < spec->tensor_count; t++) {
        if (sb_is_output(spec->tensors[t].role)) {
            if (sb_truth_start(eval, t, SB_COMPUTED_FROM_SAVED) == NULL) {
                return false;
            }
            outputs += eval->truth[t].count;
        }
    }
    double work = fmin((double)outputs * (double)j.a.kv_len, SB_PARALLEL_WORK);
    return outputs == 0 || sb_for_each(evaluate_group, &j, spec->shape[0] * j.a.kv_heads,
                                       (int64_t)work, scratch_bytes(&j));
}
