/* Loading case files and folders into a list of expanded, validated cases. */
#ifndef SB_CASE_SUITE_H
#define SB_CASE_SUITE_H

#include "harness/case/case.h"

/* A case in its compact form: a supervisor may hold 100,000 of these. */
typedef struct {
    char *name;
    char *json; /* from sb_case_to_json */
    const sb_op *op;
    sb_dtype dtype;
    sb_tier tier;
    uint32_t require;
    sb_digest digest;
    bool own;         /* the case is the user's; a session sets this */
    bool own_seed;    /* the case states its seed */
    bool own_name;    /* the name is not derived from the content */
    const char *file; /* as the user named it; owned by the suite */
    int line;
} sb_entry;

/* Start from {0}, with `default_seed` and `require` set if there are any. */
typedef struct {
    uint64_t default_seed; /* for cases that state none */
    uint32_t require;      /* promises to add to each case's */
    /* Optional. Registers the ops of a plugin that a file names, or with NULL those of the user's
     * own plugins. It is called only for a file with an unknown op, and reports its own errors. */
    bool (*define)(void *context, const char *plugin);
    void *context;
    sb_entry *entries;
    size_t count;
    char **files;
    bool *empty; /* by file: whether it holds no case */
    size_t file_count;
    size_t json_bytes; /* of all entries */
    /* Every error found, one a line: "FILE:LINE: case NAME: cause; likely fix". A sweep's
     * points that share an error get one line. */
    sb_text errors;
    size_t error_count;
} sb_suite;

/* Loads files, and the .json files under folders, in name order. While walking a folder it passes
 * over hidden names and folders named `known`, which hold known-finding rules. Names must be
 * unique across the suite; a file reached twice is loaded once, and so are equal cases with no
 * name. False if there was any error. */
bool sb_suite_load(sb_suite *suite, const char *const *paths, size_t path_count);
void sb_suite_free(sb_suite *suite);

#endif
