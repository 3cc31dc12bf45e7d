/* Keeps the program's other threads from the GPU while one thread examines a launch. Every handler
 * runs with the gate's lock held, so they share all of this library's state. */
#ifndef SB_WATCH_GATE_H
#define SB_WATCH_GATE_H

#include "watch/cuda/driver.h"

/* Waits until no launch is being examined, and takes the lock. */
void gate_lock(void);
/* Takes the lock in the middle of a call, whose end an examiner may be waiting for. */
void gate_lock_within_call(void);
void gate_unlock(void);
/* Unlocks for the length of the driver's own call, unless this thread has closed the gate. */
void gate_call_starts(void);
void gate_call_ends(void);

/* Waits for other threads' calls to end, and admits no more. False if they did not end in time. */
bool gate_close(double seconds);
void gate_open(void);

/* Streams that are being captured. While there are any, waiting for the GPU would break them. */
extern int open_captures;
/* Whether work for this stream goes into a graph. If so, `last` gets its latest node, or NULL. */
bool is_captured(CUstream stream, bool per_thread, CUgraphNode *last);

#endif
