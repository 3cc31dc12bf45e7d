#include "harness/watch/difference.h"

#include <stdlib.h>

/* A view has other digests than what it views, so an input's maker cannot always be found. It is
 * then looked for among this many calls. */
enum { RECENT_CALLS = 16, DIGEST_LENGTH = 16, MOST_OPS = 64 };

const char *const sb_difference_names[] = {"", "op", "replaced", "seed", "data", "arguments", NULL};

static const sb_member call_members[] = {
    SB_MEMBER(sb_differing_call, number, SB_AS_INT),
    SB_MEMBER(sb_differing_call, at, SB_AS_INT),
    SB_MEMBER(sb_differing_call, form, SB_AS_POINTER, &sb_call_form_schema),
    SB_MEMBER(sb_differing_call, scalars, SB_AS_STRING),
    SB_MEMBER(sb_differing_call, ops, SB_AS_STRINGS),
};
static const sb_schema call_schema = SB_SCHEMA(sb_differing_call, call_members);

static const sb_member difference_members[] = {
    SB_MEMBER(sb_watch_difference, cause, SB_AS_ENUM, .names = sb_difference_names),
    SB_MEMBER(sb_watch_difference, process, SB_AS_STRING),
    SB_MEMBER(sb_watch_difference, thread, SB_AS_STRING),
    SB_MEMBER(sb_watch_difference, old, SB_AS_OBJECT, &call_schema),
    SB_MEMBER(sb_watch_difference, new, SB_AS_OBJECT, &call_schema),
    SB_MEMBER(sb_watch_difference, input, SB_AS_INT),
    SB_MEMBER(sb_watch_difference, blank, SB_AS_FLAG),
    SB_MEMBER(sb_watch_difference, varies, SB_AS_FLAG),
};
const sb_schema sb_watch_difference_schema = SB_SCHEMA(sb_watch_difference, difference_members);

typedef struct {
    sb_steps old, new;
} runs;

static void describe(sb_differing_call *to, sb_steps run, const sb_step *step) {
    if (step == NULL) {
        return;
    }
    to->number = step - run.items + 1;
    to->at = step->call->at;
    to->form = sb_schema_copy(&sb_call_form_schema, step->form);
    sb_assign(&to->scalars, step->call->scalars);
    const sb_step *first = step + 1;
    while (first > run.items && first[-1].partner == NULL && step - first < MOST_OPS) {
        first--;
    }
    for (; first <= step; first++) {
        sb_strings_add(&to->ops, first->form->site.op);
    }
}

static sb_watch_difference *difference(const runs *r, sb_difference_cause cause, const sb_step *old,
                                       const sb_step *new) {
    sb_watch_difference *d = sb_schema_new(&sb_watch_difference_schema);
    d->cause = cause;
    describe(&d->old, r->old, old);
    describe(&d->new, r->new, new);
    return d;
}

/* Copies word `place` of a list of digests, or "" if there are fewer. */
static void digest_at(const char *digests, int64_t place, char word[DIGEST_LENGTH + 1]) {
    for (; place > 0 && digests[0] != '\0'; place--) {
        digests += strcspn(digests, " ");
        digests += digests[0] == ' ';
    }
    snprintf(word, DIGEST_LENGTH + 1, "%.*s", (int)strcspn(digests, " "), digests);
}

/* The latest call before `user` that gave this digest, or NULL. */
static const sb_step *maker_of(sb_steps run, const sb_step *user, const char *digest) {
    while (user > run.items && strlen(digest) == DIGEST_LENGTH) {
        if (strstr((--user)->call->results, digest) != NULL) {
            return user;
        }
    }
    return NULL;
}

/* Whether only this run made the call, and the other never had its first result. */
static bool is_novel(const sb_step *step, sb_steps other) {
    char digest[DIGEST_LENGTH + 1];
    digest_at(step->call->results, 0, digest);
    bool novel = step->partner == NULL && !step->call->blank;
    for (size_t i = 0; novel && i < other.count; i++) {
        const sb_watch_call *call = other.items[i].call;
        novel = strstr(call->results, digest) == NULL && strstr(call->inputs, digest) == NULL;
    }
    return novel;
}

