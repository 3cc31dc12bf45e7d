/* An op is data: this descriptor. The harness validates, allocates, judges, shrinks and documents
 * from it, and knows no op by name. */
#ifndef SB_REFERENCE_OP_H
#define SB_REFERENCE_OP_H

#include "reference/array.h"
#include "reference/methods.h"

enum { SB_MAX_TENSORS = 20, SB_MAX_PARAMS = 12 };

typedef struct sb_op sb_op;
typedef struct sb_eval sb_eval;
typedef struct sb_slab sb_slab;
typedef struct sb_part sb_part;
typedef struct sb_op_mistakes sb_op_mistakes;

typedef enum {
    SB_DATA,      /* the case's dtype */
    SB_STATISTIC, /* f32, or f64 in an f64 case */
    SB_INDEX,     /* i64 */
    SB_MASK       /* u8 */
} sb_content;

typedef struct {
    const char *name;
    sb_role role;
    sb_content content;
    const char *doc; /* meaning and shape, in a few words */
    /* An output that must keep its bits when this input changes; usually NULL. */
    const char *independent_of;
    /* For an output that is computed in place: the input whose memory it shares. Usually NULL. */
    const char *shares;
    /* For a tensor that came with a later parameter: that parameter. The tensor is absent while
     * the parameter has its default. Usually NULL. */
    const char *brought_by;
} sb_tensor_info;

typedef enum {
    SB_PARAM_DIMS,   /* one dim or a list; negative counts from the end */
    SB_PARAM_WINDOW, /* one integer, or one for each spatial dim */
    SB_PARAM_PADS,   /* as a window, or all the begins and then all the ends */
    SB_PARAM_INT,
    SB_PARAM_FLAG,
    SB_PARAM_REAL,
    SB_PARAM_WORD
} sb_param_kind;

typedef struct { // NOLINT(clang-analyzer-optin.performance.Padding): descriptors use this order
    const char *name;
    sb_param_kind kind;
    const char *doc;
    const char *default_doc;    /* the default in words; NULL if the parameter is required */
    const char *const *words;   /* SB_PARAM_WORD: the choices, then NULL */
    const char *const *aliases; /* other accepted names, then NULL; may be NULL */
    double fallback;   /* the default, or its place in `words`, unless the shape rule sets one */
    double low, high;  /* the range of a number or of a list's entries; both 0 for no limit */
    const char *cause; /* of a result that fits another value; NULL for "ignored_input" */
    /* It was added after the op's release. While it has its default, it is left out of a case's
     * JSON, digest and default name. Only kernels that name it get any other value. */
    bool later;
} sb_param_info;

/* One tensor's facts that depend on the shape and parameters. */
typedef struct {
    int batch_dim; /* this tensor's dim that follows the problem's batch dim, or -1 */
    /* For a tensor that this problem lacks, the parameter that would bring it; otherwise NULL. It
     * has the shape [0], and a case may say nothing about it. */
    const char *absent_without;
    /* SB_INDEX inputs: valid values are first_index to index_limit - 1, and `also_valid` if it is
     * set. */
    int64_t first_index, index_limit;
    bool has_also_valid;
    int64_t also_valid;
    bool per_window; /* it has an element for each of the op's sliding windows */
    bool positive; /* an input, such as a variance, that the harness fills only with such values */
} sb_tensor_facts;

/* A problem as a plain value that may be copied. Tensors and parameters are in the descriptor's
 * order. To make or change one, set the first group of fields and call sb_resolve. */
typedef struct {
    const sb_op *op;
    sb_dtype dtype;
    uint64_t seed;
    int rank;
    int64_t shape[SB_MAX_RANK];     /* of the forward op's first input; but see sb_op.sizes */
    sb_param params[SB_MAX_PARAMS]; /* in short or full form; `word` points into the descriptor */
    uint32_t given;                 /* bit i: params[i] is set; the others get their defaults */
    uint32_t scalar;                /* bit i: params[i] was written as one number, not a list */
    uint32_t own_dtypes; /* bit t: tensor t has dtypes[t], whatever its content implies */
    sb_dtype dtypes[SB_MAX_TENSORS];

    /* Set by sb_resolve. */
    int tensor_count;
    int param_count;
    sb_tensor tensors[SB_MAX_TENSORS]; /* packed and 256-byte aligned, until a layout is applied */
    sb_tensor_facts facts[SB_MAX_TENSORS];
    int batch_dim;      /* a dim of `shape` whose slices are computed independently, or -1 */
    uint32_t free_dims; /* bit d: the same holds for dim d, and it is dim d of every tensor */
    /* These three are as in sb_problem. `shares` starts from the descriptor, and the shape rule may
     * change it. */
    uint32_t features, later_in_use;
    int32_t shares[SB_MAX_TENSORS];
    /* Each later parameter's default, which may depend on the shape. A parameter that still has
     * this value at the next sb_resolve gets the new default. */
    sb_param defaults[SB_MAX_PARAMS];
} sb_spec;

