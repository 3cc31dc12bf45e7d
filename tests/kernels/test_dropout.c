/* The CUDA dropout kernels give the `cpu` backend's bits. */
#include "tests/kernels/twins.h"

#include <criterion/criterion.h>
#include <stdio.h>

TestSuite(dropout, .timeout = 300);

static void check(const char *problem, unsigned sweep) {
    sb_check_twins("dropout", problem, sweep);
    sb_check_twins("dropout_backward", problem, sweep);
}

Test(dropout, any_rank_and_layout) {
    check("scalar p=0.1", 0);
    check("0", 0);
    check("3,0,5", 0);
    check("1,1,1", 0);
    check("3,5,7,4 p=0.3 offset=5", 0);
    check("2,3,1,2,3,2,2,3 p=0.7", 0);
    check("2,2,2,2,2,2,2,2", 0);
    check("3,1500 p=0.1", SB_TWINS_REAL | SB_TWINS_PACKED | SB_TWINS_COLUMN_MAJOR);
}

Test(dropout, every_tail_at_every_phase_of_a_philox_block) {
    for (int count = 1; count <= 17; count++) {
        for (int offset = 0; offset < 4; offset++) {
            char problem[64];
            snprintf(problem, sizeof problem, "%d p=0.4 offset=%d", count, offset);
            check(problem, SB_TWINS_PACKED | SB_TWINS_REAL);
        }
    }
}

Test(dropout, extreme_parameters) {
    const unsigned both_kernels = SB_TWINS_PACKED | SB_TWINS_UNALIGNED;
    check("700 p=0", both_kernels);
    check("700 p=1", both_kernels);
    check("700 p=0.99", both_kernels);
    check("100 offset=0xFFFFFFED", both_kernels);
    check("100 offset=0x3FFFFFFEC", both_kernels);
    check("100 offset=0x4000000000000000", both_kernels);
}
