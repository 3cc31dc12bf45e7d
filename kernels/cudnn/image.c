#include "kernels/cudnn/image.h"

static int64_t entry(const sb_problem *problem, const char *name, int i, int64_t otherwise) {
    const sb_param *param = sb_param_named(problem, name);
    return param ? param->ints[i] : otherwise;
}

sb_image_windows sb_image_windows_of(const sb_problem *problem) {
    int spatial = problem->tensors[0].rank - 2;
    int added = spatial == 1;
    sb_image_windows windows = {
        .count = added + spatial, .kernel = {1}, .stride = {1}, .dilation = {1}};
    for (int s = 0; s < spatial; s++) {
        windows.kernel[added + s] = entry(problem, "kernel", s, 1);
        windows.stride[added + s] = entry(problem, "stride", s, 1);
        windows.dilation[added + s] = entry(problem, "dilation", s, 1);
        windows.begin[added + s] = entry(problem, "pads", s, 0);
        windows.end[added + s] = entry(problem, "pads", spatial + s, 0);
    }
    return windows;
}

bool sb_is_channels_last(const sb_tensor *tensor) {
    bool has_pixels = false;
    for (int d = 2; d < tensor->rank; d++) {
        if (tensor->shape[d] > 1 && tensor->strides[d] <= tensor->strides[1]) {
            return false;
        }
        has_pixels = has_pixels || tensor->shape[d] > 1;
    }
    return has_pixels && tensor->shape[1] > 1;
}

sb_view sb_image(const sb_problem *problem, const char *name, bool channels_last) {
    static const int orders[][5] = {[1] = {SB_NEW_DIM, 0, SB_NEW_DIM, SB_NEW_DIM},
                                    [2] = {0, 1, SB_NEW_DIM, SB_NEW_DIM},
                                    [3] = {0, 1, SB_NEW_DIM, 2},
                                    [4] = {0, 1, 2, 3},
                                    [5] = {0, 1, 2, 3, 4}};
    sb_view view = sb_view_of(problem, name);
    return sb_arrange(&view, orders[view.rank], view.rank < 4 ? 4 : view.rank, channels_last);
}

bool sb_is_dense(const sb_view *image, bool channels_last) {
    int64_t expected = 1;
    for (int place = image->rank - 1; place >= 0; place--) {
        int d = place;
        if (channels_last && place > 0) {
            d = place == image->rank - 1 ? 1 : place + 1;
        }
        if (image->sizes[d] > 1 && image->strides[d] != expected) {
            return false;
        }
        expected *= image->sizes[d];
    }
    return true;
}
