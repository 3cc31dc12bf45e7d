#include "harness/case/inputs.h"

#include "harness/case/bits.h"
#include "harness/case/draw.h"
#include "harness/case/supplied.h"

#include <stdlib.h>

/* Elements made at a time, and the least that are worth threads. */
enum { CHUNK = 512, PARALLEL_FROM = 1 << 17 };

/* A fill with its default made explicit. */
typedef struct {
    sb_fill fill;
    double a, b;
    double skipped; /* integers from this one up are moved up by 1 */
    uint64_t seed, stream;
} recipe;

sb_input sb_default_real_fill(const sb_tensor_facts *facts) {
    return facts->positive ? (sb_input){SB_FILL_UNIFORM, 0.25, 4}
                           : (sb_input){SB_FILL_NORMAL, 0, 1};
}

static recipe recipe_for(const sb_case *c, int t) {
    const sb_input *input = &c->tensors[t].input;
    const sb_tensor_facts *facts = &c->spec.facts[t];
    recipe r = {input->fill, input->a,     input->b,
                INFINITY,    c->spec.seed, sb_draw_stream(c->spec.tensors[t].name)};
    if (r.fill != SB_FILL_DEFAULT) {
        return r;
    }
    if (sb_dtype_is_float(c->spec.tensors[t].dtype)) {
        const sb_input real = sb_default_real_fill(facts);
        r.fill = real.fill;
        r.a = real.a;
        r.b = real.b;
        return r;
    }
    r.fill = SB_FILL_INTEGERS;
    const sb_content content = c->spec.op->tensors[t].content;
    if (content != SB_INDEX && content != SB_MASK) { /* data: any value of a byte */
        r.a = sb_dtype_kind_of(c->spec.tensors[t].dtype) == SB_KIND_SIGNED ? INT8_MIN : 0;
        r.b = r.a + UINT8_MAX;
        r.a = facts->positive ? 1 : r.a;
        return r;
    }
    r.a = (double)facts->first_index;
    r.b = sb_holds_indices(&c->spec, t) ? (double)(facts->index_limit - 1) : 1;
    if (r.b < r.a) { /* nothing but the ignored index is valid */
        r.fill = SB_FILL_CONSTANT;
        r.a = (double)facts->also_valid;
    } else if (facts->has_also_valid && facts->also_valid >= 0 &&
               facts->also_valid < facts->index_limit && facts->index_limit > 1) {
        r.skipped = (double)facts->also_valid;
        r.b--;
    }
    return r;
}

static double draw(const recipe *r, sb_dtype dtype, uint64_t bits) {
    switch (r->fill) {
    case SB_FILL_UNIFORM:
        return sb_draw_uniform(bits, r->a, r->b);
    case SB_FILL_INTEGERS: {
        double value = sb_draw_integer(bits, (int64_t)r->a, (int64_t)r->b);
        return value + (value >= r->skipped);
    }
    default:
        return sb_draw_special(bits, dtype);
    }
}

/* sb_draw_normal for many, arranged so that each formula runs without branches. */
static void draw_normals(const recipe *r, const uint64_t *bits, int count, double *values) {
    const double mean = r->a;
    const double std = r->b;
    int tails[CHUNK];
    uint64_t tail_bits[CHUNK];
    int tail_count = 0;
    for (int first = 0; first < count; first += 64) {
        const int64_t length = count - first < 64 ? count - first : 64;
        uint64_t in_tail = 0; /* a bit for each element */
#pragma omp simd reduction(| : in_tail)
        for (int64_t i = 0; i < length; i++) {
            double centred = sb_draw_centred(bits[first + i]);
            values[first + i] = mean + std * sb_normal_middle(centred);
            in_tail |= (uint64_t)sb_is_in_tail(centred) << i;
        }
        for (; in_tail != 0; in_tail &= in_tail - 1) {
            const int i = first + __builtin_ctzll(in_tail);
            tails[tail_count] = i;
            tail_bits[tail_count++] = bits[i];
        }
    }
    double far[CHUNK];
#pragma omp simd
    for (int i = 0; i < tail_count; i++) {
        far[i] = mean + std * sb_normal_tail(tail_bits[i]);
    }
    for (int i = 0; i < tail_count; i++) {
        values[tails[i]] = far[i];
    }
}

static void draw_chunk(const recipe *r, sb_dtype dtype, int64_t first, int count, double *values) {
    uint64_t bits[CHUNK];
    sb_draw_blocks(r->seed, r->stream, first / 2, (count + 1) / 2, bits);
    if (r->fill == SB_FILL_NORMAL) {
        draw_normals(r, bits, count, values);
        return;
    }
    for (int i = 0; i < count; i++) {
        values[i] = draw(r, dtype, bits[i]);
    }
}

