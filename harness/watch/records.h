/* What the parts inside the program hand back: a file of JSON lines for each process, in a private
 * folder. A line's "record" says what it is. A process holds a lock on its file while it runs. */
#ifndef SB_WATCH_RECORDS_H
#define SB_WATCH_RECORDS_H

#include "harness/watch/watch.h"

/* Returns its absolute path, for the caller to free, or NULL. */
char *sb_make_record_folder(sb_message *why);
void sb_remove_record_folder(const char *folder);

/* Reads every process's records into the watch, the cases, and into the head's "environment" and
 * "incomplete". */
void sb_read_watch_records(const char *folder, sb_watch *watch, sb_case_lines *cases, cJSON *head);

#endif
