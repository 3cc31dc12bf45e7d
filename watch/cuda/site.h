/* Where in the program a launch came from. */
#ifndef SB_WATCH_SITE_H
#define SB_WATCH_SITE_H

#include "watch/cuda/support.h"

typedef struct {
    const char *site; /* a JSON object with a Python line, or NULL */
    void *frames[40];
    int frame_count;
} origin;

/* Does all that needs the dynamic loader's lock, which a thread that waits for us may hold. */
void site_start(void);

/* This thread's. `site` is the one that the PyTorch side gave, or NULL. */
origin origin_here(const char *site);
/* Members for a record, each after a comma: "site", "library", "remedy" and "frames".
 * Interned. */
const char *origin_members(const origin *from, const char *kernel);

void python_start(void);
/* This thread's innermost line outside installed packages, as interned JSON; or NULL. */
const char *python_site(void);

#endif
