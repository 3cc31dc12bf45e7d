/* Both methods run the kernel as a test script does: on an idle device, into zeroed memory, at one
 * address. Both get our reference, and both let NaN equal NaN. */
#include "harness/selftest/peers.h"

#include "harness/check/mask.h"
#include "harness/exec/sample.h"

#include <math.h>

/* ggml's default limit on the normalised mean squared error. */
static const double NMSE_LIMIT = 1e-7;

/* The defaults of torch.testing.assert_close. Integers must be equal. */
static const struct {
    double rtol, atol;
} tolerances[SB_DTYPE_COUNT] = {[SB_F32] = {1.3e-6, 1e-5},
                                [SB_F64] = {1e-7, 1e-7},
                                [SB_F16] = {1e-3, 1e-5},
                                [SB_BF16] = {1.6e-2, 1e-5}};

static void compare(const sb_array *got, const sb_truth *truth, bool *not_close, bool *over_nmse) {
    double error = 0;
    double energy = 0;
    for (int64_t i = 0; i < got->count; i++) {
        double wanted = sb_rounded(truth->value[i], got->dtype);
        double value = sb_at(got, i);
        if (!isfinite(value) || !isfinite(wanted)) {
            bool same = value == wanted || (isnan(value) && isnan(wanted));
            *not_close |= !same;
            *over_nmse |= !same;
            continue;
        }
        double limit = tolerances[got->dtype].atol + tolerances[got->dtype].rtol * fabs(wanted);
        *not_close |= fabs(value - wanted) > limit;
        error += (value - wanted) * (value - wanted);
        energy += wanted * wanted;
    }
    *over_nmse |= error > NMSE_LIMIT * energy;
}

sb_status sb_judge_as_peers(sb_job *job, sb_message *why) {
    if (sb_is_large(job->fixture)) {
        return SB_OK;
    }
    const sb_conditions plain = {.quiet = true};
    sb_arrays first = {0};
    sb_arrays second = {0};
    const sb_eval *truth = NULL;
    sb_status status = sb_trial_once(&job->trial, plain, &first, why);
    status = status == SB_OK ? sb_trial_once(&job->trial, plain, &second, why) : status;
    if (status == SB_OK && !sb_mask_is_own(job)) {
        status = sb_fixture_truth(job->fixture, &truth, why);
    }
    bool not_close = false;
    bool over_nmse = false;
    for (int t = 0; t < SB_MAX_TENSORS && status == SB_OK; t++) {
        not_close |= !sb_array_same(&first.at[t], &second.at[t]);
        if (first.at[t].data != NULL && truth != NULL) {
            compare(&first.at[t], &truth->truth[t], &not_close, &over_nmse);
        }
    }
    if (status == SB_OK) {
        job->result->peers = (sb_peers){.allclose = sb_some(not_close), .nmse = sb_some(over_nmse)};
    }
    sb_arrays_free(&first);
    sb_arrays_free(&second);
    return status;
}
