/* Cutting a small problem out of a large one, so that the reference need not compute all of it. */
#ifndef SB_REFERENCE_PART_H
#define SB_REFERENCE_PART_H

#include "reference/op.h"

/* A box of a tensor's elements. */
struct sb_slab {
    int64_t first[SB_MAX_RANK], size[SB_MAX_RANK];
};

/* A problem whose tensors are boxes of a larger one's. Given those boxes of the inputs, its outputs
 * are those boxes of the outputs: the same truth, and the same bits from the `cpu` backend. */
struct sb_part {
    sb_spec spec;
    int64_t origin[SB_MAX_TENSORS][SB_MAX_RANK]; /* of each box, in the whole's coordinates */
};

/* The output whose elements a slab names. */
int sb_first_output(const sb_spec *spec);

/* The smallest part that the op knows of whose first output covers `wanted`. It may be the whole,
 * and is resolved. */
void sb_crop(const sb_spec *whole, const sb_slab *wanted, sb_part *part);

/* For an op's `crop`: narrows a dim that every tensor has, with the same size. */
void sb_crop_dim(sb_part *part, const sb_slab *wanted, int dim);
/* For an op's `crop`: sets where the named tensor, and its gradient, begin along a dim. */
void sb_set_origin(sb_part *part, const char *name, int dim, int64_t first);

/* Calls `visit` for each run of a part's tensor that is consecutive in the whole's, with the run's
 * logical index in each. */
typedef void sb_run_visitor(void *context, int64_t in_whole, int64_t in_part, int64_t count);
void sb_visit_part(const sb_spec *whole, const sb_part *part, int tensor, sb_run_visitor *visit,
                   void *context);

/* Copies a part's box of one tensor out of the whole's array, or into it. */
void sb_copy_part(const sb_spec *whole, const sb_part *part, int tensor, void *whole_data,
                  void *part_data, size_t element_bytes, bool into_whole);

/* Starts a sampled evaluation, whose `spec` and `inputs` are set, with no element known. Address
 * space is reserved for all elements, and memory is used for the samples alone. False if that
 * failed. */
bool sb_sampled_start(sb_eval *eval);
/* Adds a part's finished evaluation. */
void sb_sampled_add(sb_eval *eval, const sb_part *part, const sb_eval *of_part);
/* Completes it, as sb_evaluate does a whole one. */
void sb_sampled_finish(sb_eval *eval);

#endif
