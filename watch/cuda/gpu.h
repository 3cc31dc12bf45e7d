/* Our own work in one of the program's contexts: scanning and moving pages, room to save them in,
 * and waiting. No wait here is without a limit. */
#ifndef SB_WATCH_GPU_H
#define SB_WATCH_GPU_H

#include "watch/cuda/driver.h"
#include "watch/cuda/pages.h"
#include "watch/cuda/record.h"

typedef struct {
    CUcontext context;
    CUdevice device;
    bool failed;            /* after a driver error, nothing more is done in this context */
    bool busy;              /* `settled` did not come in time, and has not been seen since */
    int reaches_all_memory; /* kernels can use the host's ordinary memory, through HMM or ATS */
    bool timing;            /* `settled` follows work that waits for the program's next launches */
    CUevent settled;
    double patience;
    CUstream stream, spare_stream;
    CUfunction scan_kernel, move_kernel;
    span *spans;
    summary *summaries;
    move *moves;
    size_t move_count;
    /* A slot holds one page. Those on the host are used once the device's share is spent. */
    address_list slots, host_chunks;
    span device_range;     /* addresses that are reserved for slots */
    uint64_t device_bytes; /* how much of that range is mapped */
    uint64_t device_share; /* the most that may be, if the program has once needed it back */
    uint64_t headroom;     /* an estimate of the free memory on the device */
} gpu;

enum { SCAN_BATCH = 1 << 16, MOVE_BATCH = 1 << 14, CHUNK_BYTES = 32 << 20 };

/* That of this thread's context, or NULL if there is none. */
gpu *gpu_current(void);
/* That of a context, or NULL if we have not met it. */
gpu *gpu_of(CUcontext context);
/* For a context that is ending. */
void gpu_forget(gpu *g);

/* Whether the address is in memory that we allocated. */
bool is_our_memory(uint64_t address);

/* Notes a failure of a call of ours. */
bool gpu_check(gpu *g, CUresult result, const char *what);

/* Waits for all of the context's work. Nothing below may be called before this has succeeded. */
skip_reason gpu_settle(gpu *g);
/* The work so far waits for launches that the program is about to time. `g` may be NULL. */
void gpu_note_timing(gpu *g);
/* Whether that work is still waiting. */
bool gpu_is_timing(gpu *g);
/* Waits for our stream. False if that took too long or failed. */
bool gpu_wait(gpu *g, double seconds);

/* Fills g->summaries from the first `count` of g->spans, after any queued moves. */
void gpu_scan(gpu *g, size_t count);
/* Moves that are queued together run in no order. */
void gpu_move(gpu *g, move m);
void gpu_flush(gpu *g);

/* 0 if there is no room. */
uint64_t slot_take(gpu *g);
void slot_give(gpu *g, uint64_t slot);

static inline bool slot_is_on_device(const gpu *g, uint64_t slot) {
    return slot - g->device_range.address < g->device_range.bytes;
}

/* Whether slots could make the program's allocation of this size fail. */
bool slots_in_the_way(gpu *g, uint64_t bytes);
/* Returns their memory to the device. None of its slots may be in use. */
void slots_release(gpu *g);

#endif
