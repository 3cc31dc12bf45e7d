/* A large case's samples. They name the causes of its errors, and are the start of its truth if
 * the whole is not kept. */
#ifndef SB_EXEC_SAMPLE_H
#define SB_EXEC_SAMPLE_H

#include "harness/exec/fixture.h"

/* Whether the case has samples. It needs only the resolved case. */
bool sb_is_large(sb_fixture *fixture);

/* The rest are for a filled fixture that is large. */

/* Fills fixture->eval from the samples. */
sb_status sb_sample_truth(sb_fixture *fixture, sb_message *why);

/* Puts these tiles into that truth, in the place of any others. False if memory ran out. */
bool sb_keep_tiles(sb_fixture *fixture, const sb_kept_tiles *kept);

/* The truth's parts are the samples, and then those tiles. */
static inline size_t sb_known_parts(const sb_fixture *fixture) {
    return fixture->part_count + fixture->kept.count;
}
void sb_known_part(const sb_fixture *fixture, size_t index, sb_part *part);
/* One of them as a case of its own, owned by `fixture`. */
sb_status sb_sample_part(sb_fixture *fixture, size_t index, sb_fixture **part, sb_message *why);

typedef struct {
    sb_arrays inputs;
    sb_eval eval; /* with the whole case's bounds */
} sb_part_truth;

/* Any thread may call it. False if memory ran out. Free the truth either way, before the part. */
bool sb_evaluate_part(const sb_fixture *fixture, const sb_part *part, sb_part_truth *truth);
void sb_part_truth_free(sb_part_truth *truth);

/* Copies a part's elements out of one of the whole case's arrays. False if memory ran out. */
bool sb_sample_array(const sb_fixture *fixture, const sb_part *part, int tensor,
                     const sb_array *whole, sb_array *box);

#endif
