#include "watch/cuda/gate.h"

#include <pthread.h>
#include <time.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int calls_running;
static bool closed;
static bool stalled; /* calls did not end in time, and there have been some ever since */
static _Thread_local bool closed_here;

int open_captures;

void gate_lock(void) {
    pthread_mutex_lock(&lock);
    while (closed) {
        pthread_cond_wait(&changed, &lock);
    }
}

void gate_lock_within_call(void) {
    pthread_mutex_lock(&lock);
}

void gate_unlock(void) {
    pthread_mutex_unlock(&lock);
}

void gate_call_starts(void) {
    if (!closed_here) {
        calls_running++;
        pthread_mutex_unlock(&lock);
    }
}

void gate_call_ends(void) {
    if (!closed_here) {
        pthread_mutex_lock(&lock);
        if (--calls_running == 0) {
            stalled = false;
            pthread_cond_broadcast(&changed);
        }
    }
}

bool gate_close(double seconds) {
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    int64_t nanoseconds = limit.tv_nsec + (int64_t)(seconds * 1e9);
    limit.tv_sec += nanoseconds / 1000000000;
    limit.tv_nsec = nanoseconds % 1000000000;
    closed = closed_here = true;
    while (calls_running > 0 && !stalled) {
        stalled = pthread_cond_timedwait(&changed, &lock, &limit) != 0 && calls_running > 0;
    }
    if (stalled) {
        gate_open();
    }
    return closed_here;
}

void gate_open(void) {
    if (closed_here) {
        closed = closed_here = false;
        pthread_cond_broadcast(&changed);
    }
}

bool is_captured(CUstream stream, bool per_thread, CUgraphNode *last) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    stream = stream == NULL && per_thread ? CU_STREAM_PER_THREAD : stream;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    const CUgraphNode *nodes = NULL;
    const CUgraphEdgeData *edges = NULL;
    size_t count = 0;
    if (open_captures == 0 || stream == NULL ||
        driver.cuStreamGetCaptureInfo(stream, &status, NULL, NULL, &nodes, &edges, &count) !=
            CUDA_SUCCESS) {
        return false;
    }
    if (last != NULL) {
        *last = status == CU_STREAM_CAPTURE_STATUS_ACTIVE && count == 1 ? nodes[0] : NULL;
    }
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
}
