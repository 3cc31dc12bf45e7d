/* A case with its inputs in host memory, and everything computed from them that all of the case's
 * kernels share: the truth, the `cpu` backend's bits, and related cases that the checks derive. */
#ifndef SB_EXEC_FIXTURE_H
#define SB_EXEC_FIXTURE_H

#include "harness/case/case.h"
#include "harness/exec/places.h"
#include "harness/exec/runtime.h"
#include "reference/truth.h"

/* The tiles that a sampled truth needs in order to show some outputs' errors (see tiles.h). */
typedef struct {
    sb_digest key; /* of the outputs and their standard */
    int64_t *numbers;
    size_t count;
    bool has_every_error; /* no element outside these tiles is wrong */
} sb_kept_tiles;

typedef struct sb_fixture {
    sb_runtime *runtime;
    sb_case c;
    sb_arrays inputs; /* saved tensors too */

    /* Private. */
    sb_eval eval;
    bool has_truth;
    sb_arrays portable;
    bool has_portable;
    sb_part *parts; /* a large case's samples */
    size_t part_count;
    bool has_parts;       /* they have been chosen; there may be none */
    bool samples_suffice; /* for a related case, whose whole truth is not worth its time */

    /* Private, and only for a truth that is sampled. */
    sb_tiling tiling;      /* all zero until outputs are first judged */
    sb_kept_tiles *judged; /* for each set of outputs so far */
    size_t judged_count;
    sb_kept_tiles kept; /* a copy of the one whose tiles are in `eval` */

    /* Private, for related cases. */
    char key[48];
    sb_status status;
    struct sb_fixture *derived, *next;
} sb_fixture;

/* Given the runtime and a resolved case, generates each input that is still absent and computes the
 * saved tensors. */
sb_status sb_fixture_fill(sb_fixture *fixture, sb_message *why);
void sb_fixture_free(sb_fixture *fixture);

/* These compute on first use. A large case's truth may be sampled (see sample.h), but the `cpu`
 * backend's outputs are always complete. */
sb_status sb_fixture_truth(sb_fixture *fixture, const sb_eval **truth, sb_message *why);
sb_status sb_fixture_portable(sb_fixture *fixture, const sb_arrays **outputs, sb_message *why);
/* Computes a truth that is still absent. Unless it is sampled, the GPU lock is left alone. */
sb_status sb_fixture_evaluate(sb_fixture *fixture, sb_message *why);

/* Lets other workers have the GPU before the host does much work on this case. */
void sb_fixture_unlock_if_large(sb_fixture *fixture);
/* Stops the clock of --timeout, or restarts it, around the harness's own work on a large case.
 * Calls may nest. */
void sb_fixture_stop_clock(const sb_fixture *fixture, bool stop);

/* Sets up derived->c, resolved, and any inputs that are not to be generated. SB_UNSUPPORTED means
 * that there is no such related case. */
typedef sb_status sb_derive_fn(const sb_fixture *parent, sb_fixture *derived, int64_t argument);

/* A related case, made once for all kernels and owned by `parent`. */
sb_status sb_fixture_derive(sb_fixture *parent, const char *key, sb_derive_fn *derive,
                            int64_t argument, sb_fixture **derived, sb_message *why);

/* For derive functions: the parent's case and inputs, but for the input `except` (or -1). */
sb_status sb_fixture_inherit(const sb_fixture *parent, sb_fixture *derived, int except);
/* For derive functions: resolves derived->c; SB_UNSUPPORTED if it is not a valid case. */
sb_status sb_fixture_resolve(sb_fixture *derived);

static inline int64_t sb_fixture_size(const sb_fixture *fixture) {
    return sb_spec_size(&fixture->c.spec);
}

static inline sb_status sb_no_memory(sb_message *why, const char *what) {
    return sb_say(why, SB_OUT_OF_MEMORY, "out of host memory for %s", what);
}

/* For an evaluation that failed. A fault in a user's reference leaves the job unjudged, since it is
 * not the kernel's. */
static inline sb_status sb_no_truth(const sb_spec *spec, sb_message *why) {
    const sb_message *failure = spec->op->failure;
    return failure != NULL && failure->text[0] != '\0'
               ? sb_say(why, SB_UNSUPPORTED, "%s", failure->text)
               : sb_no_memory(why, "the reference");
}

#endif