SB_WIDELY_VECTORISED static void fill_chunk(const recipe *r, sb_array *array, int64_t first) {
    int count = array->count - first < CHUNK ? (int)(array->count - first) : CHUNK;
    double values[CHUNK];
    if (r->fill == SB_FILL_CONSTANT || r->fill == SB_FILL_RAMP) {
        for (int i = 0; i < count; i++) {
            values[i] = r->fill == SB_FILL_RAMP ? r->a + r->b * (double)(first + i) : r->a;
        }
    } else {
        draw_chunk(r, array->dtype, first, count, values);
    }
    /* With no infinity to overflow to, a fill would give NaNs that nobody asked for. */
    for (int i = 0; array->dtype == SB_E4M3 && i < count; i++) {
        values[i] = sb_saturated(values[i], SB_E4M3);
    }
    sb_array_write(array, first, count, values);
}

/* Writes the overrides into memory that has the tensor's strides. */
static void apply_overrides(const sb_input *input, const sb_tensor *tensor, void *memory) {
    for (size_t i = 0; i < input->set_count; i++) {
        int64_t offset = 0;
        for (int d = 0; d < tensor->rank; d++) {
            offset += input->set[i].at[d] * tensor->strides[d];
        }
        sb_store(memory, tensor->dtype, offset, input->set[i].value);
    }
}

static bool finish(const sb_input *input, const sb_tensor *tensor, sb_array *array) {
    if (!sb_may_overlap(tensor)) {
        sb_tensor packed = *tensor;
        int64_t stride = 1;
        for (int d = tensor->rank - 1; d >= 0; d--) {
            packed.strides[d] = stride;
            stride *= tensor->shape[d];
        }
        apply_overrides(input, &packed, array->data);
        return true;
    }
    void *memory = malloc((size_t)sb_tensor_span(tensor) * (size_t)sb_dtype_size(tensor->dtype));
    if (memory == NULL) {
        sb_array_free(array);
        return false;
    }
    sb_array_scatter(array, tensor, memory);
    apply_overrides(input, tensor, memory);
    sb_array_gather(array, tensor, memory);
    free(memory);
    return true;
}

bool sb_generate_input(const sb_case *c, int t, sb_array *array) {
    const sb_tensor *tensor = &c->spec.tensors[t];
    const sb_input *input = &c->tensors[t].input;
    if (sb_is_supplied(c, t)) {
        return sb_draw_supplied(c, t, array);
    }
    if (input->fill == SB_FILL_VALUES) {
        return sb_array_copy(array, &input->values.array) && finish(input, tensor, array);
    }
    if (!sb_array_init(array, tensor, tensor->dtype)) {
        return false;
    }
    const bool is_drawn = input->fill == SB_FILL_DEFAULT && c->spec.op->draw != NULL;
    const sb_status drawn = is_drawn ? c->spec.op->draw(&c->spec, t, array) : SB_UNSUPPORTED;
    if (drawn == SB_OK) {
        return finish(input, tensor, array);
    }
    if (drawn != SB_UNSUPPORTED) {
        sb_array_free(array);
        return false;
    }
    const recipe r = recipe_for(c, t);
#pragma omp parallel for schedule(dynamic, 64) if (array->count >= PARALLEL_FROM)
    for (int64_t first = 0; first < array->count; first += CHUNK) {
        fill_chunk(&r, array, first);
    }
    return finish(input, tensor, array);
}

/* The spread must cover many of the dtype's values, and stay clear of its largest. */
static bool is_resolved(sb_dtype dtype, double centre, double spread) {
    sb_format_limits limits = sb_limits(dtype);
    return spread >= 32 * limits.roundoff * fabs(centre) && spread >= limits.smallest &&
           fabs(centre) + 8 * spread <= limits.largest;
}

bool sb_inputs_are_random(const sb_case *c) {
    /* A bound that is derived from a user's reference allows for the values that it is given. */
    for (int t = 0; t < c->spec.tensor_count && c->supplied == NULL; t++) {
        const sb_tensor *tensor = &c->spec.tensors[t];
        if (tensor->role != SB_INPUT || !sb_dtype_is_float(tensor->dtype)) {
            continue;
        }
        recipe r = recipe_for(c, t);
        bool continuous =
            r.fill == SB_FILL_NORMAL
                ? is_resolved(tensor->dtype, r.a, r.b)
                : r.fill == SB_FILL_UNIFORM &&
                      is_resolved(tensor->dtype, r.a / 2 + r.b / 2, r.b / 2 - r.a / 2);
        if (!continuous || c->tensors[t].input.set_count > 0 || sb_may_overlap(tensor)) {
            return false;
        }
    }
    return true;
}
