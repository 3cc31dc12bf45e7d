#include "reference/dot.h"

#include <stddef.h>

const char *const sb_math_words[] = {"ieee", "tf32", NULL};

/* What cutting both operands to TF32 can take off a product, in f32 roundoffs. */
static const double tf32_loss = 0x1p15;

/* Rounding to TF32 makes this an infinity. */
static const double tf32_overflow = 0x1.ffep127;

static bool allows_tf32(const sb_spec *spec) {
    const char *math = spec->params[sb_op_param(spec->op, "math")].word;
    return spec->dtype == SB_F32 && strcmp(math, "tf32") == 0;
}

sb_contraction_scale sb_scale_of_dots(const sb_eval *eval, int left, int right, int64_t length) {
    return (sb_contraction_scale){.left = sb_magnitude_of(&eval->inputs[left]),
                                  .right = sb_magnitude_of(&eval->inputs[right]),
                                  .terms = (double)length,
                                  .outer = (double)length,
                                  .tf32 = allows_tf32(eval->spec)};
}

bool sb_dots_start(sb_dots *dots, sb_eval *eval, int64_t length, int twist, int64_t amount) {
    const sb_spec *spec = eval->spec;
    bool tf32 = allows_tf32(spec);
    *dots = (sb_dots){sb_arithmetic_of(spec),
                      tf32,
                      tf32 || sb_dtype_size(spec->dtype) == 2,
                      length,
                      twist,
                      amount};
    /* TF32's loss does not depend on the accumulator, so it counts as carried. */
    dots->truth =
        sb_truth_start(eval, spec->tensor_count - 1, tf32 ? SB_COMPUTED_FROM_SAVED : SB_COMPUTED);
    return dots->truth != NULL;
}

void sb_dot_start(sb_dot *dot, const sb_dots *dots) {
    memset(dot, 0, offsetof(sb_dot, operands));
    dot->dots = dots;
}

/* TF32 has f32's exponents, but not its largest values nor its finest subnormals. */
static void check_tf32_range(sb_dot *dot, double a, double b) {
    if (fabs(a) >= FLT_MIN && fabs(b) >= FLT_MIN && fabs(a) + fabs(b) < tf32_overflow) {
        return;
    }
    double small = fmin(fabs(a), fabs(b));
    double large = fmax(fabs(a), fabs(b));
    bool subnormal = small > 0 && small < FLT_MIN;
    if (large >= tf32_overflow && (large < INFINITY || subnormal)) {
        dot->range = SB_MAY_OVERFLOW;
    }
    if (subnormal && large < INFINITY) {
        dot->lost += FLT_MIN * (large + FLT_MIN);
    }
}

/* A product of two f32 values is exact in a double, and a batch's sum has 21 bits to spare. False,
 * with nothing added, if some term is not finite. */
static bool add_in_double(sb_sum *sum, const double *a, const double *b, int count) {
    enum { LANES = 2 };
    double total[LANES] = {0};
    double size[LANES] = {0};
    double squares[LANES] = {0};
    double nonzero[LANES] = {0};
    for (int i = 0; i + LANES <= count; i += LANES) {
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++) {
            double term = a[i + lane] * b[i + lane];
            total[lane] += term;
            size[lane] += fabs(term);
            squares[lane] += term * term;
            nonzero[lane] += term != 0 ? 1.0 : 0.0;
        }
    }
    if (!isfinite(size[0] + size[1])) {
        return false;
    }
    sum->total += total[0] + total[1];
    sum->size += size[0] + size[1];
    sum->squares += squares[0] + squares[1];
    sum->count += (int64_t)(nonzero[0] + nonzero[1]);
    if (count % LANES != 0) {
        sb_sum_add(sum, a[count - 1] * b[count - 1]);
    }
    return true;
}

/* Adds the waiting terms. Doing so in batches keeps the sums in registers. */
static void flush(sb_dot *dot) {
    const sb_dots *dots = dot->dots;
    const double *a = dot->operands[0];
    const double *b = dot->operands[1];
    int64_t left = dots->length - (dots->twist == SB_DOT_TAIL ? dots->amount : 0) - dot->place;
    int count = dot->waiting < left ? dot->waiting : left > 0 ? (int)left : 0;
    if (dots->arithmetic.dtype == SB_F64 || !add_in_double(&dot->sum, a, b, count)) {
        sb_sum sum = dot->sum;
        for (int i = 0; i < count; i++) {
            sb_sum_add(&sum, (sb_real)a[i] * b[i]);
        }
        dot->sum = sum;
    }
    for (int i = 0; dots->tf32 && i < count; i++) {
        check_tf32_range(dot, a[i], b[i]);
    }
    for (int i = 0; dots->twist == SB_DOT_NARROW && i < count; i++) {
        dot->narrow = sb_rounded(dot->narrow + a[i] * b[i], (sb_dtype)dots->amount);
    }
    dot->place += dot->waiting;
    dot->waiting = 0;
}

