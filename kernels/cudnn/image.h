/* What pools and convolutions share. cuDNN has 2 or 3 spatial dims, so 1-D gets a height of 1. The
 * dims keep their logical order whatever the layout. */
#ifndef SB_CUDNN_IMAGE_H
#define SB_CUDNN_IMAGE_H

#include "kernels/cudnn/view.h"

enum { SB_MAX_SPATIAL = 3 };

typedef struct {
    int count;
    int64_t kernel[SB_MAX_SPATIAL];
    int64_t stride[SB_MAX_SPATIAL];
    int64_t dilation[SB_MAX_SPATIAL];
    int64_t begin[SB_MAX_SPATIAL]; /* the pads */
    int64_t end[SB_MAX_SPATIAL];
} sb_image_windows;

/* From the problem's parameters. For those that it lacks, windows are single and unpadded. */
sb_image_windows sb_image_windows_of(const sb_problem *problem);

/* False also for a tensor with one channel or one pixel, which fits either layout. */
bool sb_is_channels_last(const sb_tensor *tensor);

/* The named tensor, of rank 1 to 5, in at least four dims: [N, C, 1, 1] from rank 2, and
 * [1, C, 1, 1] from rank 1. `channels_last` gives the strides of size-1 dims. */
sb_view sb_image(const sb_problem *problem, const char *name, bool channels_last);

/* Whether such a view is packed in that layout. */
bool sb_is_dense(const sb_view *image, bool channels_last);

#endif
