/* The one record of a run: a JSON object a line, written as things happen.
 *
 *   {"format": 1, "environment": ...}            first
 *   {"start": {"case", "kernel"}}                when a job starts
 *   {"result": RESULT}                           when it ends
 *
 * Reports read the results back from it, so they are never all in memory. */
#ifndef SB_RUN_JOURNAL_H
#define SB_RUN_JOURNAL_H

#include "harness/base/tree.h"

enum { SB_JOURNAL_FORMAT = 1 };

typedef struct {
    size_t rank; /* of its case; results are read back in this order */
    int64_t offset;
    size_t length;
} sb_journal_place;

typedef struct {
    FILE *file;
    int64_t length;
    int error; /* errno of the first write or read that failed */
    sb_journal_place *results;
    size_t count;
    bool sorted;
} sb_journal;

/* With `path` NULL, the journal is a temporary file with no name. */
bool sb_journal_open(sb_journal *journal, const char *path, sb_message *why);
void sb_journal_close(sb_journal *journal);

void sb_journal_begin(sb_journal *journal, const cJSON *environment);
void sb_journal_start(sb_journal *journal, const char *case_name, const char *kernel);
void sb_journal_result(sb_journal *journal, size_t rank, const cJSON *result);
/* Adds a result that is in the file already. */
void sb_journal_index(sb_journal *journal, sb_journal_place place);

/* The nth result, for the caller to free; NULL, with journal->error set, if it cannot be read. */
cJSON *sb_journal_read(sb_journal *journal, size_t n);
/* The results from the *next-th on that belong to one case, as an array. Advances *next. */
cJSON *sb_journal_read_case(sb_journal *journal, size_t *next);

#endif
