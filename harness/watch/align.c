#include "harness/watch/align.h"

#include "harness/base/table.h"

#include <stdlib.h>

/* What two calls must have in common. Each includes the one before. */
typedef enum { OP_AND_SHAPES, INPUTS, INPUTS_AND_SEED } likeness;

/* Finds the old calls that are like a new one. Places are SIZE_MAX where there is none. */
typedef struct {
    sb_steps old, new;
    likeness likeness;
    size_t *class_of_new; /* calls that are alike are of one class */
    size_t *first;        /* by class: the first old call that may still be free */
    size_t *next;         /* by old call: the next of its class */
} matcher;

sb_steps sb_steps_of(const sb_watch_process *process, const char *thread) {
    sb_steps steps = {sb_calloc(process->calls.count + 1, sizeof(sb_step))};
    SB_EACH(const sb_watch_call *, call, process->calls) {
        const sb_call_form *form = sb_form_of_call(process, call);
        if (form != NULL && strcmp(call->thread, thread) == 0) {
            steps.items[steps.count++] = (sb_step){call, form};
        }
    }
    return steps;
}

static size_t class_of(sb_names *classes, const sb_step *step, likeness like) {
    sb_text key = {0};
    sb_text_add(&key, "%s", step->form->site.op);
    SB_EACH(const char *, input, step->form->inputs) {
        sb_text_append(&key, input, strlen(input));
    }
    SB_EACH(const char *, result, step->form->results) {
        /* Only the results tell apart calls that take no tensors. */
        sb_text_append(&key, result, step->form->inputs.count == 0 ? strlen(result) : 0);
    }
    if (like >= INPUTS) {
        sb_text_add(&key, "\n%s\n%s\n%s\n%s", step->call->inputs, step->form->arguments,
                    step->call->scalars, like == INPUTS_AND_SEED ? step->call->seed : "");
    }
    size_t class = sb_name_number(classes, sb_digest_of(key.chars, key.length).hex);
    sb_text_free(&key);
    return class;
}

static matcher new_matcher(sb_steps old, sb_steps new, likeness like) {
    size_t most = old.count + new.count + 1;
    matcher m = {old,
                 new,
                 like,
                 sb_calloc(new.count + 1, sizeof(size_t)),
                 sb_calloc(most, sizeof(size_t)),
                 sb_calloc(old.count + 1, sizeof(size_t))};
    memset(m.first, 0xFF, most * sizeof(size_t));
    sb_names classes = {0};
    for (size_t i = old.count; i-- > 0;) {
        if (old.items[i].partner == NULL) {
            size_t class = class_of(&classes, &old.items[i], like);
            m.next[i] = m.first[class];
            m.first[class] = i;
        }
    }
    for (size_t j = 0; j < new.count; j++) {
        m.class_of_new[j] = new.items[j].partner ? 0 : class_of(&classes, &new.items[j], like);
    }
    sb_names_free(&classes);
    return m;
}

static void free_matcher(matcher *m) {
    free(m->class_of_new);
    free(m->first);
    free(m->next);
}

/* The first free old call from `from` on that is like new call j. `from` must never decrease. */
static size_t find_like(matcher *m, size_t j, size_t from) {
    if (m->new.items[j].partner != NULL) {
        return SIZE_MAX;
    }
    size_t *i = &m->first[m->class_of_new[j]];
    while (*i != SIZE_MAX && (*i < from || m->old.items[*i].partner != NULL)) {
        *i = m->next[*i];
    }
    return *i;
}

static void pair(matcher *m, size_t i, size_t j) {
    sb_step *old = &m->old.items[i];
    sb_step *new = &m->new.items[j];
    old->partner = new;
    new->partner = old;
    old->same_inputs = new->same_inputs = m->likeness >= INPUTS;
}

/* Each time, it takes the pair that skips the fewest calls. */
static void pair_in_order(matcher *m, size_t i, size_t old_end, size_t j, size_t new_end) {
    while (i < old_end && j < new_end) {
        size_t fewest = SIZE_MAX;
        size_t best_new = 0;
        for (size_t skipped = 0; j + skipped < new_end && skipped < fewest; skipped++) {
            size_t like = find_like(m, j + skipped, i);
            if (like < old_end && like - i + skipped < fewest) {
                fewest = like - i + skipped;
                best_new = skipped;
            }
        }
        if (fewest == SIZE_MAX) {
            return;
        }
        i += fewest - best_new;
        j += best_new;
        pair(m, i++, j++);
    }
}

static void pair_moved(sb_steps old, sb_steps new) {
    matcher m = new_matcher(old, new, INPUTS_AND_SEED);
    for (size_t j = 0; j < new.count; j++) {
        size_t like = find_like(&m, j, 0);
        if (like != SIZE_MAX) {
            pair(&m, like, j);
        }
    }
    free_matcher(&m);
}

/* `anchors` has, for each new call that was paired in order, its partner's place. */
static void pair_between(sb_steps old, sb_steps new, const size_t *anchors) {
    matcher m = new_matcher(old, new, OP_AND_SHAPES);
    size_t old_start = 0;
    size_t new_start = 0;
    for (size_t j = 0; j <= new.count; j++) {
        size_t i = j < new.count ? anchors[j] : old.count;
        if (i != SIZE_MAX) {
            pair_in_order(&m, old_start, i, new_start, j);
            old_start = i + 1;
            new_start = j + 1;
        }
    }
    free_matcher(&m);
}

void sb_align(sb_steps old, sb_steps new) {
    matcher m = new_matcher(old, new, INPUTS);
    pair_in_order(&m, 0, old.count, 0, new.count);
    free_matcher(&m);
    size_t *anchors = sb_calloc(new.count + 1, sizeof *anchors);
    for (size_t j = 0; j < new.count; j++) {
        anchors[j] = new.items[j].partner ? (size_t)(new.items[j].partner - old.items) : SIZE_MAX;
    }
    pair_moved(old, new);
    pair_between(old, new, anchors);
    free(anchors);
}
