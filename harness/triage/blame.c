/* Who is to blame. The `cpu` backend vouches for the reference, and the `cuda` backend, which has
 * to give the same bits, for the driver, the compiler and the card. */
#include "harness/triage/triage.h"

#include "harness/render/rows.h"
#include "harness/result/backends.h"
#include "harness/result/libraries.h"

typedef enum { NOT_RUN, CLEAN, FAULTY } backend_state;

static backend_state state_of(const sb_triage *triage, const char *backend) {
    backend_state state = NOT_RUN;
    const sb_results lists[] = {triage->results, triage->witnesses};
    for (size_t i = 0; i < SB_COUNT(lists); i++) {
        SB_EACH(const sb_result *, result, lists[i]) {
            if (state != FAULTY && sb_same_backend(result->kernel, backend) &&
                result->status != SB_NOT_JUDGED) {
                state = result->findings.count > 0 ? FAULTY : CLEAN;
            }
        }
    }
    return state;
}

typedef struct {
    const char *on, *because;
} verdict;

/* A user's op has no `cpu` kernel, so only another of their kernels can vouch for the reference. */
static verdict blame_on_user_op(const sb_triage *triage) {
    SB_EACH(const sb_result *, result, triage->results) {
        if (result->status == SB_PASS && sb_result_was_run(result)) {
            return (verdict){"kernel", "another kernel agrees with the op's reference"};
        }
    }
    return (verdict){"undecided", "no kernel passed, so nothing vouches for the op's reference"};
}

static verdict blame_for(const sb_triage *triage, const char *kernel) {
    backend_state cpu = state_of(triage, "cpu");
    backend_state cuda = state_of(triage, "cuda");
    if (sb_same_backend(kernel, "reference")) {
        return (verdict){"undecided", "the case's expected values and the reference disagree; "
                                      "check that the case means the op as `describe` defines it"};
    }
    if (sb_is_user_op(triage->c.spec.op)) {
        return blame_on_user_op(triage);
    }
    if (cpu == FAULTY) {
        return (verdict){"samebits", "its own cpu backend fails here, so the fault may lie in the "
                                     "reference, its bounds or the host's compiler"};
    }
    if (cpu == NOT_RUN) {
        return (verdict){"undecided", "the cpu backend did not run, so nothing vouches for the "
                                      "reference on this case"};
    }
    if (sb_same_backend(kernel, "observed")) {
        return (verdict){"kernel", "whatever gave these outputs; the cpu backend passes"};
    }
    if (!sb_runs_on_gpu(triage->session.environment, kernel)) {
        return (verdict){"kernel", "the cpu backend passes on the same host"};
    }
    if (sb_same_backend(kernel, "cuda")) {
        return (verdict){"platform",
                         "the cpu backend passes with the same arithmetic, which leaves "
                         "the driver, the CUDA compiler, the card or this kernel's code"};
    }
    if (cuda == FAULTY) {
        return (verdict){"undecided", "the cuda backend fails too while cpu passes, so suspect the "
                                      "driver or the card first"};
    }
    if (cuda == NOT_RUN) {
        return (verdict){"undecided",
                         "the cpu backend passes, but the cuda backend did not run, so "
                         "the driver and the card are not ruled out"};
    }
    const char *library = sb_declaration_of(triage->session.environment, kernel).library;
    bool of_vendor = sb_builtin_named(library) != NULL && sb_same_backend(kernel, library);
    return (verdict){of_vendor ? library : "kernel",
                     "the cpu backend passes, and so does the cuda backend on the same GPU"};
}

void sb_triage_blame(sb_triage *triage) {
    cJSON *list = sb_array_at(triage->notes, "blame");
    SB_EACH(const sb_result *, result, triage->results) {
        if (result->findings.count > 0) {
            verdict found = blame_for(triage, result->kernel);
            cJSON *blame = sb_append_object(list);
            sb_set_string(blame, "kernel", result->kernel);
            sb_set_string(blame, "on", found.on);
            sb_set_string(blame, "because", found.because);
        }
    }
}
