/* Checks that an op's CUDA kernels, run by the emulator, give the bits of its `cpu` kernel. */
#ifndef SB_TESTS_TWINS_H
#define SB_TESTS_TWINS_H

/* What a check sweeps. Leave a group out to get all of it. */
enum {
    SB_TWINS_F32 = 1 << 0,
    SB_TWINS_F64 = 1 << 1,
    SB_TWINS_F16 = 1 << 2,
    SB_TWINS_BF16 = 1 << 3,

    SB_TWINS_PACKED = 1 << 4,
    SB_TWINS_UNALIGNED = 1 << 5, /* packed, and starting 1 to 3 elements late */
    SB_TWINS_COLUMN_MAJOR = 1 << 6,
    SB_TWINS_CHANNELS_LAST = 1 << 7,
    SB_TWINS_GAPS = 1 << 8,      /* after each row, or between all elements */
    SB_TWINS_MIXED = 1 << 9,     /* each tensor in its own layout */
    SB_TWINS_ONE_ODD = 1 << 10,  /* all packed but one tensor; takes a run for each tensor */
    SB_TWINS_REPEATED = 1 << 11, /* inputs have a stride of 0 */
    SB_TWINS_FAR = 1 << 12,      /* offsets pass 2^32 */

    SB_TWINS_REAL = 1 << 13,   /* values of many sizes, whose sum depends on its order */
    SB_TWINS_SPECIAL = 1 << 14 /* ties, NaNs, infinities, signed zeros, subnormals and extremes */
};

/* Fails the test unless every variant gives the `cpu` kernel's bytes and writes nothing else.
 * `problem` is a shape and then parameters, such as "2,3,9,9 kernel=3 stride=2,1 kind=max"; write
 * flags as 0 or 1, and rank 0 as "scalar". A backward op gets its saved tensors from `cpu`. */
void sb_check_twins(const char *op, const char *problem, unsigned sweep);

/* Makes this test's later checks emulate a GPU with no clusters and 64 KB of shared memory. */
void sb_twins_use_small_gpu(void);

#endif
