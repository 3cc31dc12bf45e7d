/* One case, expanded and validated. docs/cases.md describes the file format. */
#ifndef SB_CASE_H
#define SB_CASE_H

#include "harness/base/base.h"
#include "reference/op.h"

enum { SB_CASE_FORMAT = 1, SB_DEFAULT_REPEATS = 100, SB_MAX_REPEATS = 10000000 };
enum {
    SB_MAX_CASE_FILE_BYTES = 64 << 20,
    SB_MAX_SWEEP_POINTS = 250000,
    SB_MAX_SUITE_CASES = 1000000,
    SB_MAX_SUITE_BYTES = 1 << 30, /* of all expanded cases' JSON */
    SB_MAX_NAME_BYTES = 1000
};
/* One tensor's offset, elements and gaps together. */
#define SB_MAX_TENSOR_BYTES (INT64_C(1) << 38)

typedef enum { SB_ROW_MAJOR, SB_COLUMN_MAJOR, SB_CHANNELS_LAST } sb_layout;
typedef enum { SB_SMOKE, SB_FULL, SB_HUGE } sb_tier;

typedef enum {
    SB_FILL_DEFAULT,  /* standard normal, or any valid value for an index or a variance */
    SB_FILL_NORMAL,   /* a: mean, b: std */
    SB_FILL_UNIFORM,  /* a: low, b: high */
    SB_FILL_CONSTANT, /* a: value */
    SB_FILL_INTEGERS, /* a: low, b: high, both included */
    SB_FILL_RAMP,     /* a + b * logical index */
    SB_FILL_SPECIAL,
    SB_FILL_VALUES /* from `values` or `file` */
} sb_fill;

/* Values given by the user. */
typedef struct {
    sb_array array; /* in the tensor's shape */
    char *file;     /* the absolute path that they were read from; NULL if they were inline */
} sb_values;

typedef struct {
    int64_t at[SB_MAX_RANK];
    double value;
} sb_override;

/* How an input gets its content. All zero is the default fill. */
typedef struct {
    sb_fill fill;
    double a, b;
    sb_values values; /* in the tensor's dtype */
    sb_override *set;
    size_t set_count;
} sb_input;

/* What the case says about one tensor. */
typedef struct {
    bool has_strides;
    int64_t strides[SB_MAX_RANK];
    int64_t offset; /* elements from a 256-byte boundary to the tensor's first */
    sb_input input;
    sb_values expected; /* f64; absent if not given */
    bool has_tolerance;
    double rtol, atol;
    sb_values *observed; /* in the tensor's dtype; one for each run made elsewhere */
    size_t observed_count;
} sb_case_tensor;

typedef struct sb_supplied sb_supplied;

/* A case owns everything that it points to, except `supplied`. All zero but for `spec` is a valid
 * default. */
typedef struct {
    char *name;
    char *note;   /* may be NULL */
    char *source; /* may be NULL */
    sb_spec spec; /* with the case's strides and alignment applied */
    sb_layout layout;
    sb_case_tensor tensors[SB_MAX_TENSORS]; /* in the order of spec.tensors */
    int64_t repeats;                        /* 0 stands for SB_DEFAULT_REPEATS */
    sb_tier tier;
    uint32_t require;            /* promises demanded of every kernel */
    const sb_supplied *supplied; /* inputs that a caller holds (see supplied.h); usually NULL */
} sb_case;

/* Resolves the spec, applies layout, strides and offsets to its tensors, and checks that every
 * part of the case fits the resulting shapes and the limits. Call it after any change. What the
 * case said about an input that is now absent is dropped. An output that is computed in place gets
 * its input's strides and offset. */
bool sb_case_resolve(sb_case *c, sb_message *why);

/* A deep copy. False if memory ran out; free the copy either way. */
bool sb_case_copy(sb_case *copy, const sb_case *c);

/* A copy for the caller to give another shape or other parameters, and then to resolve. It leaves
 * out what is tied to the old shapes: explicit strides, given values (those inputs get the default
 * fill), overrides, `expected` and `observed`. Layout, offsets and the other fills stay. */
void sb_case_outline(sb_case *outline, const sb_case *c);

void sb_case_free(sb_case *c);
/* Frees an input's content and gives it the default fill. */
void sb_input_clear(sb_input *input);

/* The case in the case format, on one line, with the seed and every default written out, except
 * the defaults of later parameters. Parsing it gives the same case, bit for bit. Values from a file
 * stay a path. The caller frees it. */
char *sb_case_to_json(const sb_case *c);
/* Reads one case, as sb_case_to_json writes it. Free the case either way. */
bool sb_case_from_json(sb_case *c, const char *json, sb_message *why);

/* Covers what decides the results: op and a user's definition of it, shapes, parameters, layout,
 * inputs, seed, `require`, `expected`, `observed` and files' contents. Not name, note, source,
 * tier, repeats or paths. */
sb_digest sb_case_digest(const sb_case *c);

/* Whether two of the tensor's elements may share memory. False means that none do. */
bool sb_may_overlap(const sb_tensor *tensor);

/* {"ops": {NAME: ...}, "dtypes": {NAME: ...}}. The caller frees it. */
char *sb_describe_tables(void);
#define SB_UNKNOWN_OP_HINT " (an op of your own needs the --plugin that defines it)"
/* The ops' names, then NULL. The caller frees the list. */
const char **sb_op_words(void);
const char *sb_layout_name(sb_layout layout);
const char *sb_tier_name(sb_tier tier);
/* The name of one promise bit, such as "run_to_run". */
const char *sb_promise_name(uint32_t promise);
/* Adds a parameter's value as JSON, such as [3, 3] or "mean". */
void sb_text_add_param(sb_text *text, const sb_spec *spec, int param);
/* Adds the sizes of a user's op as JSON, such as {"B": 8, "D": 64}. */
void sb_text_add_sizes(sb_text *text, const sb_spec *spec);
/* Adds "shape [8, 64]", or for a user's op "sizes B=8, D=64". */
void sb_text_add_extent(sb_text *text, const sb_spec *spec);
/* Adds the case's `dtypes`, `strides` and `offset`, if any, to a JSON object that is still open. */
void sb_text_add_places(sb_text *text, const sb_case *c);

#endif
