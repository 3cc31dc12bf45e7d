/* A tensor's digest, the same on the host and on a GPU.
 *
 * It is the sum, modulo 2^64, of a hash of each element's bits and its logical index. So it depends
 * on the order of the elements, but not on their layout or on the order in which they are read. */
#ifndef SB_WATCH_DIGEST_H
#define SB_WATCH_DIGEST_H

#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define SB_DIGEST_INLINE __host__ __device__ __forceinline__
#define SB_DIGEST_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define SB_DIGEST_INLINE static inline __attribute__((always_inline))
#define SB_DIGEST_EXPORT __attribute__((visibility("default")))
#endif

enum { SB_DIGEST_RANK = 8, SB_DIGEST_RUN = 8 };

/* samebits_watch/layouts.py fills this. Dims are in the order of their strides, the smallest first.
 * A run is up to SB_DIGEST_RUN neighbours along the first. */
typedef struct {
    const char *data;
    uint64_t element_bytes; /* 1, 2, 4, 8 or 16 */
    uint64_t rank;          /* at least 1 */
    uint64_t runs_in_row, runs;
    struct {
        uint64_t size;
        uint64_t stride; /* in bytes */
        uint64_t step;   /* of the logical index */
    } dims[SB_DIGEST_RANK];
} sb_digested;

/* SplitMix64's output function. */
SB_DIGEST_INLINE uint64_t sb_digest_mix(uint64_t x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9ULL;
    x = (x ^ x >> 27) * 0x94D049BB133111EBULL;
    return x ^ x >> 31;
}

SB_DIGEST_INLINE uint64_t sb_digest_load(const char *at, uint64_t bytes) {
#ifdef __CUDA_ARCH__
    const uint64_t *words = (const uint64_t *)at;
    return bytes == 1   ? *(const uint8_t *)at
           : bytes == 2 ? *(const uint16_t *)at
           : bytes == 4 ? *(const uint32_t *)at
           : bytes == 8 ? words[0]
                        : words[0] ^ sb_digest_mix(words[1]);
#else
    /* A tensor that was mapped from a file need not be aligned. */
    uint64_t words[2] = {0};
    memcpy(words, at, bytes);
    return bytes <= 8 ? words[0] : words[0] ^ sb_digest_mix(words[1]);
#endif
}

/* The sum over the runs `first`, `first + every` and so on. */
SB_DIGEST_INLINE uint64_t sb_digest_runs_of(const sb_digested *t, uint64_t bytes, uint64_t first,
                                            uint64_t every) {
    const uint64_t golden = 0x9E3779B97F4A7C15ULL;
    uint64_t sum = 0;
    for (uint64_t run = first; run < t->runs; run += every) {
        uint64_t row = t->rank > 1 ? run / t->runs_in_row : 0;
        uint64_t start = (run - row * t->runs_in_row) * SB_DIGEST_RUN;
        const char *at = t->data + start * t->dims[0].stride;
        uint64_t index = start * t->dims[0].step;
        for (uint64_t d = 1; d < t->rank; d++) {
            uint64_t rest = d + 1 < t->rank ? row / t->dims[d].size : 0;
            uint64_t place = row - rest * t->dims[d].size;
            at += place * t->dims[d].stride;
            index += place * t->dims[d].step;
            row = rest;
        }
        uint64_t key = (index + 1) * golden;
        uint64_t key_step = t->dims[0].step * golden;
        /* A whole run has no branches, so that all its loads are in flight together. */
        uint64_t left = t->dims[0].size - start;
        for (uint64_t i = 0; left >= SB_DIGEST_RUN && i < SB_DIGEST_RUN; i++) {
            sum += sb_digest_mix(sb_digest_load(at + i * t->dims[0].stride, bytes) ^ key);
            key += key_step;
        }
        for (uint64_t i = 0; left < SB_DIGEST_RUN && i < left; i++) {
            sum += sb_digest_mix(sb_digest_load(at + i * t->dims[0].stride, bytes) ^ key);
            key += key_step;
        }
    }
    return sum;
}

/* The same, with a loop compiled for each size of element. */
SB_DIGEST_INLINE uint64_t sb_digest_runs(const sb_digested *t, uint64_t first, uint64_t every) {
    switch (t->element_bytes) {
    case 1:
        return sb_digest_runs_of(t, 1, first, every);
    case 2:
        return sb_digest_runs_of(t, 2, first, every);
    case 4:
        return sb_digest_runs_of(t, 4, first, every);
    case 8:
        return sb_digest_runs_of(t, 8, first, every);
    default:
        return sb_digest_runs_of(t, 16, first, every);
    }
}

/* host.c */
SB_DIGEST_EXPORT uint64_t sb_watch_digest_on_host(const sb_digested *tensor);

/* device.cu. Each device has a table of digests, which is read only at the end. These return a
 * negative CUDA error code if they fail. */

/* Makes the device's table. */
SB_DIGEST_EXPORT int64_t sb_watch_digest_open(int device, int64_t slots);
/* Queues the digests of `count` tensors on the stream, and returns the first one's slot. */
SB_DIGEST_EXPORT int64_t sb_watch_digest_queue(int device, void *stream, const sb_digested *tensors,
                                               int count);
/* Waits for the device, and copies the first `count` slots. */
SB_DIGEST_EXPORT int64_t sb_watch_digest_read(int device, uint64_t *digests, int64_t count);

#endif
