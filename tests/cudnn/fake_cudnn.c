/* Copied under the names of cuDNN's libraries to make installs for the loader's tests. */
#include <stdlib.h>

/* Only for the lists of names: NVIDIA's declarations would clash with the definitions below. */
#include "kernels/cudnn/functions.h"

#define DEFINE(name, result)                                                                       \
    long name(void);                                                                               \
    long name(void) {                                                                              \
        return result;                                                                             \
    }
#define SUCCEED(name, ...) DEFINE(name, 0)

static long setting(const char *name, long otherwise) {
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : otherwise;
}

SB_CUDNN_FUNCTIONS(SUCCEED)
DEFINE(cudnnGetVersion, setting("FAKE_VERSION", 90702))
DEFINE(cudnnOpsVersionCheck, setting("FAKE_VERSION_CHECK", 0))
DEFINE(cudnnGetErrorString, (long)"FAKE_STATUS")
DEFINE(cudnnGetLastErrorString, 0)
