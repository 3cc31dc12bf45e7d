/* matmul, conv and its gradients. */
#include "kernels/common/contraction.h"
#include "kernels/common/real.h"
#include "kernels/cpu/cpu.h"

#include <stdlib.h>

/* A block of outputs shares its operands while they are in the cache. */
enum { BLOCK_ROWS = 16, BLOCK_COLUMNS = 128, PARALLEL_WORK = 1 << 22 };

/* What one index adds to each offset, and to left's position. */
typedef struct {
    uint64_t offsets[SB_OPERANDS];
    uint64_t at[SB_AXES];
} place;

static place place_of(const sb_digit *digits, int count, int64_t index) {
    place p = {0};
    for (int d = count - 1; d >= 0 && index > 0; d--) {
        uint64_t digit = (uint64_t)(index % digits[d].size);
        index /= digits[d].size;
        for (int o = 0; o < SB_OPERANDS; o++) {
            p.offsets[o] += digit * digits[d].strides[o];
        }
        if (d >= 1 && d <= SB_AXES) {
            p.at[d - 1] = digit * digits[d].step;
        }
    }
    return p;
}

typedef struct {
    sb_contraction c;
    sb_dtype dtype;
    void *data[SB_OPERANDS];
    int64_t batches, rows, columns, terms;
    place *term_places;
    sb_real *right; /* widened and packed: [batch, term, column] */
} job;

typedef struct {
    int64_t batch, first_column;
    int rows, columns;
    place places[BLOCK_ROWS]; /* of each row's first term */
    sb_real totals[BLOCK_ROWS][BLOCK_COLUMNS];
} block;

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static void pack_right(const job *j, int64_t batch) {
    uint64_t start =
        j->c.start[SB_RIGHT] + place_of(j->c.batch, SB_BATCH_DIGITS, batch).offsets[SB_RIGHT];
    sb_real *packed = j->right + batch * j->terms * j->columns;
    for (int64_t k = 0; k < j->terms; k++) {
        for (int64_t column = 0; column < j->columns; column++) {
            uint64_t offset = start + j->term_places[k].offsets[SB_RIGHT] +
                              column * j->c.column.strides[SB_RIGHT];
            *packed++ = sb_load_real(j->data[SB_RIGHT], j->dtype, (int64_t)offset);
        }
    }
}

static inline bool is_inside(const job *j, const place *row, const place *term) {
    return row->at[2] + term->at[2] < (uint64_t)j->c.extent[2] &&
           row->at[1] + term->at[1] < (uint64_t)j->c.extent[1] &&
           row->at[0] + term->at[0] < (uint64_t)j->c.extent[0];
}

/* The terms of one row and chunk that are not on padding. */
typedef struct {
    int count;
    sb_real left[SB_CHUNK_TERMS];
    const sb_real *right[SB_CHUNK_TERMS];
} chunk;

/* With a constant `width`, the columns are summed side by side in vectors. */
static inline __attribute__((always_inline)) int add_columns(const chunk *terms, int column,
                                                             int end, int width, sb_real *totals) {
    for (; column + width <= end; column += width) {
        sb_real sums[32];
        memset(sums, 0, (size_t)width * sizeof *sums);
        for (int k = 0; k < terms->count; k++) {
            const sb_real left = terms->left[k];
            const sb_real *right = terms->right[k] + column;
#pragma omp simd
            for (int i = 0; i < width; i++) {
                sums[i] = sb_fma(left, right[i], sums[i]);
            }
        }
        for (int i = 0; i < width; i++) {
            totals[column + i] += sums[i];
        }
    }
    return column;
}

static void add_chunk(const job *j, block *b, int row, int64_t first) {
    const place *origin = &b->places[row];
    chunk terms;
    int count = 0;
    for (int64_t k = first; k < least(first + SB_CHUNK_TERMS, j->terms); k++) {
        const place *term = &j->term_places[k];
        if (is_inside(j, origin, term)) {
            uint64_t offset = origin->offsets[SB_LEFT] + term->offsets[SB_LEFT];
            terms.left[count] = sb_load_real(j->data[SB_LEFT], j->dtype, (int64_t)offset);
            terms.right[count++] =
                j->right + (b->batch * j->terms + k) * j->columns + b->first_column;
        }
    }
    terms.count = count;
    int column = add_columns(&terms, 0, b->columns, 32, b->totals[row]);
    column = add_columns(&terms, column, b->columns, 8, b->totals[row]);
    add_columns(&terms, column, b->columns, 1, b->totals[row]);
}

