/* The adaptive pools, emulated, against the `cpu` kernels. */
#include "tests/kernels/twins.h"

#include <criterion/criterion.h>

enum { F32 = SB_TWINS_F32 | SB_TWINS_PACKED };

static void check_gradients(const char *problem, unsigned sweep) {
    sb_check_twins("adaptive_max_pool_backward", problem, sweep);
    sb_check_twins("adaptive_avg_pool_backward", problem, sweep);
}

static void check(const char *problem, unsigned sweep) {
    sb_check_twins("adaptive_max_pool", problem, sweep);
    sb_check_twins("adaptive_avg_pool", problem, sweep);
    check_gradients(problem, sweep);
}

Test(adaptive_pool, every_layout_and_value) {
    check("2,3,7,5 output_size=3,4", 0);
    check("2,2,3,7,4 output_size=5,2,3", F32 | SB_TWINS_MIXED);
    check("1,2,3 output_size=11", F32);
    check("0,2,3 output_size=2", F32);
}

Test(adaptive_pool, planes_that_a_thread_shares) {
    const unsigned sweep = F32 | SB_TWINS_REAL | SB_TWINS_CHANNELS_LAST | SB_TWINS_COLUMN_MAJOR;
    check("2,8,5,4 output_size=3", sweep);
    check("3,9,5,4 output_size=3", sweep);
    check("10,3,5,4 output_size=3", sweep);
    check("5,0,4 output_size=3", F32);
}

Test(adaptive_pool, tiles_of_small_planes) {
    check_gradients("3,3,28,28 output_size=13", SB_TWINS_PACKED | SB_TWINS_UNALIGNED);
    check_gradients("2,3,9,8 output_size=4,3", SB_TWINS_F32 | SB_TWINS_ONE_ODD);
    check_gradients("3,7,100 output_size=33", F32);
    check_gradients("3,7,5,7,6 output_size=2,3,4", F32);
    check_gradients("3,7,8,6 output_size=4,3", F32);
    check_gradients("5,61,7,7 output_size=1", F32);
    check_gradients("1,1025,1 output_size=1", F32);
}

Test(adaptive_pool, tiles_that_end_early) {
    /* A full tile has 4 layers of 12 planes. */
    check_gradients("1,1,7,6 output_size=5,4", F32);
    check_gradients("1,47,7,6 output_size=5,4", F32);
    check_gradients("1,48,7,6 output_size=5,4", F32);
    check_gradients("1,49,7,6 output_size=5,4", F32);
    check_gradients("1,61,7,6 output_size=5,4", F32);
}

Test(adaptive_pool, tiles_in_which_an_element_wins_many_windows) {
    check_gradients("2,5,5,7 output_size=9,13", SB_TWINS_PACKED);
    check_gradients("2,5,3,4,5 output_size=5,7,9", F32);
    check_gradients("2,5,5,4 output_size=10,8", F32);
    check_gradients("2,5,5,4 output_size=11,8", F32);
    check_gradients("2,5,3,20 output_size=5,3", F32);
}

Test(adaptive_pool, the_largest_tiles) {
    const unsigned f64 = SB_TWINS_F64 | SB_TWINS_PACKED;
    sb_twins_use_small_gpu();
    check_gradients("1,5,3072 output_size=512", F32);
    check_gradients("1,5,3073 output_size=512", F32);
    check_gradients("1,5,1598 output_size=300", f64);
    check_gradients("1,5,1599 output_size=300", f64);
    check_gradients("1,2,4096 output_size=4096", F32 | SB_TWINS_REAL);
    check_gradients("1,2,4096 output_size=4097", F32 | SB_TWINS_REAL);
}

Test(adaptive_pool, windows_that_teams_share) {
    check("1,2,128 output_size=2", F32);
    check("1,2,129 output_size=2", F32);
    check("2,2,17,19 output_size=2", SB_TWINS_PACKED | SB_TWINS_CHANNELS_LAST | SB_TWINS_FAR);
    check("1,1,71,131 output_size=1,2", F32);
}

Test(adaptive_pool, one_large_window) {
    check("2,3,9,8 output_size=1", 0);
    check("1,2,64 output_size=1", F32);
    check("5,13,65 output_size=1", SB_TWINS_PACKED | SB_TWINS_SPECIAL);
    check("2,3,28,28 output_size=1", SB_TWINS_PACKED | SB_TWINS_CHANNELS_LAST);
    check("1,2,3,70,81 output_size=1", F32 | SB_TWINS_GAPS);
    check("0,2,72 output_size=1", F32);
    sb_twins_use_small_gpu();
    check("1,2,16392 output_size=1", F32);
}

Test(adaptive_pool, coordinates_times_windows_pass_32_bits) {
    check("1,1,65537 output_size=32769", F32 | SB_TWINS_REAL);
}
