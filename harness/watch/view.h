/* A watch as people read it, in the form of a report's `view`. */
#ifndef SB_WATCH_VIEW_H
#define SB_WATCH_VIEW_H

#include "harness/watch/watch.h"

/* The caller frees it. */
cJSON *sb_watch_view(const sb_watch *watch, const cJSON *head);

/* view_row.c: adds a row, for JUnit, Markdown and the page. `kernel` is a device, or
 * "LIBRARY/KERNEL". */
void sb_add_view_row(cJSON *view, const char *op, const char *kernel, const char *name,
                     const char *status, const char *message);

/* Adds the first few items, each cut short if it is long, and how many more there are. */
void sb_text_add_some(sb_text *text, const sb_strings *items, const char *joint);
/* Adds lines that give a form's site, tensors and kernels, each after a newline and `indent`. */
void sb_text_add_form(sb_text *text, const sb_call_form *form, const char *indent);

/* kernel_view.c: adds the sections and rows of replayed kernels, and their part of the headline. */
void sb_add_kernel_view(cJSON *view, const sb_watch *watch);

/* timeline.c: adds the section that shows when each process called its ops, if any did. */
void sb_add_timeline(cJSON *sections, const sb_watch *watch, double seconds);

#endif
