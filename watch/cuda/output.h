/* Notices whether a kernel prints, since a replay would print again. The driver writes what kernels
 * print to C's `stdout`, which for a moment is a stream of ours that passes everything on. */
#ifndef SB_WATCH_OUTPUT_H
#define SB_WATCH_OUTPUT_H

#include "watch/cuda/support.h"

void output_listen(void);
/* Stops listening, and returns whether anything was written. */
bool output_heard(void);

#endif
