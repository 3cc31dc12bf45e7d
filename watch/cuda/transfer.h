/* A copy or a fill by the program, as far as the suspects are concerned. */
#ifndef SB_WATCH_TRANSFER_H
#define SB_WATCH_TRANSFER_H

#include "watch/cuda/driver.h"

/* An address of 0 stands for an array, or for no memory at all. */
typedef struct {
    uint64_t address, pitch, layer_pitch;
} transfer_end;

typedef struct {
    transfer_end from, to;
    uint64_t width, height, depth; /* the width is in bytes */
} transfer;

#define TRANSFER_ADDRESS(copy, end)                                                                \
    ((copy)->end##MemoryType == CU_MEMORYTYPE_ARRAY  ? 0                                           \
     : (copy)->end##MemoryType == CU_MEMORYTYPE_HOST ? (uint64_t)(copy)->end##Host                 \
                                                     : (copy)->end##Device)

transfer transfer_of_copy(const CUDA_MEMCPY3D *copy);
void transfer_follow(const transfer *t);

#endif
