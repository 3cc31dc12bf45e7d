/* index_add, in place in y. A row runs along the indexed dim. */
#ifndef SB_SPECIMENS_INDEX_ADD_H
#define SB_SPECIMENS_INDEX_ADD_H

#include "kernels/specimens/team.h"

SB_INLINE void copy_x_row(const sb_task *t, int64_t row) {
    sb_row x = row_of(t, X, row);
    sb_row y = row_of(t, Y, row);
    FOR_LANE(i, t->length) {
        put(y, i, get(x, i));
    }
}

SB_INLINE void add_element(const sb_task *t, int64_t row, int64_t slice) {
    int64_t target = (int64_t)get(row_of(t, TARGETS, 0), slice);
    double term = get(row_of(t, SOURCE, row), slice);
    if (t->fault == LAST_WRITE_WINS) {
        put(row_of(t, Y, row), target, get(row_of(t, X, row), target) + term);
    } else {
        add_to(t, row_of(t, Y, row), target, term);
    }
}

/* Each lane has a row of its own, and takes the slices in order. */
SB_INLINE void index_add_rows(const sb_task *t, int64_t item) {
    FOR_LANE(i, smaller(t->rows - item * WARP, WARP)) {
        for (int64_t slice = 0; slice < t->slices; slice++) {
            add_element(t, item * WARP + i, slice);
        }
    }
}

/* Each team has a slice of its own, and meets the others in y. */
SB_INLINE void index_add_slice(const sb_task *t, int64_t slice) {
    hold_up(t, 2, 4000);
    FOR_LANE(row, t->rows) {
        add_element(t, row, slice);
    }
}

#endif
