/* Names the cause of a wrong result by finding the likely mistake that reproduces it.
 * docs/causes.md lists the causes and the evidence that each needs. */
#ifndef SB_TRIAGE_EXPLAIN_H
#define SB_TRIAGE_EXPLAIN_H

#include "harness/case/case.h"
#include "reference/truth.h"

typedef struct {
    const char *cause; /* a static string; "unknown" if nothing fits */
    char sentence[400];
} sb_explanation;

/* `eval` is the case's finished evaluation, with its inputs. `outputs` is by tensor index, with
 * `data` NULL where the kernel gave nothing. `budget` is roughly how many elements the reference
 * may evaluate; the answer depends on the arguments alone. */
sb_explanation sb_explain_wrong(const sb_case *c, const sb_eval *eval, const sb_array *outputs,
                                sb_standard standard, int64_t budget);

#endif
