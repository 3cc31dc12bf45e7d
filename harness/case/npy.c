#include "harness/case/npy.h"

#include "harness/case/format.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "arrays are copied as little-endian");

enum { LONGEST_HEADER = 1 << 16 };
static const char magic[] = "\x93NUMPY";

typedef struct {
    char kind; /* NumPy's letter: f, i, u, b, or V for the raw bytes of a dtype that it lacks */
    int size;
    sb_dtype raw; /* what the bytes are, for the kind V */
    bool big_endian;
    bool fortran_order;
    int rank;
    int64_t shape[SB_MAX_RANK];
} npy_header;

/* The header is a Python dict. This gives the text of one key's value, or "". */
static const char *value_of(const char *dict, const char *key) {
    const char *at = strstr(dict, key);
    if (at == NULL) {
        return "";
    }
    at += strlen(key);
    return at + strspn(at, "'\": ");
}

static bool parse_dtype(const char *text, npy_header *header, sb_message *why) {
    const char *letter = text + (*text != '\0' && strchr("<>|=", *text) != NULL);
    header->big_endian = *text == '>';
    header->kind = *letter;
    const char *sizes = *letter == 'f'                     ? "1248"
                        : *letter == 'i' || *letter == 'u' ? "1248"
                        : *letter == 'b'                   ? "1"
                        : *letter == 'V'                   ? "12"
                                                           : "";
    if (*sizes == '\0' || letter[1] == '\0' || strchr(sizes, letter[1]) == NULL ||
        (letter[2] != '\'' && letter[2] != '"')) {
        int length = (int)strspn(text, "<>|=abcdefimuMOSUV0123456789");
        return SB_REFUSE(why, "its dtype%s%.*s is not supported; save floats, integers or booleans",
                         length > 0 ? " " : "", length < 8 ? length : 8, text);
    }
    header->size = letter[1] - '0';
    return true;
}

static bool parse_shape(const char *text, npy_header *header, sb_message *why) {
    if (*text++ != '(') {
        return SB_REFUSE(why, "its header has no shape");
    }
    for (text += strspn(text, " "); *text != ')'; text += strspn(text, "L, ")) {
        if (header->rank == SB_MAX_RANK) {
            return SB_REFUSE(why, "it has more than the limit of %d dims", SB_MAX_RANK);
        }
        char *end;
        header->shape[header->rank++] = strtoll(text, &end, 10);
        if (!isdigit((unsigned char)*text)) {
            return SB_REFUSE(why, "the shape in its header is damaged");
        }
        text = end;
    }
    return true;
}

static bool read_header(FILE *file, npy_header *header, sb_message *why) {
    unsigned char start[8];
    if (fread(start, 1, sizeof start, file) != sizeof start || memcmp(start, magic, 6) != 0) {
        return SB_REFUSE(why, "it is not a .npy file; write one array with numpy.save");
    }
    if (start[6] < 1 || start[6] > 3) {
        return SB_REFUSE(why, "its .npy version is %d; versions 1 to 3 are supported", start[6]);
    }
    uint32_t length = 0;
    char dict[LONGEST_HEADER + 1];
    if (fread(&length, start[6] == 1 ? 2 : 4, 1, file) != 1 || length > LONGEST_HEADER ||
        fread(dict, 1, length, file) != length) {
        return SB_REFUSE(why, "its header is cut short or over %d bytes", LONGEST_HEADER);
    }
    dict[length] = '\0';
    const char *order = value_of(dict, "fortran_order");
    header->fortran_order = strncmp(order, "True", 4) == 0;
    if (!header->fortran_order && strncmp(order, "False", 5) != 0) {
        return SB_REFUSE(why, "its header has no fortran_order");
    }
    return parse_dtype(value_of(dict, "descr"), header, why) &&
           parse_shape(value_of(dict, "shape"), header, why);
}

/* ml_dtypes saves e5m2 as f1. Its other 8-bit floats are all V1, so only the tensor can say which
 * one is meant. */
