/* An output's errors taken together. docs/bounds.md derives the limits.
 *
 * An element's bound has to allow for the worst of a million elements, and for a method's worst
 * input. These tests see what is common to many elements that each stay within theirs. */
#ifndef SB_REFERENCE_WHOLE_H
#define SB_REFERENCE_WHOLE_H

#include "reference/truth.h"

/* The tests, which need random inputs and an op that knows its errors' scatter. */
typedef enum {
    SB_MEAN_SQUARE, /* the errors' root mean square, each in units of what is predicted for it */
    SB_FACTOR,      /* the part of the errors that follows the values */
    SB_OFFSET,      /* the part that all of them have */
    SB_OUTLIER,     /* the largest error, against what is predicted for it */
    SB_WHOLE_TESTS
} sb_whole_test;

/* A result is not vouched for if its errors' norm is above this share of the truth's, whatever the
 * bound allows: a standard that it met could be met by a result that is 10% off. */
#define SB_FARTHEST 0.05

typedef struct {
    bool tested;                   /* the tests apply */
    double shares[SB_WHOLE_TESTS]; /* of each test's limit, which is 1 */
    int64_t judged;                /* elements */
    int64_t outlier;               /* the one that SB_OUTLIER found */
    double factor, offset;         /* that fit the result best */
    /* The errors' norm over the truth's, beyond what a wide kernel cannot help: its roundings to
     * the dtype, and those of an element whose terms cancel. */
    double distance;
    /* These inputs say little about the kernel, for one of two reasons. Either zeros would pass, or
     * the result is far off when every element counts and no error is excused. */
    bool excused;
    bool off;   /* the result is far off in that way, and the truth is not 0 */
    bool blind; /* it is `off`, and zeros would pass as well */
    /* It is `off` from a user's reference, and not through ties. Such a reference may have so many
     * steps that its bounds excuse anything in a part of the output. */
    bool astray;
    /* The result is far off, and is just the truth times a factor that no rounding gives. */
    bool rescaled;
    bool repeated; /* `outlier` is a tied index that another element has taken already */
} sb_whole;

/* Whether the tests can apply to this output. */
static inline bool sb_has_scatter(const sb_truth *truth) {
    return truth->rounding[SB_STEPS_SCATTER] != NULL || truth->rounding[SB_CARRIED_SCATTER] != NULL;
}

/* Only finite elements of which a value is demanded count. The result means nothing unless each of
 * them is within its bound. */
sb_whole sb_compare_whole(const sb_eval *eval, int tensor, const sb_array *got,
                          sb_standard standard);

/* Whether some test fails. */
bool sb_whole_is_wrong(const sb_whole *whole);

/* Whether the truth times 0, -1, 1.1 or 0.9 would pass as this output: within each bound, every
 * test and SB_FARTHEST. A product that is right but for its last rounding does not count. `like`
 * gives the shape. It is also true if there is no memory to find out. */
bool sb_passes_wrong_factor(const sb_eval *eval, int tensor, const sb_array *like,
                            sb_standard standard);

#endif
