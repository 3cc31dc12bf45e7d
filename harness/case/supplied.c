#include "harness/case/supplied.h"

#include <math.h>

enum { SAMPLE = 2048, CHUNK = 512, PARALLEL_FROM = 1 << 17 };
/* The fewest elements that can show a lack of order, and that can show a distribution's shape. */
enum { FEWEST_SHUFFLED = 6, FEWEST_UNBOUNDED = 64 };

/* Sums over a sample of an array's elements. */
typedef struct {
    double count, sum, squares, fourths, largest;
    double zeros, integers, negatives;
} moments;

/* Numbers that spread evenly from 0 to 1, with no period that a dim could share. */
static double spread(int64_t i) {
    const double golden = 0.6180339887498949;
    return fmod((double)i * golden, 1);
}

static int64_t sample_place(const sb_array *array, int64_t i) {
    return array->count <= SAMPLE ? i : (int64_t)(spread(i) * (double)array->count);
}

static moments moments_of(const sb_array *array) {
    moments m = {0};
    for (int64_t i = 0; i < array->count && i < SAMPLE; i++) {
        const double value = sb_at(array, sample_place(array, i));
        m.count++;
        m.sum += value;
        m.squares += value * value;
        m.fourths += value * value * value * value;
        m.largest = fmax(m.largest, fabs(value));
        m.zeros += value == 0;
        m.integers += value == rint(value);
        m.negatives += value < 0;
    }
    return m;
}

/* Whether neighbours along a dim are mostly equal, or mostly rise, or mostly fall, or are much
 * closer to each other than the values' spread. */
static bool has_order_along(const sb_array *array, int64_t size, int64_t step, double variance) {
    double pairs = 0;
    double rising = 0;
    double falling = 0;
    double squares = 0;
    for (int64_t i = 0; i < array->count && i < SAMPLE; i++) {
        const int64_t place = sample_place(array, i);
        if (place / step % size + 1 < size) {
            const double change = sb_at(array, place + step) - sb_at(array, place);
            pairs++;
            rising += change > 0;
            falling += change < 0;
            squares += change * change;
        }
    }
    return pairs >= FEWEST_SHUFFLED - 1 &&
           (fmin(rising, falling) < pairs / 8 || squares / pairs < variance / 8);
}

/* Whether some run of elements comes again, as it does in a tiled array. */
static bool repeats_itself(const sb_array *array) {
    enum { RUN = 8, FARTHEST = 1 << 20 };
    const size_t size = (size_t)sb_dtype_size(array->dtype);
    const size_t count = array->count < FARTHEST ? (size_t)array->count : FARTHEST;
    const char *bytes = array->data;
    return count > RUN && memmem(bytes + size, (count - 1) * size, bytes, RUN * size) != NULL;
}

/* Whether the first rows are closer in length than random ones would be, as unit vectors are. */
static bool has_normalised_rows(const sb_array *array) {
    enum { FEWEST_ROWS = 4, MOST_ROWS = 16 };
    const int64_t length = array->shape[array->rank - 1];
    double least = INFINITY;
    double most = 0;
    for (int64_t row = 0; row < array->count / length && row < MOST_ROWS; row++) {
        double squares = 0;
        for (int64_t i = row * length; i < (row + 1) * length; i++) {
            squares += sb_at(array, i) * sb_at(array, i);
        }
        least = fmin(least, squares);
        most = fmax(most, squares);
    }
    const double slack = fmin(16 * sb_limits(array->dtype).roundoff, 0.25 / sqrt((double)length));
    return array->count / length >= FEWEST_ROWS && most <= least * (1 + slack);
}

static sb_look look_of(const sb_array *array, const moments *m) {
    const double mean = m->sum / m->count;
    const double variance = m->squares / m->count - mean * mean;
    const bool both_signs = m->negatives > 0 && m->negatives + m->zeros < m->count;
    /* Many zeros among values of both signs may be a triangle, or padding. */
    if (!isfinite(m->fourths) || !(variance > 0) || m->integers == m->count ||
        (both_signs && m->zeros > m->count / 8) || repeats_itself(array)) {
        return SB_STRUCTURED;
    }
    int64_t step = 1;
    for (int d = array->rank - 1; d >= 0; step *= array->shape[d--]) {
        if (has_order_along(array, array->shape[d], step, variance)) {
            return SB_STRUCTURED;
        }
    }
    if (!both_signs || mean * mean > variance || sb_dtype_size(array->dtype) == 1 ||
        has_normalised_rows(array)) {
        return m->zeros > m->count / 8 ? SB_STRUCTURED : SB_SHUFFLED;
    }
    /* The kurtosis is 3 for normal draws, 1.8 for uniform ones and 1.5 for cosines. */
    const double kurtosis = m->count * m->fourths / (m->squares * m->squares);
    return m->count >= FEWEST_UNBOUNDED && kurtosis > 2.25 ? SB_UNBOUNDED : SB_CENTRED;
}

