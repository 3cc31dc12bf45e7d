/* Mistakes in matmul and the convolutions. Each alters the description of the op's sums. */
#include "reference/conv.h"
#include "reference/mistakes/model.h"

enum {
    NARROW_SUM = SB_FAITHFUL + 1,
    SHORT_SUM,
    TRANSPOSED,
    FIRST_WEIGHT,
    FLIPPED,
    FIRST_GROUP,
    EDGE_PADDING,
    CIRCULAR_PADDING,
    LAST_SAMPLE
};

/* clang-format off */
#define SUM_MISTAKES \
    {"low_precision", "matches a running sum kept in %s", NARROW_SUM, SB_EACH_NARROWER, "sums"}, \
    {"dropped_tail", "matches each sum without its last %s", SHORT_SUM, SB_EACH_TAIL}
/* clang-format on */

static const sb_mistake matmul_list[] = {
    {"wrong_layout", "matches weight read as [..., n, K]", TRANSPOSED},
    {"wrong_stride", "matches the first matrix of weight serving the whole batch", FIRST_WEIGHT},
    SUM_MISTAKES,
    {0},
};

static const sb_mistake conv_list[] = {
    {"wrong_convention", "matches a flipped filter: a true convolution, not a cross-correlation",
     FLIPPED},
    {"wrong_stride", "matches every group reading the first group's channels", FIRST_GROUP},
    {"wrong_padding", "matches padding with the nearest element of the input", EDGE_PADDING},
    {"wrong_padding", "matches padding that wraps around the input", CIRCULAR_PADDING},
    {"lost_update", "matches each sample overwriting the gradient instead of adding to it",
     LAST_SAMPLE},
    SUM_MISTAKES,
    {0},
};

/* Replaces the values of one row of sums with running sums that are rounded to `dtype`. */
static void sum_narrowly(const sb_dots *dots, int64_t matrix, int64_t row, sb_dtype dtype,
                         double *values) {
    const sb_dot_row start = dots->locate(dots, matrix, row);
    for (int64_t c = 0; c < dots->columns; c++) {
        values[start.out + c * dots->out_column_step] = 0;
    }
    for (int64_t k = 0, left; k < dots->length; k++) {
        dots->find_left(dots, matrix, row, k, 1, &left);
        int64_t right = start.right + k / dots->places * dots->right_outer_step + k % dots->places;
        for (int64_t c = 0; left >= 0 && c < dots->columns; c++) {
            double *sum = &values[start.out + c * dots->out_column_step];
            double b = sb_at(dots->right, right + c * dots->right_column_step);
            *sum = sb_rounded(*sum + sb_at(dots->left, left) * b, dtype);
        }
    }
}

/* Evaluates the sums, with the mutation if it is one of SUM_MISTAKES. */
static bool evaluate(sb_eval *eval, sb_dots *dots, int mutation, int64_t amount) {
    dots->length -= mutation == SHORT_SUM ? amount : 0;
    if (!sb_evaluate_dots(eval, dots)) {
        return false;
    }
    double *values = eval->truth[eval->spec->tensor_count - 1].value;
    for (int64_t i = 0; mutation == NARROW_SUM && i < dots->matrices * dots->rows; i++) {
        sum_narrowly(dots, i / dots->rows, i % dots->rows, (sb_dtype)amount, values);
    }
    return true;
}

static sb_dot_row locate_in_first_weight(const sb_dots *dots, int64_t matrix, int64_t row) {
    return (sb_dot_row){0, (matrix * dots->rows + row) * dots->columns};
}

static bool matmul_model(sb_eval *eval, int mutation, int64_t amount) {
    sb_dots dots = sb_matmul_dots(eval);
    if (mutation == TRANSPOSED) {
        dots.right_outer_step = 1;
        dots.right_column_step = dots.length;
    }
    if (mutation == FIRST_WEIGHT) {
        dots.locate = locate_in_first_weight;
    }
    return evaluate(eval, &dots, mutation, amount);
}

