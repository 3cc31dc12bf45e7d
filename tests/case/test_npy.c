#include "harness/case/npy.h"
#include "tests/case/support.h"

#include <sys/stat.h>

SCRATCH_SUITE(npy);

static const sb_tensor like = {.name = "x", .rank = 3, .shape = {2, 1, 3}};

static void write_npy(int version, const char *dict, const void *data, size_t count) {
    sb_text file = {0};
    char start[12] = {'\x93', 'N', 'U', 'M', 'P', 'Y', (char)version, 0, (char)strlen(dict)};
    sb_text_append(&file, start, version == 1 ? 10 : 12);
    sb_text_append(&file, dict, strlen(dict));
    sb_text_append(&file, data, count);
    write_bytes("a.npy", file.chars, file.length);
    sb_text_free(&file);
}

typedef struct {
    const char *descr;
    uint64_t bits[3]; /* of the first, the second and each later logical element */
    double values[3];
} sample;

static void expect_variant(const sample *s, int version, bool big_endian, bool fortran) {
    static const int fortran_order[] = {0, 3, 1, 4, 2, 5};
    int size = s->descr[1] - '0';
    unsigned char data[48];
    for (int i = 0; i < 6 * size; i++) {
        int logical = fortran ? fortran_order[i / size] : i / size;
        int byte = big_endian ? size - 1 - i % size : i % size;
        data[i] = (unsigned char)(s->bits[logical < 2 ? logical : 2] >> 8 * byte);
    }
    char *dict = sb_format("{'descr': '%c%s', 'fortran_order': %s, 'shape': (2, 1, 3), }  \n",
                           big_endian ? '>' : '<', s->descr, fortran ? "True" : "False");
    write_npy(version, dict, data, 6 * (size_t)size);
    for (sb_dtype dtype = SB_F32; dtype <= SB_BF16; dtype++) {
        sb_array array;
        sb_message why;
        cr_assert(sb_npy_read("a.npy", &like, dtype, &array, &why), "%s: %s", dict, why.text);
        for (int i = 0; i < 6; i++) {
            cr_assert_eq(sb_at(&array, i), s->values[i < 2 ? i : 2], "%s element %d", dict, i);
        }
        sb_array_free(&array);
    }
    free(dict);
}

Test(npy, every_version_order_and_dtype_gives_the_logical_values) {
    static const sample samples[] = {
        {"f2", {0x3E00, 0xC000, 0}, {1.5, -2, 0}},
        {"V2", {0x3FC0, 0xC000, 0}, {1.5, -2, 0}},
        {"f4", {0x3FC00000, 0xC0000000, 0}, {1.5, -2, 0}},
        {"f8", {0x3FF8000000000000, 0xC000000000000000, 0}, {1.5, -2, 0}},
        {"i1", {1, 0xFE, 3}, {1, -2, 3}},
        {"i2", {256, 0xFFFE, 3}, {256, -2, 3}},
        {"i4", {256, 0xFFFFFFFE, 3}, {256, -2, 3}},
        {"i8", {256, UINT64_MAX - 1, 3}, {256, -2, 3}},
        {"u1", {1, 0xFE, 3}, {1, 254, 3}},
        {"u2", {1, 0x8000, 3}, {1, 32768, 3}},
        {"u4", {1, 512, 3}, {1, 512, 3}},
        {"u8", {1, 512, 3}, {1, 512, 3}},
        {"b1", {0, 1, 0}, {0, 1, 0}}};
    for (size_t i = 0; i < SB_COUNT(samples); i++) {
        for (int variant = 0; variant < 12; variant++) {
            expect_variant(&samples[i], 1 + variant / 4, variant & 1, variant & 2);
        }
    }
}

