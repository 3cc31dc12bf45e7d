/* The cause of a finding, with a sentence for the user. */
#ifndef SB_DIAGNOSE_EXPLANATION_H
#define SB_DIAGNOSE_EXPLANATION_H

#include "harness/result/finding.h"

typedef struct {
    const char *cause; /* a static string; "unknown" if nothing fits */
    char sentence[400];
    char model[40];  /* which of the cause's models fits, if it has several; otherwise empty */
    bool reproduced; /* a model of the mistake gives the result; stronger than a pattern */
    bool needs_load; /* the result did not vary again on an idle device */
} sb_explanation;

__attribute__((format(printf, 2, 3))) sb_explanation sb_explanation_of(const char *cause,
                                                                       const char *format, ...);
extern const sb_explanation sb_unexplained;

static inline bool sb_cause_is(const sb_explanation *explanation, const char *cause) {
    return strcmp(explanation->cause, cause) == 0;
}

static inline bool sb_has_cause(const sb_explanation *explanation) {
    return !sb_cause_is(explanation, SB_UNKNOWN_CAUSE);
}

#endif
