/* The CUDA row kernels, emulated, against the `cpu` kernels. The shapes follow the choices in
 * kernels/cuda/row_job.cu, for threads that hold 4, 8, 16 or 32 terms. */
#include "tests/kernels/twins.h"

#include <criterion/criterion.h>
#include <stdio.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof(array)[0]))

enum {
    REAL_PACKED = SB_TWINS_REAL | SB_TWINS_PACKED,
    REAL_F32 = REAL_PACKED | SB_TWINS_F32,
    NARROW = SB_TWINS_F32 | SB_TWINS_BF16
};

typedef struct {
    const char *name;
    const char *params;
    int dims; /* which it takes */
} op_form;

enum { ONE_DIM, TRAILING_DIMS, ANY_DIMS };

static const op_form forms[] = {
    {"softmax", "", ANY_DIMS},
    {"log_softmax", "", ANY_DIMS},
    {"softmax_backward", "", ANY_DIMS},
    {"log_softmax_backward", "", ANY_DIMS},
    {"cross_entropy", " reduction=none", ONE_DIM},
    {"cross_entropy", " reduction=mean", ONE_DIM},
    {"cross_entropy_backward", " reduction=none", ONE_DIM},
    {"cross_entropy_backward", " reduction=mean", ONE_DIM},
    {"reduce", " kind=sum", ANY_DIMS},
    {"reduce", " kind=min", ANY_DIMS},
    {"layer_norm", "", TRAILING_DIMS},
    {"layer_norm_backward", "", TRAILING_DIMS},
    {"bias_dropout_add_layer_norm", " p=0.3 offset=5", TRAILING_DIMS},
    {"bias_dropout_add_layer_norm_backward", " p=0.3", TRAILING_DIMS},
};

/* Checks every op that takes such dims: `dims` is a set of bits, 1 << ONE_DIM and so on. */
static void check_ops(unsigned dims, const char *problem, unsigned sweep) {
    for (int i = 0; i < COUNT(forms); i++) {
        if (dims >> forms[i].dims & 1) {
            char full[128];
            snprintf(full, sizeof full, "%s%s", problem, forms[i].params);
            sb_check_twins(forms[i].name, full, sweep);
        }
    }
}

static void check_last_dim(int rows, int terms, unsigned sweep) {
    char problem[64];
    snprintf(problem, sizeof problem, "%d,%d dims=1", rows, terms);
    check_ops(~0U, problem, sweep);
}

/* The layouts that the ops can choose from are the same, so one op with two stages stands in. */
static void check_softmax(int outer, int terms, int inner, unsigned sweep) {
    char problem[64];
    snprintf(problem, sizeof problem, "%d,%d,%d dims=1", outer, terms, inner);
    sb_check_twins("softmax", problem, sweep);
}

Test(rows, every_layout_and_value) {
    check_last_dim(5, 3, 0);
    check_last_dim(9, 40, 0);
    check_ops(~0U, "2,3,4,8 dims=3", NARROW);
}

Test(rows, padding_keeps_a_sum_of_negative_zeros) {
    sb_check_twins("reduce", "1000,24 dims=1 kind=sum", SB_TWINS_SPECIAL | SB_TWINS_PACKED);
}

Test(rows, only_the_outer_stride_is_unaligned) {
    sb_check_twins("reduce", "2,3,8 dims=2", SB_TWINS_GAPS);
}

Test(rows, every_short_length) {
    for (int terms = 1; terms <= 272; terms++) {
        check_softmax(5, terms, 1, REAL_PACKED | NARROW | SB_TWINS_F64);
    }
}

Test(rows, edges_of_warps_and_blocks) {
    for (int terms = 512; terms <= 16384; terms *= 2) {
        const int steps[] = {-8, -1, 0, 1, 8, terms / 2};
        for (int i = 0; i < COUNT(steps); i++) {
            check_softmax(2, terms + steps[i], 1, REAL_PACKED | NARROW);
        }
    }
}

Test(rows, a_block_for_each_row) {
    check_last_dim(3, 1208, SB_TWINS_PACKED | SB_TWINS_UNALIGNED);
}

Test(rows, many_rows) {
    check_last_dim(531, 16, REAL_PACKED | SB_TWINS_COLUMN_MAJOR | NARROW);
    check_last_dim(17000, 2, REAL_F32);
    sb_check_twins("layer_norm_backward", "4200,19", REAL_F32);
    sb_check_twins("bias_dropout_add_layer_norm_backward", "2100,19", REAL_F32);
}

