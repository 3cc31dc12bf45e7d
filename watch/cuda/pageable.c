#include "watch/cuda/pageable.h"

#include <pthread.h>
#include <sys/uio.h>
#include <unistd.h>

typedef struct {
    uint64_t address;
    char bytes[1024];
} sample;

static _Thread_local LIST(sample) watched;

/* Returns false if the address cannot be read at all. */
static bool take_sample(sample *taken, uint64_t address) {
    *taken = (sample){address};
    uint64_t first = least(sizeof taken->bytes, 4096 - address % 4096);
    struct iovec to = {taken->bytes, sizeof taken->bytes};
    struct iovec from[] = {{as_pointer(address), first},
                           {as_pointer(address + first), sizeof taken->bytes - first}};
    return process_vm_readv(getpid(), &to, 1, from, COUNT(from), 0) > 0;
}

static bool is_on_this_stack(uint64_t address) {
    static _Thread_local void *start;
    static _Thread_local size_t bytes;
    pthread_attr_t attributes;
    if (start == NULL && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &start, &bytes);
        pthread_attr_destroy(&attributes);
    }
    return address - (uint64_t)start < bytes;
}

/* Only whole parameters count, since a struct's padding often holds a stale host address. */
bool pageable_is_given(const gpu *g, const kernel *k, const launch *l) {
    for (size_t i = 0; i < k->parameters.count && g->reaches_all_memory; i++) {
        span place = k->parameters.items[i];
        uint64_t address = place.bytes == 8 ? launch_word(l, place.address) : 0;
        block described;
        sample taken;
        if (address >> 16 == 0 || memory_at(address) != NULL || !take_sample(&taken, address) ||
            memory_describe(address, &described)) {
            continue;
        }
        if (!is_on_this_stack(address)) {
            return true;
        }
        /* What lies below this frame belongs to calls that have returned, as a graph's may have. */
        if (address > (uint64_t)__builtin_frame_address(0)) {
            APPEND(watched, taken);
        }
    }
    return false;
}

bool pageable_changed(void) {
    for (size_t i = 0; i < watched.count; i++) {
        sample again;
        take_sample(&again, watched.items[i].address);
        if (memcmp(again.bytes, watched.items[i].bytes, sizeof again.bytes) != 0) {
            return true;
        }
    }
    return false;
}

void pageable_forget(void) {
    CLEAR(watched);
}
