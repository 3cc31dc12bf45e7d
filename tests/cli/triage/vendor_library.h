/* A made-up vendor's softmax over the rows of a matrix, with a choice of faults. The plugin
 * `vendor` calls it, and so do that plugin's reproducers. MENDED takes the faults out. */
#ifndef SB_TESTS_VENDOR_LIBRARY_H
#define SB_TESTS_VENDOR_LIBRARY_H

#include <math.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const char *fault;
    long rows, length;
    long x_strides[2], y_strides[2];
} vendor_task;

static inline int vendor_has(const vendor_task *task, const char *fault) {
#ifdef MENDED
    (void)task;
    (void)fault;
    return 0;
#else
    return task->length >= 3 && strcmp(task->fault, fault) == 0;
#endif
}

static inline void vendor_row(const vendor_task *task, const float *x, float *y) {
    double most = -INFINITY;
    double sum = 0;
    for (long i = 0; i < task->length; i++) {
        most = fmax(most, x[i * task->x_strides[1]]);
    }
    int shifts = !vendor_has(task, "overflows");
    for (long i = 0; i < task->length - vendor_has(task, "wrong"); i++) {
        float value = x[i * task->x_strides[1]];
        sum += shifts ? exp(value - most) : expf(value);
    }
    for (long i = 0; i < task->length - vendor_has(task, "unwritten"); i++) {
        float value = x[i * task->x_strides[1]];
        y[i * task->y_strides[1]] = (float)((shifts ? exp(value - most) : expf(value)) / sum);
    }
}

static inline int vendor_softmax(const vendor_task *task, float *x, float *y) {
    static unsigned calls;
    for (long row = 0; row < task->rows; row++) {
        vendor_row(task, x + row * task->x_strides[0], y + row * task->y_strides[0]);
    }
    calls = calls * 1664525 + 1013904223;
    int large = task->rows * task->length >= 5000;
    if ((vendor_has(task, "varies") && calls >> 28 == 0) ||
        (vendor_has(task, "varies_when_large") && large && calls >> 31)) {
        y[0] = nextafterf(y[0], 0);
    }
    if (vendor_has(task, "underruns")) {
        y[-1] = 1;
    }
    if (vendor_has(task, "scribbles")) {
        x[0] += 1;
    }
    if (vendor_has(task, "crashes") || (vendor_has(task, "crashes_when_large") && large)) {
        raise(SIGSEGV);
    }
    if (vendor_has(task, "hangs")) {
        sleep(60);
    }
    return vendor_has(task, "fails");
}

#endif
