#include "watch/cuda/ops.h"
#include "watch/cuda/follow.h"
#include "watch/cuda/gate.h"

#include <stdatomic.h>

_Thread_local op_state op;
_Thread_local int depth;

void op_launched(const kernel_name *name) {
    if (op.call == 0 || op.kernels == NULL) {
        op.kernels = op.call == 0 ? NULL : name->plain;
        return;
    }
    /* An op may launch the same few kernels thousands of times. */
    size_t length = strlen(name->plain);
    for (const char *at = op.kernels; (at = strstr(at, name->plain)) != NULL; at++) {
        if ((at == op.kernels || at[-1] == '\n') && (at[length] == 0 || at[length] == '\n')) {
            return;
        }
    }
    text longer;
    text_open(&longer);
    fprintf(longer.out, "%s\n%s", op.kernels, name->plain);
    op.kernels = text_intern(&longer);
}

void sb_watch_enter(const char *site) {
    static atomic_ullong calls;
    op = (op_state){site, ++calls, op.paused};
}

void sb_watch_result(uint64_t address, uint64_t bytes) {
    if (op.examined) {
        depth++;
        gate_lock();
        follow_result((span){address, bytes}, op.call);
        gate_unlock();
        depth--;
    }
}

const char *sb_watch_leave(void) {
    const char *kernels = op.kernels;
    op = (op_state){.paused = op.paused};
    return kernels;
}

void sb_watch_pause(int paused) {
    op.paused = paused != 0;
}
