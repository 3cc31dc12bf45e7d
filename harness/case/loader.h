/* What suite.c, which finds and reads files, shares with expand.c, which makes entries of them. */
#ifndef SB_CASE_LOADER_H
#define SB_CASE_LOADER_H

#include "harness/base/table.h"
#include "harness/case/json.h"
#include "harness/case/suite.h"

typedef struct {
    sb_suite *suite;
    sb_table visited; /* the files and folders seen, as "DEVICE:INODE" */
    sb_table places;  /* of the entries, by name, counted from 1 */
    const char *file;
    const char *folder;
    bool full; /* a limit on the whole suite was passed, or a plugin failed */
    /* Once the suite is large, items wait until every file has been read, so that an error in a
     * later one is not reported only after seconds of expanding. */
    struct sb_file_item *waiting;
    size_t waiting_count;
    size_t planned_cases; /* including those of the items that wait */
    double planned_bytes;
} sb_loader;

/* needs.c: while some case from `first` on names an unknown op, asks for the ops of the user's
 * plugins, and then of those in the file's `plugins`, which may be NULL. False after an error. */
bool sb_loader_get_ops(sb_loader *l, const cJSON *first, const cJSON *plugins,
                       sb_input_errors *errors);
/* Loads a case and those that follow it in its list, from l->file, and empties them. */
void sb_loader_take(sb_loader *l, cJSON *first, sb_input_errors *errors);
/* Expands the items that were put off, unless there was an error. */
void sb_loader_finish(sb_loader *l);

void sb_suite_add_error(sb_suite *suite, const char *file, int line, const char *text);
/* Moves a file's errors to the suite, in the order of their lines. */
void sb_loader_add_errors(sb_loader *l, sb_input_errors *errors);

#endif
