/* The place in a watched program that made a call. */
#ifndef SB_WATCH_SITE_H
#define SB_WATCH_SITE_H

#include "harness/base/schema.h"

/* Any member may be absent. */
typedef struct {
    cJSON *other;
    const char *op;   /* the framework's, such as "aten.index_add.default" */
    const char *file; /* the innermost line that is the program's own */
    int64_t line;
    const char *function;
    const char *within; /* "FILE:LINE" of a package that it called, or of a gradient in Python */
    bool backward;      /* the op computes the gradient of what the line computed */
} sb_watch_site;

extern const sb_schema sb_watch_site_schema;

/* Adds "train.py:12 in step", or "the backward pass of train.py:12 in step", without the op. */
void sb_text_add_site(sb_text *text, const sb_watch_site *site);

#endif