/* An array for each of a spec's tensors. Those that do not apply are absent. */
typedef struct {
    sb_array at[SB_MAX_TENSORS];
} sb_arrays;

void sb_arrays_free(sb_arrays *arrays);

/* How an op uses random bits. */
typedef struct {
    const char *rate;   /* the parameter that holds the drop probability */
    const char *offset; /* the parameter that holds the first Philox word's position */
    const char *mask;   /* the mask tensor: an optional output, or saved for a backward op */
    /* With `probe_input` all ones, `probe_output` is nonzero exactly where elements were kept.
     * Both are NULL for a fused op, whose outputs do not reveal the mask. */
    const char *probe_input;
    const char *probe_output;
} sb_randomness;

/* Elements that do not add up to what they must. Start from {0}. */
typedef struct {
    int64_t count, first;
    double got, expected;
} sb_wrong_total;

struct sb_op {
    const char *name;
    const char *doc;      /* the definition, in a sentence or two */
    const sb_op *forward; /* for a backward op: the op that gives its SB_SAVED tensors */
    /* Both lists end with a NULL name. Tensors come as inputs, saved tensors, outputs. A backward
     * op has its forward op's inputs, and its parameters in the same order. Later parameters come
     * last, in the order in which they were added. So do the tensors that they bring, whatever
     * their roles, so that a released kernel's lists are the start of today's. */
    const sb_tensor_info *tensors;
    const sb_param_info *params;
    const sb_randomness *randomness; /* NULL for most ops */

    /* The shape rule: completes and checks the parameters, then sets shapes, facts, batch_dim. */
    bool (*resolve)(sb_spec *spec, sb_message *why);
    /* The definition: fills every output's truth. False if memory ran out, or as `failure` says. */
    bool (*evaluate)(sb_eval *eval);
    /* Optional. Whether a value that is not the truth's is right too, as any NaN's index is. */
    bool (*also_right)(const sb_eval *eval, int tensor, int64_t index, double got);
    /* Optional, for an op with one output. Where also_right lets elements share a total in more
     * than one way, this fills `wrong` if they miss it. False if memory ran out. */
    bool (*check_totals)(const sb_eval *eval, const sb_array *got, sb_wrong_total *wrong);
    /* Optional. Whether a value is just what another stepwise form gives: one whose errors are too
     * large to allow to every kernel, but which leaves a mark on its results. */
    bool (*also_stepwise)(const sb_eval *eval, int tensor, int64_t index, double got);
    /* Optional. The largest m for which inputs drawn from the integers -m to m keep every
     * intermediate exact in `accumulator`, in any order of summing; 0 if there is none. On such
     * inputs each output must be the truth, rounded once to its dtype. */
    int (*exact_limit)(const sb_spec *spec, sb_dtype accumulator);
    /* Optional. Changes the inputs, which are by tensor, so that losing one term of a long sum
     * takes the result out of its bound. False if the sums are too short to need that. With NULL it
     * only says which. The spec's seed says which set of inputs is wanted (see decisive.h). */
    bool (*make_decisive)(const sb_spec *spec, sb_array *inputs);
    /* Optional. What triage should suspect, beyond the mistakes that any op invites. */
    const sb_op_mistakes *mistakes;
    /* For an op whose work outgrows its first input: about how many multiply-adds a resolved spec
     * takes. NULL for the others. */
    double (*multiply_adds)(const sb_spec *spec);
    /* Optional. Narrows a part (see part.h) further than the batch dim and free_dims already have,
     * by changing its shape, parameters and origins. */
    void (*crop)(const sb_spec *whole, const sb_slab *wanted, sb_part *part);
    /* For a contraction: what the errors of the methods in a plan's precision flags depend on. */
    sb_contraction_scale (*scale)(const sb_eval *eval);

