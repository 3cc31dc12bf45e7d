/* Hypotheses in which the kernel looks for elements in the wrong place. */
#include "harness/diagnose/explain_search.h"

#include <stdlib.h>

typedef enum {
    WITHOUT_GAPS, /* packed, with the dims in their own order */
    AS_ROW_MAJOR,
    AS_COLUMN_MAJOR,
    AS_CHANNELS_LAST,
    AS_FIRST_INPUT,
    AS_OWN,
    STRIDES_SWAPPED, /* those of dims a and b */
    STRIDE_ZERO,     /* that of dim a */
    STRIDE_ONE,
    STRIDE_PACKED,
    OFFSET_IGNORED,
    START_ALIGNED, /* to a bytes, or to -a elements */
    ROWS_ALIGNED,
    VECTORS_ALIGNED, /* as rows, but a remainder is read one by one */
    OFFSETS_WRAPPED  /* at 2^a bytes, or at 2^-a elements */
} fault;

typedef struct {
    fault fault;
    int a, b;
} addressing;

/* One tensor as a kernel with that addressing sees it. */
typedef struct {
    sb_tensor tensor;
    int64_t start;  /* the true tensor's, in elements from an aligned address */
    int64_t shift;  /* added to every offset */
    int64_t vector; /* rows start at a multiple of this */
    int64_t body;   /* how many of a row's elements that affects */
    int64_t wrap;   /* a mask on offsets */
} view;

static void pack(sb_tensor *tensor, fault order) {
    int64_t stride = 1;
    for (int i = 0; i < tensor->rank; i++) {
        int d = order == AS_COLUMN_MAJOR ? i : tensor->rank - 1 - i;
        if (order == AS_CHANNELS_LAST && tensor->rank > 2 && d > 0) {
            d = i == 0 ? 1 : d + 1;
        }
        tensor->strides[d] = stride;
        stride *= tensor->shape[d];
    }
}

static void close_gaps(sb_tensor *tensor) {
    const sb_tensor own = *tensor;
    for (int d = 0; d < own.rank; d++) {
        tensor->strides[d] = own.strides[d] != 0;
        for (int inner = 0; inner < own.rank; inner++) {
            bool within = own.strides[inner] != 0 && own.strides[inner] < own.strides[d];
            tensor->strides[d] *= within ? own.shape[inner] : 1;
        }
    }
}

static void change_strides(sb_tensor *tensor, const sb_tensor *first, addressing how) {
    const sb_tensor own = *tensor;
    if (how.fault == WITHOUT_GAPS) {
        close_gaps(tensor);
    } else if (how.fault <= AS_CHANNELS_LAST) {
        pack(tensor, how.fault);
    } else if (how.fault == AS_FIRST_INPUT && sb_same_shape(tensor, first)) {
        memcpy(tensor->strides, first->strides, sizeof tensor->strides);
    } else if (how.fault == STRIDES_SWAPPED && how.b < own.rank) {
        tensor->strides[how.a] = own.strides[how.b];
        tensor->strides[how.b] = own.strides[how.a];
    } else if (how.fault >= STRIDE_ZERO && how.fault <= STRIDE_PACKED && how.a < own.rank) {
        sb_tensor packed = own;
        pack(&packed, AS_ROW_MAJOR);
        tensor->strides[how.a] =
            how.fault == STRIDE_PACKED ? packed.strides[how.a] : how.fault == STRIDE_ONE;
    }
}

static view view_of(const sb_search *s, int t, addressing how) {
    view v = {s->c->spec.tensors[t], s->c->tensors[t].offset, .vector = 1, .wrap = -1};
    int size = sb_dtype_size(v.tensor.dtype);
    int64_t length = v.tensor.rank > 0 ? v.tensor.shape[v.tensor.rank - 1] : 1;
    int64_t vector = how.a < 0 ? -how.a : how.a > size ? how.a / size : 1;
    change_strides(&v.tensor, &s->c->spec.tensors[0], how);
    if (how.fault == OFFSET_IGNORED || how.fault == START_ALIGNED) {
        v.shift = how.fault == OFFSET_IGNORED ? -v.start : -(v.start % vector);
    }
    if ((how.fault == ROWS_ALIGNED || how.fault == VECTORS_ALIGNED) && length > 1 &&
        v.tensor.strides[v.tensor.rank - 1] == 1) {
        v.vector = vector;
        v.body = how.fault == ROWS_ALIGNED ? length : length - length % vector;
    }
    if (how.fault == OFFSETS_WRAPPED) {
        v.wrap = (how.a < 0 ? INT64_C(1) << -how.a : (INT64_C(1) << how.a) / size) - 1;
    }
    return v;
}

static int64_t offset_in(const view *v, int64_t index) {
    int64_t offset = sb_element_offset(&v->tensor, index);
    int64_t column = v->body > 0 ? index % v->tensor.shape[v->tensor.rank - 1] : 0;
    if (column < v->body) {
        offset -= (v->start + offset - column) % v->vector;
    }
    return (offset + v->shift) & v->wrap;
}

