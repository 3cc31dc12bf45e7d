/* The CUDA pooling kernels give the `cpu` backend's bits. */
#include "reference/op.h"
#include "tests/kernels/twins.h"

#include <criterion/criterion.h>
#include <samebits/philox.h>

TestSuite(pool, .timeout = 300);

/* One layout for each order of numbering the threads, and one that needs 64-bit indices. */
enum { PATHS = SB_TWINS_PACKED | SB_TWINS_CHANNELS_LAST | SB_TWINS_COLUMN_MAJOR | SB_TWINS_FAR };

static void check_forward(const char *problem, unsigned sweep) {
    sb_check_twins("max_pool", problem, sweep);
    sb_check_twins("avg_pool", problem, sweep);
}

static void check(const char *problem, unsigned sweep) {
    check_forward(problem, sweep);
    sb_check_twins("max_pool_backward", problem, sweep);
    sb_check_twins("avg_pool_backward", problem, sweep);
    if (strstr(problem, "pads")) {
        char without_pads[256];
        snprintf(without_pads, sizeof without_pads, "%s count_include_pad=0", problem);
        sb_check_twins("avg_pool", without_pads, sweep);
        sb_check_twins("avg_pool_backward", without_pads, sweep);
    }
}

Test(pool, each_kernel_in_every_dtype_and_layout) {
    check("2,3,11,6 kernel=3 stride=2 pads=1", 0);
    check("2,2,3,5,4 kernel=2,3,2 stride=1,2,1 pads=1,0,1,0,2,1 dilation=1,1,2", 0);
    check("2,2,9,10 kernel=9", 0);
}

Test(pool, empty_tensors) {
    check("0,3,5,5 kernel=3 stride=2", SB_TWINS_F32);
    check("2,0,5 kernel=2", SB_TWINS_F32);
    check("0,0,9,9 kernel=9", SB_TWINS_F32);
}

Test(pool, strips_end_at_every_row_and_pad) {
    const int windows[][2] = {{3, 2}, {2, 2}, {3, 1}};
    for (int i = 0; i < 3; i++) {
        const int kernel = windows[i][0];
        for (int height = 1; height <= 18; height++) {
            for (int pad = 0; pad < kernel; pad++) {
                char problem[128];
                snprintf(problem, sizeof problem,
                         "1,2,%d,%d kernel=%d stride=%d pads=%d,%d,%d,%d ceil_mode=%d",
                         height + (pad ? 0 : 2), 2 + height % 5, kernel, windows[i][1], pad,
                         1 + pad % (kernel - 1), pad ? kernel - 1 - height % 2 : 0,
                         height / 2 % kernel, height / 3 % 2);
                check(problem, SB_TWINS_F32 | SB_TWINS_PACKED);
            }
        }
    }
    check("3,5,21,23 kernel=3 stride=2", SB_TWINS_BF16 | PATHS);
    check("2,3,9,8 kernel=2", PATHS);
    check("2,3,9,4 kernel=3 stride=1", PATHS);
    check("2,2,1,7,7 kernel=1,3,3 stride=2 pads=0,1,1,1,1,1", SB_TWINS_F32);
}

Test(pool, teams_of_every_size) {
    const unsigned sweep = SB_TWINS_F32 | SB_TWINS_PACKED | SB_TWINS_CHANNELS_LAST;
    const int lengths[] = {64, 65, 128, 129, 257, 513, 1025, 2048, 2049, 6145, 14000};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        char problem[64];
        snprintf(problem, sizeof problem, "1,3,%d kernel=%d", lengths[i], lengths[i]);
        check_forward(problem, sweep);
    }
    check("1,2,50,47 kernel=50,47", SB_TWINS_PACKED | SB_TWINS_FAR);
    check("1,2,9,12,13 kernel=5,6,7 stride=3,4,5 pads=2,3,1 dilation=2,1,2 ceil_mode=1",
          SB_TWINS_F32 | PATHS);
    check("2,2,2,3 kernel=9 stride=1 pads=4", sweep);
}

Test(pool, teams_shrink_when_there_are_many_windows) {
    const unsigned sweep = SB_TWINS_F32 | SB_TWINS_CHANNELS_LAST;
    sb_twins_use_small_gpu();
    check_forward("1,16,16,16 kernel=9 stride=1 pads=4", sweep);
    check_forward("1,8,16,16 kernel=9 stride=1 pads=4", sweep);
    check_forward("1,4,16,16 kernel=9 stride=1 pads=4", sweep);
}

Test(pool, extreme_parameters) {
    const unsigned sweep = SB_TWINS_F32 | SB_TWINS_PACKED;
    check("2,2,9 kernel=2 stride=2147483647 ceil_mode=1", sweep);
    check("2,2,9 kernel=2147483647 stride=2147483647 ceil_mode=1", sweep);
    check("2,2,9 kernel=3 stride=2 dilation=1048576 pads=1048576", sweep);
    check("1,2,3,3,3 kernel=2097153 stride=1 pads=1048576", sweep);
}

/* Draws one list of a problem: `count` numbers from `low` to `high`. */
static void draw(FILE *text, const char *lead, sb_param *param, int count, int low, int high) {
    static uint64_t position;
    param->count = count;
    for (int i = 0; i < count; i++) {
        param->ints[i] = low + sb_philox_word(1, position++) % (high - low + 1);
        fprintf(text, "%s%d", i ? "," : lead, (int)param->ints[i]);
    }
}

Test(pool, random_geometries) {
    for (int checked = 0; checked < 240;) {
        const int spatial = 1 + checked % 3;
        sb_spec spec = {.op = sb_op_named("max_pool"), .rank = 2 + spatial, .shape = {2, 2}};
        char problem[200];
        FILE *text = fmemopen(problem, sizeof problem, "w");
        sb_param sizes;
        draw(text, "2,2,", &sizes, spatial, 1, 24 / spatial - 2);
        memcpy(&spec.shape[2], sizes.ints, spatial * sizeof *sizes.ints);
        draw(text, " kernel=", &spec.params[0], spatial, 1, checked % 4 ? 4 : 10);
        draw(text, " stride=", &spec.params[1], spatial, 1, 4);
        draw(text, " pads=", &spec.params[2], 2 * spatial, 0, checked % 4 ? 2 : 5);
        draw(text, " dilation=", &spec.params[3], spatial, 1, 1 + checked % 5 % 4);
        draw(text, " ceil_mode=", &spec.params[4], 1, 0, 1);
        fclose(text);
        spec.given = 0x1F;
        sb_message why;
        if (sb_resolve(&spec, &why)) {
            check(problem, SB_TWINS_F32 | SB_TWINS_MIXED);
            checked++;
        }
    }
}