    /* For an op that a user defines, and otherwise NULL: the names of its sizes, then NULL. A
     * spec's `shape` holds their values, and is no tensor's shape. Such an op has no `cpu` kernel.
     */
    const char *const *sizes;
    const char *definition; /* with `sizes`: a digest of what the op computes */
    /* With `sizes`: why the latest `evaluate` or `draw` to fail did so. Empty if memory ran out. */
    const sb_message *failure;
    /* Optional, with `sizes`. Fills an input in the place of the default fill, or gives
     * SB_UNSUPPORTED to leave it to that. */
    sb_status (*draw)(const sb_spec *spec, int tensor, sb_array *array);
};

static inline bool sb_is_user_op(const sb_op *op) {
    return op->sizes != NULL;
}

static inline int sb_size_count(const sb_op *op) {
    int count = 0;
    while (op->sizes[count] != NULL) {
        count++;
    }
    return count;
}

/* Every op, then NULL: the built-in ones, then those that were registered. The list is valid until
 * the next change. */
const sb_op *const *sb_ops(void);
const sb_op *sb_op_named(const char *name);

/* Adds an op, whose descriptor must last until it is taken away again. It refuses a
 * name that is taken, or a descriptor that sb_check_op refuses. No other thread may use the ops
 * during the call. */
bool sb_register_op(const sb_op *op, sb_message *why);
/* Takes an op away, if it is registered. */
void sb_unregister_op(const sb_op *op);
/* Whether a descriptor keeps the rules that this header states. */
bool sb_check_op(const sb_op *op, sb_message *why);

/* Checks a spec and completes it: afterwards every parameter is given, in its full form, and
 * resolving again changes nothing. On failure, `why` names the parameter, the cause and the likely
 * mend. No size overflows, whatever the spec holds. */
bool sb_resolve(sb_spec *spec, sb_message *why);

/* The work that a spec takes, in elements: the measure for every limit on size. It is the number
 * in `shape`, unless another tensor, or the multiply-adds of an op that counts them, come to more.
 * It is 0 if `shape` is empty. For a user's op only the tensors count. The spec need not have been
 * resolved since its last change. */
int64_t sb_spec_size(const sb_spec *spec);

/* The problem as a kernel that knows every later parameter sees it. It points into `spec`. */
static inline sb_problem sb_spec_problem(const sb_spec *spec) {
    return (sb_problem){.size = sizeof(sb_problem),
                        .dtype = spec->dtype,
                        .op = spec->op->name,
                        .seed = spec->seed,
                        .tensor_count = spec->tensor_count,
                        .param_count = spec->param_count,
                        .tensors = spec->tensors,
                        .params = spec->params,
                        .features = spec->features,
                        .later_in_use = spec->later_in_use,
                        .shares = spec->shares};
}

/* A tensor's or a parameter's place in the descriptor, or -1. */
int sb_op_tensor(const sb_op *op, const char *name);
int sb_op_param(const sb_op *op, const char *name);

static inline bool sb_is_output(sb_role role) {
    return role == SB_OUTPUT || role == SB_OPTIONAL_OUTPUT;
}

/* Whether this is a later parameter that has its default. */
static inline bool sb_is_unused_later(const sb_spec *spec, int param) {
    return spec->op->params[param].later && !(spec->later_in_use >> param & 1);
}

/* The rank of the forward op's first input. */
static inline int sb_first_rank(const sb_spec *spec) {
    return sb_is_user_op(spec->op) ? spec->tensors[0].rank : spec->rank;
}

/* The input whose memory this output shares, or -1. */
static inline int sb_shared_input(const sb_spec *spec, int output) {
    return spec->features & SB_IN_PLACE ? spec->shares[output] : -1;
}

/* The output that shares this input's memory, or -1. */
int sb_sharing_output(const sb_spec *spec, int input);

static inline bool sb_holds_indices(const sb_spec *spec, int tensor) {
    return spec->op->tensors[tensor].content == SB_INDEX;
}

/* The accumulator that a kernel is taken to use unless it declares another. */
static inline sb_dtype sb_default_accumulator(sb_dtype dtype) {
    return dtype == SB_F64 ? SB_F64 : SB_F32;
}

#endif
