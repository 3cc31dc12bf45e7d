/* The map of the program's memory, and what is known and saved of each of its pages. */
#ifndef SB_WATCH_MEMORY_H
#define SB_WATCH_MEMORY_H

#include "watch/cuda/gpu.h"

typedef enum {
    MEMORY_DEVICE,
    MEMORY_MANAGED,
    MEMORY_HOST,     /* pinned, so kernels can reach it */
    MEMORY_EXPORTED, /* ours, but another process can reach it */
    MEMORY_FOREIGN,  /* another process's or API's */
    MEMORY_CLOSED,   /* mapped, with no right to write yet */
} memory_kind;

/* A page's contents at some moment. A uniform page needs no slot. */
typedef struct {
    bool valid;
    uint64_t hash;
    source from;
} contents;

typedef struct block block;

typedef struct {
    block *block;
    span span;
    summary now;      /* at the last scan */
    contents saved;   /* before the launch; it is kept for the next one, which seldom changes it */
    contents outcome; /* after the program's own launch, if that changed it */
    contents kept;    /* after the program's own launch of a graph, while we step through that */
    bool near;        /* it is in the snapshot's list of that name */
    bool noisy;       /* replays from the same memory leave it differing */
} page;

typedef LIST(page *) page_list;

struct block {
    uint64_t start, bytes;
    memory_kind kind;
    CUcontext context; /* with which it ends; NULL if it outlives contexts */
    CUdevice device;
    CUmemGenericAllocationHandle handle; /* if it was mapped */
    CUmodule module;                     /* if it is a variable, its module or else its library */
    CUlibrary library;
    bool named; /* by an argument of the launch at hand */
    gpu *owner; /* of its pages' slots */
    page *pages;
};

typedef LIST(block *) block_list;

/* In order of address. They do not overlap. */
extern block_list blocks;

/* The place of the first block that ends after this address. */
size_t memory_place(uint64_t address);
/* NULL if the address is in none. */
block *memory_at(uint64_t address);
/* The range must be free of blocks. */
void memory_add(block added);
void memory_remove(size_t place);
/* Asks the driver about an address. False if it knows of no allocation there. */
bool memory_describe(uint64_t address, block *found);

/* Where the allocation that holds this address ends, counting mappings that adjoin it. */
uint64_t memory_reach(uint64_t address);

static inline size_t page_count(const block *b) {
    return (b->bytes + PAGE_BYTES - 1) / PAGE_BYTES;
}

static inline bool host_can_reach(const block *b) {
    return b->kind == MEMORY_HOST || b->kind == MEMORY_MANAGED;
}

/* Gives the block its pages, with slots from this GPU; or, given NULL, takes them away. */
void memory_set_owner(block *b, gpu *g);
void contents_drop(gpu *g, contents *dropped);

#endif
