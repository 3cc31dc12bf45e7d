/* The definition that layer_norm and its fused form share, forward and backward. */
#ifndef SB_REFERENCE_NORM_H
#define SB_REFERENCE_NORM_H

#include "reference/truth.h"

/* Fills whichever of y, mean, rstd, mask and the gradients the op has as outputs. */
bool sb_evaluate_norm(sb_eval *eval);

#endif