/* A convolution whose left operands are looked for in the wrong places. */
typedef struct {
    sb_dots dots; /* first, so that find_wrong_left can reach the rest from it */
    sb_dots faithful;
    int mutation;
} wrong_conv;

/* The index of the element of x that is read in the place of padding. */
static int64_t padding_source(const wrong_conv *wrong, int64_t group, int64_t row, int64_t term) {
    const sb_convolution *conv = wrong->faithful.op;
    const bool of_filter = conv->direction == SB_CONV_FILTER;
    const int64_t places = wrong->faithful.places;
    const int64_t plane = sb_volume(conv->out_size);
    const int64_t sample = of_filter ? term / places : row / plane;
    const int64_t channel = of_filter ? row / plane : term / places;
    int64_t window[SB_MAX_SPATIAL];
    int64_t tap[SB_MAX_SPATIAL];
    sb_split_place(row % plane, conv->out_size, of_filter ? tap : window);
    sb_split_place(term % places, conv->right_size, of_filter ? window : tap);
    int64_t index = (sample * conv->groups + group) * conv->inputs + channel;
    for (int s = 0; s < SB_MAX_SPATIAL; s++) {
        const sb_axis *axis = &conv->axes[s];
        int64_t i = window[s] * axis->stride + tap[s] * axis->dilation - axis->begin;
        i = wrong->mutation == EDGE_PADDING ? sb_clamp(i, 0, axis->size - 1)
                                            : (i % axis->size + axis->size) % axis->size;
        index = index * axis->size + i;
    }
    return index;
}

static void find_wrong_left(const sb_dots *dots, int64_t group, int64_t row, int64_t first,
                            int count, int64_t *indices) {
    const wrong_conv *wrong = (const wrong_conv *)dots;
    const bool pads = wrong->mutation != FIRST_GROUP;
    wrong->faithful.find_left(&wrong->faithful, pads ? group : 0, row, first, count, indices);
    for (int i = 0; pads && i < count; i++) {
        indices[i] = indices[i] < 0 ? padding_source(wrong, group, row, first + i) : indices[i];
    }
}

/* A view, from the start of the last of the array's samples. */
static sb_array last_sample_of(const sb_array *array, int64_t samples) {
    sb_array last = *array;
    last.count /= samples;
    last.data = (char *)last.data + (size_t)(samples - 1) * sb_array_bytes(&last);
    return last;
}

static bool conv_model(sb_eval *eval, int mutation, int64_t amount) {
    sb_convolution conv = sb_convolution_of(eval->spec);
    const bool pads = mutation == EDGE_PADDING || mutation == CIRCULAR_PADDING;
    /* The gradients read nothing saved, so a faithful model would be the truth. */
    if (mutation == SB_FAITHFUL || (pads && conv.direction == SB_CONV_DATA) ||
        (mutation == FIRST_GROUP && conv.groups == 1) ||
        (mutation == LAST_SAMPLE && (conv.direction != SB_CONV_FILTER || conv.outer < 2))) {
        return false;
    }
    /* A flipped filter starts at its last tap and steps backwards. */
    for (int s = 0; mutation == FLIPPED && s < SB_MAX_SPATIAL; s++) {
        conv.axes[s].begin -= (conv.axes[s].kernel - 1) * conv.axes[s].dilation;
        conv.axes[s].dilation *= -1;
    }
    const sb_dots dots = sb_conv_dots(eval, &conv);
    wrong_conv wrong = {dots, dots, mutation};
    if (pads || mutation == FIRST_GROUP) {
        wrong.dots.find_left = find_wrong_left;
    }
    sb_array last[2];
    if (mutation == LAST_SAMPLE) {
        last[0] = last_sample_of(dots.left, conv.outer);
        last[1] = last_sample_of(dots.right, conv.outer);
        wrong.dots.left = &last[0];
        wrong.dots.right = &last[1];
        wrong.dots.length = dots.places;
    }
    return evaluate(eval, &wrong.dots, mutation, amount);
}

const sb_op_mistakes sb_matmul_mistakes = {matmul_list, matmul_model};
const sb_op_mistakes sb_conv_mistakes = {conv_list, conv_model};
