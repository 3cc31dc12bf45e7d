/* The parts that a large case is cut into: samples and tiles. docs/large-cases.md describes them.
 */
#ifndef SB_EXEC_PLACES_H
#define SB_EXEC_PLACES_H

#include "reference/part.h"

/* An offset at which narrow index arithmetic wraps. */
typedef struct {
    int power; /* of two */
    bool in_bytes;
} sb_boundary;

enum { SB_BOUNDARIES = 5 };
extern const sb_boundary sb_boundaries[SB_BOUNDARIES];

static inline int64_t sb_boundary_offset(sb_boundary boundary, const sb_tensor *tensor) {
    return (INT64_C(1) << boundary.power) / (boundary.in_bytes ? sb_dtype_size(tensor->dtype) : 1);
}

/* The size above which a case is large: 2^27 elements, unless $SAMEBITS_SAMPLE_ABOVE gives
 * another. Eight multiply-adds count as one element. */
int64_t sb_sampling_threshold(void);

/* Chooses the parts, which the caller frees, and returns how many. None means that the case is not
 * above the threshold, or that its op cannot cut it. The choice depends on
 * the arguments alone. */
size_t sb_choose_parts(const sb_spec *spec, int64_t threshold, sb_part **parts);

/* A grid of parts, called tiles, that together cover the first output. */
typedef struct {
    const sb_spec *whole;
    int64_t extent[SB_MAX_RANK]; /* of a tile in that output, unless its end cuts it short */
    int64_t elements;            /* the product of those */
    int64_t count;
} sb_tiling;

/* For a spec that has samples. The tiling points to it. */
sb_tiling sb_choose_tiling(const sb_spec *spec, int64_t threshold);
void sb_tile(const sb_tiling *tiling, int64_t number, sb_part *part);
/* How many elements of all the outputs lie in no tile; -1 if memory ran out. It is 0 as long as the
 * op cuts its other outputs along with the first. */
int64_t sb_count_untiled(const sb_tiling *tiling);

#endif