static const sb_step *recent_novel(sb_steps run, const sb_step *user, sb_steps other) {
    for (const sb_step *step = user; step > run.items && user - step < RECENT_CALLS;) {
        if (is_novel(--step, other)) {
            return step;
        }
    }
    return NULL;
}

/* A call's inputs and results both differ, so the cause lies before it. */
static sb_watch_difference *trace_inputs(const runs *r, const sb_step *new) {
    const sb_step *old = new->partner;
    char old_digest[DIGEST_LENGTH + 1];
    char new_digest[DIGEST_LENGTH + 1];
    int64_t input = 0;
    do {
        digest_at(old->call->inputs, input, old_digest);
        digest_at(new->call->inputs, input++, new_digest);
    } while (new_digest[0] != '\0' && strcmp(old_digest, new_digest) == 0);
    if (new_digest[0] == '\0') {
        return difference(r, SB_ARGUMENTS_DIFFER, old, new);
    }
    const sb_step *old_maker = maker_of(r->old, old, old_digest);
    const sb_step *new_maker = maker_of(r->new, new, new_digest);
    if (new_maker && new_maker->same_inputs && sb_is_blank(new_maker) &&
        !sb_same_results(new_maker) && strcmp(new_maker->call->inputs, "-") != 0) {
        sb_watch_difference *d = difference(r, SB_OP_CHANGED, new_maker->partner, new_maker);
        d->blank = true;
        return d;
    }
    old_maker = old_maker ? old_maker : recent_novel(r->old, old, r->new);
    new_maker = new_maker ? new_maker : recent_novel(r->new, new, r->old);
    old_maker = old_maker && old_maker->partner == NULL ? old_maker : NULL;
    new_maker = new_maker && new_maker->partner == NULL ? new_maker : NULL;
    if (old_maker != NULL || new_maker != NULL) {
        return difference(r, SB_OPS_REPLACED, old_maker, new_maker);
    }
    sb_watch_difference *d = difference(r, SB_DATA_DIFFERS, old, new);
    d->input = input;
    return d;
}

/* The last of the calls with no partner that begin at place `first`, or NULL if there are none. */
static const sb_step *end_of_stretch(sb_steps run, size_t first) {
    size_t end = first;
    while (end < run.count && run.items[end].partner == NULL) {
        end++;
    }
    return end > first ? &run.items[end - 1] : NULL;
}

/* Each run has calls of its own in one place, and no later op shows what came of them. */
static sb_watch_difference *last_replaced(const runs *r) {
    for (size_t j = 0; j < r->new.count; j++) {
        const sb_step *before = j > 0 ? r->new.items[j - 1].partner : NULL;
        const sb_step *new = j == 0 || before ? end_of_stretch(r->new, j) : NULL;
        const sb_step *old =
            new ? end_of_stretch(r->old, before ? (size_t)(before - r->old.items) + 1 : 0) : NULL;
        /* A next call with other inputs has the same results, so the two ways met again. */
        bool met = new != NULL &&new + 1 < r->new.items + r->new.count && !new[1].same_inputs;
        if (old != NULL && !met && is_novel(new, r->old) && is_novel(old, r->new)) {
            return difference(r, SB_OPS_REPLACED, old, new);
        }
    }
    return NULL;
}

/* Unwritten memory differs harmlessly, so a call that may hold some is named only if the difference
 * reaches another op. */
sb_watch_difference *sb_first_difference(sb_steps old, sb_steps new) {
    runs r = {old, new};
    for (const sb_step *step = new.items; step < new.items + new.count; step++) {
        if (step->partner == NULL || sb_same_results(step) || sb_is_blank(step)) {
            continue;
        }
        if (!step->same_inputs) {
            return trace_inputs(&r, step);
        }
        const char *old_seed = step->partner->call->seed;
        bool reseeded =
            old_seed[0] && step->call->seed[0] && strcmp(old_seed, step->call->seed) != 0;
        return difference(&r, reseeded ? SB_SEED_DIFFERS : SB_OP_CHANGED, step->partner, step);
    }
    return last_replaced(&r);
}
