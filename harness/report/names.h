/* Numbers distinct strings from 0, in the order in which they first come. */
#ifndef SB_REPORT_NAMES_H
#define SB_REPORT_NAMES_H

#include "harness/base/base.h"

/* Start from {0}. */
typedef struct {
    void *tree;
    const char **texts; /* by number */
    size_t count;
} sb_names;

/* The text's number; a new text is copied, and gets the count so far. */
size_t sb_name_number(sb_names *names, const char *text);
/* The same without adding: SIZE_MAX for a new text. */
size_t sb_name_find(const sb_names *names, const char *text);
void sb_names_free(sb_names *names);

#endif