/* A vector that goes with each row of another tensor, and that the kernel does not write. */
static bool is_neutral(const sb_spec *spec, int t, const sb_array *array) {
    bool goes_with_rows = false;
    for (int other = 0; other < spec->tensor_count; other++) {
        const sb_tensor *tensor = &spec->tensors[other];
        goes_with_rows |= tensor->rank > 1 && tensor->shape[tensor->rank - 1] == array->count;
    }
    const double first = sb_at(array, 0);
    bool neutral = goes_with_rows && array->rank == 1 && spec->facts[t].batch_dim < 0 &&
                   sb_sharing_output(spec, t) < 0 && (first == 0 || first == 1);
    for (int64_t i = 1; i < array->count && neutral; i++) {
        neutral = sb_at(array, i) == first;
    }
    return neutral;
}

void sb_study_supplied(sb_supplied *supplied, const sb_spec *spec) {
    for (int t = 0; t < spec->tensor_count; t++) {
        const sb_array *array = &supplied->inputs.at[t];
        supplied->looks[t] = SB_STRUCTURED;
        if (array->count >= FEWEST_SHUFFLED && sb_dtype_is_float(array->dtype) && !supplied->tied &&
            !sb_may_overlap(&spec->tensors[t])) {
            const moments m = moments_of(array);
            supplied->looks[t] = is_neutral(spec, t, array) ? SB_NEUTRAL : look_of(array, &m);
            supplied->largest[t] = m.largest;
        }
    }
}

/* Fills `to` with the elements of `from`, or with those in reverse order, times the factor. */
static void transform(sb_array *to, const sb_array *from, bool reversed, double factor) {
#pragma omp parallel for schedule(static) if (to->count >= PARALLEL_FROM)
    for (int64_t first = 0; first < to->count; first += CHUNK) {
        const int count = to->count - first < CHUNK ? (int)(to->count - first) : CHUNK;
        double read[CHUNK];
        double values[CHUNK];
        sb_array_read(from, reversed ? to->count - first - count : first, 1, count, read);
        for (int i = 0; i < count; i++) {
            values[i] = factor * read[reversed ? count - 1 - i : i];
        }
        sb_array_write(to, first, count, values);
    }
}

void sb_scale_array(sb_array *array, double factor) {
    transform(array, array, false, factor);
}

/* Reversing every dim keeps what holds within rows, such as probabilities that add up to 1, and
 * keeps tensors with a dim in common in step. Halving is exact, and changes sums too. */
bool sb_draw_supplied(const sb_case *c, int t, sb_array *array) {
    const sb_array *own = &c->supplied->inputs.at[t];
    const sb_look look = c->supplied->looks[t];
    if (!sb_array_init(array, &c->spec.tensors[t], own->dtype)) {
        return false;
    }
    const bool changes = array->count == own->count && c->spec.seed != c->supplied->seed;
    if (changes && look == SB_NEUTRAL) { /* each moves up to halfway toward the other of 0 and 1 */
        for (int64_t i = 0; i < array->count; i++) {
            sb_put(array, i, fabs(sb_at(own, i) - spread(i + 1) / 2));
        }
        return true;
    }
    if (changes && look != SB_STRUCTURED) {
        transform(array, own, true, look >= SB_CENTRED ? 0.5 : 1);
        return true;
    }
    const size_t wanted = sb_array_bytes(array);
    const size_t given = sb_array_bytes(own);
    for (size_t at = 0; at < wanted && given > 0; at += given) {
        memcpy((char *)array->data + at, own->data, wanted - at < given ? wanted - at : given);
    }
    return given > 0 || wanted == 0;
}

bool sb_keep_layout(sb_case *part, const sb_case *whole) {
    const int64_t own = whole->spec.shape[whole->spec.batch_dim];
    const int64_t rows = part->spec.shape[whole->spec.batch_dim];
    for (int t = 0; t < whole->spec.tensor_count; t++) {
        if (!sb_is_supplied(whole, t) || !whole->tensors[t].has_strides) {
            continue;
        }
        sb_tensor tensor = whole->spec.tensors[t];
        const int dim = whole->spec.facts[t].batch_dim;
        if (dim >= 0) {
            const int64_t step = tensor.strides[dim];
            for (int d = 0; d < tensor.rank && step > 0; d++) {
                if (d != dim && tensor.strides[d] >= step * own) { /* it steps over all the rows */
                    tensor.strides[d] = (tensor.strides[d] + own - 1) / own * rows;
                }
            }
            tensor.shape[dim] = rows;
        }
        if (sb_may_overlap(&tensor) && !sb_may_overlap(&whole->spec.tensors[t])) {
            return false;
        }
        part->tensors[t].has_strides = true;
        memcpy(part->tensors[t].strides, tensor.strides, sizeof tensor.strides);
    }
    return true;
}
