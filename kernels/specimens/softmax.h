/* softmax, log_softmax and cross_entropy, with their gradients. */
#ifndef SB_SPECIMENS_SOFTMAX_H
#define SB_SPECIMENS_SOFTMAX_H

#include "kernels/specimens/team.h"

enum { BUFFER_CAPACITY = 1024 };

/* softmax(x)[i] = exp(x[i] - shift) / sum */
typedef struct {
    double shift, sum;
} sb_normaliser;

SB_OUTLINE double exponential(const sb_task *t, double value) {
    return rounded(t->fault == NARROW_EXP ? SB_BF16 : t->accumulator, exp(value));
}

SB_INLINE double row_max(const sb_task *t, sb_row x) {
    double max = -INFINITY;
    FOR_LANE(i, t->length) {
        max = combine(t, MAXIMUM, max, get(x, i));
    }
    return across_team(t, MAXIMUM, max);
}

SB_INLINE sb_normaliser normalise_by(const sb_task *t, sb_row x, double shift) {
    double sum = 0;
    FOR_LANE(i, t->length) {
        sum += exponential(t, get(x, i) - shift);
    }
    sb_normaliser result = {shift, across_team(t, SUM, sum)};
    return result;
}

/* A lane reads back only what it put in the buffer, so no barrier is needed. */
SB_INLINE sb_normaliser normalise_buffered(const sb_task *t, sb_row x) {
    TEAM_MEMORY double buffer[BUFFER_CAPACITY];
    int64_t length = t->fault == SMALL_BUFFER ? smaller(t->length, BUFFER_CAPACITY) : t->length;
    double max = -INFINITY;
    FOR_LANE(i, length) {
        double value = get(x, i);
        if (i < BUFFER_CAPACITY) {
            buffer[i] = value;
        }
        max = combine(t, MAXIMUM, max, value);
    }
    max = across_team(t, MAXIMUM, max);
    double sum = 0;
    FOR_LANE(i, length) {
        sum += exponential(t, (i < BUFFER_CAPACITY ? buffer[i] : get(x, i)) - max);
    }
    sb_normaliser result = {max, across_team(t, SUM, sum)};
    return result;
}

SB_INLINE sb_normaliser normalise_online(const sb_task *t, sb_row x) {
    double max = -INFINITY;
    double sum = 0;
    FOR_LANE(i, t->length) {
        double value = get(x, i);
        if (value == -INFINITY && t->fault != UNGUARDED_INFINITY) {
            continue;
        }
        if (value > max) {
            sum *= exp(max - value);
            max = value;
        }
        sum += exponential(t, value - max);
    }
    double shift = across_team(t, MAXIMUM, max);
    sb_normaliser result = {shift, across_team(t, SUM, sum * exp(max - shift))};
    return result;
}

SB_INLINE sb_normaliser normalise(const sb_task *t, sb_row x) {
    if (t->method == BUFFERED) {
        return normalise_buffered(t, x);
    }
    if (t->method == ONLINE) {
        return normalise_online(t, x);
    }
    return normalise_by(t, x, t->fault == NO_MAX_SHIFT ? 0 : row_max(t, x));
}

SB_INLINE void softmax_row(const sb_task *t, int64_t row) {
    sb_row x = row_of(t, X, row);
    sb_row y = row_of(t, Y, row);
    if (t->fault == OFFSET_16_BITS) {
        x.start = (uint16_t)x.start;
    }
    sb_normaliser n = normalise(t, x);
    double log_sum = t->logarithm ? log(n.sum) : 0;
    FOR_LANE(i, t->length) {
        double shifted = get(x, i) - n.shift;
        double value = t->logarithm ? shifted - log_sum : exponential(t, shifted) / n.sum;
        if (t->fault == LOG_OF_QUOTIENT) {
            value = log(exponential(t, shifted) / n.sum);
        } else if (t->fault == BETA_ZERO) {
            value += 0.0 * get(y, i);
        } else if (t->fault == INPUT_AS_SCRATCH) {
            put(x, i, shifted);
        }
        put(y, i, value);
    }
}

