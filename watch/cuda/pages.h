/* What the two kernels of pages.cu compute. The tests' mock driver runs the same functions. */
#ifndef SB_WATCH_PAGES_H
#define SB_WATCH_PAGES_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __CUDACC__
#define PAGE_FUNCTION static __device__ __forceinline__
#else
#define PAGE_FUNCTION static inline
#endif

/* Memory is compared, saved and restored in pages. One block of threads takes one page. */
enum { PAGE_BYTES = 256 << 10, PAGE_THREADS = 512 };

typedef struct __attribute__((aligned(16))) {
    uint64_t address, bytes;
} span;

typedef struct __attribute__((aligned(16))) {
    uint64_t hash;
    uint32_t fill;        /* the first word */
    uint32_t uniform : 1; /* every word is `fill` */
    uint32_t nonzero : 31;
} summary;

/* Memory, or else the word `fill` repeated if the address is 0. */
typedef struct {
    uint64_t address;
    uint32_t fill;
} source;

typedef enum {
    MOVE_COPY,       /* a */
    MOVE_XOR,        /* a ^ b */
    MOVE_NEW_BITS,   /* a & ~b */
    MOVE_IF_EQUAL,   /* a where b equals c, and 0 elsewhere */
    MOVE_DIFFERENCE, /* where a is not 0: b ^ c, or a if b equals c */
    MOVE_ROUNDINGS,  /* a where it is a rounding's worth of difference from b, and 0 elsewhere */
    MOVE_MAGNIFY,    /* a, with a high bit of the fraction added where it is such a difference */
} move_rule;

typedef struct __attribute__((aligned(16))) {
    uint64_t to;
    uint32_t bytes, rule;
    source a, b, c;
} move;

typedef struct __attribute__((aligned(16), may_alias)) {
    uint32_t words[4];
} chunk;

/* A page's summary is the sum of those of its chunks. */
typedef struct {
    uint64_t hash;
    uint32_t others, nonzero;
} tally;

/* NOLINTBEGIN(performance-no-int-to-ptr) */

/* The 16 bytes at `offset`. What lies past `bytes` reads as the source's fill. */
PAGE_FUNCTION chunk load_chunk(source from, uint32_t offset, uint32_t bytes) {
    if (from.address != 0 && from.address % 16 == 0 && offset + 16 <= bytes) {
        return *(const chunk *)(from.address + offset);
    }
    chunk loaded = {{from.fill, from.fill, from.fill, from.fill}};
    for (uint32_t i = 0; i < 16 && from.address != 0; i++) {
        if (offset + i < bytes) {
            uint32_t byte = *(const uint8_t *)(from.address + offset + i), shift = i % 4 * 8;
            loaded.words[i / 4] = (loaded.words[i / 4] & ~(255U << shift)) | byte << shift;
        }
    }
    return loaded;
}

PAGE_FUNCTION void store_chunk(uint64_t to, uint32_t offset, uint32_t bytes, chunk value) {
    if (to % 16 == 0 && offset + 16 <= bytes) {
        *(chunk *)(to + offset) = value;
        return;
    }
    for (uint32_t i = 0; i < 16; i++) {
        if (offset + i < bytes) {
            *(uint8_t *)(to + offset + i) = (uint8_t)(value.words[i / 4] >> i % 4 * 8);
        }
    }
}

/* NOLINTEND(performance-no-int-to-ptr) */

PAGE_FUNCTION uint32_t first_word(span page) {
    source from = {page.address, 0};
    return load_chunk(from, 0, (uint32_t)page.bytes).words[0];
}

/* `c` is padded with `fill` past the page's end, and `counted` with zeros. */
PAGE_FUNCTION void tally_loaded(tally *sum, chunk c, chunk counted, uint32_t offset,
                                uint32_t fill) {
    uint64_t v = ((uint64_t)c.words[1] << 32 | c.words[0]) + (offset + 1) * 0x9E3779B97F4A7C15ULL;
    v = (v ^ v >> 32) * 0xD6E8FEB86659FD93ULL;
    v = (v ^ v >> 32) + ((uint64_t)c.words[3] << 32 | c.words[2]);
    v = (v ^ v >> 32) * 0xBF58476D1CE4E5B9ULL;
    v = (v ^ v >> 32) * 0x94D049BB133111EBULL;
    sum->hash += v ^ v >> 32;
    for (uint32_t i = 0; i < 4; i++) {
        sum->others |= c.words[i] ^ fill;
        sum->nonzero += counted.words[i] != 0;
    }
}

PAGE_FUNCTION void tally_chunk(tally *sum, span page, uint32_t offset, uint32_t fill) {
    source filled = {page.address, fill}, plain = {page.address, 0};
    tally_loaded(sum, load_chunk(filled, offset, (uint32_t)page.bytes),
                 load_chunk(plain, offset, (uint32_t)page.bytes), offset, fill);
}

/* Whether `value` and `value ^ difference` look like one f32 sum in two orders. Counters and
 * indices are too small for these exponents. A pointer is aligned, and the word after it is small.
 */
PAGE_FUNCTION bool is_rounding(uint32_t difference, uint32_t value, uint32_t next) {
    uint32_t exponent = value >> 23 & 255, distance = (value ^ difference) - value;
    return difference % 4 != 0 && distance + 4096 <= 8192 && exponent >= 64 && exponent <= 190 &&
           (next == 0 || next >> 17 != 0);
}

PAGE_FUNCTION uint32_t moved_word(uint32_t rule, uint32_t a, uint32_t b, uint32_t c,
                                  uint32_t after_b) {
    switch (rule) {
    case MOVE_ROUNDINGS:
        return is_rounding(a, b, after_b) ? a : 0;
    case MOVE_MAGNIFY:
        return is_rounding(a, b, after_b) ? a | 1U << 21 : a;
    case MOVE_XOR:
        return a ^ b;
    case MOVE_NEW_BITS:
        return a & ~b;
    case MOVE_IF_EQUAL:
        return b == c ? a : 0;
    case MOVE_DIFFERENCE:
        return a != 0 && b != c ? b ^ c : a;
    default:
        return a;
    }
}

PAGE_FUNCTION void move_chunk(const move *m, uint32_t offset) {
    chunk a = load_chunk(m->a, offset, m->bytes), b = load_chunk(m->b, offset, m->bytes),
          c = load_chunk(m->c, offset, m->bytes);
    for (uint32_t i = 0; i < 4; i++) {
        a.words[i] = moved_word(m->rule, a.words[i], b.words[i], c.words[i],
                                i % 2 == 0 ? b.words[i | 1] : 0);
    }
    store_chunk(m->to, offset, m->bytes, a);
}

#endif
