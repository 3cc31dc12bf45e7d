/* Computes an operation graph on the host, from the attributes that its descriptors were given. */
#include "tests/cudnn/host_array.h"
#include "tests/cudnn/stand_in.h"

#include <criterion/criterion.h>
#include <math.h>
#include <samebits/number.h>
#include <stdlib.h>

enum { MAX_IDS = 100 };

static const void *pack;
static double *owned[MAX_IDS]; /* by id: virtual tensors, and integer ones, as doubles */

static void *address_of(int64_t id) {
    int64_t count = 0;
    const int64_t *ids = recorded(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, &count);
    for (int i = 0; i < count; i++) {
        if (ids[i] == id) {
            return RECORDED(void *, pack, VARIANT_PACK_DATA_POINTERS)[i];
        }
    }
    return NULL;
}

static int64_t span_of(const array *a) {
    return sb_element_offset(&a->t, a->count - 1) + 1;
}

static array tensor_in(const void *operation, cudnnBackendAttributeName_t role) {
    void *const *tensor = recorded(operation, role, NULL);
    if (!tensor) {
        return (array){0};
    }
    int64_t rank = 0;
    const int64_t *sizes = recorded(*tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, &rank);
    int64_t id = *RECORDED(int64_t, *tensor, TENSOR_UNIQUE_ID);
    cudnnDataType_t type = *RECORDED(cudnnDataType_t, *tensor, TENSOR_DATA_TYPE);
    array a = {{.rank = (int)rank, .dtype = dtype_of(type)}, address_of(id)};
    memcpy(a.t.shape, sizes, rank * sizeof *sizes);
    memcpy(a.t.strides, RECORDED(int64_t, *tensor, TENSOR_STRIDES), rank * sizeof *sizes);
    a.count = sb_element_count(&a.t);
    cr_assert(id < MAX_IDS && !a.data != !RECORDED(bool, *tensor, TENSOR_IS_VIRTUAL));
    if (a.data && type != CUDNN_DATA_INT32) {
        return a;
    }
    if (!owned[id]) {
        owned[id] = malloc(span_of(&a) * sizeof(double));
        for (int64_t i = 0; i < span_of(&a); i++) {
            owned[id][i] = a.data ? (double)((const int *)a.data)[i] : NAN;
        }
    }
    a.data = owned[id];
    a.t.dtype = SB_F64;
    return a;
}
#define TENSOR(operation, ROLE) tensor_in(operation, CUDNN_ATTR_OPERATION_##ROLE)
#define PART(operation, ROLE) RECORDED(void *, operation, OPERATION_##ROLE)

static double apply(cudnnPointwiseMode_t mode, double x, double b, double test) {
    // clang-format off
    switch (mode) {
    case CUDNN_POINTWISE_ADD: return x + b;
    case CUDNN_POINTWISE_SUB: return x - b;
    case CUDNN_POINTWISE_MUL: return x * b;
    case CUDNN_POINTWISE_DIV: return x / b;
    case CUDNN_POINTWISE_EXP: return exp(x);
    case CUDNN_POINTWISE_LOG: return log(x);
    case CUDNN_POINTWISE_CMP_GE: return x >= b;
    case CUDNN_POINTWISE_CMP_LT: return x < b;
    case CUDNN_POINTWISE_LOGICAL_AND: return x != 0 && b != 0;
    case CUDNN_POINTWISE_BINARY_SELECT: return test != 0 ? x : b;
    default: cr_assert_eq(mode, CUDNN_POINTWISE_IDENTITY); return x;
    }
    // clang-format on
}

