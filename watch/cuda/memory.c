#include "watch/cuda/memory.h"

block_list blocks;

size_t memory_place(uint64_t address) {
    size_t low = 0, high = blocks.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (blocks.items[middle]->start + blocks.items[middle]->bytes <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

block *memory_at(uint64_t address) {
    size_t place = memory_place(address);
    return place < blocks.count && blocks.items[place]->start <= address ? blocks.items[place]
                                                                         : NULL;
}

void memory_add(block added) {
    size_t place = memory_place(added.start);
    block *b = zeroed(1, sizeof *b);
    *b = added;
    APPEND(blocks, b);
    memmove(&blocks.items[place + 1], &blocks.items[place],
            (blocks.count - 1 - place) * sizeof(block *));
    blocks.items[place] = b;
}

void memory_remove(size_t place) {
    memory_set_owner(blocks.items[place], NULL);
    free(blocks.items[place]);
    blocks.count--;
    memmove(&blocks.items[place], &blocks.items[place + 1],
            (blocks.count - place) * sizeof(block *));
}

bool memory_describe(uint64_t address, block *found) {
    CUpointer_attribute asked[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_CONTEXT,          CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        CU_POINTER_ATTRIBUTE_MAPPED,
    };
    uint64_t type = 0, managed = 0, mapped = 0;
    *found = (block){0};
    void *answers[] = {&type,         &managed,      &found->context, &found->device,
                       &found->start, &found->bytes, &mapped};
    if (driver.cuPointerGetAttributes(COUNT(asked), asked, answers, address) != CUDA_SUCCESS ||
        type == 0 || (!mapped && !managed)) {
        return false;
    }
    found->kind = managed                      ? MEMORY_MANAGED
                  : type == CU_MEMORYTYPE_HOST ? MEMORY_HOST
                                               : MEMORY_DEVICE;
    return true;
}

uint64_t memory_reach(uint64_t address) {
    uint64_t end = address;
    for (size_t i = memory_place(address); i < blocks.count && blocks.items[i]->start <= end; i++) {
        end = blocks.items[i]->start + blocks.items[i]->bytes;
        if (blocks.items[i]->handle == 0) {
            break;
        }
    }
    return end;
}

void contents_drop(gpu *g, contents *dropped) {
    slot_give(g, dropped->from.address);
    *dropped = (contents){0};
}

void memory_set_owner(block *b, gpu *g) {
    if (b->owner == g) {
        return;
    }
    for (size_t i = 0; b->pages != NULL && i < page_count(b); i++) {
        contents_drop(b->owner, &b->pages[i].saved);
    }
    free(b->pages);
    b->owner = g;
    b->pages = g != NULL ? zeroed(page_count(b), sizeof(page)) : NULL;
    for (size_t i = 0; b->pages != NULL && i < page_count(b); i++) {
        uint64_t offset = i * PAGE_BYTES;
        b->pages[i].block = b;
        b->pages[i].span = (span){b->start + offset, least(PAGE_BYTES, b->bytes - offset)};
    }
}
