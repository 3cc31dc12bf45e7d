/* The random bits behind consecutive input elements, many at a time. */
#ifndef SB_CASE_BITS_H
#define SB_CASE_BITS_H

#include <stdint.h>

/* sb_draw_bits for both elements of each of `count` Philox blocks, from block `first` on. */
void sb_draw_blocks(uint64_t seed, uint64_t stream, int64_t first, int64_t count, uint64_t *bits);

#endif
