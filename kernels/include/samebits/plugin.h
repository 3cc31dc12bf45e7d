/* The samebits backend interface, which is also the plugin ABI.
 *
 * A backend is a shared library that exports one function, samebits_backend(). The built-in
 * backends load through it exactly as a user's plugin does. For each job the harness calls:
 *
 *     open                  once in each worker process
 *     list                  which kernels are there for this problem?
 *     prepare               sees shapes, strides and alignment, but no addresses
 *     reset, run  ...       once for each repeat
 *     release
 *
 * The harness owns the tensors, the workspace and the stream. Between runs it may move them,
 * poison the outputs and the workspace, and run another plan of the same kernel: a plan must keep
 * no address, and no plan may depend on another. All calls come from one thread.
 *
 * Versions: a struct with a `size` field may gain fields at its end, and whoever fills it sets
 * `size` to its own sizeof. So may sb_kernel, whose size sb_offer() passes. The other structs never
 * change. SB_ABI_VERSION changes only if that rule has to be broken.
 *
 * `samebits describe OP` prints each op's tensors and parameters. */
#ifndef SAMEBITS_PLUGIN_H
#define SAMEBITS_PLUGIN_H

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SB_ABI_VERSION 1
#define SB_MAX_RANK 8

typedef enum {
    SB_OK = 0,
    SB_UNSUPPORTED = 1,  /* declined, with the reason in the message; never counted as a pass */
    SB_ERROR = 2,        /* went wrong: a finding of kind `error` */
    SB_OUT_OF_MEMORY = 3 /* the job did not run; no fault of the kernel's */
} sb_status;

/* Why a call did not return SB_OK. Fill it with sb_say(). */
typedef struct {
    char text[512];
} sb_message;

typedef enum {
    SB_F32 = 0,
    SB_F64 = 1,
    SB_F16 = 2,
    SB_BF16 = 3,
    SB_I64 = 4, /* labels and indices */
    SB_U8 = 5,  /* masks: 1 for kept, 0 for dropped */
    /* The rest are later dtypes: see sb_kernel.later_dtypes. */
    SB_E4M3 = 6, /* 8-bit float with no infinities, as torch.float8_e4m3fn */
    SB_E5M2 = 7, /* 8-bit float, the high byte of an f16 */
    SB_I8 = 8,
    SB_I32 = 9
} sb_dtype;

typedef enum {
    SB_INPUT = 0,
    /* An output of the forward op, handed to a backward op as a read-only input. It holds the
     * `cpu` backend's bits. A kernel may ignore it and recompute what it needs. */
    SB_SAVED = 1,
    SB_OUTPUT = 2,
    /* An output that the kernel writes only if it says so in sb_plan.optional_outputs. */
    SB_OPTIONAL_OUTPUT = 3
} sb_role;

/* One tensor's geometry. The element at logical coordinates c is at
 * data + sum(c[d] * strides[d]), in elements. Strides are never negative. An input's may be 0 or
 * overlap; an output's may leave gaps, which belong to the harness and must not be written.
 * An input that a flag leaves out, such as a bias without `has_bias`, has the shape [0]. */
typedef struct {
    const char *name; /* as in the op's description: "x", "dy", ... */
    sb_role role;
    sb_dtype dtype;
    int32_t rank;       /* 0 (one element) to SB_MAX_RANK */
    uint32_t alignment; /* every address given is a multiple of this many bytes; at most 256 */
    int64_t shape[SB_MAX_RANK]; /* a size may be 0: the kernel is still called */
    int64_t strides[SB_MAX_RANK];
} sb_tensor;

/* One parameter, always present and in its full form: `dims` ascending and non-negative; window
 * parameters with one entry for each spatial dim; `pads` as all the begins, then all the ends. */
typedef struct {
    const char *name;
    const char *word;          /* a choice such as "mean"; NULL for other parameters */
    double real;               /* a real number such as `eps` */
    int32_t count;             /* how many of `ints` are set */
    int64_t ints[SB_MAX_RANK]; /* a list, one integer, or 0 or 1 for a flag */
} sb_param;

/* How many variants `list` should offer, if a backend has more than a quick run can afford. */
typedef enum {
    SB_EFFORT_SMOKE = 0, /* the smoke tier */
    SB_EFFORT_FULL = 1,  /* the full and huge tiers */
    SB_EFFORT_TRIAGE = 2 /* one case under study, or a search for a kernel that the user named */
} sb_effort;

