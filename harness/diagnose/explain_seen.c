/* What can be seen in a result that no mistake reproduces. Nothing here names a cause. */
#include "harness/diagnose/explain_search.h"

#include <inttypes.h>

static bool is_same(double a, double b) {
    return a == b || (isnan(a) && isnan(b));
}

bool sb_wrong_elements_are_alike(const sb_search *s) {
    const sb_array *got = &s->outputs[s->lead];
    const double value = sb_at(got, s->lead_element);
    for (int64_t i = 0; i < got->count; i++) {
        if (s->wrong[s->lead][i] && !is_same(sb_at(got, i), value)) {
            return false;
        }
    }
    return true;
}

void sb_describe_constant(sb_search *s) {
    const sb_array *got = &s->outputs[s->lead];
    const char *name = s->spec->tensors[s->lead].name;
    const double value = sb_at(got, s->lead_element);
    int64_t same = 0;
    int64_t wrong = 0;
    for (int64_t i = 0; i < got->count; i++) {
        same += is_same(sb_at(got, i), value);
        wrong += s->wrong[s->lead][i];
    }
    if (same == got->count && same > 1 && value == 0) {
        sb_describe(s, "%s is all zeros", name);
    } else if (wrong > 1 && sb_wrong_elements_are_alike(s)) {
        sb_describe(s, "every %selement of %s is %.6g", same == got->count ? "" : "wrong ", name,
                    isnan(value) ? NAN : value);
    }
}

/* Whether the elements from `first` up to `end` are the truth times one factor, which it gives.
 * With `wrong_only`, those that are right are left out. */
static bool is_multiple(const sb_search *s, int64_t first, int64_t end, bool wrong_only,
                        double *factor) {
    enum { FEWEST = 3, CLOSER_BY = 4 };
    const double *truth = s->eval->truth[s->lead].value;
    const sb_array *got = &s->outputs[s->lead];
    const uint8_t *wrong = s->wrong[s->lead];
    sb_extended products = 0;
    sb_extended squares = 0;
    int64_t witnesses = 0;
    for (int64_t i = first; i < end; i++) {
        if (wrong[i] || (!wrong_only && isfinite(truth[i]))) {
            products += (sb_extended)sb_at(got, i) * truth[i];
            squares += (sb_extended)truth[i] * truth[i];
            witnesses += wrong[i] && (i == first || truth[i] != truth[i - 1]);
        }
    }
    *factor = (double)(products / squares);
    sb_extended errors = 0;
    sb_extended left = 0;
    for (int64_t i = first; i < end; i++) {
        if (wrong[i] || (!wrong_only && isfinite(truth[i]))) {
            const double value = sb_at(got, i);
            if (!(sb_share(s->eval, s->lead, i, value / *factor, s->standard) <= 2)) {
                return false;
            }
            errors += (sb_extended)(value - truth[i]) * (value - truth[i]);
            left += (sb_extended)(value - *factor * truth[i]) * (value - *factor * truth[i]);
        }
    }
    /* Errors just beyond their bounds would fit any factor near 1. */
    return witnesses >= FEWEST && CLOSER_BY * CLOSER_BY * left < errors;
}

static void describe_rows(sb_search *s) {
    const sb_array *got = &s->outputs[s->lead];
    const int64_t length = got->rank > 0 ? got->shape[got->rank - 1] : 1;
    const int64_t worst = s->lead_element / length;
    double factor;
    if (!is_multiple(s, worst * length, (worst + 1) * length, false, &factor)) {
        return;
    }
    int64_t others = 0;
    for (int64_t row = 0; row < got->count / length; row++) {
        double own;
        others += row != worst && memchr(s->wrong[s->lead] + row * length, 1, (size_t)length) &&
                  is_multiple(s, row * length, (row + 1) * length, false, &own);
    }
    char more[80] = "";
    if (others > 0) {
        snprintf(more, sizeof more, ", and %" PRId64 " more %s off by a factor", others,
                 others == 1 ? "row is" : "rows are each");
    }
    sb_describe(s, "row %" PRId64 " of %s is %.6g times the truth%s", worst,
                s->spec->tensors[s->lead].name, factor, more);
}

void sb_describe_factors(sb_search *s) {
    const sb_array *got = &s->outputs[s->lead];
    double factor;
    if (!sb_dtype_is_float(got->dtype)) {
        return;
    }
    if (is_multiple(s, 0, got->count, true, &factor)) {
        sb_describe(s, "every wrong element of %s is %.6g times the truth",
                    s->spec->tensors[s->lead].name, factor);
    }
    describe_rows(s);
}
