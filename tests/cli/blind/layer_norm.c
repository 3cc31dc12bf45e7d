/* layer_norm_backward. It recomputes each row's statistics. */
#include "blind.h"

enum { TILE_ROWS = 8 };

typedef struct {
    view x, weight, dy, dx;
    int64_t width;
    double eps;
} operands;

typedef struct {
    double mean;
    double rstd;
} statistics;

static statistics statistics_of(const operands *in, int64_t first) {
    double sum = 0;
    for (int64_t i = 0; i < in->width; i++) {
        sum += get(in->x, first + i);
    }
    double mean = sum / (double)in->width;
    double squares = 0;
    for (int64_t i = 0; i < in->width; i++) {
        double centred = get(in->x, first + i) - mean;
        squares += centred * centred;
    }
    return (statistics){mean, 1 / sqrt(squares / (double)in->width + in->eps)};
}

static void write_dx(const operands *in, int64_t first, statistics row) {
    double sum_g = 0;
    double sum_gh = 0;
    for (int64_t i = 0; i < in->width; i++) {
        double g = get(in->dy, first + i) * get(in->weight, i);
        sum_g += g;
        sum_gh += g * (get(in->x, first + i) - row.mean) * row.rstd;
    }
    for (int64_t i = 0; i < in->width; i++) {
        double g = get(in->dy, first + i) * get(in->weight, i);
        double h = (get(in->x, first + i) - row.mean) * row.rstd;
        put(in->dx, first + i, row.rstd * (g - (sum_g + h * sum_gh) / (double)in->width));
    }
}

static double add(const sb_call *call, double sum, double term) {
    if (fault_of(call) != NARROW_SUMS) {
        return sum + term;
    }
    /* Fault: the running sum has the tensors' own type. */
    switch (call->problem->dtype) {
    case SB_F16:
        return sb_f16_value(sb_f16_bits(sum + term));
    case SB_BF16:
        return sb_bf16_value(sb_bf16_bits(sum + term));
    default:
        return (float)(sum + term);
    }
}

sb_status run_layer_norm_backward(const sb_call *call, sb_message *why) {
    (void)why;
    operands in = {.x = view_of(call, "x"),
                   .weight = view_of(call, "weight"),
                   .dy = view_of(call, "dy"),
                   .dx = view_of(call, "dx"),
                   .eps = sb_param_named(call->problem, "eps")->real};
    in.width = sb_element_count(in.weight.tensor);
    if (in.width == 0) {
        return SB_OK;
    }
    int64_t count = sb_element_count(in.x.tensor) / in.width;
    double *weight_sums = call->workspace;
    double *bias_sums = weight_sums + in.width;
    /* Fault: only the first of the two arrays is cleared. */
    size_t arrays = fault_of(call) == DIRTY_SUMS ? 1 : 2;
    memset(call->workspace, 0, arrays * (size_t)in.width * sizeof(double));
    /* Fault: the number of tiles is rounded down, though never to zero. */
    bool whole_tiles = fault_of(call) == WHOLE_TILES && count > TILE_ROWS;
    int64_t summed = whole_tiles ? count - count % TILE_ROWS : count;
    for (int64_t r = 0; r < count; r++) {
        int64_t first = r * in.width;
        statistics row = statistics_of(&in, first);
        write_dx(&in, first, row);
        for (int64_t i = 0; r < summed && i < in.width; i++) {
            double dy = get(in.dy, first + i);
            double h = (get(in.x, first + i) - row.mean) * row.rstd;
            weight_sums[i] = add(call, weight_sums[i], dy * h);
            bias_sums[i] = add(call, bias_sums[i], dy);
        }
    }
    view dweight = view_of(call, "dweight");
    view dbias = view_of(call, "dbias");
    for (int64_t i = 0; i < in.width; i++) {
        put(dweight, i, weight_sums[i]);
        put(dbias, i, bias_sums[i]);
    }
    return SB_OK;
}
