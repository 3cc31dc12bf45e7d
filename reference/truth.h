/* The float64 reference's results, and how far from them an honest kernel can be.
 *
 * A truth is computed once for all of a case's kernels, so it holds error sizes in units of a
 * rounding error; the bound follows once a kernel has declared its precision. */
#ifndef SB_REFERENCE_TRUTH_H
#define SB_REFERENCE_TRUTH_H

#include "reference/precision.h"

/* The entries of sb_truth.overflows. */
typedef enum {
    SB_IN_RANGE = 0,
    SB_MAY_OVERFLOW = 1, /* any infinity or NaN is right too */
    SB_UNDETERMINED = 2  /* a divisor may overflow or vanish, so nothing can be demanded */
} sb_range;

/* The entries of sb_truth.summing. */
typedef enum {
    SB_NO_SUM = 0,
    SB_ORDER_FREE = 1, /* two nonzero terms, equal terms, or terms that add without rounding */
    SB_ORDER_SENSITIVE = 2
} sb_summing;

/* The arrays of sb_truth.rounding: errors from rounding steps inside the op. On
 * random inputs such an error is at most its lean, plus a random part whose deviation is its
 * scatter. */
enum {
    SB_STEPS_WORST, /* what a stepwise kernel adds to a wide one's error, on any input */
    SB_STEPS_LEAN,
    SB_STEPS_SCATTER,
    SB_CARRIED_LEAN, /* what `carried` comes to on random inputs */
    SB_CARRIED_SCATTER,
    SB_ROUNDING_ARRAYS
};

/* The odds that an honest element's random error exceeds this many deviations are below 10^-13. */
enum { SB_DEVIATIONS = 8 };

/* One output, with an entry for each element in logical order. An array other than `value` may be
 * NULL, meaning all zero. */
typedef struct {
    sb_dtype dtype; /* the output's */
    int64_t count;
    double *value;
    double *worst;   /* the error in any order of summing, in accumulator roundoffs */
    double *typical; /* the same on independent random inputs: grows with sqrt(n), not n */
    double *carried; /* the error inherited from rounded saved tensors, in roundoffs of a step */
    /* Nonzero where an intermediate leaves the accumulator's range, so that an honest kernel may
     * give an infinity or a NaN: an sb_range. */
    uint8_t *overflows;
    uint8_t *summing; /* an sb_summing */
    /* These are absolute errors, not counts of roundoffs. Where a lean is NULL, the worst case
     * takes its place. */
    float *rounding[SB_ROUNDING_ARRAYS];
    sb_precision precision; /* a copy of the spec's, for speed; all 0 in a sampled truth */
    double together;        /* how many elements may share one random error; 0 means 1 */
    /* The same, as the test of a factor weighs them. Only a user's reference sets it. */
    double together_in_factor;
    /* An element's usual size, if the op's bounds can exceed it, and otherwise 0. A large mean
     * widens a norm's bounds, for example, but does not change the size of its results. */
    double natural;

    /* These are for a user's reference (see derived.h). `ties` is the part of the steps' lean that
     * comes from ties that may go either way, and `carried_ties` that of the carried lean. A tied
     * index may have any of the values from pool[first] up to pool[end]. */
    float *ties, *carried_ties;
    double *narrow;  /* if not NULL, it takes the place of `worst` for a 16-bit accumulator */
    bool has_no_sum; /* so no accumulator counts as narrower than the usual one */
    struct {
        int64_t *first, *end;
        double *pool;
        int64_t count; /* of the pool */
    } tied;

    /* In a sampled truth (see part.h), a bit for each element that is known; otherwise NULL.
     * Nothing is demanded of the others, whose entries read as zero. */
    uint64_t *sampled;
    int64_t sample_count;
    size_t reserved_bytes;
} sb_truth;

static inline bool sb_is_known(const sb_truth *truth, int64_t index) {
    return truth->sampled == NULL || (truth->sampled[index / 64] >> index % 64 & 1);
}

/* The first known element from `index` on, or at least `end` if there is none before that. */
static inline int64_t sb_next_known(const sb_truth *truth, int64_t index, int64_t end) {
    while (index < end && !sb_is_known(truth, index)) {
        index += truth->sampled[index / 64] == 0 ? 64 - index % 64 : 1;
    }
    return index;
}

/* One evaluation. The caller sets the first three fields and zeroes the rest. */
struct sb_eval {
    const sb_spec *spec;
    const sb_array *inputs; /* by tensor index; only SB_INPUT tensors are read */
    /* For an op with randomness: 1 for each kept element of the mask tensor, in logical order.
     * NULL stands for the Philox rule. */
    const uint8_t *mask;
    sb_truth truth[SB_MAX_TENSORS]; /* by tensor index; set for the outputs */
    /* How many output elements depend on a sum of two or more nonzero terms, and for how many of
     * those the order of adding could change the result in the default accumulator. */
    int64_t sums, order_sensitive;
    sb_contraction_scale scale; /* if the op has one */
    bool is_sampled;
    bool is_hypothesis; /* set by the search for a cause, which can do without this truth */
    bool out_of_time;   /* set if a hypothesis was not evaluated, since the search's time is up */
};

static inline sb_precision sb_precision_for(const sb_eval *eval, int tensor) {
    const sb_precision *kept = &eval->truth[tensor].precision;
    return kept->step.roundoff > 0 ? *kept : sb_precision_of(eval->spec);
}

/* Computes every output's truth. False if memory ran out, or as sb_op.failure says. Free the eval
 * either way. */
bool sb_evaluate(sb_eval *eval);
void sb_eval_free(sb_eval *eval);

typedef enum {
    SB_WORST_CASE, /* holds on any input */
    SB_TYPICAL,    /* holds on independent random inputs */
    SB_EXACT       /* no error but the final rounding: for inputs within the op's exact_limit */
} sb_bound_kind;

/* What a kernel is held to. */
typedef struct {
    sb_dtype accumulator;
    sb_bound_kind kind;
    uint32_t precision; /* as in sb_plan */
    bool stepwise;      /* each step's result may be rounded, as precision.h says */
} sb_standard;

/* The narrowest dtype that partial sums are rounded to, where `dtype` is that of a step. */
sb_dtype sb_narrowest_sum(sb_standard standard, sb_dtype dtype);

/* The largest error allowed in one element, its final rounding and underflow included. */
double sb_bound(const sb_eval *eval, int tensor, int64_t index, sb_standard standard);

/* The share of the bound that `got` uses: at most 1 if it is right, and never NaN. The rules for
 * special values, overflow and the op's also_right are applied here; a value that breaks one of
 * them, or misses a bound of 0, gives INFINITY. */
double sb_share(const sb_eval *eval, int tensor, int64_t index, double got, sb_standard standard);

/* sb_share for `count` elements of an output, from `first` on. */
enum { SB_MOST_SHARES = 256 };
void sb_shares(const sb_eval *eval, int tensor, const sb_array *got, int64_t first, int count,
               sb_standard standard, double shares[SB_MOST_SHARES]);

/* How a whole output compares with its truth. */
typedef struct {
    int64_t wrong; /* elements with a share above 1 */
    int64_t first; /* the first of them, or -1 */
    int64_t worst; /* the first element with the largest share; -1 in an empty output */
    double share;  /* that share */
} sb_comparison;

sb_comparison sb_compare(const sb_eval *eval, int tensor, const sb_array *got,
                         sb_standard standard);

#endif
