/* A watched program's distinct calls as a case file. Calls that are no built-in op get their
 * definitions in a Python file beside it. */
#ifndef SB_WATCH_CASES_H
#define SB_WATCH_CASES_H

#include "harness/base/schema.h"
#include "harness/base/table.h"

typedef struct {
    cJSON *other;
    const char *op;
    int64_t calls;
} sb_missed_op;

/* What a report says about them. */
typedef struct {
    cJSON *other;
    const char *file;
    int64_t count;
    int64_t covered_calls;
    SB_LIST(sb_missed_op *) missed; /* calls that have no case */
} sb_case_coverage;

extern const sb_schema sb_case_coverage_schema;

/* The files' lines, without repeats. Start from {0}. */
typedef struct {
    sb_names names, definitions;
    sb_strings cases;
} sb_case_lines;

void sb_read_case_record(sb_case_lines *lines, const cJSON *record);
void sb_read_coverage_record(sb_case_coverage *coverage, const cJSON *record);
void sb_case_lines_free(sb_case_lines *lines);

/* For "a/calls.json" and "_ops.py" it gives "a/calls_ops.py". The caller frees it. */
char *sb_beside_cases(const char *path, const char *ending);
/* The absolute path of the folder for real tensors, which need not exist. The caller frees it. */
char *sb_tensor_folder(const char *path);
bool sb_write_cases(const sb_case_lines *lines, const char *path, sb_message *why);

/* Adds a report's section, unless no file was written. */
void sb_add_case_coverage(cJSON *sections, const sb_case_coverage *coverage);

#endif
