#include "harness/base/base.h"
#include "harness/device/device.h"

#include <criterion/criterion.h>
#include <math.h>

enum { CHUNKS = 6, BYTES = CHUNKS * SB_CHUNK, BEGIN = 24, END = 72, POISON = 0x7B, GUARD = 0xC3 };
static const sb_poison poison = {.output = POISON, .workspace = POISON, .guard = GUARD};

/* One tensor, whose ends lie inside chunks. */
typedef struct {
    sb_chunk live[CHUNKS], image[CHUNKS], high[CHUNKS];
    uint16_t masks[CHUNKS];
    sb_damage damage;
    sb_arena arena;
    bool gaps;
} bench;

static bool owns(const bench *b, int byte) {
    return byte >= BEGIN && byte < END && (!b->gaps || (byte - BEGIN) % 10 < 8);
}

static uint8_t *bytes_of(sb_chunk *chunks) {
    return (uint8_t *)chunks;
}

static void stage(bench *b, sb_region_use use, sb_dtype dtype, bool gaps) {
    *b = (bench){.gaps = gaps};
    b->arena = (sb_arena){b->live, b->image, b->high, b->masks, &b->damage, CHUNKS, 1};
    b->arena.regions[0] = (sb_region){0, CHUNKS, BEGIN, END, gaps ? 0 : -1, use, dtype};
    for (int byte = BEGIN; byte < END; byte++) {
        b->masks[byte / SB_CHUNK - BEGIN / SB_CHUNK] |= owns(b, byte) << byte % SB_CHUNK;
        bytes_of(b->image)[byte] = (uint8_t)byte;
    }
    sb_host_device()->stage(&b->arena, &(sb_slots){1, {{b->live, poison}}});
}

static sb_tally inspect(bench *b, sb_poison used, bool first) {
    sb_tally tally = {0};
    sb_host_device()->inspect(&b->arena, &(sb_slots){1, {{b->live, used}}}, first, &tally);
    return tally;
}

Test(arena, masks_and_bits_convert_both_ways) {
    for (uint32_t bits = 0; bits < 256; bits++) {
        uint64_t mask = 0;
        for (int i = 0; i < 8; i++) {
            mask |= (bits >> i & 1) ? 0xFFULL << 8 * i : 0;
        }
        cr_assert_eq(sb_byte_mask(0x5500 | bits), mask);
        cr_assert_eq(sb_nonzero_bytes(mask & sb_repeat_byte(0x01)), bits);
        cr_assert_eq(sb_nonzero_bytes(mask & sb_repeat_byte(0x80)), bits);
    }
}

Test(arena, a_tensor_owns_exactly_its_bytes_wherever_it_lies) {
    for (int begin = 0; begin <= 40; begin++) {
        for (int end = begin; end <= 56; end++) {
            sb_region region = {.begin = begin, .end = end, .masks = -1};
            bool right = true;
            for (int byte = 0; byte < BYTES; byte++) {
                bool owned = sb_owned_bytes(NULL, &region, byte / SB_CHUNK) >> byte % SB_CHUNK & 1;
                right &= owned == (byte >= begin && byte < end);
            }
            cr_assert(right, "bytes %d to %d", begin, end);
        }
    }
}

static void check_one_changed_byte(sb_region_use use, bool gaps, int byte) {
    bench b;
    stage(&b, use, SB_F16, gaps);
    int content = use == SB_REGION_INPUT ? byte : POISON;
    cr_assert_eq(bytes_of(b.live)[byte], owns(&b, byte) ? content : GUARD);
    sb_tally clean = inspect(&b, poison, true);
    cr_assert_eq(clean.damaged[0] | clean.damaged[1], 0);

    bytes_of(b.live)[byte] ^= 1 << byte % 8;
    sb_tally tally = inspect(&b, poison, false);
    bool damaged[2] = {!owns(&b, byte), owns(&b, byte) && use == SB_REGION_INPUT};
    for (int kind = 0; kind < 2; kind++) {
        cr_assert_eq(tally.damaged[kind], damaged[kind]);
        cr_assert_eq(b.damage.bytes[kind], damaged[kind]);
        cr_assert_eq(b.damage.before[kind], damaged[kind] ? UINT64_MAX - byte : 0);
    }
    bool varied = owns(&b, byte) && use == SB_REGION_OUTPUT;
    cr_assert_eq(b.damage.varied != 0, varied);
    cr_assert_eq(tally.hash != clean.hash, varied);
}

