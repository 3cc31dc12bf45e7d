/* A large case's truth and `cpu` bits, computed for its parts alone. */
#ifndef SB_RUN_SAMPLE_H
#define SB_RUN_SAMPLE_H

#include "harness/run/fixture.h"

/* Whether the case is judged on samples. It needs only the resolved case. */
bool sb_is_sampled(sb_fixture *fixture);

/* The rest are for a filled fixture that is sampled. */

/* One part as a case of its own, owned by `fixture`. */
sb_status sb_sample_part(sb_fixture *fixture, size_t index, sb_fixture **part, sb_message *why);

/* Fills fixture->eval. */
sb_status sb_sample_truth(sb_fixture *fixture, sb_message *why);

/* Whole arrays, which the caller frees, with the `cpu` backend's bits in the samples and zeros
 * elsewhere. */
sb_status sb_sample_portable(sb_fixture *fixture, sb_arrays *outputs, sb_message *why);

/* A part's box of one of the whole's arrays. False if memory ran out. */
bool sb_sample_array(const sb_fixture *fixture, size_t index, int tensor, const sb_array *whole,
                     sb_array *part);

#endif