/* Features of a problem that a kernel meets only if it lists them in sb_kernel.features. */
enum {
    SB_MIXED_DTYPES = 1, /* some tensor has another dtype than the case's dtype implies for it */
    SB_IN_PLACE = 2      /* some output shares an input's memory */
};

/* What is to be computed. It stays valid and unchanged from prepare until release. */
typedef struct {
    uint32_t size;
    sb_dtype dtype; /* the case's dtype; labels, masks and statistics have their own */
    const char *op;
    uint64_t seed; /* for ops that draw random numbers */
    int32_t tensor_count;
    int32_t param_count;
    const sb_tensor *tensors; /* the first is the forward op's first input */
    const sb_param *params;
    /* For `list` alone: what a variant computes must depend on neither. Each effort's variants
     * should include those of the one before. */
    sb_effort effort;
    /* Usually NULL. If the user named a variant that `list` did not offer, it is asked again with
     * that name here, and should offer the variant if it can, whatever its caps. */
    const char *wanted_variant;

    uint32_t features;     /* SB_MIXED_DTYPES and SB_IN_PLACE, if this problem has them */
    uint32_t later_in_use; /* bit i: params[i] is a later parameter, and not at its default */
    /* For each tensor, the place of the input whose memory it shares, or -1. The two have the same
     * address and geometry, and the output arrives holding the input's values. */
    const int32_t *shares;
} sb_problem;

/* Promises. The harness checks each one, and a broken promise fails. SB_BATCH_INVARIANT and
 * SB_PORTABLE include SB_RUN_TO_RUN. */
enum {
    SB_RUN_TO_RUN = 1,      /* the same bytes on every run */
    SB_BATCH_INVARIANT = 2, /* a row's bits do not depend on the rest of the batch */
    SB_PORTABLE = 4,        /* the bits of the `cpu` backend */
    /* Intermediates and sums stay in f32 or wider, and each result is rounded once. Without this,
     * an f16 or bf16 kernel may round each step's result. It says nothing of the promises above. */
    SB_WIDE = 8
};

/* Where a kernel's random bits come from. */
typedef enum {
    /* Its own generator. The harness recovers the mask and judges it by the dropout contract. */
    SB_OWN_GENERATOR = 0,
    /* The keep rule of <samebits/philox.h>. The mask must be exactly that rule's. */
    SB_PHILOX_GENERATOR = 1
} sb_generator;

/* Methods that round more than plain sums in the accumulator do. Each widens the bounds of matmul
 * and the convolutions as docs/bounds.md derives; in other ops only SB_REDUCED_SUMS has an effect.
 */
enum {
    /* f32 operands are narrowed to TF32. Only `math: tf32` permits that: under `math: ieee` the
     * bound stays f32's, so a kernel that does narrow them fails. Decline such a case instead. */
    SB_TF32_INPUTS = 1,
    SB_FFT = 2,         /* a convolution by Fourier transforms */
    SB_WINOGRAD = 4,    /* a convolution by Winograd's transforms, with tiles of any usual size */
    SB_REDUCED_SUMS = 8 /* partial sums are rounded to the case's dtype before they are added up */
};

/* How many plans a job may ask for beyond its own, for kernels whose prepare is slow, as when it
 * compiles code. Checks that would need more are left out, except in triage and selftest.
 * Above the smoke tier, any value but the first also gives a slow kernel fewer repeats. */
typedef enum {
    SB_ALL_RELATED = 0, /* other shapes and parameters, for every check that applies */
    SB_ONE_LARGER = 1,  /* only one larger shape, where a pass is escalated */
    SB_NO_RELATED = 2   /* none. The case itself is still prepared again for other inputs */
} sb_thrift;

