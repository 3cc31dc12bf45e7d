/* Max pools' gradients where several NaNs share a window. */
#ifndef SB_REFERENCE_POOL_NANS_H
#define SB_REFERENCE_POOL_NANS_H

#include "reference/truth.h"

/* An op's `check_totals`. Any NaN of a window may get its gradient, but just one must. So the NaNs
 * that are linked by shared windows must together get the sum of dy over those windows. */
bool sb_check_nan_gradients(const sb_eval *eval, const sb_array *dx, sb_wrong_total *wrong);

#endif
