/* Restates a problem's tensors in the shapes that cuDNN takes. A view has the tensor's own
 * elements at their own addresses: dims are reordered, merged or added, and nothing is copied. */
#ifndef SB_CUDNN_VIEW_H
#define SB_CUDNN_VIEW_H

#include "kernels/cudnn/script.h"

enum { SB_MAX_OPERANDS = 8, SB_NEW_DIM = -1 };

typedef struct {
    const sb_tensor *tensor;
    sb_arg data; /* its address */
    int rank;
    int64_t sizes[SB_MAX_RANK];
    int64_t strides[SB_MAX_RANK];
} sb_view;

/* Which of the problem's dims a tensor has. */
typedef enum { SB_ALL_DIMS, SB_KEPT_DIMS, SB_REDUCED_DIMS } sb_extent;

typedef struct {
    const char *name;
    sb_extent extent;
} sb_operand;

/* Tensors with their dims in common: none of size 1, in the first operand's order in memory,
 * outermost first, and merged wherever every operand allows. */
typedef struct {
    int rank;
    int reduced_count;
    bool reduced[SB_MAX_RANK];
    sb_view views[SB_MAX_OPERANDS]; /* size 1 and stride 0 in the dims that an operand lacks */
} sb_collapsed;

/* The named tensor as it is. */
sb_view sb_view_of(const sb_problem *problem, const char *name);

/* `operands` ends with a NULL name, and its first has all the dims. The reduced ones are those in
 * the problem's `dims` parameter, if it has one. */
sb_collapsed sb_collapse(const sb_problem *problem, const sb_operand *operands);

/* A view whose dim d is `view`'s dim order[d], or has size 1 for SB_NEW_DIM. cuDNN reads the layout
 * from the strides of size-1 dims too, so these get what packing would give them: in row-major
 * order, or with dim 1 innermost if `channels_last`. */
sb_view sb_arrange(const sb_view *view, const int *order, int rank, bool channels_last);

/* The view in its own order, with leading dims of size 1 to give it cuDNN's usual four. */
sb_view sb_at_least_4d(const sb_view *view);

/* How many elements lie from the first to the last, gaps included. */
int64_t sb_view_span(const sb_view *view);

/* cuDNN's name for a dtype. */
sb_arg sb_cudnn_dtype(sb_dtype dtype);

/* Adds a legacy tensor descriptor, or declines what one cannot hold. */
sb_arg sb_describe_view(sb_script *script, const sb_view *view);

/* Declines unless the two views' strides are equal, as `function` documents that they must be. */
void sb_require_same_strides(sb_script *script, const char *function, const sb_view *a,
                             const sb_view *b);

void sb_require_positive_strides(sb_script *script, const sb_view *view);

/* Declines a view whose dims overlap. cuDNN allows that only for a forward pass's inputs. */
void sb_require_no_overlap(sb_script *script, const sb_view *view);

/* Writes "FUNCTION: x as [2,3,1,1] with strides [3,1,1,1]" as the plan's note. */
void sb_note_view(sb_plan *plan, const char *function, const sb_view *view);

#endif