static void pointwise(const void *operation) {
    const void *how = *PART(operation, POINTWISE_PW_DESCRIPTOR);
    cudnnPointwiseMode_t mode = *RECORDED(cudnnPointwiseMode_t, how, POINTWISE_MODE);
    array in[] = {TENSOR(operation, POINTWISE_XDESC), TENSOR(operation, POINTWISE_BDESC),
                  TENSOR(operation, POINTWISE_TDESC)};
    array y = TENSOR(operation, POINTWISE_YDESC);
    for (int64_t i = 0; i < y.count; i++) {
        double values[3];
        for (int k = 0; k < 3; k++) {
            values[k] = in[k].data ? get(&in[k], index_in(&in[k], &y, i)) : NAN;
        }
        put(&y, i,
            mode == CUDNN_POINTWISE_GEN_INDEX
                ? (double)coordinate(&y, i, (int)*RECORDED(int64_t, how, POINTWISE_AXIS))
                : apply(mode, values[0], values[1], values[2]));
    }
}

static void reduction(const void *operation) {
    const void *how = *PART(operation, REDUCTION_DESC);
    cudnnReduceTensorOp_t kind = *RECORDED(cudnnReduceTensorOp_t, how, REDUCTION_OPERATOR);
    cr_assert(kind == CUDNN_REDUCE_TENSOR_MAX || kind == CUDNN_REDUCE_TENSOR_ADD);
    bool max = kind == CUDNN_REDUCE_TENSOR_MAX;
    array x = TENSOR(operation, REDUCTION_XDESC);
    array y = TENSOR(operation, REDUCTION_YDESC);
    double *results = calloc(y.count + 1, sizeof *results);
    for (int64_t i = 0; i < y.count && max; i++) {
        results[i] = -INFINITY;
    }
    for (int64_t i = 0; i < x.count; i++) {
        double *result = &results[index_in(&y, &x, i)];
        *result = max ? fmax(*result, get(&x, i)) : *result + get(&x, i);
    }
    for (int64_t i = 0; i < y.count; i++) {
        put(&y, i, results[i]);
    }
    free(results);
}

/* Nothing is padded here, so each batch entry's true size must be the whole. */
static void check_true_size(array sizes, int64_t whole) {
    for (int64_t i = 0; i < sizes.count; i++) {
        cr_assert_eq(get(&sizes, i), whole);
    }
}

/* The index of the first element of the matrix of `a` that c's element i comes from. */
static int64_t matrix_for(const array *a, const array *c, int64_t i) {
    int64_t size = a->t.shape[a->t.rank - 2] * a->t.shape[a->t.rank - 1];
    return index_in(a, c, i) / size * size;
}

static void matmul(const void *operation) {
    array a = TENSOR(operation, MATMUL_ADESC);
    array b = TENSOR(operation, MATMUL_BDESC);
    array c = TENSOR(operation, MATMUL_CDESC);
    int last = c.t.rank - 1;
    int64_t depth = a.t.shape[last];
    check_true_size(TENSOR(operation, MATMUL_GEMM_M_OVERRIDE_DESC), c.t.shape[last - 1]);
    check_true_size(TENSOR(operation, MATMUL_GEMM_N_OVERRIDE_DESC), c.t.shape[last]);
    check_true_size(TENSOR(operation, MATMUL_GEMM_K_OVERRIDE_DESC), depth);
    for (int64_t i = 0; i < c.count; i++) {
        int64_t row = matrix_for(&a, &c, i) + coordinate(&c, i, last - 1) * depth;
        int64_t column = matrix_for(&b, &c, i) + coordinate(&c, i, last);
        double sum = 0;
        for (int64_t k = 0; k < depth; k++) {
            sum += get(&a, row + k) * get(&b, column + k * c.t.shape[last]);
        }
        put(&c, i, sum);
    }
}

static void reshape(const void *operation) {
    array x = TENSOR(operation, RESHAPE_XDESC);
    array y = TENSOR(operation, RESHAPE_YDESC);
    cr_assert(x.count == y.count && span_of(&x) == span_of(&y));
    for (int64_t i = 0; i < y.count; i++) {
        put(&y, i, sb_load(x.data, x.t.dtype, sb_element_offset(&y.t, i)));
    }
}

