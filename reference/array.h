/* A tensor's logical content in host memory: row-major, with no gaps, whatever its layout. */
#ifndef SB_REFERENCE_ARRAY_H
#define SB_REFERENCE_ARRAY_H

#include "reference/format.h"
#include "reference/lanes.h"

#include <stdbool.h>

typedef struct {
    sb_dtype dtype;
    int rank;
    int64_t shape[SB_MAX_RANK];
    int64_t count;
    void *data; /* NULL only in an absent array; an empty one has data too */
} sb_array;

/* Allocates an uninitialised array with the tensor's shape. False if memory ran out. */
bool sb_array_init(sb_array *array, const sb_tensor *like, sb_dtype dtype);
bool sb_array_copy(sb_array *copy, const sb_array *array);
/* Leaves the array absent. Safe on an absent one. */
void sb_array_free(sb_array *array);

/* Whether two arrays hold the same bytes. */
bool sb_array_same(const sb_array *a, const sb_array *b);
/* One element's bits, zero-extended. */
uint64_t sb_array_bits(const sb_array *array, int64_t index);
void sb_array_coordinates(const sb_array *array, int64_t index, int64_t coordinates[SB_MAX_RANK]);

/* Reads `count` elements that are `step` apart. */
void sb_array_read(const sb_array *array, int64_t first, int64_t step, int64_t count, double *to);
/* sb_put for consecutive elements. */
void sb_array_write(sb_array *array, int64_t first, int64_t count, const double *from);

/* Copies to and from memory laid out with the tensor's strides. */
void sb_array_scatter(const sb_array *array, const sb_tensor *tensor, void *memory);
void sb_array_gather(sb_array *array, const sb_tensor *tensor, const void *memory);
/* Elements from the tensor's first to its last, gaps included. */
int64_t sb_tensor_span(const sb_tensor *tensor);

static inline size_t sb_array_bytes(const sb_array *array) {
    return (size_t)array->count * (size_t)sb_dtype_size(array->dtype);
}

static inline double sb_at(const sb_array *array, int64_t index) {
    return sb_load(array->data, array->dtype, index);
}

/* An element of an array of indices. Unlike sb_at, it is exact for any i64. */
static inline int64_t sb_index_at(const sb_array *array, int64_t index) {
    return array->dtype == SB_I64 ? ((const int64_t *)array->data)[index]
                                  : (int64_t)sb_at(array, index);
}

static inline void sb_put(sb_array *array, int64_t index, double value) {
    sb_store(array->data, array->dtype, index, value);
}

#endif