/* What prepare decides. The harness fills in the defaults first. */
typedef struct {
    uint32_t size;
    uint32_t promises;         /* default SB_RUN_TO_RUN */
    uint32_t optional_outputs; /* bit i set: the kernel writes optional tensor i; default none */
    sb_dtype accumulator;      /* of sums and intermediates; default f32, or f64 in an f64 case */
    sb_generator generator;    /* default SB_OWN_GENERATOR */
    uint64_t workspace_bytes;  /* scratch memory, 256-byte aligned, never initialised; default 0 */
    void *state;               /* the kernel's own, freed by its release; default NULL */
    char note[256]; /* shown in reports: the method chosen, or why a promise is not made */

    uint32_t precision; /* SB_TF32_INPUTS and the rest; default none */
    /* For a CUDA backend: nonzero if `run` may be called while its stream is being captured into a
     * graph, which is how reports get the names of the launched kernels. Such a `run` does not
     * synchronize, and changes no state that a later run needs: the graph is never launched. An
     * error from that call is ignored. Default 0. */
    uint32_t capturable;
    /* NULL, or the text of a JSON object, valid until release. The members `engine` and `errata`
     * become members of the job's result, and any others go under its `facts`. Those of
     * `failure_facts` appear only if the job has a finding that the plan does not declare. */
    const char *facts;
    const char *failure_facts;
    sb_thrift thrift; /* default SB_ALL_RELATED */
    /* Nonzero if, besides being capturable, a captured `run` may be launched any number of times
     * in the place of calls. All its work is on the stream, reads no host memory, and writes only
     * to its call's tensors and workspace, since runs may overlap. `--checks core` then repeats
     * small cases faster, unless the kernel has a `reset`. Default 0. */
    uint32_t replayable;
    /* If not 0, the kernel is by design for a first input whose elements are at most this large,
     * as a softmax that does not subtract the maximum is. A case with a larger element is
     * unsupported. Minus infinity and NaN do not count. Default 0. */
    double largest_input;
} sb_plan;

typedef struct sb_kernel sb_kernel;

/* One run's arguments. For a CUDA backend, the addresses are device addresses. */
typedef struct {
    uint32_t size;
    const sb_kernel *kernel;
    const sb_problem *problem;
    const sb_plan *plan;
    /* Each tensor's first element, in the order of problem->tensors. NULL for an optional output
     * that the plan does not give. Outputs arrive holding garbage. */
    void *const *data;
    void *workspace;
    /* For a CUDA backend, a non-blocking cudaStream_t in the primary context. Inputs are ready
     * only in this stream's order, so all work must go on it. NULL on the host. */
    void *stream;
} sb_call;

/* One way of computing one op. Reports name it BACKEND/VARIANT. */
struct sb_kernel {
    const char *op;
    const char *variant; /* named for its method, such as "gather"; never for its position */
    const void *user;    /* the backend's own */
    /* Declines with SB_UNSUPPORTED and a reason, or amends the plan. NULL accepts every problem
     * with the default plan. release is called only after SB_OK. */
    sb_status (*prepare)(const sb_kernel *kernel, const sb_problem *problem, sb_plan *plan,
                         sb_message *why);
    /* Computes the outputs; it need not wait for the stream. It returns its own launch errors,
     * because each library's static CUDA runtime keeps a last error of its own. */
    sb_status (*run)(const sb_call *call, sb_message *why);
    /* Optional. Called before every run, to put generator state back to the problem's seed. */
    sb_status (*reset)(const sb_call *call, sb_message *why);
    /* Optional. Frees plan->state. The stream is idle by then. */
    void (*release)(sb_plan *plan);
    /* Optional, for CUDA backends. Writes the kernel's part of a standalone reproducer: C11 that
     * needs nothing of samebits and defines
     *     static int run_kernel(void *const *data, void *workspace, cudaStream_t stream);
     * which returns 0 on success. In `call`, the addresses and the stream are NULL. */
    sb_status (*source)(const sb_call *call, FILE *out, sb_message *why);

    /* What the kernel knows beyond the first release. A problem that needs anything else never
     * reaches it: the harness answers `unsupported` in its place. */
    uint32_t features;     /* SB_MIXED_DTYPES and SB_IN_PLACE */
    uint32_t later_dtypes; /* the bit 1 << dtype for each dtype after SB_U8 */
    /* NULL, or the names of later parameters with spaces between them. The kernel's problems list
     * the op's parameters up to the last of these, and the tensors that those bring. */
    const char *later_params;
};

/* Receives a backend's kernels. Use it through sb_offer(). */
typedef struct sb_kernel_sink {
    void (*add)(struct sb_kernel_sink *sink, const sb_kernel *kernel, size_t kernel_size);
} sb_kernel_sink;

/* What open is told. */
typedef struct {
    uint32_t size;
    int32_t device;          /* the CUDA device, already current; -1 for a host backend */
    const char *library_dir; /* the install of a vendor library that the user chose, or NULL */
    /* Records a fact, such as a library's version, in the report. Both strings are copied. */
    void (*record)(void *recorder, const char *key, const char *value);
    void *recorder;
} sb_setup;

typedef enum { SB_HOST = 0, SB_CUDA = 1 } sb_device_kind;