static void correlate(const void *how, convolution *c, const array *output, const void *alpha,
                      const void *beta) {
    check_scaling(output, alpha, beta);
    cr_assert_eq(*RECORDED(int, how, CONVOLUTION_CONV_MODE), CUDNN_CROSS_CORRELATION);
    size_t bytes = (c->x.t.rank - 2) * sizeof(int64_t);
    memcpy(c->pads, RECORDED(int64_t, how, CONVOLUTION_PRE_PADDINGS), bytes);
    memcpy(c->stride, RECORDED(int64_t, how, CONVOLUTION_FILTER_STRIDES), bytes);
    memcpy(c->dilation, RECORDED(int64_t, how, CONVOLUTION_DILATIONS), bytes);
    convolve(c, output);
}

#define CONVOLUTION(name, PASS, X, W, Y, output)                                                   \
    static void name(const void *operation) {                                                      \
        convolution c = {TENSOR(operation, CONVOLUTION_##PASS##_##X),                              \
                         TENSOR(operation, CONVOLUTION_##PASS##_##W),                              \
                         TENSOR(operation, CONVOLUTION_##PASS##_##Y)};                             \
        correlate(*PART(operation, CONVOLUTION_##PASS##_CONV_DESC), &c, &c.output,                 \
                  PART(operation, CONVOLUTION_##PASS##_ALPHA),                                     \
                  PART(operation, CONVOLUTION_##PASS##_BETA));                                     \
    }
CONVOLUTION(conv, FORWARD, X, W, Y, y)
CONVOLUTION(conv_data, BWD_DATA, DX, W, DY, x)
CONVOLUTION(conv_filter, BWD_FILTER, X, DW, DY, w)

static void resample(const void *operation) {
    const void *how = *PART(operation, RESAMPLE_FWD_DESC);
    cudnnResampleMode_t mode = *RECORDED(cudnnResampleMode_t, how, RESAMPLE_MODE);
    bool max = mode == CUDNN_RESAMPLE_MAXPOOL;
    cr_assert_eq(*RECORDED(int, how, RESAMPLE_PADDING_MODE),
                 max ? CUDNN_NEG_INF_PAD : CUDNN_ZERO_PAD);
    const int64_t *window = RECORDED(int64_t, how, RESAMPLE_WINDOW_DIMS);
    const int64_t *stride = RECORDED(int64_t, how, RESAMPLE_STRIDES);
    const int64_t *pads = RECORDED(int64_t, how, RESAMPLE_PRE_PADDINGS);
    array x = TENSOR(operation, RESAMPLE_FWD_XDESC);
    array y = TENSOR(operation, RESAMPLE_FWD_YDESC);
    int64_t plane = x.count / (x.t.shape[0] * x.t.shape[1]);
    for (int64_t i = 0; i < y.count; i++) {
        double result = max ? -INFINITY : 0;
        int64_t taps = 0;
        int64_t first = (coordinate(&y, i, 0) * y.t.shape[1] + coordinate(&y, i, 1)) * plane;
        for (int64_t k = first; k < first + plane; k++) {
            bool inside = true;
            for (int s = 0; s < x.t.rank - 2; s++) {
                int64_t tap =
                    coordinate(&x, k, 2 + s) + pads[s] - coordinate(&y, i, 2 + s) * stride[s];
                inside = inside && tap >= 0 && tap < window[s];
            }
            taps += inside;
            result = !inside ? result : max ? fmax(result, get(&x, k)) : result + get(&x, k);
        }
        if (mode == CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING) {
            taps = window[0] * window[1] * (x.t.rank == 5 ? window[2] : 1);
        }
        put(&y, i, max ? result : result / (double)taps);
    }
}

/* The shapes decide what is computed, so the mode must agree with them. */
static void check_mode(const norm *n, const cudnnBackendNormMode_t *mode) {
    cr_assert_eq(*mode == CUDNN_RMS_NORM, !n->mean.data);
    cr_assert(*mode == CUDNN_BATCH_NORM ? n->rstd.t.shape[0] == 1 : n->rstd.t.shape[1] == 1);
}

static void norm_forward(const void *operation) {
    array eps = TENSOR(operation, NORM_FWD_EPSILON_DESC);
    array momentum = TENSOR(operation, NORM_FWD_EXP_AVG_FACTOR_DESC);
    norm n = {.x = TENSOR(operation, NORM_FWD_XDESC),
              .weight = TENSOR(operation, NORM_FWD_SCALE_DESC),
              .bias = TENSOR(operation, NORM_FWD_BIAS_DESC),
              .y = TENSOR(operation, NORM_FWD_YDESC),
              .mean = TENSOR(operation, NORM_FWD_MEAN_DESC),
              .rstd = TENSOR(operation, NORM_FWD_INV_VARIANCE_DESC),
              .old_mean = TENSOR(operation, NORM_FWD_INPUT_RUNNING_MEAN_DESC),
              .old_var = TENSOR(operation, NORM_FWD_INPUT_RUNNING_VAR_DESC),
              .new_mean = TENSOR(operation, NORM_FWD_OUTPUT_RUNNING_MEAN_DESC),
              .new_var = TENSOR(operation, NORM_FWD_OUTPUT_RUNNING_VAR_DESC),
              .eps = get(&eps, 0),
              .momentum = momentum.data ? get(&momentum, 0) : NAN};
    check_mode(&n, RECORDED(cudnnBackendNormMode_t, operation, OPERATION_NORM_FWD_MODE));
    normalize(&n);
}

static void norm_backward(const void *operation) {
    norm n = {.x = TENSOR(operation, NORM_BWD_XDESC),
              .weight = TENSOR(operation, NORM_BWD_SCALE_DESC),
              .mean = TENSOR(operation, NORM_BWD_MEAN_DESC),
              .rstd = TENSOR(operation, NORM_BWD_INV_VARIANCE_DESC),
              .dy = TENSOR(operation, NORM_BWD_DYDESC),
              .dx = TENSOR(operation, NORM_BWD_DXDESC),
              .dweight = TENSOR(operation, NORM_BWD_DSCALE_DESC),
              .dbias = TENSOR(operation, NORM_BWD_DBIAS_DESC)};
    check_mode(&n, RECORDED(cudnnBackendNormMode_t, operation, OPERATION_NORM_BWD_MODE));
    normalize_backward(&n);
}

void interpret(const void *graph, const void *variant_pack) {
    /* Each kind of operation, by an attribute that it always has. */
    static const struct {
        cudnnBackendAttributeName_t mark;
        void (*compute)(const void *operation);
    } kinds[] = {
        {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, pointwise},
        {CUDNN_ATTR_OPERATION_REDUCTION_XDESC, reduction},
        {CUDNN_ATTR_OPERATION_MATMUL_ADESC, matmul},
        {CUDNN_ATTR_OPERATION_RESHAPE_XDESC, reshape},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, conv},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, conv_data},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, conv_filter},
        {CUDNN_ATTR_OPERATION_RESAMPLE_FWD_XDESC, resample},
        {CUDNN_ATTR_OPERATION_NORM_FWD_XDESC, norm_forward},
        {CUDNN_ATTR_OPERATION_NORM_BWD_XDESC, norm_backward},
    };
    pack = variant_pack;
    int64_t count = 0;
    void *const *operations = recorded(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, &count);
    for (int i = 0; i < count; i++) {
        size_t k = 0;
        while (!recorded(operations[i], kinds[k].mark, NULL)) {
            k++;
            cr_assert_lt(k, sizeof kinds / sizeof *kinds, "the stand-in lacks an operation");
        }
        kinds[k].compute(operations[i]);
    }
    for (int id = 0; id < MAX_IDS; id++) {
        free(owned[id]);
        owned[id] = NULL;
    }
}
