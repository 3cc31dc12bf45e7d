/* With HMM or ATS, kernels can write to the host's ordinary memory, which is never restored. */
#ifndef SB_WATCH_PAGEABLE_H
#define SB_WATCH_PAGEABLE_H

#include "watch/cuda/launch.h"

/* Whether the launch is given such memory. Libraries often pass the address of a scalar on the
 * caller's stack and do not use it, so this thread's stack is only watched for changes. */
bool pageable_is_given(const gpu *g, const kernel *k, const launch *l);
/* Whether any of the watched places has changed since. */
bool pageable_changed(void);
void pageable_forget(void);

#endif
