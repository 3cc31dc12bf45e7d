/* Reads the records that watch/cuda writes in one process. */
#ifndef SB_WATCH_KERNEL_RECORDS_H
#define SB_WATCH_KERNEL_RECORDS_H

#include "harness/watch/watch.h"

/* Start from {0}. */
typedef struct {
    struct sb_launch_state *launches;
    struct sb_suspect_state *suspects;
    size_t launch_count, suspect_count;
} sb_kernel_reader;

/* False if it is not one of those records, or does not follow from those before it. */
bool sb_take_kernel_record(sb_kernel_reader *reader, sb_watch *watch, const cJSON *record);
/* Adds what the records showed to the watch, and frees the reader. */
void sb_finish_kernel_records(sb_kernel_reader *reader, sb_watch *watch);

/* native_site.c: sets the site to the first of a call stack's frames that is the program's own,
 * as far as `addr2line` can tell. Each frame has a "module" and an "offset". */
void sb_find_native_site(sb_watch_site *site, const cJSON *frames, const char *kernel);

#endif
