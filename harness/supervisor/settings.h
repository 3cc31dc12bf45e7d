/* What the user asked for. Lists are cJSON arrays of strings, NULL until something is added. */
#ifndef SB_SUPERVISOR_SETTINGS_H
#define SB_SUPERVISOR_SETTINGS_H

#include "harness/base/tree.h"
#include "harness/case/case.h"

typedef struct {
    const char *program; /* as it was invoked */
    cJSON *paths;        /* the arguments that are not options */

    cJSON *backends, *plugins;
    cJSON *installs;     /* {NAME: DIR}, from --library */
    cJSON *old_installs; /* for compare: the first folder of each name that is given twice */
    int64_t device;
    int64_t expect_devices;
    int64_t jobs; /* workers for each GPU; 0 to choose */
    double timeout;
    bool all_devices;
    bool exact_allocations;

    sb_tier tier;
    cJSON *filters, *ops, *dtypes, *kernels;
    cJSON *checks;              /* the optional ones to make; NULL for all */
    int64_t shard, shard_count; /* from 1; both 0 for everything */
    int64_t repeats;            /* 0 for each case's own */
    uint64_t seed;
    bool has_seed;

    cJSON *required;  /* promises, by name */
    uint32_t require; /* the same, as bits */
    bool strict;
    cJSON *known;
    bool allow_untested;
    bool tests_all; /* the command answers for each of the user's cases, files and kernels */

    const char *baseline;
    cJSON *fail_on, *expect_change;

    const char *journal;
    const char *report, *junit, *markdown, *html, *draft_rules;
    bool resume;
    bool verbose;

    /* Of single commands. */
    bool print;                  /* check */
    bool list_ops, list_kernels; /* list */
    bool no_witnesses;           /* triage */
    bool no_shrink, sanitize;    /* triage */
    const char *specimens;       /* selftest: the answer key */
    const char *out;             /* triage, compare: a folder */
    const char *cases_out;       /* import */
    const char *watch_cases;     /* watch */
    double shrink_time;          /* triage; 0 for the default */
    double replay_time;          /* watch; 0 for the default */
    int64_t digests;             /* watch: how many calls get them */
    cJSON *skipped_ops;          /* watch */
    int64_t keep_call;           /* watch: a call's number, from 1 */
    bool keep_tensors;           /* watch */
    bool no_ops;                 /* watch */
} sb_settings;

/* The output file that is the same file as `path`, as the user wrote it; or NULL. */
const char *sb_output_at(const sb_settings *settings, const char *path);

#endif