static inline void load_as(sb_dtype dtype, const sb_dot_run *run, int count, double *to) {
    const void *data = run->array->data;
    for (int64_t i = 0, at = run->first, step = run->step; i < count; i++, at += step) {
        to[i] = sb_load(data, dtype, at);
    }
}

/* Reads the run's next elements. A constant dtype takes the choice out of the loop. */
static inline void load(sb_dot_run *run, int count, double *to) {
    switch (run->array->dtype) {
    case SB_F32:
        load_as(SB_F32, run, count, to);
        break;
    case SB_BF16:
        load_as(SB_BF16, run, count, to);
        break;
    case SB_F16:
        load_as(SB_F16, run, count, to);
        break;
    default:
        load_as(run->array->dtype, run, count, to);
    }
    run->first += count * run->step;
}

void sb_dot_add(sb_dot *dot, sb_dot_run left, sb_dot_run right, int64_t count) {
    while (count > 0) {
        int taken = count < SB_DOT_BATCH - dot->waiting ? (int)count : SB_DOT_BATCH - dot->waiting;
        double *a = dot->operands[0] + dot->waiting;
        double *b = dot->operands[1] + dot->waiting;
        load(&right, taken, b);
        if (left.array != NULL) {
            load(&left, taken, a);
        }
        for (int i = 0; left.array == NULL && i < taken; i++) {
            if (!(fabs(b[i]) < tf32_overflow) && (!isfinite(b[i]) || dot->dots->tf32)) {
                dot->range = SB_MAY_OVERFLOW;
            }
            a[i] = b[i] = 0;
        }
        count -= taken;
        dot->waiting += taken;
        if (dot->waiting == SB_DOT_BATCH) {
            flush(dot);
        }
    }
}

/* A truncating add errs by twice as much as a rounding one, and always towards 0. */
static void allow_truncation(sb_estimate *y, const sb_sum *sum) {
    sb_real bias = (sb_real)sum->count * (fabsl(sum->total) + 2 * sqrtl(sum->squares));
    y->error[SB_WORST_CASE] *= 2;
    y->error[SB_TYPICAL] = fmin(2 * y->error[SB_TYPICAL] + (double)bias, y->error[SB_WORST_CASE]);
}

void sb_dot_finish(sb_dot *dot, int64_t index) {
    flush(dot);
    const sb_dots *dots = dot->dots;
    const sb_sum *sum = &dot->sum;
    sb_estimate y = sb_sum_estimate(sum, &dots->arithmetic);
    for (int k = 0; k < SB_KINDS; k++) {
        /* Each product's rounding, and a subnormal one or partial sum flushed to 0. */
        y.error[k] += (double)sum->size + 2 * (double)sum->count * dots->arithmetic.flush;
    }
    if (dots->tensor_cores) {
        allow_truncation(&y, sum);
    }
    if (dots->tf32) {
        y.carried = tf32_loss * (double)sum->size + dot->lost / dots->arithmetic.roundoff;
    }
    /* A lone product can overflow too, and TF32 can round one up. */
    sb_real one_sign = (sum->size + fabsl(sum->total)) / 2 * (dots->tf32 ? 1 + 0x1p-9L : 1);
    y.range = sb_wider(y.range, sb_wider(dot->range, sb_range_of(one_sign, &dots->arithmetic)));
    if (isnan(sum->special)) {
        y.range = SB_IN_RANGE;
    }
    y.value = dots->twist == SB_DOT_NARROW ? dot->narrow : y.value;
    sb_truth_set(dots->truth, index, &y);
}

int sb_exact_limit_of_dot(const sb_spec *spec, sb_dtype accumulator, int64_t length) {
    double summable = 1 / sb_limits(accumulator).roundoff / (double)(length > 1 ? length : 1);
    /* TF32 holds the integers that f16 does. */
    double storable = 1 / fmax(sb_limits(spec->dtype).roundoff, sb_limits(SB_F16).roundoff);
    return (int)fmin(sqrt(summable), storable);
}
