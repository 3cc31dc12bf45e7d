/* log_softmax and cross_entropy. */
#include "blind.h"

enum { VECTOR_BYTES = 16, ROWS_PER_BLOCK = 4 };

/* A tensor split in two: `outer` places each row, and `inner` each element within a row. */
typedef struct {
    sb_tensor outer;
    sb_tensor inner;
    char *data;
} rows;

/* What normalises a row: its log-softmax is x - max - log_sum. */
typedef struct {
    double max;
    double log_sum;
} normaliser;

static unsigned row_dims(const sb_call *call) {
    const sb_param *dims = sb_param_named(call->problem, "dims");
    unsigned set = 0;
    for (int i = 0; i < dims->count; i++) {
        set |= 1U << dims->ints[i];
    }
    if (fault_of(call) == DIM_SPAN && dims->count > 0) {
        /* Fault: the dims are folded into one run, from the first to the last. */
        set = (2U << dims->ints[dims->count - 1]) - (1U << dims->ints[0]);
    }
    return set;
}

static rows rows_of(const sb_call *call, const char *name) {
    view whole = view_of(call, name);
    rows split = {*whole.tensor, *whole.tensor, whole.data};
    unsigned dims = row_dims(call);
    split.outer.rank = 0;
    split.inner.rank = 0;
    for (int d = 0; d < whole.tensor->rank; d++) {
        sb_tensor *part = (dims >> d & 1) ? &split.inner : &split.outer;
        part->shape[part->rank] = whole.tensor->shape[d];
        part->strides[part->rank++] = whole.tensor->strides[d];
    }
    return split;
}

static view row_at(const rows *split, int64_t row) {
    int64_t bytes = sb_element_offset(&split->outer, row) * sb_dtype_size(split->inner.dtype);
    return (view){&split->inner, split->data + bytes};
}

static normaliser normalise(view x, fault planted) {
    int64_t width = sb_element_count(x.tensor);
    /* Fault: zero is no identity for a maximum. */
    double max = planted == MAX_FROM_ZERO ? 0 : -INFINITY;
    for (int64_t i = 0; i < width; i++) {
        max = fmax(max, get(x, i));
    }
    int64_t vectored = 0;
    view aligned = x;
    if (planted == VECTOR_SUM && sb_is_packed(x.tensor)) {
        /* Fault: a vector load drops the address's low bits, and the row's start is unchecked. */
        vectored = width - width % (VECTOR_BYTES / sb_dtype_size(x.tensor->dtype));
        aligned.data = (char *)x.data - (uintptr_t)x.data % VECTOR_BYTES;
    }
    double sum = 0;
    for (int64_t i = 0; i < width; i++) {
        sum += expf((float)(get(i < vectored ? aligned : x, i) - max));
    }
    return (normaliser){max, log(sum)};
}

sb_status run_log_softmax(const sb_call *call, sb_message *why) {
    (void)why;
    rows x = rows_of(call, "x");
    rows y = rows_of(call, "y");
    int64_t width = sb_element_count(&x.inner);
    for (int64_t row = 0; width > 0 && row < sb_element_count(&x.outer); row++) {
        view in = row_at(&x, row);
        view out = row_at(&y, row);
        normaliser by = normalise(in, fault_of(call));
        for (int64_t i = 0; i < width; i++) {
            put(out, i, get(in, i) - by.max - by.log_sum);
        }
    }
    return SB_OK;
}

/* Adds up the blocks' losses, and may reorder them. */
static double total_of(double *blocks, int64_t count, fault planted) {
    double total = 0;
    for (int64_t left = count; left > 0; left--) {
        if (planted == ATOMIC_TOTAL) {
            /* Fault: each block adds to an f32 total whenever it finishes. */
            uint32_t next = schedule((uint32_t)left);
            total = (float)(total + (float)blocks[next]);
            blocks[next] = blocks[left - 1];
        } else {
            total += blocks[count - left];
        }
    }
    return total;
}

sb_status run_cross_entropy(const sb_call *call, sb_message *why) {
    rows x = rows_of(call, "x");
    rows y = rows_of(call, "y");
    view labels = view_of(call, "labels");
    view loss = view_of(call, "loss");
    const char *reduction = sb_param_named(call->problem, "reduction")->word;
    int64_t ignored = sb_param_named(call->problem, "ignore_index")->ints[0];
    bool reduced = strcmp(reduction, "none") != 0;
    int64_t count = sb_element_count(&x.outer);
    int64_t block_count = (count + ROWS_PER_BLOCK - 1) / ROWS_PER_BLOCK;
    double *blocks = calloc((size_t)block_count + 1, sizeof *blocks);
    if (blocks == NULL) {
        return sb_say(why, SB_OUT_OF_MEMORY, "no room for the partial sums");
    }
    int64_t counted = 0;
    for (int64_t row = 0; row < count; row++) {
        view in = row_at(&x, row);
        view out = row_at(&y, row);
        normaliser by = normalise(in, fault_of(call));
        for (int64_t i = 0; i < sb_element_count(&x.inner); i++) {
            put(out, i, exp(get(in, i) - by.max - by.log_sum));
        }
        int64_t label = (int64_t)get(labels, row);
        double value = label == ignored ? 0 : by.log_sum - (get(in, label) - by.max);
        counted += label != ignored;
        blocks[row / ROWS_PER_BLOCK] += value;
        if (!reduced) {
            put(loss, row, value);
        }
    }
    if (reduced) {
        double total = total_of(blocks, block_count, fault_of(call));
        /* Fault: ignored rows are counted too. */
        int64_t divisor = fault_of(call) == MEAN_OF_ALL_ROWS ? count : counted;
        put(loss, 0, strcmp(reduction, "mean") == 0 ? total / (double)divisor : total);
    }
    free(blocks);
    return SB_OK;
}