static bool differs(const view *v, const sb_tensor *own) {
    bool unaligned = v->start % v->vector != 0;
    for (int d = 0; d < own->rank; d++) {
        if (own->shape[d] > 1 && v->tensor.strides[d] != own->strides[d]) {
            return true;
        }
        unaligned = unaligned ||
                    (d < own->rank - 1 && own->shape[d] > 1 && own->strides[d] % v->vector != 0);
    }
    return v->shift != 0 || (v->body > 0 && unaligned) ||
           (v->wrap >= 0 && sb_tensor_span(own) > v->wrap + 1);
}

/* For each place in the tensor's memory, the last element that the view puts there, or -1. */
static int64_t *occupants(sb_hypothesis *h, const view *v, int64_t span) {
    int64_t count = sb_element_count(&v->tensor);
    h->abandoned = h->abandoned || !sb_spend(h->search, (count + span) / 16);
    int64_t *at = h->abandoned ? NULL : malloc((size_t)(span + 1) * sizeof *at);
    h->abandoned = at == NULL;
    if (at != NULL) {
        memset(at, 0xFF, (size_t)span * sizeof *at);
        for (int64_t i = 0; i < count; i++) {
            int64_t offset = offset_in(v, i);
            at[offset >= 0 && offset < span ? offset : span] = i;
        }
    }
    return at;
}

static void misplace(sb_hypothesis *h, int t, const view *faulty) {
    const sb_search *s = h->search;
    view right = view_of(s, t, (addressing){AS_OWN});
    int64_t span = sb_tensor_span(&right.tensor);
    bool is_output = sb_is_output(right.tensor.role);
    int64_t *source = is_output ? sb_own_source(h, t) : NULL;
    sb_array *array = is_output ? NULL : sb_own_input(h, t);
    int64_t *at =
        source != NULL || array != NULL ? occupants(h, is_output ? faulty : &right, span) : NULL;
    for (int64_t i = 0; at != NULL && source != NULL && i < s->outputs[t].count; i++) {
        source[i] = at[offset_in(&right, i)];
    }
    for (int64_t i = 0; at != NULL && array != NULL && i < array->count; i++) {
        int64_t offset = offset_in(faulty, i);
        int64_t found = offset >= 0 && offset < span ? at[offset] : -1;
        double unknown = sb_dtype_is_float(array->dtype) ? NAN
                         : sb_holds_indices(s->spec, t)  ? -1
                                                         : 1;
        sb_put(array, i, found >= 0 ? sb_at(&s->inputs[t], found) : s->zero_outside ? 0 : unknown);
    }
    free(at);
}

static void try_on(sb_search *s, uint32_t tensors, addressing how, const char *cause,
                   const char *what) {
    sb_hypothesis h = sb_hypothesis_of(s);
    h.has_holes = true;
    sb_text names = {0};
    uint32_t roles = 0;
    for (int t = 0; t < s->spec->tensor_count; t++) {
        if (tensors >> t & 1) {
            view v = view_of(s, t, how);
            misplace(&h, t, &v);
            sb_text_add(&names, "%s%s",
                        names.length == 0   ? ""
                        : tensors >> t == 1 ? " and "
                                            : ", ",
                        v.tensor.name);
            roles |= sb_is_output(v.tensor.role) ? 2 : 1;
            h.tries_saved = h.tries_saved || v.tensor.role == SB_SAVED;
        }
    }
    sb_try(&h, cause, "matches %s %s %s", sb_text_view(&names),
           roles == 1   ? "read"
           : roles == 2 ? "written"
                        : "addressed",
           what);
    sb_text_free(&names);
}

/* Tries the fault on each tensor that it would affect, then on those outputs, those inputs, and
 * all. */
static void try_addressing(sb_search *s, addressing how, const char *cause, const char *what) {
    uint32_t inputs = 0;
    uint32_t outputs = 0;
    for (int t = 0; t < s->spec->tensor_count; t++) {
        view v = view_of(s, t, how);
        if (sb_element_count(&v.tensor) > 0 && differs(&v, &s->c->spec.tensors[t])) {
            inputs |= (uint32_t)(s->inputs[t].data != NULL) << t;
            outputs |= (uint32_t)(s->wrong[t] != NULL) << t;
        }
    }
    for (int t = 0; t < s->spec->tensor_count; t++) {
        if ((inputs | outputs) >> t & 1) {
            try_on(s, 1U << t, how, cause, what);
        }
    }
    const uint32_t groups[] = {outputs, inputs, inputs != 0 && outputs != 0 ? inputs | outputs : 0};
    for (size_t i = 0; i < SB_COUNT(groups); i++) {
        if (__builtin_popcount(groups[i]) > 1) {
            try_on(s, groups[i], how, cause, what);
        }
    }
}

