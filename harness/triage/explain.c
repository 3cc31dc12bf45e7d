#include "harness/triage/explain.h"

sb_explanation sb_explain_wrong(const sb_case *c, const sb_eval *eval, const sb_array *outputs,
                                sb_standard standard, int64_t budget) {
    (void)c, (void)eval, (void)outputs, (void)standard, (void)budget;
    return (sb_explanation){"unknown", "no likely mistake reproduces this result"};
}