typedef struct {
    uint32_t abi_version; /* SB_ABI_VERSION */
    uint32_t size;
    const char *name;      /* letters, digits, '_' and '-' */
    sb_device_kind device; /* where the harness puts the tensors */
    /* Optional. SB_UNSUPPORTED means that something it needs is not installed; SB_ERROR, that it
     * is installed but broken. */
    sb_status (*open)(const sb_setup *setup, sb_message *why);
    /* Offers kernels. With `problem` NULL it offers every kernel that it can name in advance, and
     * may be called without open. With a problem it may add variants that exist for that problem
     * alone; kernels for other ops are ignored, so one fixed table may serve both. */
    void (*list)(const sb_problem *problem, sb_kernel_sink *sink);

    /* Optional. The libraries that compute its results, then NULL. `open` records each one's
     * version under its name, and gets as `library_dir` the first of their installs that --library
     * names. A plugin that lists none gets the install of cuDNN. */
    const char *const *components;
    /* Optional. The prefix of the variants that the first component numbers by itself, such as
     * "engine" for "engine3" and "engine3_k2=1". A new version of it may renumber or drop those,
     * and `diff` does not count that as a loss. */
    const char *enumerated;
} sb_backend;

/* The one symbol that a backend exports. */
__attribute__((visibility("default"))) const sb_backend *samebits_backend(void);

/* Conveniences. They are compiled into the caller and are no part of the ABI. */

/* Formats a message and returns `status`: return sb_say(why, SB_UNSUPPORTED, "rank %d", rank); */
__attribute__((format(printf, 3, 4))) static inline sb_status
sb_say(sb_message *why, sb_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(why->text, sizeof why->text, format, args);
    va_end(args);
    return status;
}

/* Offers `count` kernels. The structs and their names are copied. */
static inline void sb_offer(sb_kernel_sink *sink, const sb_kernel *kernels, size_t count) {
    for (size_t i = 0; i < count; i++) {
        sink->add(sink, &kernels[i], sizeof kernels[i]);
    }
}

/* The named tensor's place in problem->tensors and call->data, or -1. */
static inline int sb_tensor_index(const sb_problem *problem, const char *name) {
    for (int i = 0; i < problem->tensor_count; i++) {
        if (strcmp(problem->tensors[i].name, name) == 0) {
            return i;
        }
    }
    return -1;
}

/* The named tensor, or NULL. */
static inline const sb_tensor *sb_tensor_named(const sb_problem *problem, const char *name) {
    int index = sb_tensor_index(problem, name);
    return index < 0 ? NULL : &problem->tensors[index];
}

/* The named tensor's address, or NULL. */
static inline void *sb_data(const sb_call *call, const char *name) {
    int index = sb_tensor_index(call->problem, name);
    return index < 0 ? NULL : call->data[index];
}

/* The named parameter, or NULL. */
static inline const sb_param *sb_param_named(const sb_problem *problem, const char *name) {
    for (int i = 0; i < problem->param_count; i++) {
        if (strcmp(problem->params[i].name, name) == 0) {
            return &problem->params[i];
        }
    }
    return NULL;
}

/* Says that the kernel writes the named optional output. */
static inline void sb_provide(const sb_problem *problem, sb_plan *plan, const char *name) {
    int index = sb_tensor_index(problem, name);
    if (index >= 0) {
        plan->optional_outputs |= 1U << index;
    }
}

static inline int64_t sb_element_count(const sb_tensor *tensor) {
    int64_t count = 1;
    for (int d = 0; d < tensor->rank; d++) {
        count *= tensor->shape[d];
    }
    return count;
}

/* Where the element with this logical, row-major index lies, in elements from the first. */
static inline int64_t sb_element_offset(const sb_tensor *tensor, int64_t index) {
    int64_t offset = 0;
    for (int d = tensor->rank - 1; d >= 0 && index > 0; d--) {
        offset += index % tensor->shape[d] * tensor->strides[d];
        index /= tensor->shape[d];
    }
    return offset;
}

/* Whether the elements lie in logical, row-major order with no gaps. */
static inline int sb_is_packed(const sb_tensor *tensor) {
    int64_t expected = 1;
    for (int d = tensor->rank - 1; d >= 0; d--) {
        if (tensor->shape[d] != 1 && tensor->strides[d] != expected) {
            return 0;
        }
        expected *= tensor->shape[d];
    }
    return 1;
}

#ifdef __cplusplus
}
#endif

#endif