static bool identify_raw(npy_header *header, const sb_tensor *like, sb_message *why) {
    const bool is_e5m2 = header->kind == 'f' && header->size == 1;
    header->kind = (char)(is_e5m2 ? 'V' : header->kind);
    header->raw = is_e5m2 ? SB_E5M2 : header->size == 2 ? SB_BF16 : like->dtype;
    return header->kind != 'V' || header->size == 2 || sb_dtype_is_fp8(header->raw) ||
           SB_REFUSE(why, "its dtype V1 does not say which 8-bit float it holds; give the tensor "
                          "that dtype, or save float32");
}

static bool same_dtype(const npy_header *header, sb_dtype dtype) {
    return header->kind == 'V'
               ? header->raw == dtype
               : header->kind == sb_dtypes[dtype].npy[1] && header->size == sb_dtype_size(dtype);
}

/* An element as an f32, with a NaN's sign and payload, which a conversion might change. */
static uint32_t widened(const sb_array *array, int64_t index) {
    const uint32_t bits = (uint32_t)sb_array_bits(array, index);
    if (array->dtype == SB_BF16) {
        return bits << 16;
    }
    const double value = sb_at(array, index);
    const uint32_t payload = array->dtype == SB_E5M2 ? bits & 3 : 2;
    return isnan(value) ? bits >> 7 << 31 | 0x7F800000U | payload << 21 : sb_f32_bits((float)value);
}

/* The inverse of that, for a NaN of an 8-bit float. */
static uint8_t narrowed_nan(uint32_t bits, sb_dtype dtype) {
    const uint32_t payload = bits >> 21 & 3;
    return (uint8_t)(bits >> 31 << 7 | 0x7C | (dtype == SB_E5M2 && payload != 0 ? payload : 3));
}

static double raw_value(sb_dtype dtype, uint64_t bits) {
    return dtype == SB_BF16   ? sb_bf16_value((uint16_t)bits)
           : dtype == SB_E4M3 ? sb_e4m3_value((uint8_t)bits)
                              : sb_e5m2_value((uint8_t)bits);
}

/* Where no rounding is needed the bits are kept, NaN payloads too. */
static bool convert(const npy_header *header, uint64_t bits, sb_array *array, int64_t index,
                    sb_message *why) {
    bool widened_bf16 =
        array->dtype == SB_BF16 && same_dtype(header, SB_F32) && (bits & 0xFFFF) == 0;
    if (widened_bf16 || same_dtype(header, array->dtype)) {
        int size = sb_dtype_size(array->dtype);
        bits >>= widened_bf16 ? 16 : 0;
        memcpy((char *)array->data + index * size, &bits, (size_t)size);
        return true;
    }
    if (sb_dtype_is_fp8(array->dtype) && same_dtype(header, SB_F32) &&
        isnan(sb_f32_from_bits((uint32_t)bits))) {
        ((uint8_t *)array->data)[index] = narrowed_nan((uint32_t)bits, array->dtype);
        return true;
    }
    int unused = 64 - 8 * header->size;
    double value = header->kind == 'i'   ? (double)((int64_t)(bits << unused) >> unused)
                   : header->kind == 'V' ? raw_value(header->raw, bits)
                   : header->kind != 'f' ? (double)bits
                   : header->size == 2   ? sb_f16_value((uint16_t)bits)
                   : header->size == 4   ? sb_f32_from_bits((uint32_t)bits)
                                         : sb_f64_from_bits(bits);
    if (!sb_check_number(array->dtype, value, why)) {
        return false;
    }
    sb_put(array, index, value);
    return true;
}

static bool read_elements(FILE *file, const npy_header *header, sb_array *array, sb_message *why) {
    if (array->count == 0) {
        return true;
    }
    if (same_dtype(header, array->dtype) && !header->big_endian && !header->fortran_order) {
        return fread(array->data, sb_array_bytes(array), 1, file) == 1 ||
               SB_REFUSE(why, "it cannot be read to its end");
    }
    /* Fortran order walks the dims in reverse; this view gives each element's logical index. */
    sb_tensor walk = {.rank = header->rank};
    int64_t stride = 1;
    for (int d = 0; d < header->rank; d++) {
        walk.shape[d] = header->shape[header->rank - 1 - d];
        walk.strides[d] = stride;
        stride *= walk.shape[d];
    }
    for (int64_t i = 0; i < array->count; i++) {
        uint64_t bits = 0;
        if (fread_unlocked(&bits, (size_t)header->size, 1, file) != 1) {
            return SB_REFUSE(why, "it cannot be read to its end");
        }
        bits = header->big_endian ? __builtin_bswap64(bits) >> (64 - 8 * header->size) : bits;
        if (!convert(header, bits, array, header->fortran_order ? sb_element_offset(&walk, i) : i,
                     why)) {
            return false;
        }
    }
    return true;
}

