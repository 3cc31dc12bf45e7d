#include "reference/blocks.h"

#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* A worker's malloc keeps blocks below LARGE itself. */
enum { LARGE = 32 << 20, KEPT_BYTES = 512 << 20, SLOTS = KEPT_BYTES / LARGE, PAGE = 4096 };

static void *kept[SLOTS];

/* A kept block that fits, or NULL. If none fits, the cases have changed size, so all are freed. */
static void *reuse(size_t bytes) {
    for (int i = 0; i < SLOTS; i++) {
        void *block = kept[i];
        size_t size = malloc_usable_size(block);
        if (size >= bytes && size - bytes <= bytes / 4) {
            kept[i] = NULL;
            return block;
        }
    }
    for (int i = 0; i < SLOTS; i++) {
        free(kept[i]);
        kept[i] = NULL;
    }
    return NULL;
}

/* Returns the block if there is no room for it. */
static void *keep(void *block) {
    size_t total = malloc_usable_size(block);
    int empty = -1;
    for (int i = 0; i < SLOTS; i++) {
        total += malloc_usable_size(kept[i]);
        empty = kept[i] == NULL ? i : empty;
    }
    if (empty < 0 || total > KEPT_BYTES) {
        return block;
    }
    kept[empty] = block;
    return NULL;
}

void *sb_block_take(size_t bytes) {
    if (bytes < LARGE) {
        return malloc(bytes);
    }
    char *block;
#pragma omp critical(sb_blocks)
    block = reuse(bytes);
    if (block == NULL && (block = malloc(bytes)) != NULL) {
        size_t lead = -(uintptr_t)block % PAGE;
        madvise(block + lead, (bytes - lead) / PAGE * PAGE, MADV_HUGEPAGE);
    }
    return block;
}

void sb_block_give(void *block) {
    if (block != NULL && malloc_usable_size(block) >= LARGE) {
#pragma omp critical(sb_blocks)
        block = keep(block);
    }
    free(block);
}

void *sb_block_copy(void *to, const void *from, size_t bytes) {
    enum { PIECE = 1 << 20 };
    if (bytes < 4 * (size_t)PIECE) {
        return memcpy(to, from, bytes);
    }
#pragma omp parallel for schedule(dynamic)
    for (size_t first = 0; first < bytes; first += PIECE) {
        memcpy((char *)to + first, (const char *)from + first,
               bytes - first < PIECE ? bytes - first : PIECE);
    }
    return to;
}
