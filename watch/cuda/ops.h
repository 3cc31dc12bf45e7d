/* What the PyTorch side says of this thread, through the functions that ops.c exports. */
#ifndef SB_WATCH_OPS_H
#define SB_WATCH_OPS_H

#include "watch/cuda/kernel.h"

typedef struct {
    const char *site;    /* of the op that is running, or NULL */
    uint64_t call;       /* a number for this call of it, or 0 */
    bool paused;         /* the launches are samebits' own */
    bool examined;       /* one of this call's launches was, so it may have left a suspect */
    const char *kernels; /* those that it launched, a line each; interned */
} op_state;

extern _Thread_local op_state op;
/* While this is set, the driver's calls are ours, or are made within one that we are handling. */
extern _Thread_local int depth;

void op_launched(const kernel_name *name);

#define EXPORTED __attribute__((visibility("default")))

/* `site` is a JSON object that lasts as long as the process. */
EXPORTED void sb_watch_enter(const char *site);
/* Between enter and leave: these bytes are one of the op's results, and so are not scratch. */
EXPORTED void sb_watch_result(uint64_t address, uint64_t bytes);
/* The kernels launched since enter, or NULL. Equal lists have the same address. */
EXPORTED const char *sb_watch_leave(void);
EXPORTED void sb_watch_pause(int paused);

#endif
