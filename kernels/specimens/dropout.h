/* dropout and its gradient, which draws the mask again. A tensor is one row, cut into chunks. */
#ifndef SB_SPECIMENS_DROPOUT_H
#define SB_SPECIMENS_DROPOUT_H

#include "kernels/specimens/team.h"

#include <samebits/philox.h>

enum { CHUNK = 1024 };

/* The Philox block last computed, which serves four neighbours. All zero holds none. */
typedef struct {
    uint64_t number; /* from 1 */
    sb_philox_block block;
} sb_draws;

SB_OUTLINE uint32_t random_word(const sb_task *t, sb_draws *draws, int64_t index) {
    uint64_t position = t->offset + (uint64_t)index;
    if (t->method == OWN_RANDOM) {
        uint64_t start = scramble(t->seed + 1);
        return (uint32_t)(scramble(start + (position + 1) * 0x9E3779B97F4A7C15ULL) >> 32);
    }
    if (draws->number != position / 4 + 1) {
        draws->number = position / 4 + 1;
        draws->block = sb_philox(t->seed, 0, position / 4);
    }
    return draws->block.word[position % 4];
}

SB_INLINE bool is_kept(const sb_task *t, sb_draws *draws, int64_t index) {
    uint32_t word = random_word(t, draws, index);
    switch (t->fault) {
    case UNIFORM_REACHES_ONE: /* curand_uniform's conversion to (0, 1] */
        return (float)word * 0x1p-32F + 0x1p-33F < (float)(1 - t->p);
    case UNIFORM_REACHES_ZERO:
        return (float)(word >> 16) * 0x1p-16F <= (float)(1 - t->p);
    case RATE_IN_16THS:
        return word >> 28 < (uint32_t)((1 - t->p) * 16);
    default:
        return word < sb_keep_threshold(t->p);
    }
}

SB_INLINE double dropped_out(const sb_task *t, bool kept, double value) {
    if (!kept) {
        return 0;
    }
    return t->fault == MISSING_SCALE ? value : value / (1 - t->p);
}

SB_INLINE void dropout_chunk(const sb_task *t, int64_t chunk) {
    bool forward = !has(t, DX);
    sb_row in = row_of(t, forward ? X : DY, 0);
    sb_row out = row_of(t, forward ? Y : DX, 0);
    sb_row mask = row_of(t, MASK, 0);
    int64_t first = chunk * CHUNK;
    int64_t count = smaller(CHUNK, tiled_length(t, t->length, 4) - first);
    sb_draws draws = {0};
    FOR_LANE(k, count) {
        int64_t i = first + k;
        int64_t draw = t->fault == MASK_SHARED_BY_ROWS    ? i % t->last_size
                       : t->fault == MASK_IN_MEMORY_ORDER ? offset_of(out, i)
                                                          : i;
        bool kept = is_kept(t, &draws, draw);
        put(out, i, dropped_out(t, kept, get(in, i)));
        if (forward) {
            put(mask, i, kept);
        }
    }
    if (t->fault == STORE_PAST_END && is_contiguous(out)) {
        FOR_LANE(k, -count & 3) {
            put(out, first + count + k, 0);
        }
    }
}

#endif
