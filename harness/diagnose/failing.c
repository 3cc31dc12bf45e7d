#include "harness/diagnose/failing.h"

#include "harness/exec/trial.h"

#include <inttypes.h>

/* CUDA's limits on a grid's second and third dims, and on a block. */
static const int64_t launch_limits[] = {65535, 1024};

static sb_status derive_nonempty(const sb_fixture *parent, sb_fixture *derived, int64_t unused) {
    (void)unused;
    sb_case_outline(&derived->c, &parent->c);
    for (int d = 0; d < derived->c.spec.rank; d++) {
        derived->c.spec.shape[d] += derived->c.spec.shape[d] == 0;
    }
    return sb_fixture_resolve(derived);
}

static sb_status derive_within(const sb_fixture *parent, sb_fixture *derived, int64_t limit) {
    sb_case_outline(&derived->c, &parent->c);
    sb_spec *spec = &derived->c.spec;
    for (int64_t count = sb_element_count(parent->c.spec.tensors); count > limit;) {
        int longest = 0;
        for (int d = 1; d < spec->rank; d++) {
            longest = spec->shape[d] > spec->shape[longest] ? d : longest;
        }
        if (spec->shape[longest] < 2) { /* a user's op may have dims that are constants */
            break;
        }
        count /= spec->shape[longest];
        spec->shape[longest] /= 2;
        count *= spec->shape[longest];
    }
    return sb_fixture_resolve(derived);
}

static bool runs_on(const sb_impl *impl, sb_fixture *fixture, const char *key, sb_derive_fn *derive,
                    int64_t argument, sb_arrays *kept) {
    sb_message ignored;
    sb_fixture *related;
    sb_arrays outputs = {0};
    bool ran = sb_fixture_derive(fixture, key, derive, argument, &related, &ignored) == SB_OK &&
               sb_run_once(impl, related, kept ? kept : &outputs, &ignored) == SB_OK;
    sb_arrays_free(&outputs);
    return ran;
}

bool sb_run_nonempty(const sb_impl *impl, sb_fixture *fixture, sb_arrays *outputs) {
    return sb_fixture_size(fixture) == 0 &&
           runs_on(impl, fixture, "a nonempty shape", derive_nonempty, 0, outputs);
}

sb_explanation sb_explain_failure(const sb_impl *impl, sb_fixture *fixture,
                                  const sb_message *error) {
    int64_t size = sb_fixture_size(fixture);
    if (sb_run_nonempty(impl, fixture, NULL)) {
        return sb_explanation_of("empty_tensor", "it runs once the dims of size 0 have size 1");
    }
    bool about_launch = strstr(error->text, "configuration") || strstr(error->text, "grid") ||
                        strstr(error->text, "invalid argument");
    for (size_t i = 0; about_launch && i < SB_COUNT(launch_limits); i++) {
        if (size > launch_limits[i] &&
            runs_on(impl, fixture, "a smaller shape", derive_within, launch_limits[i], NULL)) {
            return sb_explanation_of("launch_limit",
                                     "it launches once the shape is cut to %" PRId64 " elements",
                                     launch_limits[i]);
        }
    }
    return sb_unexplained;
}
