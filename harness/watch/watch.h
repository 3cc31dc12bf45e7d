/* What `samebits watch` learnt about a program: a report's member "watch". */
#ifndef SB_WATCH_WATCH_H
#define SB_WATCH_WATCH_H

#include "harness/watch/cases.h"
#include "harness/watch/kernels.h"

/* What the calls of one op, from one line, on tensors of the same layouts have in common. */
typedef struct {
    cJSON *other;
    sb_watch_site site;
    const char *device;         /* "cpu" or "cuda" */
    sb_strings inputs, results; /* such as "bf16[4, 1024]" */
    const char *arguments;      /* the others; a "?" stands for each of a call's scalars */
    sb_strings kernels;         /* those that its first call launched */
} sb_call_form;

/* A digest is 16 hex digits, or "-" for memory that holds nothing yet. */
typedef struct {
    cJSON *other;
    int64_t form;                 /* its place among the process's forms */
    const char *thread;           /* absent for the main one; a backward pass has its caller's */
    int64_t at;                   /* microseconds since the program began */
    const char *inputs, *results; /* digests, with a space between */
    const char *scalars;          /* its floating-point arguments */
    const char *seed;             /* a digest of the generators' states, if it drew from them */
    bool blank;                   /* its results may hold memory that nothing has written */
} sb_watch_call;

typedef struct {
    cJSON *other;
    const char *name;   /* the same from run to run: "main", "rank 3", "Process-2" */
    sb_strings lacking; /* why some of its work has no digests */
    SB_LIST(sb_call_form *) forms;
    SB_LIST(sb_watch_call *) calls;
} sb_watch_process;

/* An op that gave different results from the same inputs, at one line. */
typedef struct {
    cJSON *other;
    sb_call_form form; /* of the first call that varied */
    const char *process;
    int64_t at;
    int64_t instance;             /* which call of that form it was, from 1 */
    int64_t runs, differing_runs; /* the latter differed from the first run */
    const char *result;           /* the name of one that varied */
    int64_t elements, differing_elements;
    double largest_difference;
    const char *remedy;
    int64_t forms; /* how many varied at this line, in all processes */
} sb_op_finding;

/* How many distinct calls of an op were run again. */
typedef struct {
    cJSON *other;
    const char *op, *device;
    int64_t forms;
} sb_examined_op;

/* Calls or launches that were not examined, for one reason. */
typedef struct {
    cJSON *other;
    const char *reason;
    int64_t count;
    bool hides; /* a finding could be among them */
} sb_watch_gap;

typedef struct {
    cJSON *other;
    sb_strings command;
    int64_t exit_status, signal; /* how the program ended; both are 0 if it succeeded */
    int64_t repeats, digests;    /* the settings */
    SB_LIST(sb_op_finding *) findings;
    SB_LIST(sb_examined_op *) examined;
    SB_LIST(sb_watch_gap *) gaps;
    sb_case_coverage cases;
    SB_LIST(sb_watch_process *) processes;
    sb_watch_kernels kernels;
} sb_watch;

extern const sb_schema sb_watch_schema, sb_call_form_schema, sb_watch_call_schema,
    sb_watch_process_schema, sb_op_finding_schema, sb_examined_op_schema, sb_watch_gap_schema;

/* Counts of one reason are added up. */
void sb_watch_add_gap(sb_watch *watch, const char *reason, int64_t count, bool hides);
/* How many distinct calls were run again. */
int64_t sb_watch_examined_calls(const sb_watch *watch);
/* The finding for this op and line, or NULL. */
sb_op_finding *sb_watch_finding_at(const sb_watch *watch, const sb_watch_site *site);
/* NULL if the call names none, as in a report that was edited. */
const sb_call_form *sb_form_of_call(const sb_watch_process *process, const sb_watch_call *call);

/* Adds to `incomplete` each reason why a pass would claim too much, and returns the exit code. */
sb_exit sb_judge_watch(const sb_watch *watch, cJSON *incomplete);

#endif
