/* This process's settings, and the file of JSON lines that harness/watch/kernel_records.c reads.
 * Each line is written as it happens, since a program may end at any moment. */
#ifndef SB_WATCH_RECORD_H
#define SB_WATCH_RECORD_H

#include "watch/cuda/support.h"

typedef struct {
    int repeats;          /* the fewest replays of a launch */
    double later_seconds; /* the budget for later instances of launches */
    double start;         /* when the watched command began */
    double patience;      /* how long to wait for the program's work to end */
} watch_settings;

extern watch_settings settings;

/* Why a launch was not replayed. */
typedef enum {
    REPLAYABLE,
    SKIP_COMMUNICATES,
    SKIP_WAITS,
    SKIP_BUSY,
    SKIP_CAPTURING,
    SKIP_SHARED_MEMORY,
    SKIP_OTHER_DEVICE,
    SKIP_HOST_MEMORY,
    SKIP_UNKNOWN_MEMORY,
    SKIP_PAGEABLE_MEMORY,
    SKIP_SURFACE,
    SKIP_HEAP,
    SKIP_GLOBALS,
    SKIP_PRINTS,
    SKIP_NO_ROOM,
    SKIP_GRAPH_NODE,
    SKIP_OLD_LAUNCH,
    SKIP_DRIVER_ERROR,
} skip_reason;

const char *skip_text(skip_reason reason);

/* Reads the settings and makes the file. False if this process is not being watched. */
bool record_open(void);
/* For a forked child. */
void record_leave_to_parent(void);

/* A record is begun, given more members through `line->out`, and ended. */
void record_begin(text *line, const char *kind);
void record_string(text *line, const char *key, const char *value);
void record_number(text *line, const char *key, uint64_t value);
void record_end(text *line);

__attribute__((format(printf, 1, 2))) void record_error(const char *format, ...);
/* Counts one thing that could hide a finding. */
void record_gap(const char *reason);

#endif
