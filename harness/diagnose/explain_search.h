/* What the parts of sb_explain_wrong share.
 *
 * A hypothesis is the reference run on another problem: other parameters, inputs as a faulty kernel
 * would read them, or a model of a mistake. It is accepted only if it gives every element of every
 * wrong output, and enough of them to rule out chance. A pattern is evidence without a model: where
 * the wrong elements lie, or what they hold. It names a cause only if other mistakes would not
 * leave it, so the size of the errors never does. Anything else that is seen is only described. */
#ifndef SB_DIAGNOSE_EXPLAIN_SEARCH_H
#define SB_DIAGNOSE_EXPLAIN_SEARCH_H

#include "harness/diagnose/explain.h"
#include "reference/mistakes.h"
#include "reference/rows.h"

typedef struct {
    const sb_case *c;
    const sb_spec *spec;
    const sb_eval *eval;
    const sb_array *outputs;
    sb_standard standard;
    /* By tensor index. The inputs are the caller's; saved tensors are absent if over budget. */
    sb_array inputs[SB_MAX_TENSORS];
    uint8_t *wrong[SB_MAX_TENSORS]; /* a flag for each element; NULL if the output is right */
    int lead;                       /* the largest wrong output */
    int64_t lead_element;           /* its worst element */
    int64_t cost;                   /* of one evaluation */
    int64_t budget;
    int64_t reserve;   /* the part of the budget that is kept for later families of hypotheses */
    bool cut_short;    /* the budget kept some hypothesis from being tried */
    bool out_of_time;  /* so did a limit on the time of a user's reference */
    bool zero_outside; /* the memory around and between the tensors' elements held zeros */
    bool found, done;
    sb_explanation answer;
    char seen[200]; /* what to say if no cause is found */
} sb_search;

/* Entries of sb_hypothesis.source for an element that stays 0, and one that may hold anything. */
enum { SB_NOT_WRITTEN = -1, SB_ANYTHING = -2 };

typedef struct {
    sb_search *search;
    sb_spec spec;
    sb_array inputs[SB_MAX_TENSORS];
    uint32_t owned; /* bit t: inputs[t] is this hypothesis's own */
    const uint8_t *mask;
    const char *model; /* for sb_explanation.model; may be NULL */
    /* For each output element, which of the hypothesis's elements it holds. NULL means its own. */
    int64_t *source[SB_MAX_TENSORS];
    bool modelled; /* evaluate the op's model of mistakes, not its definition */
    int mutation;
    int64_t amount;
    bool has_holes;   /* a result that is not finite stands for one that cannot be predicted */
    bool tries_saved; /* a backward op may instead work from its saved tensors */
    bool trusts_zero; /* predicting an output of nothing but zeros counts as evidence */
    bool abandoned;   /* memory or budget ran out while it was being made */
} sb_hypothesis;

/* explain_hypothesis.c: the case as it stands. Change it, then call sb_try, which also frees it. */
sb_hypothesis sb_hypothesis_of(sb_search *s);
__attribute__((format(printf, 3, 4))) void sb_try(sb_hypothesis *h, const char *cause,
                                                  const char *format, ...);
void sb_hypothesis_free(sb_hypothesis *h);

/* A copy of an input for the hypothesis to change, and a map for an output that starts with every
 * element in its own place. NULL if the hypothesis had to be abandoned. */
sb_array *sb_own_input(sb_hypothesis *h, int tensor);
int64_t *sb_own_source(sb_hypothesis *h, int tensor);
/* After a change to the shapes in h->spec, matches each tensor's elements with the case's: by their
 * coordinates, or as they lie when packed. Input elements that the case lacks get `filler`. */
void sb_match_shapes(sb_hypothesis *h, bool by_coordinates, double filler);

/* explain_search.c: takes `cost` from the budget. False if the search is over or cannot afford it.
 */
bool sb_spend(sb_search *s, int64_t cost);
/* Gives the search its answer. On a tiny case, a second answer is mentioned beside the first. */
__attribute__((format(printf, 3, 4))) void sb_conclude(sb_search *s, const char *cause,
                                                       const char *format, ...);

/* The same for a model that gives the result. `model` may be NULL. */
void sb_conclude_by_model(sb_search *s, const char *cause, const char *model, const char *sentence);
/* Notes what is seen, without naming a cause. The first note is kept. */
__attribute__((format(printf, 2, 3))) void sb_describe(sb_search *s, const char *format, ...);

/* What sentences call the op. A user's op is defined by its reference. */
static inline const char *sb_subject(const sb_search *s) {
    return sb_is_user_op(s->spec->op) ? "the reference" : s->spec->op->name;
}

static inline bool sb_is_float_input(const sb_search *s, int tensor) {
    const sb_tensor *t = &s->spec->tensors[tensor];
    return t->role == SB_INPUT && sb_dtype_is_float(t->dtype);
}

static inline bool sb_same_shape(const sb_tensor *a, const sb_tensor *b) {
    return a->rank == b->rank &&
           memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0;
}

/* The op's parameter of that kind, or -1. */
int sb_param_of_kind(const sb_op *op, sb_param_kind kind);

/* The likely numbers of terms left off a row of length n, or added to it. Gives their count. */
enum { SB_MAX_AMOUNTS = 64 };
int sb_amounts_for(const sb_search *s, sb_amounts kind, int64_t n, int64_t amounts[SB_MAX_AMOUNTS]);

/* How many terms make a row, or an element of an op that counts its multiply-adds. */
int64_t sb_sum_length(const sb_search *s);

/* explain_values.c: whether a few roundings to 16 bits could make every error. It is then chance
 * which elements exceed their bounds, so no pattern in their places means anything. */
bool sb_errors_are_slight(const sb_search *s);
/* Whether every wrong output is the truth times one factor, which it gives. */
bool sb_common_factor(const sb_search *s, double *value);

/* explain_seen.c: whether the wrong elements of the lead output all hold one value. */
bool sb_wrong_elements_are_alike(const sb_search *s);

/* The families of hypotheses. */
void sb_try_dims(sb_search *s);
void sb_try_windows(sb_search *s);
void sb_try_output_sizes(sb_search *s);
void sb_try_params(sb_search *s);
void sb_try_layouts(sb_search *s);
void sb_try_strides(sb_search *s);
void sb_try_addresses(sb_search *s);
void sb_try_ignored_inputs(sb_search *s);
void sb_try_replaced_values(sb_search *s);
void sb_try_tails(sb_search *s);

/* The patterns. */
void sb_find_launch_limit(sb_search *s);
void sb_find_empty_tail(sb_search *s);
void sb_find_wrong_tail(sb_search *s);
void sb_find_unaligned_rows(sb_search *s);
void sb_find_special_inputs(sb_search *s);
void sb_find_factor(sb_search *s);
void sb_find_narrowed_results(sb_search *s);

/* The descriptions. */
void sb_describe_constant(sb_search *s);
void sb_describe_factors(sb_search *s);
void sb_describe_small_errors(sb_search *s);

#endif
