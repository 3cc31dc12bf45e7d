#include "watch/digest/digest.h"

uint64_t sb_watch_digest_on_host(const sb_digested *tensor) {
    return sb_digest_runs(tensor, 0, 1);
}
