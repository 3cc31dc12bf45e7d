/* Patterns in where the wrong elements lie. */
#include "harness/diagnose/explain_search.h"

#include <inttypes.h>

/* The most blocks that a CUDA grid has in its second and third dims. */
enum { GRID_LIMIT = 65535 };

/* The largest wrong output along dims `first` to `last`, taken together as one. */
typedef struct {
    char name[64];
    int64_t size, others;  /* positions, and elements at each */
    int64_t run;           /* the size of dim `last` */
    int64_t first_wrong;   /* position */
    int64_t after_nonzero; /* the position after the last at which the kernel gave anything but 0 */
    int64_t wrong;         /* elements */
} profile;

static profile profile_of(const sb_search *s, int first, int last) {
    const sb_array *got = &s->outputs[s->lead];
    profile p = {.size = 1, .run = got->shape[last]};
    int64_t inner = 1;
    for (int d = first; d < got->rank; d++) {
        *(d <= last ? &p.size : &inner) *= got->shape[d];
    }
    p.others = got->count / p.size;
    p.first_wrong = p.size;
    for (int64_t i = 0; i < got->count;) {
        for (int64_t at = 0; at < p.size; at++) {
            for (int64_t end = i + inner; i < end; i++) {
                p.wrong += s->wrong[s->lead][i];
                p.first_wrong = s->wrong[s->lead][i] && at < p.first_wrong ? at : p.first_wrong;
                p.after_nonzero =
                    at >= p.after_nonzero && sb_at(got, i) != 0 ? at + 1 : p.after_nonzero;
            }
        }
    }
    const char *tensor = s->spec->tensors[s->lead].name;
    if (first == last) {
        snprintf(p.name, sizeof p.name, "%s along dim %d", tensor, first);
    } else {
        snprintf(p.name, sizeof p.name, "%s along dims %d to %d together", tensor, first, last);
    }
    return p;
}

static void for_each_profile(sb_search *s, void (*examine)(sb_search *, const profile *)) {
    const sb_array *got = &s->outputs[s->lead];
    for (int extra = 0; extra < got->rank; extra++) {
        for (int first = got->rank - 1 - extra; first >= 0 && !s->done; first--) {
            if (got->shape[first] > 1 && got->shape[first + extra] > 1) {
                profile p = profile_of(s, first, first + extra);
                examine(s, &p);
            }
        }
    }
}

/* Whether everything before `start` is right, and everything from there on is 0. */
static bool is_empty_from(const profile *p, int64_t start) {
    return start > 0 && p->after_nonzero <= start && start <= p->first_wrong;
}

/* Whether everything before `start` is right, and most of the rest is wrong. */
static bool is_wrong_from(const profile *p, int64_t start) {
    return start > 0 && start <= p->first_wrong && p->wrong >= 3 &&
           4 * p->wrong >= 3 * (p->size - start) * p->others;
}

static void examine_grid(sb_search *s, const profile *p) {
    for (int64_t block = 1; block <= 1024 && GRID_LIMIT * block < p->size && p->run != GRID_LIMIT;
         block *= 2) {
        /* The grid's size is clamped to the limit, or it wraps. A tail of at most one block is more
         * likely a dropped one, so it is not blamed on the grid. */
        int64_t round = (GRID_LIMIT + 1) * block;
        int64_t starts[] = {GRID_LIMIT * block, p->size - round > 1024 ? round : 0,
                            p->size % round};
        for (size_t i = 0; i < SB_COUNT(starts); i++) {
            if (is_empty_from(p, starts[i]) ||
                (i == 0 && p->first_wrong == starts[0] && is_wrong_from(p, starts[0]))) {
                sb_conclude(s, "launch_limit",
                            "%s is right up to index %" PRId64 " of %" PRId64
                            " and no further, as if a grid dim were limited to 65,535",
                            p->name, starts[i] - 1, p->size);
            }
        }
    }
}

void sb_find_launch_limit(sb_search *s) {
    if (s->outputs[s->lead].count > GRID_LIMIT) {
        for_each_profile(s, examine_grid);
    }
}

