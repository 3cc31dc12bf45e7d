/* The parameters of the dropout rule in <samebits/philox.h>, read from a problem. */
#ifndef SB_COMMON_KEEP_H
#define SB_COMMON_KEEP_H

#include <samebits/philox.h>

typedef struct {
    uint64_t seed, offset, threshold;
    double scale; /* for kept elements; a kernel rounds it to its accumulator */
} sb_keep_rule;

static inline sb_keep_rule sb_keep_rule_of(const sb_problem *problem) {
    const double p = sb_param_named(problem, "p")->real;
    const sb_keep_rule rule = {problem->seed, (uint64_t)sb_param_named(problem, "offset")->ints[0],
                               sb_keep_threshold(p), p < 1 ? 1 / (1 - p) : 0};
    return rule;
}

#endif
