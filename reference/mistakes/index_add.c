/* Mistakes in index_add. Each is the true op on other inputs, where an index of -1 adds nothing. */
#include "reference/mistakes/model.h"
#include "reference/rows.h"

#include <stdlib.h>

enum { X, INDEX };
enum { LAST_ONLY = SB_FAITHFUL + 1, FIRST_ONLY, REPLACES_X, FROM_ONE };

static const sb_mistake list[] = {
    {"lost_update", "matches only the last slice with each index being added", LAST_ONLY},
    {"lost_update", "matches only the first slice with each index being added", FIRST_ONLY},
    {"missing_term", "matches the sums replacing x instead of adding to it", REPLACES_X},
    {"wrong_convention", "matches indices that count from 1", FROM_ONE},
    {0},
};

static void clear_slice(sb_array *x, const sb_row_walk *rows, int64_t slice) {
    for (int64_t row = 0; row < rows->count; row++) {
        sb_put(x, sb_row_element(rows, sb_row_start(rows, row), slice), 0);
    }
}

static bool alter(sb_altered *altered, int mutation) {
    const sb_row_walk rows = sb_rows_of(&altered->spec, &altered->spec.params[0]);
    sb_array *x = sb_copy_input(altered, X);
    sb_array *index = sb_copy_input(altered, INDEX);
    bool *seen = calloc((size_t)rows.length + 1, sizeof *seen);
    const bool ok = x != NULL && index != NULL && seen != NULL;
    for (int64_t k = 0; ok && k < index->count; k++) {
        const int64_t at = mutation == LAST_ONLY ? index->count - 1 - k : k;
        const int64_t slice = sb_index_at(index, at);
        if (mutation == FROM_ONE) {
            sb_put(index, at, (double)(slice > 0 ? slice - 1 : -1));
        } else if (slice < 0 || slice >= rows.length) {
            continue;
        } else if (seen[slice]) {
            sb_put(index, at, (double)(mutation == REPLACES_X ? slice : -1));
        } else {
            seen[slice] = true;
            if (mutation == REPLACES_X) {
                clear_slice(x, &rows, slice);
            }
        }
    }
    free(seen);
    return ok;
}

static bool run_model(sb_eval *eval, int mutation, int64_t amount) {
    (void)amount;
    sb_altered altered;
    sb_altered_start(&altered, eval);
    const bool ok = alter(&altered, mutation) && sb_evaluate_altered(&altered, eval);
    sb_altered_free(&altered);
    return ok;
}

const sb_op_mistakes sb_index_add_mistakes = {list, run_model};