/* A case lists values in row-major order whatever its layout, which a user may not expect. */
static void try_listed_by_columns(sb_search *s) {
    sb_hypothesis h = sb_hypothesis_of(s);
    for (int t = 0; t < s->spec->tensor_count; t++) {
        sb_tensor listed = s->spec->tensors[t];
        pack(&listed, AS_COLUMN_MAJOR);
        int64_t *source = sb_own_source(&h, t);
        sb_array *array = listed.role == SB_INPUT ? sb_own_input(&h, t) : NULL;
        for (int64_t i = 0; source != NULL && i < s->outputs[t].count; i++) {
            source[sb_element_offset(&listed, i)] = i;
        }
        for (int64_t i = 0; array != NULL && i < array->count; i++) {
            sb_put(array, i, sb_at(&s->inputs[t], sb_element_offset(&listed, i)));
        }
    }
    sb_try(&h, "wrong_layout",
           "matches inputs and outputs listed in column-major order; a case lists them in "
           "row-major order, whatever its layout");
}

/* A layout is the order of the dims. A kernel that has that right has mistaken only the strides. */
void sb_try_layouts(sb_search *s) {
    if (s->c->tensors[s->lead].observed_count > 0) {
        try_listed_by_columns(s);
    }
    try_addressing(s, (addressing){WITHOUT_GAPS}, "wrong_stride",
                   "as if there were no gaps between the elements");
    try_addressing(s, (addressing){AS_ROW_MAJOR}, "wrong_layout", "as if packed and row-major");
    try_addressing(s, (addressing){AS_FIRST_INPUT}, "wrong_stride",
                   "with the first input's strides");
    try_addressing(s, (addressing){AS_COLUMN_MAJOR}, "wrong_layout", "as if column-major");
    if (sb_first_rank(s->spec) > 2) {
        try_addressing(s, (addressing){AS_CHANNELS_LAST}, "wrong_layout", "as if channels-last");
    }
}

void sb_try_strides(sb_search *s) {
    char what[80];
    for (int a = sb_first_rank(s->spec) - 1; a >= 0; a--) {
        snprintf(what, sizeof what, "at the first slice along dim %d only", a);
        try_addressing(s, (addressing){STRIDE_ZERO, a}, "wrong_stride", what);
        snprintf(what, sizeof what, "with dim %d's stride as if packed", a);
        try_addressing(s, (addressing){STRIDE_PACKED, a}, "wrong_stride", what);
        snprintf(what, sizeof what, "with dim %d's stride as 1", a);
        try_addressing(s, (addressing){STRIDE_ONE, a}, "wrong_stride", what);
        for (int b = a + 1; b < sb_first_rank(s->spec); b++) {
            snprintf(what, sizeof what, "with the strides of dims %d and %d exchanged", a, b);
            try_addressing(s, (addressing){STRIDES_SWAPPED, a, b}, "wrong_stride", what);
        }
    }
}

void sb_try_addresses(sb_search *s) {
    static const int widths[] = {16, -4, -2};
    static const int wraps[] = {-16, 16, -15, -8, -31, -32, 31, 32};
    char what[100];
    for (size_t i = 0; i < SB_COUNT(widths); i++) {
        static const char *const places[] = {"from a start", "with each row's start",
                                             "in vectors whose addresses are"};
        for (fault f = START_ALIGNED; f <= VECTORS_ALIGNED; f++) {
            snprintf(what, sizeof what, "%s rounded down to %d %s", places[f - START_ALIGNED],
                     abs(widths[i]), widths[i] < 0 ? "elements" : "bytes");
            try_addressing(s, (addressing){f, widths[i]}, "misaligned", what);
        }
    }
    try_addressing(s, (addressing){OFFSET_IGNORED}, "misaligned",
                   "without the offset of the start");
    for (size_t i = 0; i < SB_COUNT(wraps); i++) {
        snprintf(what, sizeof what, "at offsets that wrap at 2^%d %s", abs(wraps[i]),
                 wraps[i] < 0 ? "elements" : "bytes");
        try_addressing(s, (addressing){OFFSETS_WRAPPED, wraps[i]}, "overflow", what);
    }
}

void sb_find_unaligned_rows(sb_search *s) {
    const sb_tensor *x = &s->c->spec.tensors[0];
    int64_t count = s->outputs[s->lead].count;
    if (x->rank < 2 || x->strides[x->rank - 1] != 1 || sb_element_count(x) == 0) {
        return;
    }
    int64_t length = x->shape[x->rank - 1];
    int64_t rows = sb_element_count(x) / length;
    int64_t per_row = count / rows;
    int64_t size = sb_dtype_size(x->dtype);
    for (int64_t bytes = 2 * size; bytes <= 32 && (count == rows || count == rows * length);
         bytes *= 2) {
        int64_t tally[2][2] = {0}; /* by whether a row is unaligned, and whether it is wrong */
        for (int64_t row = 0; row < rows; row++) {
            int64_t start = s->c->tensors[0].offset + sb_element_offset(x, row * length);
            tally[start * size % bytes != 0]
                 [memchr(s->wrong[s->lead] + row * per_row, 1, (size_t)per_row) != NULL]++;
        }
        if (tally[0][1] == 0 && tally[0][0] >= 2 && tally[1][1] >= 3 &&
            tally[1][1] >= 4 * tally[1][0]) {
            sb_conclude(
                s, "misaligned",
                "the wrong rows are those where %s does not start at a multiple of %d bytes",
                x->name, (int)bytes);
        }
    }
}
