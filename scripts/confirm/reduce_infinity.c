/* cudnnReduceTensor's maximum of -inf and minimum of +inf. */
#include "confirm.h"

static void try_extreme(cudnnHandle_t handle, dtype type, int rows, double value) {
    tensor x = make(type, DIMS(1, 1, rows, 4), NULL, value);
    tensor y = make(type, DIMS(1, 1, rows, 1), NULL, 7);
    tensor scratch = make(F32, DIMS(1, 1, 1, 1024), NULL, 0);
    cudnnReduceTensorDescriptor_t reduce;
    CHECK(cudnnCreateReduceTensorDescriptor(&reduce));
    CHECK(cudnnSetReduceTensorDescriptor(
        reduce, value < 0 ? CUDNN_REDUCE_TENSOR_MAX : CUDNN_REDUCE_TENSOR_MIN,
        type.bytes == 8 ? F64.id : F32.id, CUDNN_PROPAGATE_NAN, CUDNN_REDUCE_TENSOR_NO_INDICES,
        CUDNN_32BIT_INDICES));
    CHECK(cudnnReduceTensor(handle, reduce, NULL, 0, scratch.data, 4096, scalar(x, 1), x.desc,
                            x.data, scalar(y, 0), y.desc, y.data));
    printf("%s %s of [%d,4], all %g,", value < 0 ? "MAX" : "MIN", type.name, rows, value);
    compare(y, 1, &value);
}

int main(void) {
    cudnnHandle_t handle = open_cudnn();
    const dtype types[] = {F64, F32, F16};
    for (int t = 0; t < 3; t++) {
        for (int rows = 1; rows <= 2; rows++) {
            try_extreme(handle, types[t], rows, -INFINITY);
            try_extreme(handle, types[t], rows, INFINITY);
        }
    }
    return 0;
}
