#include "reference/array.h"

#include "reference/blocks.h"
#include "reference/lanes.h"

#include <math.h>
#include <stdlib.h>

enum { PARALLEL_FROM = 1 << 20 };

static bool allocate(sb_array *array) {
    array->data = sb_block_take(sb_array_bytes(array) + 1);
    return array->data != NULL;
}

static void describe(sb_array *array, const sb_tensor *like, sb_dtype dtype) {
    *array = (sb_array){.dtype = dtype, .rank = like->rank, .count = sb_element_count(like)};
    memcpy(array->shape, like->shape, sizeof array->shape);
}

bool sb_array_init(sb_array *array, const sb_tensor *like, sb_dtype dtype) {
    describe(array, like, dtype);
    return allocate(array);
}

bool sb_array_copy(sb_array *copy, const sb_array *array) {
    *copy = *array;
    if (array->data == NULL) {
        return true;
    }
    if (!allocate(copy)) {
        return false;
    }
    sb_block_copy(copy->data, array->data, sb_array_bytes(array));
    return true;
}

void sb_array_free(sb_array *array) {
    sb_block_give(array->data);
    *array = (sb_array){0};
}

bool sb_array_same(const sb_array *a, const sb_array *b) {
    return sb_array_bytes(a) == sb_array_bytes(b) &&
           (a->count == 0 || memcmp(a->data, b->data, sb_array_bytes(a)) == 0);
}

uint64_t sb_array_bits(const sb_array *array, int64_t index) {
    switch (sb_dtype_size(array->dtype)) {
    case 1:
        return ((const uint8_t *)array->data)[index];
    case 2:
        return ((const uint16_t *)array->data)[index];
    case 4: {
        uint32_t bits;
        memcpy(&bits, (const char *)array->data + index * 4, sizeof bits);
        return bits;
    }
    default: {
        uint64_t bits;
        memcpy(&bits, (const char *)array->data + index * 8, sizeof bits);
        return bits;
    }
    }
}

void sb_array_coordinates(const sb_array *array, int64_t index, int64_t coordinates[SB_MAX_RANK]) {
    for (int d = array->rank - 1; d >= 0; d--) {
        coordinates[d] = index % array->shape[d];
        index /= array->shape[d];
    }
}

static inline void read_as(sb_dtype dtype, const void *data, int64_t first, int64_t step,
                           int64_t count, double *to) {
    if (step == 1) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++) {
            to[i] = sb_load(data, dtype, first + i);
        }
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        to[i] = sb_load(data, dtype, first + i * step);
    }
}

/* Most callers work on one run of elements and then read the next, so fetch that early. */
static inline void prefetch_run(const sb_array *array, int64_t first, int64_t count) {
    enum { CACHE_LINE = 64, MOST_BYTES = 4096 };
    const int64_t size = sb_dtype_size(array->dtype);
    const int64_t bytes = (count < array->count - first ? count : array->count - first) * size;
    for (int64_t i = 0; i < bytes && i < MOST_BYTES; i += CACHE_LINE) {
        __builtin_prefetch((const char *)array->data + first * size + i);
    }
}

/* A constant dtype takes the choice out of the loop. */
SB_VECTORISED void sb_array_read(const sb_array *array, int64_t first, int64_t step, int64_t count,
                                 double *to) {
    switch (array->dtype) {
    case SB_F32:
        read_as(SB_F32, array->data, first, step, count, to);
        break;
    case SB_BF16:
        read_as(SB_BF16, array->data, first, step, count, to);
        break;
    case SB_F16:
        read_as(SB_F16, array->data, first, step, count, to);
        break;
    default:
        read_as(array->dtype, array->data, first, step, count, to);
    }
    if (step == 1) {
        prefetch_run(array, first + count, count);
    }
}

/* Rounding to a normal number of a 16-bit format is an add and a shift. */
static inline void write_16(uint16_t *to, int fraction, int64_t count, const double *from) {
    const int shift = 52 - fraction;
    const int64_t bias = (1 << (14 - fraction)) - 1;
    const double smallest = sb_f64_from_bits((uint64_t)(1024 - bias) << 52);
    const double past = sb_f64_from_bits((uint64_t)(1024 + bias) << 52);
    int64_t normal = 0;
#pragma omp simd reduction(+ : normal)
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = sb_f64_bits(from[i]);
        uint64_t digits = (bits + (1ULL << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
        digits -= (uint64_t)(1023 - bias) << fraction;
        to[i] = (uint16_t)((bits >> 48 & 0x8000) | (digits & 0x7FFF));
        normal += (fabs(from[i]) >= smallest) & (fabs(from[i]) < past);
    }
    for (int64_t i = 0; normal < count && i < count; i++) {
        to[i] = sb_round_to_16(from[i], fraction);
    }
}

SB_VECTORISED void sb_array_write(sb_array *array, int64_t first, int64_t count,
                                  const double *from) {
    if (array->dtype == SB_F32) {
        float *to = (float *)array->data + first;
#pragma omp simd
        for (int64_t i = 0; i < count; i++) {
            to[i] = (float)from[i];
        }
    } else if (array->dtype == SB_F16) {
        write_16((uint16_t *)array->data + first, 10, count, from);
    } else if (array->dtype == SB_BF16) {
        write_16((uint16_t *)array->data + first, 7, count, from);
    } else {
        for (int64_t i = 0; i < count; i++) {
            sb_put(array, first + i, from[i]);
        }
    }
}

/* Separate constant sizes let the compiler turn each memcpy into one move. */
static void copy_run(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                     int size) {
    for (int64_t i = 0; i < count; i++, to += to_step * size, from += from_step * size) {
        if (size == 4) {
            memcpy(to, from, 4);
        } else if (size == 2) {
            memcpy(to, from, 2);
        } else if (size == 8) {
            memcpy(to, from, 8);
        } else {
            *to = *from;
        }
    }
}

static void transfer(const sb_tensor *tensor, char *to, const char *from, bool to_strided) {
    int size = sb_dtype_size(tensor->dtype);
    int64_t count = sb_element_count(tensor);
    if (count == 0) {
        return;
    }
    if (sb_is_packed(tensor)) {
        sb_block_copy(to, from, (size_t)(count * size));
        return;
    }
    int64_t length = tensor->shape[tensor->rank - 1];
    int64_t stride = tensor->strides[tensor->rank - 1];
    /* Where elements share memory, the last in logical order has to win. */
    bool parallel = count >= PARALLEL_FROM && !to_strided;
#pragma omp parallel for schedule(static) if (parallel)
    for (int64_t first = 0; first < count; first += length) {
        int64_t offset = sb_element_offset(tensor, first);
        if (to_strided) {
            copy_run(to + offset * size, stride, from + first * size, 1, length, size);
        } else {
            copy_run(to + first * size, 1, from + offset * size, stride, length, size);
        }
    }
}

void sb_array_scatter(const sb_array *array, const sb_tensor *tensor, void *memory) {
    transfer(tensor, memory, array->data, true);
}

void sb_array_gather(sb_array *array, const sb_tensor *tensor, const void *memory) {
    transfer(tensor, array->data, memory, false);
}

int64_t sb_tensor_span(const sb_tensor *tensor) {
    int64_t count = sb_element_count(tensor);
    return count == 0 ? 0 : sb_element_offset(tensor, count - 1) + 1;
}
