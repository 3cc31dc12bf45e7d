/* The CUDA attention kernels give the `cpu` backend's bits. */
#include "tests/kernels/twins.h"

#include <criterion/criterion.h>

TestSuite(attention, .timeout = 300);

enum { WIDE = SB_TWINS_F32 | SB_TWINS_F64 };

static void check(const char *problem, unsigned sweep) {
    sb_check_twins("attention", problem, sweep);
    sb_check_twins("attention_backward", problem, sweep);
}

Test(attention, any_dtype_and_layout) {
    check("2,2,3,5 kv_len=4 kv_heads=1 has_bias=1", SB_TWINS_MIXED);
    check("2,4,3,2 kv_len=5 kv_heads=2 has_bias=1 causal=1",
          SB_TWINS_F16 | SB_TWINS_REAL | SB_TWINS_UNALIGNED | SB_TWINS_COLUMN_MAJOR |
              SB_TWINS_GAPS | SB_TWINS_REPEATED | SB_TWINS_FAR);
}

Test(attention, empty_tensors) {
    const unsigned sweep = SB_TWINS_F32 | SB_TWINS_PACKED | SB_TWINS_REAL;
    check("0,2,3,4", sweep);
    check("1,0,3,4", sweep);
    check("1,0,3,4 kv_heads=2", sweep);
    check("1,2,0,4 kv_len=3", sweep);
    check("1,2,3,4 kv_len=0 has_bias=1", sweep);
    check("1,2,3,0 has_bias=1", sweep);
}

Test(attention, tile_edges) {
    check("1,1,65,3 kv_len=130 has_bias=1", WIDE | SB_TWINS_PACKED);
    check("1,2,130,4 kv_len=70 kv_heads=1 causal=1 scale=-0.3", WIDE | SB_TWINS_PACKED);
    check("1,1,64,1 kv_len=129 causal=1", SB_TWINS_BF16 | SB_TWINS_PACKED);
    check("1,1,2,1 kv_len=200 scale=30", WIDE | SB_TWINS_PACKED);
}

Test(attention, wide_heads_on_a_small_gpu) {
    sb_twins_use_small_gpu();
    check("1,1,5,65 kv_len=35 scale=0.01", WIDE | SB_TWINS_PACKED | SB_TWINS_REAL);
    check("1,1,6,130 causal=1 scale=0.01", WIDE | SB_TWINS_PACKED);
}