Test(npy, writing_and_reading_keeps_every_bit) {
    uint16_t bits[24];
    for (size_t i = 0; i < SB_COUNT(bits); i++) { /* NaNs with payloads, in each float dtype */
        bits[i] = (uint16_t)(i % 3 == 0 ? 0xFFF1 + i / 3 : i * 2731);
    }
    for (sb_dtype dtype = SB_F32; (int)dtype < SB_DTYPE_COUNT; dtype++) {
        const sb_array array = {dtype, 3, {2, 1, 3}, 6, bits};
        sb_array back;
        sb_message why;
        cr_assert(sb_npy_write("a.npy", &array, &why));
        cr_assert(sb_npy_read("a.npy", &like, dtype, &back, &why), "%s", why.text);
        cr_expect(sb_array_same(&array, &back), "%s", sb_dtype_name(dtype));
        sb_array_free(&back);
    }
}

Test(npy, the_header_is_a_padded_python_dict) {
    static const char start[] =
        "\x93NUMPY\x01\x00\x76\x00{'descr': '|u1', 'fortran_order': False, 'shape': (2,), }  ";
    unsigned char values[] = {7, 9};
    sb_message why;
    cr_assert(sb_npy_write("a.npy", &(sb_array){SB_U8, 1, {2}, 2, values}, &why));
    char bytes[200];
    FILE *file = fopen("a.npy", "rb");
    cr_assert(file != NULL && fread(bytes, 1, sizeof bytes, file) == 130 && fclose(file) == 0);
    cr_expect(memcmp(bytes, start, sizeof start - 1) == 0);
    cr_expect(memcmp(bytes + 126, " \n\x07\x09", 4) == 0);
    cr_expect_not(sb_npy_write("no/a.npy", &(sb_array){SB_U8, 1, {2}, 2, values}, &why));
    cr_expect_str_eq(why.text, "cannot write no/a.npy: No such file or directory");
}

static void expect_unreadable(const char *path, sb_dtype dtype, const char *message) {
    sb_array array;
    sb_message why = {""};
    cr_expect_not(sb_npy_read(path, &like, dtype, &array, &why));
    cr_expect(array.data == NULL && strstr(why.text, path) && strstr(why.text, message),
              "wanted: %s\ngot: %s", message, why.text);
}

Test(npy, a_bad_file_gets_its_cause) {
    static const char *const rows[][3] = {
        {"'<f4'", "(3, 2)", "x has shape [2, 1, 3] but the values have shape [3, 2]"},
        {"'<f4'", "(5,)", "needs 6 values, not 5"},
        {"'<f4'", "(99999999999999999999, 9999999999)", "the values have shape"},
        {"'<f4'", "(1, 1, 1, 1, 1, 1, 1, 1, 6)", "more than the limit of 8 dims"},
        {"'<f4'", "(-6,)", "the shape in its header is damaged"},
        {"'<f8'", "(6,)", "holds 24 bytes of data, not the 48"},
        {"'<f2'", "(6,)", "holds 24 bytes of data, not the 12"},
        {"'<c8'", "(6,)", "its dtype <c8 is not supported"},
        {"'<f16'", "(6,)", "its dtype <f16 is not supported"},
        {"'|O'", "(6,)", "is not supported"},
        {"[('f4', '<f4')]", "(6,)", "is not supported"},
        {"'<f4'", "(6L,)", "100000 is too large for f16"},
    };
    const float values[6] = {0.5F, 1e5F};
    for (size_t i = 0; i < SB_COUNT(rows); i++) {
        char *dict =
            sb_format("{'shape': %s, 'descr': %s, 'fortran_order': False}", rows[i][1], rows[i][0]);
        write_npy(1, dict, values, sizeof values);
        expect_unreadable("a.npy", SB_F16, rows[i][2]);
        free(dict);
    }
    expect_unreadable("a.npy", SB_I64, "0.5 is not a whole number");
    write_npy(4, "{}", "", 0);
    expect_unreadable("a.npy", SB_F32, "versions 1 to 3 are supported");
    write_bytes("a.npy", "\x93NUMPY\x02\x00\xFF\xFF\xFF\xFF", 12);
    expect_unreadable("a.npy", SB_F32, "its header is cut short or over 65536 bytes");
    write_bytes("a.npy", "PK\x03\x04 an archive", 15);
    expect_unreadable("a.npy", SB_F32, "it is not a .npy file");
    cr_assert(mkfifo("pipe.npy", 0600) == 0);
    expect_unreadable("pipe.npy", SB_F32, "it is not a regular file");
}
