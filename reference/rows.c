#include "reference/rows.h"

#include "reference/shape.h"

#include <stdlib.h>

/* Sets the walk over the dims in `set`, and gives its length. */
static int64_t make_walk(sb_walk *walk, const sb_spec *spec, uint32_t set) {
    *walk = (sb_walk){.rank = 1, .size = {1}, .step = {1}};
    int64_t length = 1;
    int64_t step = 1;
    for (int d = spec->rank - 1; d >= 0; d--) {
        int64_t size = spec->shape[d];
        int last = walk->rank - 1;
        if (set >> d & 1 && size > 1) {
            if (walk->size[last] * walk->step[last] == step) {
                walk->size[last] *= size;
            } else {
                last = walk->size[last] == 1 ? last : walk->rank++;
                walk->size[last] = size;
                walk->step[last] = step;
            }
        }
        length *= set >> d & 1 ? size : 1;
        step *= size;
    }
    return length;
}

sb_rows sb_rows_of(const sb_spec *spec, const sb_param *dims) {
    sb_rows rows;
    rows.length = make_walk(&rows.along, spec, sb_dim_set(dims));
    rows.count = make_walk(&rows.across, spec, ~sb_dim_set(dims));
    return rows;
}

bool sb_for_each(sb_task *task, const void *job, int64_t count, int64_t elements,
                 size_t scratch_bytes) {
    bool ok = true;
#pragma omp parallel if (elements >= SB_PARALLEL_WORK && count > 1) reduction(&& : ok)
    {
        void *scratch = NULL;
#pragma omp for schedule(static)
        for (int64_t item = 0; item < count; item++) {
            if (ok && scratch == NULL) {
                scratch = malloc(scratch_bytes + 1);
                ok = scratch != NULL;
            }
            if (ok) {
                task(job, item, scratch);
            }
        }
        free(scratch);
    }
    return ok;
}
