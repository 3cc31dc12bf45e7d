/* A finding: one thing that a job found wrong. docs/reports.md describes its members, and
 * base/schema.h how an absent one is held. */
#ifndef SB_RESULT_FINDING_H
#define SB_RESULT_FINDING_H

#include "harness/base/schema.h"

typedef enum {
    SB_NO_KIND,
    SB_WRONG,
    SB_NONDETERMINISTIC,
    SB_UNWRITTEN,
    SB_OUT_OF_BOUNDS,
    SB_INPUT_CHANGED,
    SB_BATCH_VARIANT,
    SB_NOT_PORTABLE,
    SB_CRASH,
    SB_TIMEOUT,
    SB_KERNEL_ERROR,
    SB_LATER_KIND /* one that this release does not know */
} sb_kind;

/* The checks, in the order in which a job makes them. A set of them has the bit 1 << check. */
typedef enum {
    SB_NO_CHECK,
    SB_CHECK_CORE,
    SB_CHECK_CONDITIONS,
    SB_CHECK_EXPECTED,
    SB_CHECK_REPEATS,
    SB_CHECK_TYPICAL_BOUND,
    SB_CHECK_WORST_CASE_BOUND,
    SB_CHECK_MEMORY,
    SB_CHECK_PORTABLE,
    SB_CHECK_EXACT,
    SB_CHECK_DECISIVE,
    SB_CHECK_REDRAWN,
    SB_CHECK_EFFECTS,
    SB_CHECK_NEW_INPUTS,
    SB_CHECK_SPECIAL_VALUES,
    SB_CHECK_BATCH,
    SB_CHECK_DROPOUT_CONTRACT,
    SB_CHECK_ESCALATION,
    SB_LATER_CHECK
} sb_check;

/* What the kernel was running when it crashed, hung or gave an error. */
typedef enum {
    SB_AS_WRITTEN,
    SB_ON_EXACT_INPUTS,
    SB_ON_RELATED_CASE,
    SB_LATER_ORIGIN
} sb_finding_origin;

typedef enum { SB_NOT_SHIPPED, SB_STEADY, SB_INTERMITTENT, SB_LATER_SHIPPED_RULE } sb_shipped_rule;

/* Classes of values. A set of them has the bit 1 << class. */
typedef enum {
    SB_VALUE_NAN,
    SB_VALUE_INF,
    SB_VALUE_MINUS_INF,
    SB_VALUE_ZERO,
    SB_VALUE_LOWEST,
    SB_VALUE_HIGHEST,
    SB_VALUE_FINITE,
    SB_VALUE_TIES
} sb_value_class;

/* Each has a name for every value of its enum but a "later" one, and then NULL. */
extern const char *const sb_kind_names[], *const sb_check_names[], *const sb_value_class_names[];

typedef struct {
    cJSON *other;
    const char *decimal, *hex;
} sb_value;

/* It is present if `at` is given. */
typedef struct {
    cJSON *other;
    sb_numbers at;
    sb_value got, expected;
    const char *expected_from;
    double bound, ulps;
} sb_element;

/* It is present if `rows` is given. */
typedef struct {
    cJSON *other;
    sb_strings rows, heat;
    sb_optional column_dim;
    int64_t rows_per_line, columns_per_mark;
    sb_numbers shape;
    sb_strings along;
    sb_numbers decades;
} sb_map;

/* One of the different results that a job's runs gave. */
typedef struct {
    cJSON *other;
    const char *hash;
    int64_t runs, first_run;
} sb_run_result;

/* What a rule can ask about wrong values. */
typedef struct {
    cJSON *other;
    sb_name_set got, expected, input; /* of sb_value_class */
    double input_magnitude, bound_share;
    sb_strings meets;
} sb_traits;

/* A shipped rule that describes a finding without excusing it. Present if `reason` is given. */
typedef struct {
    cJSON *other;
    const char *reason, *versions, *workaround;
    sb_optional conditions;
    cJSON *rule;
} sb_known_fault;

typedef struct {
    cJSON *other;
    sb_kind kind;
    const char *cause, *model, *tensor, *message, *explanation, *advice;
    int64_t elements, total_elements, runs;
    bool at_least, every_run, needs_load;
    sb_element first, worst;
    sb_map map;
    sb_optional byte_offset;
    int64_t bytes;
    const char *phase;
    sb_finding_origin origin;
    SB_LIST(sb_run_result *) results;
    sb_check check; /* on whose related case it showed */
    sb_numbers shape;
    const char *related_case;
    sb_optional not_finite;
    sb_numbers by_size;
    double largest_error, largest_relative_error; /* among the wrong elements that are finite */
    sb_traits traits;
    bool declared; /* the kernel does not promise otherwise; the rules turn this into `known` */
    const char *known;
    sb_shipped_rule shipped_rule;
    sb_known_fault known_fault;
} sb_finding;

typedef SB_LIST(sb_finding *) sb_findings;

extern const sb_schema sb_finding_schema, sb_value_schema, sb_run_result_schema;

/* The cause of a finding that nothing explains. */
#define SB_UNKNOWN_CAUSE "unknown"

/* Adds a finding with that cause. `tensor` may be NULL. */
__attribute__((returns_nonnull, format(printf, 4, 5))) sb_finding *
sb_new_finding(sb_findings *findings, sb_kind kind, const char *tensor, const char *format, ...);
/* Sets the cause. The sentence, unless it is empty, ends the message in place of an earlier one. */
void sb_set_cause(sb_finding *finding, const char *cause, const char *sentence);

/* These also give the names of later releases, and "" for none. */
const char *sb_kind_name(const sb_finding *finding);
const char *sb_check_name(const sb_finding *finding);

/* Whether it shows in plain runs of the case, without any related case. */
static inline bool sb_is_as_written(const sb_finding *finding) {
    return finding->check == SB_NO_CHECK && finding->origin == SB_AS_WRITTEN;
}

/* False if it comes from another shape or other parameters, for which a library may have chosen
 * another engine. */
bool sb_has_own_plan(const sb_finding *finding);

#endif