/* Whether a loop over blocks, a block of fixed size or a loop that is one short could end here. */
static bool is_likely_end(const sb_search *s, const profile *p,
                          bool (*holds)(const profile *, int64_t), int64_t *start) {
    int64_t lengths[SB_MAX_AMOUNTS];
    int count = sb_amounts_for(s, SB_EACH_TAIL, p->size, lengths);
    for (int i = 0; i < count; i++) {
        *start = p->size - lengths[i];
        if (holds(p, *start)) {
            return true;
        }
    }
    return false;
}

static void examine_empty_tail(sb_search *s, const profile *p) {
    int64_t start = p->first_wrong;
    /* Zeros at the end are no surprise in an output that has many. */
    bool solid =
        p->wrong >= 2 && p->wrong == (p->size - start) * p->others && is_empty_from(p, start);
    if (p->after_nonzero > 0 && (solid || is_likely_end(s, p, is_empty_from, &start))) {
        sb_conclude(s, "dropped_tail",
                    "%s is right up to index %" PRId64 " of %" PRId64
                    ", and the rest is 0 or never written",
                    p->name, start - 1, p->size);
    }
}

void sb_find_empty_tail(sb_search *s) {
    for_each_profile(s, examine_empty_tail);
}

static void examine_wrong_tail(sb_search *s, const profile *p) {
    int64_t start;
    bool finite = isfinite(sb_at(&s->outputs[s->lead], s->lead_element));
    if (finite && p->first_wrong == 1 && p->size > 2 && is_wrong_from(p, 1) && p->others >= 2) {
        sb_describe(s, "only the first slice of %s is right", p->name);
    } else if (is_likely_end(s, p, is_wrong_from, &start) && start >= 4 &&
               start == p->first_wrong) {
        /* A tail that was left out holds what was there before. Other values were computed. */
        if (sb_wrong_elements_are_alike(s)) {
            const double value = sb_at(&s->outputs[s->lead], s->lead_element);
            sb_conclude(s, "dropped_tail",
                        "%s is right up to index %" PRId64 " of %" PRId64 ", and the rest is %.6g",
                        p->name, start - 1, p->size, isnan(value) ? NAN : value);
        }
        sb_describe(s, "%s is right up to index %" PRId64 " of %" PRId64 ", and the rest is wrong",
                    p->name, start - 1, p->size);
    }
}

/* Looks for an index type that is too small: everything is right up to the row in which an offset
 * into the first input passes the type's limit. */
static void find_index_limit(sb_search *s) {
    static const int widths[] = {15, 16, 31, 32};
    const sb_tensor *x = &s->c->spec.tensors[0];
    int64_t count = s->outputs[s->lead].count;
    if (x->rank == 0 || count < 2 || !sb_is_packed(x) || sb_element_count(x) < count) {
        return;
    }
    profile p = profile_of(s, 0, s->outputs[s->lead].rank - 1);
    double per_output = (double)sb_element_count(x) / (double)count;
    double row = fmax((double)x->shape[x->rank - 1], per_output);
    for (size_t i = 0; i < 2 * SB_COUNT(widths); i++) {
        double limit = ldexp(1, widths[i / 2]) / (i % 2 ? sb_dtype_size(x->dtype) : 1);
        double distance = fabs((double)p.first_wrong * per_output - limit);
        if (distance <= (x->rank > 1 ? row : 0) && distance < limit / 4 &&
            is_wrong_from(&p, p.first_wrong)) {
            sb_conclude(s, "overflow", "%s is right until the offset into %s passes 2^%d %s",
                        s->spec->tensors[s->lead].name, x->name, widths[i / 2],
                        i % 2 ? "bytes" : "elements");
        }
    }
}

void sb_find_wrong_tail(sb_search *s) {
    if (sb_errors_are_slight(s)) {
        return;
    }
    find_index_limit(s);
    if (!s->found) {
        for_each_profile(s, examine_wrong_tail);
    }
}
