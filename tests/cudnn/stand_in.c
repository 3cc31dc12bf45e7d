#include "tests/cudnn/stand_in.h"
#include "kernels/cudnn/install.h"
#include "tests/cudnn/host_array.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>

stand_in_state stand_in;

static bool same_row(const array *a, cudnnSoftmaxMode_t mode, int64_t i, int64_t k) {
    bool same = coordinate(a, i, 0) == coordinate(a, k, 0);
    for (int d = 2; same && mode == CUDNN_SOFTMAX_MODE_CHANNEL && d < a->t.rank; d++) {
        same = coordinate(a, i, d) == coordinate(a, k, d);
    }
    return same;
}

static cudnnStatus_t softmax(cudnnHandle_t handle, cudnnSoftmaxAlgorithm_t algorithm,
                             cudnnSoftmaxMode_t mode, const void *alpha,
                             cudnnTensorDescriptor_t x_desc, const void *x_data, const void *beta,
                             cudnnTensorDescriptor_t y_desc, void *y_data) {
    cr_assert_eq(handle, sb_cudnn.handle);
    array x = read_array(x_desc, x_data);
    array y = read_array(y_desc, y_data);
    check_scaling(&x, alpha, beta);
    cr_assert_leq(x.t.rank, 5);
    for (int64_t i = 0; i < x.count; i++) {
        long double sum = 0;
        for (int64_t k = 0; k < x.count; k++) {
            sum += same_row(&x, mode, i, k) ? expl((long double)get(&x, k) - get(&x, i)) : 0;
        }
        put(&y, i, (double)(algorithm == CUDNN_SOFTMAX_LOG ? -logl(sum) : 1 / sum));
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t softmax_backward(cudnnHandle_t handle, cudnnSoftmaxAlgorithm_t algorithm,
                                      cudnnSoftmaxMode_t mode, const void *alpha,
                                      cudnnTensorDescriptor_t y_desc, const void *y_data,
                                      cudnnTensorDescriptor_t dy_desc, const void *dy_data,
                                      const void *beta, cudnnTensorDescriptor_t dx_desc,
                                      void *dx_data) {
    cr_assert_eq(handle, sb_cudnn.handle);
    array y = read_array(y_desc, y_data);
    array dy = read_array(dy_desc, dy_data);
    array dx = read_array(dx_desc, dx_data);
    check_scaling(&y, alpha, beta);
    cr_assert_arr_eq(y.t.strides, dy.t.strides, sizeof y.t.strides);
    bool log = algorithm == CUDNN_SOFTMAX_LOG;
    for (int64_t i = 0; i < y.count; i++) {
        double sum = 0;
        for (int64_t k = 0; k < y.count; k++) {
            sum += same_row(&y, mode, i, k) ? get(&dy, k) * (log ? 1 : get(&y, k)) : 0;
        }
        put(&dx, i, log ? get(&dy, i) - exp(get(&y, i)) * sum : get(&y, i) * (get(&dy, i) - sum));
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t reduction_bytes(cudnnHandle_t handle, cudnnReduceTensorDescriptor_t reduce,
                                     cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
                                     size_t *bytes) {
    cr_assert(handle && reduce && x && y);
    *bytes = 40;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t reduce(cudnnHandle_t handle, cudnnReduceTensorDescriptor_t descriptor,
                            void *indices, size_t indices_bytes, void *workspace, size_t bytes,
                            const void *alpha, cudnnTensorDescriptor_t x_desc, const void *x_data,
                            const void *beta, cudnnTensorDescriptor_t y_desc, void *y_data) {
    cr_assert(handle && !indices && indices_bytes == 0 && bytes == 40);
    memset(workspace, 0, bytes);
    array x = read_array(x_desc, x_data);
    array y = read_array(y_desc, y_data);
    check_scaling(&x, alpha, beta);
    cudnnReduceTensorOp_t op = CUDNN_REDUCE_TENSOR_MUL;
    REAL(cudnnGetReduceTensorDescriptor)
    (descriptor, &op, &(cudnnDataType_t){0}, &(cudnnNanPropagation_t){0},
     &(cudnnReduceTensorIndices_t){0}, &(cudnnIndicesType_t){0});
    for (int64_t i = 0; i < y.count; i++) {
        double results[] = {[CUDNN_REDUCE_TENSOR_MIN] = INFINITY,
                            [CUDNN_REDUCE_TENSOR_MAX] = -INFINITY,
                            [CUDNN_REDUCE_TENSOR_AVG] = 0};
        for (int64_t k = 0; k < x.count; k++) {
            bool counts = true;
            for (int d = 0; d < x.t.rank; d++) {
                counts &= y.t.shape[d] == 1 || coordinate(&x, k, d) == coordinate(&y, i, d);
            }
            if (counts) {
                results[CUDNN_REDUCE_TENSOR_ADD] += get(&x, k);
                results[CUDNN_REDUCE_TENSOR_MIN] =
                    fmin(results[CUDNN_REDUCE_TENSOR_MIN], get(&x, k));
                results[CUDNN_REDUCE_TENSOR_MAX] =
                    fmax(results[CUDNN_REDUCE_TENSOR_MAX], get(&x, k));
            }
        }
        results[CUDNN_REDUCE_TENSOR_AVG] = results[CUDNN_REDUCE_TENSOR_ADD] * y.count / x.count;
        put(&y, i, results[op]);
    }
    return CUDNN_STATUS_SUCCESS;
}

/* Each element of x's share in y's element i. */
static void weigh_window(cudnnPoolingDescriptor_t pooling, const array *x, const array *y,
                         int64_t i, double *weights) {
    cudnnPoolingMode_t mode = CUDNN_POOLING_MAX;
    int count = 0;
    int window[3];
    int pad[3];
    int stride[3];
    REAL(cudnnGetPoolingNdDescriptor)
    (pooling, 3, &mode, &(cudnnNanPropagation_t){0}, &count, window, pad, stride);
    cr_assert_eq(count, x->t.rank - 2);
    int64_t winner = -1;
    double taps = 0;
    for (int64_t k = 0; k < x->count; k++) {
        bool inside = coordinate(x, k, 0) == coordinate(y, i, 0) &&
                      coordinate(x, k, 1) == coordinate(y, i, 1);
        for (int s = 0; inside && s < count; s++) {
            int64_t tap = coordinate(x, k, 2 + s) + pad[s] - coordinate(y, i, 2 + s) * stride[s];
            inside = tap >= 0 && tap < window[s];
        }
        weights[k] = inside;
        taps += inside;
        winner = inside && (winner < 0 || get(x, k) > get(x, winner)) ? k : winner;
    }
    if (mode == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING) {
        taps = window[0] * window[1] * (count == 3 ? window[2] : 1);
    }
    bool max = mode == CUDNN_POOLING_MAX || mode == CUDNN_POOLING_MAX_DETERMINISTIC;
    for (int64_t k = 0; k < x->count; k++) {
        weights[k] = max ? k == winner : weights[k] / taps;
    }
}

static cudnnStatus_t pool(cudnnHandle_t handle, cudnnPoolingDescriptor_t pooling, const void *alpha,
                          cudnnTensorDescriptor_t x_desc, const void *x_data, const void *beta,
                          cudnnTensorDescriptor_t y_desc, void *y_data) {
    cr_assert_eq(handle, sb_cudnn.handle);
    array x = read_array(x_desc, x_data);
    array y = read_array(y_desc, y_data);
    check_scaling(&x, alpha, beta);
    int advised[SB_MAX_RANK];
    cr_assert_eq(REAL(cudnnGetPoolingNdForwardOutputDim)(pooling, x_desc, x.t.rank, advised), 0);
    for (int d = 0; d < y.t.rank; d++) {
        cr_assert_eq(advised[d], y.t.shape[d]);
    }
    double *weights = calloc(x.count, sizeof *weights);
    for (int64_t i = 0; i < y.count; i++) {
        weigh_window(pooling, &x, &y, i, weights);
        double sum = 0;
        for (int64_t k = 0; k < x.count; k++) {
            sum += weights[k] * get(&x, k);
        }
        put(&y, i, sum);
    }
    free(weights);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t pool_backward(cudnnHandle_t handle, cudnnPoolingDescriptor_t pooling,
                                   const void *alpha, cudnnTensorDescriptor_t y_desc,
                                   const void *y_data, cudnnTensorDescriptor_t dy_desc,
                                   const void *dy_data, cudnnTensorDescriptor_t x_desc,
                                   const void *x_data, const void *beta,
                                   cudnnTensorDescriptor_t dx_desc, void *dx_data) {
    cr_assert_eq(handle, sb_cudnn.handle);
    array x = read_array(x_desc, x_data);
    array y = read_array(y_desc, y_data);
    array dy = read_array(dy_desc, dy_data);
    array dx = read_array(dx_desc, dx_data);
    check_scaling(&x, alpha, beta);
    double *weights = calloc(2 * x.count, sizeof *weights);
    double *sums = weights + x.count;
    for (int64_t i = 0; i < y.count; i++) {
        weigh_window(pooling, &x, &y, i, weights);
        for (int64_t k = 0; k < x.count; k++) {
            sums[k] += weights[k] * get(&dy, i);
        }
    }
    for (int64_t k = 0; k < x.count; k++) {
        put(&dx, k, sums[k]);
    }
    free(weights);
    return CUDNN_STATUS_SUCCESS;
}

/* A dropout descriptor. The generator is one word of "device" memory. */
typedef struct {
    double p;
    uint64_t *state;
} generator;

static cudnnStatus_t create_dropout(cudnnDropoutDescriptor_t *descriptor) {
    generator *made = calloc(1, sizeof *made);
    *descriptor = (cudnnDropoutDescriptor_t)made;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t destroy_dropout(cudnnDropoutDescriptor_t descriptor) {
    free(descriptor);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t states_bytes(cudnnHandle_t handle, size_t *bytes) {
    cr_assert_eq(handle, sb_cudnn.handle);
    *bytes = sizeof(uint64_t);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t seed_dropout(cudnnDropoutDescriptor_t descriptor, cudnnHandle_t handle,
                                  float p, void *states, size_t bytes, unsigned long long seed) {
    cr_assert(handle && stand_in.stream && bytes == sizeof(uint64_t));
    *(generator *)descriptor = (generator){p, states};
    *(uint64_t *)states = seed;
    stand_in.seedings++;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t apply_mask(cudnnHandle_t handle, cudnnDropoutDescriptor_t descriptor,
                                cudnnTensorDescriptor_t x_desc, const void *x_data,
                                cudnnTensorDescriptor_t y_desc, void *y_data, void *reserve,
                                size_t bytes) {
    array x = read_array(x_desc, x_data);
    array y = read_array(y_desc, y_data);
    cr_assert(handle && (int64_t)bytes * 8 >= x.count);
    for (int64_t i = 0; i < x.count; i++) {
        bool kept = ((uint8_t *)reserve)[i / 8] >> i % 8 & 1;
        put(&y, i, kept ? get(&x, i) / (1 - ((generator *)descriptor)->p) : 0);
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t dropout(cudnnHandle_t handle, cudnnDropoutDescriptor_t descriptor,
                             cudnnTensorDescriptor_t x_desc, const void *x_data,
                             cudnnTensorDescriptor_t y_desc, void *y_data, void *reserve,
                             size_t bytes) {
    generator *g = (generator *)descriptor;
    memset(reserve, 0, bytes);
    for (size_t i = 0; i < bytes * 8; i++) {
        *g->state = *g->state * 6364136223846793005U + 1442695040888963407U;
        ((uint8_t *)reserve)[i / 8] |= (ldexp((double)(*g->state >> 11), -53) >= g->p) << i % 8;
    }
    return apply_mask(handle, descriptor, x_desc, x_data, y_desc, y_data, reserve, bytes);
}

static cudnnStatus_t set_stream(cudnnHandle_t handle, cudaStream_t stream) {
    cr_assert_eq(handle, sb_cudnn.handle);
    stand_in.stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

static cudaError_t device_allocate(void **memory, size_t bytes) {
    *memory = malloc(bytes);
    stand_in.allocations++;
    return cudaSuccess;
}

static cudaError_t device_free(void *memory) {
    free(memory);
    stand_in.allocations--;
    return cudaSuccess;
}

static cudaError_t device_copy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                               cudaStream_t stream) {
    cr_assert(kind != cudaMemcpyDeviceToHost && stream);
    memcpy(to, from, bytes);
    return cudaSuccess;
}

const char *start_stand_in(void) {
    sb_cudnn_install install;
    static sb_message why;
    sb_status status = sb_cudnn_load(NULL, &install, &why);
    if (status == SB_UNSUPPORTED) {
        return why.text;
    }
    cr_assert_eq(status, SB_OK, "%s", why.text);
    stand_in.library = dlopen("libcudnn.so.9", RTLD_NOW);
    sb_cudnn.handle = (cudnnHandle_t)&stand_in;
    sb_cudnn.cudnnSetStream = set_stream;
    sb_cudnn.cudnnSoftmaxForward = softmax;
    sb_cudnn.cudnnSoftmaxBackward = softmax_backward;
    sb_cudnn.cudnnGetReductionWorkspaceSize = reduction_bytes;
    sb_cudnn.cudnnReduceTensor = reduce;
    sb_cudnn.cudnnPoolingForward = pool;
    sb_cudnn.cudnnPoolingBackward = pool_backward;
    sb_cudnn.cudnnCreateDropoutDescriptor = create_dropout;
    sb_cudnn.cudnnDestroyDropoutDescriptor = destroy_dropout;
    sb_cudnn.cudnnDropoutGetStatesSize = states_bytes;
    sb_cudnn.cudnnSetDropoutDescriptor = seed_dropout;
    sb_cudnn.cudnnDropoutForward = dropout;
    sb_cudnn.cudnnDropoutBackward = apply_mask;
    use_cnn_stand_in();
    sb_cudnn.cudaMalloc = device_allocate;
    sb_cudnn.cudaFree = device_free;
    sb_cudnn.cudaMemcpyAsync = device_copy;
    return NULL;
}