SB_INLINE void softmax_backward_row(const sb_task *t, int64_t row) {
    sb_row y = row_of(t, Y, row);
    sb_row dy = row_of(t, DY, row);
    sb_row dx = row_of(t, DX, row);
    double sum = 0;
    FOR_LANE(i, tiled_length(t, t->length, 128)) {
        sum += t->logarithm ? get(dy, i) : get(dy, i) * get(y, i);
    }
    sum = across_team(t, SUM, sum);
    FOR_LANE(i, t->length) {
        double saved = get(y, i);
        double slope = get(dy, i);
        put(dx, i, t->logarithm ? slope - exp(saved) * sum : saved * (slope - sum));
    }
}

/* cross_entropy's workspace holds the divisor, then each row's loss. */

SB_INLINE int64_t label_of(const sb_task *t, int64_t row) {
    return (int64_t)get(row_of(t, LABELS, row), 0);
}

SB_INLINE void count_labels(const sb_task *t, int64_t item) {
    (void)item;
    bool all = t->fault == IGNORED_ROWS_COUNTED || t->fault == NO_LABELS;
    double count = 0;
    FOR_LANE(row, t->rows) {
        count += all || label_of(t, row) != t->ignore_index;
    }
    count = across_team(t, SUM, count);
    if (LANE == 0) {
        t->workspace[0] = t->reduction == AVERAGE && t->fault != MISSING_SCALE ? count : 1;
        if (t->fault == ATOMIC_ADDS) {
            put(row_of(t, LOSS, 0), 0, 0 / t->workspace[0]); /* an empty mean is NaN */
        }
    }
}

SB_INLINE void cross_entropy_row(const sb_task *t, int64_t row) {
    sb_row x = row_of(t, X, row);
    sb_row y = row_of(t, Y, row);
    int64_t label = label_of(t, row);
    bool ignored = label == t->ignore_index;
    double picked = ignored ? 0 : get(x, label);
    double max = row_max(t, x);
    bool by_label = t->fault == SHIFT_BY_LABEL && !ignored && max - picked < 2;
    sb_normaliser n = normalise_by(t, x, by_label ? picked : max);
    FOR_LANE(i, t->length) {
        double onehot = t->fault == ONEHOT_IN_Y && !ignored && i == label;
        put(y, i, exponential(t, get(x, i) - n.shift) / n.sum - onehot);
    }
    hold_up(t, 2, 2000);
    if (LANE != 0) {
        return;
    }
    double loss = ignored ? 0 : log(n.sum) - (picked - n.shift);
    if (t->reduction == UNREDUCED) {
        put(row_of(t, LOSS, row), 0, loss);
    } else if (t->fault == ATOMIC_ADDS) {
        add_to(t, row_of(t, LOSS, 0), 0, loss / t->workspace[0]);
    } else {
        t->workspace[1 + row] = loss;
    }
}

SB_INLINE void total_loss(const sb_task *t, int64_t item) {
    (void)item;
    double sum = 0;
    FOR_LANE(row, t->rows) {
        sum += t->workspace[1 + row];
    }
    sum = across_team(t, SUM, sum);
    if (LANE == 0) {
        put(row_of(t, LOSS, 0), 0, sum / t->workspace[0]);
    }
}

SB_INLINE void cross_entropy_backward_row(const sb_task *t, int64_t row) {
    sb_row y = row_of(t, Y, row);
    sb_row dx = row_of(t, DX, row);
    int64_t label = t->fault == NO_LABELS ? -1 : label_of(t, row);
    bool ignored = t->fault != NO_LABELS && label == t->ignore_index;
    if (ignored && t->fault == ZEROS_NOT_WRITTEN) {
        return;
    }
    double dloss = t->fault == NO_DLOSS ? 1 : get(row_of(t, DLOSS, row), 0);
    double divisor = t->reduction == UNREDUCED ? 1 : t->workspace[0];
    FOR_LANE(i, t->length) {
        put(dx, i, ignored ? 0 : (get(y, i) - (i == label)) * dloss / divisor);
    }
}

#endif