static void compute_block(const job *j, int64_t batch, int64_t first_row, int64_t first_column) {
    block b;
    b.batch = batch;
    b.first_column = first_column;
    b.rows = (int)least(BLOCK_ROWS, j->rows - first_row);
    b.columns = (int)least(BLOCK_COLUMNS, j->columns - first_column);
    place matrix = place_of(j->c.batch, SB_BATCH_DIGITS, batch);
    for (int row = 0; row < b.rows; row++) {
        place *p = &b.places[row];
        *p = place_of(j->c.rows, SB_DIGITS, first_row + row);
        for (int o = 0; o < SB_OPERANDS; o++) {
            p->offsets[o] += j->c.start[o] + matrix.offsets[o];
        }
        for (int a = 0; a < SB_AXES; a++) {
            p->at[a] += j->c.origin[a];
        }
        memset(b.totals[row], 0, (size_t)b.columns * sizeof(sb_real));
    }
    for (int64_t first = 0; first < j->terms; first += SB_CHUNK_TERMS) {
        for (int row = 0; row < b.rows; row++) {
            add_chunk(j, &b, row, first);
        }
    }
    for (int row = 0; row < b.rows; row++) {
        for (int i = 0; i < b.columns; i++) {
            uint64_t offset =
                b.places[row].offsets[SB_OUT] + (first_column + i) * j->c.column.strides[SB_OUT];
            sb_store_real(j->data[SB_OUT], j->dtype, (int64_t)offset, b.totals[row][i]);
        }
    }
}

static void compute(const job *j) {
    for (int64_t k = 0; k < j->terms; k++) {
        j->term_places[k] = place_of(j->c.terms, SB_DIGITS, k);
    }
    for (int64_t batch = 0; batch < j->batches; batch++) {
        pack_right(j, batch);
    }
    int64_t down = (j->rows + BLOCK_ROWS - 1) / BLOCK_ROWS;
    int64_t across = (j->columns + BLOCK_COLUMNS - 1) / BLOCK_COLUMNS;
    double work = (double)(j->batches * j->rows * j->columns) * (double)j->terms;
#pragma omp parallel for schedule(static) if (work >= PARALLEL_WORK)
    for (int64_t i = 0; i < j->batches * across * down; i++) {
        compute_block(j, i / down / across, i % down * BLOCK_ROWS,
                      i / down % across * BLOCK_COLUMNS);
    }
}

static sb_status contract(const sb_call *call, sb_message *why) {
    bool ok = true;
    int64_t count = sb_contraction_count(call->problem);
    for (int64_t which = 0; ok && which < count; which++) {
        job j = {sb_contraction_of(call->problem, which), call->problem->dtype};
        for (int o = 0; o < SB_OPERANDS; o++) {
            j.data[o] = call->data[j.c.tensors[o]];
        }
        j.batches = sb_digits_count(j.c.batch, SB_BATCH_DIGITS);
        j.rows = sb_digits_count(j.c.rows, SB_DIGITS);
        j.terms = sb_digits_count(j.c.terms, SB_DIGITS);
        j.columns = j.c.column.size;
        j.term_places = malloc((size_t)(j.terms + 1) * sizeof *j.term_places);
        j.right = malloc((size_t)(j.batches * j.terms * j.columns + 1) * sizeof *j.right);
        ok = j.term_places != NULL && j.right != NULL;
        if (ok) {
            compute(&j);
        }
        free(j.term_places);
        free(j.right);
    }
    return ok ? SB_OK : sb_say(why, SB_OUT_OF_MEMORY, "out of memory for a packed operand");
}

sb_status SB_CPU(matmul)(const sb_call *call, sb_message *why) {
    return contract(call, why);
}

sb_status SB_CPU(conv)(const sb_call *call, sb_message *why) {
    return contract(call, why);
}

sb_status SB_CPU(conv_backward_data)(const sb_call *call, sb_message *why) {
    return contract(call, why);
}

sb_status SB_CPU(conv_backward_filter)(const sb_call *call, sb_message *why) {
    return contract(call, why);
}
