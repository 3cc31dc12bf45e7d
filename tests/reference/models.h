/* The ways that kernels compute these ops, honest and not, with every operation rounded to a chosen
 * accumulator. Each model takes a trial of shape [rows, n], or [1, rows, n] for batch_norm, and
 * fills its outputs. */
#ifndef SB_TESTS_MODELS_H
#define SB_TESTS_MODELS_H

#include "tests/reference/trial.h"

typedef enum { RUNNING, PAIRWISE, SHUFFLED, ALL_BUT_LAST } sum_order;

typedef enum {
    TWO_PASS,   /* remove the max or the mean, then sum */
    ONLINE,     /* online softmax; Welford's method */
    REARRANGED, /* exp(x - logsumexp); merged partial moments, and the mean folded into constants */
    NAIVE       /* no shift; E[x^2] - E[x]^2 */
} method;

typedef struct {
    sb_dtype accumulator;
    sum_order order;
    method method;
    bool fast; /* exp2, reciprocals and rsqrt that are up to 2 ulps off, and flush subnormals */
} style;

void run_model(trial *t, style s);

#endif
