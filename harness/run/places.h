/* Which parts of a large case are held to the reference. docs/verdicts.md describes them. */
#ifndef SB_RUN_PLACES_H
#define SB_RUN_PLACES_H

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

/* The size above which a case is sampled: 2^27 elements, unless $SAMEBITS_SAMPLE_ABOVE gives
 * another. Eight multiply-adds count as one element. */
int64_t sb_sampling_threshold(void);

/* Chooses the parts, which the caller frees, and returns how many. None means that the case is to
 * be judged whole: it is not above the threshold, or its op cannot cut it. The choice depends on
 * the arguments alone. */
size_t sb_choose_parts(const sb_spec *spec, int64_t threshold, sb_part **parts);

#endif