Test(arena, any_changed_byte_is_seen_for_what_it_is) {
    for (int use = SB_REGION_OUTPUT; use <= SB_REGION_WORKSPACE; use++) {
        for (int byte = 0; byte < BYTES; byte++) {
            check_one_changed_byte((sb_region_use)use, false, byte);
            check_one_changed_byte((sb_region_use)use, true, byte);
        }
    }
}

Test(arena, a_new_guard_byte_is_no_variation) {
    bench b;
    stage(&b, SB_REGION_OUTPUT, SB_F16, true);
    sb_tally first = inspect(&b, poison, true);
    sb_poison other = {.output = POISON, .guard = 0xFF};
    sb_host_device()->stage(&b.arena, &(sb_slots){1, {{b.live, other}}});
    cr_assert_eq(inspect(&b, other, false).hash, first.hash);
    cr_assert_eq(b.damage.varied, 0);
}

/* Shows neighbouring elements the ascending values in every rotation, each in another phase. */
static void check_extremes(sb_dtype dtype, const void *ascending, int count) {
    size_t size = (size_t)sb_dtype_size(dtype);
    const char *values = ascending;
    for (int start = 0; start < count; start++) {
        bench b;
        stage(&b, SB_REGION_OUTPUT, dtype, false);
        for (int run = 0; run < count; run++) {
            for (size_t at = BEGIN; at < END; at += size) {
                memcpy(bytes_of(b.live) + at, values + (start + run + at / size) % count * size,
                       size);
            }
            inspect(&b, poison, run == 0);
        }
        for (size_t at = BEGIN; at < END; at += size) {
            cr_assert_arr_eq(bytes_of(b.image) + at, values, size, "dtype %d", dtype);
            cr_assert_arr_eq(bytes_of(b.high) + at, values + (count - 1) * size, size);
        }
    }
}

static void check_every_stretch(sb_dtype dtype, const void *ascending, int count) {
    for (int first = 0; first < count; first++) {
        for (int length = 1; first + length <= count; length++) {
            check_extremes(dtype, (const char *)ascending + first * sb_dtype_size(dtype), length);
        }
    }
}

Test(arena, the_extremes_bracket_every_run) {
    const float f32[] = {-NAN, -INFINITY, -2, -1e-45F, -0.0F, 0, 1e-45F, 2, INFINITY, NAN};
    const double f64[] = {-NAN, -INFINITY, -2, -5e-324, -0.0, 0, 5e-324, 2, INFINITY, NAN};
    const uint16_t f16[] = {0xFE00, 0xFC00, 0xC000, 0x8001, 0x8000, 0, 1, 0x4000, 0x7C00, 0x7E00};
    const uint16_t bf16[] = {0xFFC0, 0xFF80, 0xC000, 0x8001, 0x8000, 0, 1, 0x4000, 0x7F80, 0x7FC0};
    const int64_t i64[] = {INT64_MIN, -2, -1, 0, 1, INT64_MAX};
    const uint8_t u8[] = {0, 1, 127, 128, 255};
    check_every_stretch(SB_F32, f32, SB_COUNT(f32));
    check_every_stretch(SB_F64, f64, SB_COUNT(f64));
    check_every_stretch(SB_F16, f16, SB_COUNT(f16));
    check_every_stretch(SB_BF16, bf16, SB_COUNT(bf16));
    check_every_stretch(SB_I64, i64, SB_COUNT(i64));
    check_every_stretch(SB_U8, u8, SB_COUNT(u8));
    const uint8_t fp8[] = {0xFF, 0xFC, 0xC0, 0x81, 0x80, 0, 1, 0x40, 0x7C, 0x7F};
    const int8_t i8[] = {INT8_MIN, -2, -1, 0, 1, INT8_MAX};
    const int32_t i32[] = {INT32_MIN, -2, -1, 0, 1, INT32_MAX};
    check_every_stretch(SB_E4M3, fp8, SB_COUNT(fp8));
    check_every_stretch(SB_E5M2, fp8, SB_COUNT(fp8));
    check_every_stretch(SB_I8, i8, SB_COUNT(i8));
    check_every_stretch(SB_I32, i32, SB_COUNT(i32));
}