Test(rows, clusters) {
    check_last_dim(2, 16392, REAL_F32);
    check_last_dim(1, 20001, REAL_PACKED | SB_TWINS_F64);
    const int lengths[] = {65536, 65544, 131072};
    for (int i = 0; i < COUNT(lengths); i++) {
        check_softmax(1, lengths[i], 1, REAL_PACKED | SB_TWINS_BF16);
    }
}

Test(rows, too_long_for_a_cluster) {
    check_softmax(2, 131080, 1, REAL_F32);
    check_ops(1U << ANY_DIMS | 1U << TRAILING_DIMS, "130,129 dims=0,1",
              SB_TWINS_REAL | SB_TWINS_COLUMN_MAJOR | SB_TWINS_F16);
}

Test(rows, split_on_a_gpu_without_clusters) {
    sb_twins_use_small_gpu();
    check_last_dim(2, 16392, REAL_F32);
    check_last_dim(2, 8201, REAL_PACKED | SB_TWINS_F64);
    check_ops(1U << ANY_DIMS | 1U << ONE_DIM, "1100,19 dims=0", REAL_F32);
}

Test(rows, column_tiles) {
    const int shapes[][3] = {{3, 7, 50},   {3, 32, 70},  {2, 33, 3},    {2, 300, 2}, {2, 97, 33},
                             {1, 512, 33}, {1, 513, 17}, {1, 1024, 32}, {1, 1025, 9}};
    for (int i = 0; i < COUNT(shapes); i++) {
        check_softmax(shapes[i][0], shapes[i][1], shapes[i][2], REAL_PACKED);
    }
    check_softmax(1, 8200, 17, REAL_F32);
    check_ops(1U << ANY_DIMS | 1U << ONE_DIM, "2,70,21 dims=1", SB_TWINS_PACKED | SB_TWINS_GAPS);
}

Test(rows, several_dims) {
    check_ops(1U << ANY_DIMS, "3,4,5,6 dims=0,2", NARROW);
    check_ops(1U << ANY_DIMS, "2,1,3,2,1,2,3,2 dims=1,2,5,6", SB_TWINS_F64);
    check_ops(1U << ANY_DIMS | 1U << TRAILING_DIMS, "2,3,4,6 dims=2,3", NARROW);
    check_ops(1U << ANY_DIMS, "50,3,50 dims=0,2", REAL_F32);
}

Test(rows, empty_and_single) {
    const unsigned sweep = SB_TWINS_PACKED | SB_TWINS_GAPS;
    check_ops(~0U, "0,16 dims=1", sweep);
    check_ops(~0U, "3,0,16 dims=2", sweep);
    check_ops(~0U, "1 dims=0", sweep);
    check_ops(1U << TRAILING_DIMS, "3,0 dims=1", sweep);
    sb_check_twins("softmax", "3,0 dims=1", sweep);
    sb_check_twins("reduce", "3,0,40 dims=1,2 kind=sum", sweep);
    sb_check_twins("reduce", "3,0,40 dims=1 kind=mean", sweep);
}

Test(rows, other_parameters) {
    const unsigned sweep = SB_TWINS_PACKED | SB_TWINS_MIXED;
    sb_check_twins("reduce", "9,40 dims=1 kind=max", sweep);
    sb_check_twins("reduce", "9,40 dims=1 kind=mean", sweep);
    sb_check_twins("cross_entropy", "9,40 reduction=sum", sweep);
    sb_check_twins("cross_entropy", "4,1 ignore_index=0", sweep);
    sb_check_twins("cross_entropy_backward", "9,40 reduction=sum", sweep);
    sb_check_twins("cross_entropy_backward", "4,1 ignore_index=0", sweep);
    sb_check_twins("layer_norm", "9,40 eps=0", sweep);
    const char *const fused[] = {"9,40 p=0", "9,40 p=1", "9,41 p=0.5 offset=17179869100"};
    for (int i = 0; i < COUNT(fused); i++) {
        sb_check_twins("bias_dropout_add_layer_norm", fused[i], sweep);
        sb_check_twins("bias_dropout_add_layer_norm_backward", fused[i], sweep);
    }
}
