/* How the parts of a specimen module fit together.
 *
 *     catalog.c          names each kernel: an op, a method and a fault
 *     ops.c, bind.c      turn a call into a task, and launch the op's stages
 *     host.c, cuda.cu    run a stage's body, from the family headers, over its items
 *
 * Both modules are built from the same files but for the last. */
#ifndef SB_SPECIMENS_SPECIMEN_H
#define SB_SPECIMENS_SPECIMEN_H

#include "kernels/specimens/task.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Every kernel body: void body(const sb_task *, int64_t item). */
#define SB_STAGES(EACH)                                                                            \
    EACH(softmax_row)                                                                              \
    EACH(softmax_backward_row)                                                                     \
    EACH(count_labels)                                                                             \
    EACH(cross_entropy_row)                                                                        \
    EACH(total_loss)                                                                               \
    EACH(cross_entropy_backward_row)                                                               \
    EACH(reduce_row)                                                                               \
    EACH(copy_x_row)                                                                               \
    EACH(index_add_rows)                                                                           \
    EACH(index_add_slice)                                                                          \
    EACH(batch_norm_channel)                                                                       \
    EACH(attention_rows)                                                                           \
    EACH(attention_dq_rows)                                                                        \
    EACH(attention_dk_dv_rows)                                                                     \
    EACH(max_pool_line)                                                                            \
    EACH(avg_pool_line)                                                                            \
    EACH(pool_gather_line)                                                                         \
    EACH(max_pool_scatter_line)                                                                    \
    EACH(clear_dx_row)                                                                             \
    EACH(matmul_row)                                                                               \
    EACH(conv_plane)                                                                               \
    EACH(conv_data_plane)                                                                          \
    EACH(conv_filter_element)                                                                      \
    EACH(dropout_chunk)                                                                            \
    EACH(norm_row)                                                                                 \
    EACH(norm_backward_row)                                                                        \
    EACH(clear_totals)                                                                             \
    EACH(norm_backward_column)

#define SB_STAGE_NAME(body) STAGE_##body,
typedef enum { SB_STAGES(SB_STAGE_NAME) } sb_stage;

/* One run in progress. Once a launch has failed, later ones do nothing. */
typedef struct {
    sb_task task;
    const sb_call *call;
    sb_status status;
    sb_message *why;
} sb_launcher;

/* Runs a stage for items 0 to items - 1, each with about `width` elements to share among lanes. */
void sb_launch(sb_launcher *launcher, sb_stage stage, int64_t items, int64_t width);

void sb_run_attention(sb_launcher *l);
void sb_run_attention_backward(sb_launcher *l);

/* Where a kernel exists, what it declines and what it offers. */
enum {
    GPU_ONLY = 1,
    F32_ONLY = 2,
    WIDE_ONLY = 4,     /* f32 and f64 */
    NARROW_ONLY = 8,   /* f16 and bf16 */
    ONE_DIM = 16,      /* `dims` names one dim */
    DENSE = 32,        /* every tensor fills its span, in any order of dims */
    PACKED = 64,       /* every tensor is row-major with no gaps */
    ROW_MAJOR = 128,   /* every tensor is row-major, with or without gaps */
    NO_OPTIONAL = 256, /* it gives no optional output */
    INVARIANT = 512    /* it promises batch invariance */
};

/* A kernel's `user`. */
typedef struct {
    const char *op;
    const char *variant;
    sb_fault fault;
    unsigned traits;
    sb_method method;
} sb_specimen;

void sb_offer_specimens(sb_kernel_sink *sink, sb_device_kind device);
sb_status sb_prepare_specimen(const sb_kernel *kernel, const sb_problem *problem, sb_plan *plan,
                              sb_message *why);
sb_status sb_run_specimen(const sb_call *call, sb_message *why);

/* The dims of x that the kernel takes to make one row, as a bit set. */
uint32_t sb_row_dims(const sb_specimen *specimen, const sb_problem *problem);
/* The product of a tensor's sizes along a set of dims. */
int64_t sb_size_along(const sb_tensor *tensor, uint32_t dims);
/* The elements from a tensor's first to its last, gaps included. */
int64_t sb_span(const sb_tensor *tensor);
/* Fills a task's views and parameters. */
void sb_bind(sb_task *task, const sb_call *call);

#ifdef __cplusplus
}
#endif

#endif