static bool read_array(FILE *file, const sb_tensor *like, sb_dtype dtype, sb_array *array,
                       sb_message *why) {
    struct stat status;
    if (fstat(fileno(file), &status) != 0 || !S_ISREG(status.st_mode)) {
        return SB_REFUSE(why, "it is not a regular file");
    }
    npy_header header = {0};
    if (!read_header(file, &header, why) || !identify_raw(&header, like, why) ||
        !sb_check_shape(like, header.shape, header.rank, why)) {
        return false;
    }
    int64_t needed = sb_element_count(like) * header.size;
    int64_t held = status.st_size - ftello(file);
    if (held != needed) {
        return SB_REFUSE(why,
                         "it holds %" PRId64 " bytes of data, not the %" PRId64
                         " that its header promises; save it again",
                         held, needed);
    }
    if (!sb_array_init(array, like, dtype)) {
        return SB_REFUSE(why, "there is not enough memory for it");
    }
    return read_elements(file, &header, array, why);
}

bool sb_npy_read(const char *path, const sb_tensor *like, sb_dtype dtype, sb_array *array,
                 sb_message *why) {
    *array = (sb_array){0};
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC); /* never wait on a pipe */
    FILE *file = descriptor >= 0 ? fdopen(descriptor, "rb") : NULL;
    if (file == NULL) {
        sb_say(why, SB_ERROR, "%s: %s", path, strerror(errno));
        if (descriptor >= 0) {
            close(descriptor);
        }
        return false;
    }
    sb_message cause;
    bool ok = read_array(file, like, dtype, array, &cause);
    fclose(file);
    if (!ok) {
        sb_array_free(array);
        sb_say(why, SB_ERROR, "%s: %s", path, cause.text);
    }
    return ok;
}

static bool numpy_lacks(sb_dtype dtype) {
    return sb_dtypes[dtype].npy[1] == 'V';
}

static void write_header(FILE *file, const sb_array *array) {
    sb_text dict = {0};
    sb_text_add(&dict, "{'descr': '%s', 'fortran_order': False, 'shape': (",
                sb_dtypes[numpy_lacks(array->dtype) ? SB_F32 : array->dtype].npy);
    for (int d = 0; d < array->rank; d++) {
        sb_text_add(&dict, "%s%" PRId64, d > 0 ? ", " : "", array->shape[d]);
    }
    sb_text_add(&dict, "%s), }", array->rank == 1 ? "," : "");
    /* The data starts at a multiple of 64 bytes. */
    sb_text_add(&dict, "%*s\n", (int)(63 - (10 + dict.length) % 64), "");
    fprintf(file, "%s%c%c%c%c%s", magic, 1, 0, (int)(dict.length & 0xFF), (int)(dict.length >> 8),
            dict.chars);
    sb_text_free(&dict);
}

bool sb_npy_write(const char *path, const sb_array *array, sb_message *why) {
    FILE *file = fopen(path, "wbe");
    if (file == NULL) {
        return SB_REFUSE(why, "cannot write %s: %s", path, strerror(errno));
    }
    write_header(file, array);
    if (numpy_lacks(array->dtype)) {
        for (int64_t i = 0; i < array->count; i++) {
            const uint32_t bits = widened(array, i);
            fwrite_unlocked(&bits, sizeof bits, 1, file);
        }
    } else {
        fwrite(array->data, 1, sb_array_bytes(array), file);
    }
    bool ok = !ferror(file);
    ok = fclose(file) == 0 && ok;
    return ok || SB_REFUSE(why, "cannot write %s: %s", path, strerror(errno));
}
