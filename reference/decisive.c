#include "reference/decisive.h"

#include "reference/precision.h"

#include <samebits/philox.h>

#include <math.h>

/* As many as leave each term well above the sum's worst-case bound. */
static int chosen_count(const sb_spec *spec, int64_t length) {
    const double adding = sb_limits(sb_default_accumulator(spec->dtype)).roundoff * (double)length;
    const double bound = 8 * sb_precision_of(spec).step.roundoff + 4 * adding;
    return (int)fmax(4, fmin(SB_MOST_CHOSEN, 1 / (4 * bound)));
}

/* Lists the places on both sides of where a block of 2^k terms may end, and gives their number.
 * The first pair is an edge for every smaller block too. The others end the first block, and the
 * last whole one. */
enum { MOST_EDGES = 40 };
static int list_edges(int64_t length, int64_t edges[MOST_EDGES]) {
    static const int64_t blocks[] = {1024, 256, 32, 128, 4096, 64, 512, 2048, 8};
    int count = 0;
    edges[count++] = (int64_t)1 << ilogb((double)(length - 1));
    edges[count++] = edges[0] - 1;
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) {
        const int64_t tail = (length - 1) / blocks[i] * blocks[i];
        if (tail > 0) {
            memcpy(edges + count, (int64_t[]){blocks[i], blocks[i] - 1, tail, tail - 1},
                   4 * sizeof *edges);
            count += 4;
        }
    }
    return count;
}

static int edges_per_row(int chosen) {
    return chosen - 2 - chosen / 5;
}

bool sb_needs_set(const sb_spec *spec, sb_purpose purpose, const sb_row_walk *rows) {
    const int chosen = chosen_count(spec, rows->length);
    int64_t edges[MOST_EDGES];
    return sb_purpose_of(spec) == purpose && rows->count > 0 && rows->length > 4L * chosen &&
           sb_draw_of(spec) * rows->count * edges_per_row(chosen) < list_edges(rows->length, edges);
}

static double uniform(uint64_t seed, int64_t position) {
    return (sb_philox_word(seed, (uint64_t)position) + 0.5) * 0x1p-32;
}

sb_chosen sb_choose_terms(const sb_spec *spec, const sb_row_walk *rows, int64_t row) {
    sb_chosen chosen = {chosen_count(spec, rows->length), {rows->length - 1, 0}};
    if (rows->length < 2) {
        return (sb_chosen){(int)rows->length};
    }
    int64_t edges[MOST_EDGES];
    const int edge_count = list_edges(rows->length, edges);
    const int per_row = edges_per_row(chosen.count);
    const int64_t turn = sb_draw_of(spec) * rows->count + row;
    for (int i = 0; i < chosen.count - 2; i++) {
        chosen.at[i + 2] =
            i < per_row && i < edge_count
                ? edges[(turn * per_row + i) % edge_count]
                : (int64_t)(uniform(~spec->seed, row * SB_MOST_CHOSEN + i) * (double)rows->length);
    }
    return chosen;
}

void sb_fill_between(const sb_spec *spec, sb_array *array, double low, double high) {
    /* The range takes part in the seed, so that an op's arrays differ if their ranges do. */
    const uint64_t seed = spec->seed ^ sb_f64_bits(high - low);
    for (int64_t i = 0; array != NULL && i < array->count; i++) {
        sb_put(array, i, low == high ? low : low + (high - low) * uniform(seed, i));
    }
}

void sb_raise_terms(const sb_spec *spec, const sb_row_walk *rows, sb_array *array, double height) {
    for (int64_t row = 0; row < rows->count; row++) {
        const sb_chosen chosen = sb_choose_terms(spec, rows, row);
        for (int i = chosen.count - 1; i >= 0; i--) {
            const int64_t index = sb_row_element(rows, sb_row_start(rows, row), chosen.at[i]);
            sb_put(array, index, height * (i == 0 ? 1 : 0.75 + 0.2 * uniform(spec->seed, index)));
        }
    }
}

void sb_isolate_terms(const sb_spec *spec, const sb_row_walk *rows, sb_array *array,
                      double height) {
    sb_fill_between(spec, array, 0, 0);
    sb_raise_terms(spec, rows, array, height);
}

void sb_put_unless_masked(sb_array *x, int64_t index, double logit) {
    if (sb_at(x, index) != -INFINITY) {
        sb_put(x, index, sb_saturated(logit, x->dtype));
    }
}

void sb_lower_logits(const sb_spec *spec, const sb_row_walk *rows, sb_array *x) {
    for (int64_t row = 0; row < rows->count; row++) {
        const int64_t start = sb_row_start(rows, row);
        for (int64_t j = 0; j < rows->length; j++) {
            const int64_t index = sb_row_element(rows, start, j);
            sb_put_unless_masked(x, index, -16 - 4 * uniform(spec->seed, index));
        }
    }
}

void sb_favour_classes(const sb_spec *spec, const sb_row_walk *rows, sb_array *x, sb_array *dy,
                       sb_array *labels, int64_t ignored) {
    sb_lower_logits(spec, rows, x);
    sb_fill_between(spec, dy, 0, 0);
    for (int64_t row = 0; row < rows->count; row++) {
        const int64_t start = sb_row_start(rows, row);
        int64_t first = 0;
        int64_t last = rows->length - 1;
        while (first < last && sb_at(x, sb_row_element(rows, start, first)) == -INFINITY) {
            first++;
        }
        while (first < last && sb_at(x, sb_row_element(rows, start, last)) == -INFINITY) {
            last--;
        }
        sb_chosen chosen = sb_choose_terms(spec, rows, row);
        for (int i = chosen.count - 1; i >= 0; i--) {
            const int64_t j = chosen.at[i] < first  ? first
                              : chosen.at[i] > last ? last
                                                    : chosen.at[i];
            const int64_t index = sb_row_element(rows, start, j);
            sb_put_unless_masked(x, index, -uniform(spec->seed, index) / 8);
            if (dy != NULL) {
                /* Were they all equal, losing a class from both of its sums would cancel. */
                sb_put(dy, index, i < 2 ? 2 : 1);
            }
        }
        if (dy != NULL) {
            const int64_t j = first + sb_witness(rows, row) % (last + 1 - first);
            sb_put_unless_masked(x, sb_row_element(rows, start, j), 0);
        }
        if (labels != NULL && sb_index_at(labels, row) != ignored && last != ignored) {
            sb_put(labels, row, (double)last);
        }
    }
}
