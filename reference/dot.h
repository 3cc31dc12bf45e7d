/* The sums of products that matmul and the convolutions consist of. */
#ifndef SB_REFERENCE_DOT_H
#define SB_REFERENCE_DOT_H

#include "reference/mistakes.h"

/* The mistakes that any such sum invites. An op numbers its own from SB_DOT_TWISTS. */
enum { SB_DOT_TAIL = SB_FAITHFUL + 1, SB_DOT_NARROW, SB_DOT_TWISTS };

/* clang-format off */
#define SB_DOT_MISTAKES \
    {"low_precision", "matches a running sum kept in %s", SB_DOT_NARROW, SB_EACH_NARROWER}, \
    {"dropped_tail", "matches each sum without its last %s", SB_DOT_TAIL, SB_EACH_TAIL}

#define SB_MATH_PARAM \
    {"math", SB_PARAM_WORD, "whether f32 operands may be narrowed to TF32", "ieee", \
     .words = sb_math_words, .cause = "low_precision"}
/* clang-format on */

extern const char *const sb_math_words[];

/* What all the sums of one evaluation have in common. */
typedef struct {
    sb_arithmetic arithmetic;
    bool tf32;         /* operands may be rounded or cut to 11 bits */
    bool tensor_cores; /* adds may truncate */
    int64_t length;    /* of each sum, terms on padding included */
    int twist;
    int64_t amount;
    sb_truth *truth;
} sb_dots;

/* For an op with a `math` parameter and one output, whose truth it allocates. False if memory ran
 * out. */
bool sb_dots_start(sb_dots *dots, sb_eval *eval, int64_t length, int twist, int64_t amount);

enum { SB_DOT_BATCH = 256 };

/* One sum. Start it with sb_dot_start. */
typedef struct {
    const sb_dots *dots;
    sb_sum sum;
    int64_t place; /* of the next term */
    sb_range range;
    double lost;   /* the size of the terms that TF32 may lose outright */
    double narrow; /* under SB_DOT_NARROW, the running sum */
    int waiting;
    double operands[2][SB_DOT_BATCH];
} sb_dot;

void sb_dot_start(sb_dot *dot, const sb_dots *dots);

/* Evenly spaced elements of an array. */
typedef struct {
    const sb_array *array;
    int64_t first, step;
} sb_dot_run;

/* Adds `count` terms. With no `left.array` that operand is padding, and a kernel may leave the
 * terms out or multiply `right` by 0. */
void sb_dot_add(sb_dot *dot, sb_dot_run left, sb_dot_run right, int64_t count);

/* Sets one element of the truth. */
void sb_dot_finish(sb_dot *dot, int64_t index);

/* An op's scale, with no axes to transform, if each output sums `length` products of two inputs. */
sb_contraction_scale sb_scale_of_dots(const sb_eval *eval, int left, int right, int64_t length);

/* An op's exact_limit, if each output is a sum of `length` products of two input elements. */
int sb_exact_limit_of_dot(const sb_spec *spec, sb_dtype accumulator, int64_t length);

#endif
