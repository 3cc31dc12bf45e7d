#include "watch/cuda/output.h"

#include <stdatomic.h>

/* Ours is never closed, because another thread may still hold it. */
static FILE *real, *ours;
static atomic_bool heard;

static ssize_t pass_on(void *unused, const char *bytes, size_t count) {
    (void)unused;
    heard = true;
    return (ssize_t)fwrite(bytes, 1, count, real);
}

void output_listen(void) {
    if (ours == NULL) {
        ours = fopencookie(NULL, "w", (cookie_io_functions_t){.write = pass_on});
        if (ours != NULL) {
            setvbuf(ours, NULL, _IONBF, 0);
        }
    }
    heard = ours == NULL;
    real = stdout;
    stdout = ours != NULL ? ours : real;
}

bool output_heard(void) {
    stdout = real;
    return heard;
}
