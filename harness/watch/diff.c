#include "harness/watch/diff.h"

#include "harness/base/table.h"
#include "harness/result/report.h"
#include "harness/upgrade/environment.h"

#include <stdlib.h>

static const sb_member diff_members[] = {
    SB_MEMBER(sb_watch_diff, old, SB_AS_STRING),
    SB_MEMBER(sb_watch_diff, new, SB_AS_STRING),
    SB_MEMBER(sb_watch_diff, paired, SB_AS_INT, .always = true),
    SB_MEMBER(sb_watch_diff, only_old, SB_AS_INT, .always = true),
    SB_MEMBER(sb_watch_diff, only_new, SB_AS_INT, .always = true),
    SB_MEMBER(sb_watch_diff, blank, SB_AS_INT),
    SB_MEMBER(sb_watch_diff, environment, SB_AS_JSON),
    SB_MEMBER(sb_watch_diff, differences, SB_AS_LIST, &sb_watch_difference_schema, .always = true),
};
const sb_schema sb_watch_diff_schema = SB_SCHEMA(sb_watch_diff, diff_members);

typedef struct {
    sb_watch *old, *new;
    sb_watch_diff *diff;
    cJSON *limits; /* sentences: what was not compared */
} differ;

static bool varied(const sb_watch *watch, const sb_differing_call *call) {
    return call->form != NULL && sb_watch_finding_at(watch, &call->form->site) != NULL;
}

static void add_difference(differ *d, sb_watch_difference *found) {
    found->varies = varied(d->old, &found->old) || varied(d->new, &found->new);
    sb_schema_add(&d->diff->differences, found);
}

static void compare_thread(differ *d, const sb_watch_process *old_process,
                           const sb_watch_process *new_process, const char *thread) {
    sb_steps old = sb_steps_of(old_process, thread);
    sb_steps new = sb_steps_of(new_process, thread);
    sb_align(old, new);
    int64_t paired = 0;
    for (size_t j = 0; j < new.count; j++) {
        const sb_step *step = &new.items[j];
        paired += step->partner != NULL;
        d->diff->blank += step->partner != NULL && sb_is_blank(step) && !sb_same_results(step);
    }
    d->diff->paired += paired;
    d->diff->only_old += (int64_t)old.count - paired;
    d->diff->only_new += (int64_t) new.count - paired;
    sb_watch_difference *found = sb_first_difference(old, new);
    if (found != NULL) {
        sb_assign(&found->process, new_process->name);
        sb_assign(&found->thread, thread[0] ? thread : NULL);
        add_difference(d, found);
    } else if (old.count == 0 || new.count == 0) {
        sb_remark(d->limits, "only the %s run has calls from the thread %s of the process %s",
                  old.count ? "old" : "new", thread[0] ? thread : "MainThread", new_process->name);
    }
    free(old.items);
    free(new.items);
}

static void compare_process(differ *d, const sb_watch_process *old, const sb_watch_process *new) {
    sb_names threads = {0};
    SB_EACH(const sb_watch_call *, new_call, new->calls) {
        sb_name_number(&threads, new_call->thread);
    }
    SB_EACH(const sb_watch_call *, old_call, old->calls) {
        sb_name_number(&threads, old_call->thread);
    }
    for (size_t i = 0; i < threads.count; i++) {
        compare_thread(d, old, new, threads.texts[i]);
    }
    sb_names_free(&threads);
}

/* Of the processes that have calls and this one's name, it finds the one in the same place. */
static const sb_watch_process *counterpart(const sb_watch *own, const sb_watch_process *process,
                                           const sb_watch *other) {
    size_t place = 0;
    for (sb_watch_process **p = own->processes.items; *p != process; p++) {
        place += (*p)->calls.count > 0 && strcmp((*p)->name, process->name) == 0;
    }
    SB_EACH(const sb_watch_process *, each, other->processes) {
        if (each->calls.count > 0 && strcmp(each->name, process->name) == 0 && place-- == 0) {
            return each;
        }
    }
    return NULL;
}

static void note_limits(differ *d, const char *side, const sb_watch *own, const sb_watch *other) {
    if (own->exit_status != 0 || own->signal != 0) {
        sb_remark(d->limits, "the program failed in the %s run", side);
    }
    SB_EACH(const sb_watch_process *, process, own->processes) {
        if (process->calls.count > 0 && counterpart(own, process, other) == NULL) {
            sb_remark(d->limits, "only the %s run has calls from the process %s", side,
                      process->name);
        }
        SB_EACH(const char *, reason, process->lacking) {
            sb_remark(d->limits, "the %s run's process %s was not compared in full: %s", side,
                      process->name, reason);
        }
    }
}

static int by_time(const void *left, const void *right) {
    const sb_watch_difference *a = *(sb_watch_difference *const *)left;
    const sb_watch_difference *b = *(sb_watch_difference *const *)right;
    int64_t a_time = a->new.form ? a->new.at : a->old.at;
    int64_t b_time = b->new.form ? b->new.at : b->old.at;
    return (a_time > b_time) - (a_time < b_time);
}

sb_watch_diff *sb_diff_watches(const cJSON *old_head, const cJSON *new_head, cJSON *head) {
    differ d = {sb_schema_read(&sb_watch_schema, sb_get(old_head, "watch")),
                sb_schema_read(&sb_watch_schema, sb_get(new_head, "watch")),
                sb_schema_new(&sb_watch_diff_schema), cJSON_CreateArray()};
    d.diff->environment = sb_environment_changes(old_head, new_head);
    SB_EACH(const sb_watch_process *, new, d.new->processes) {
        const sb_watch_process *old = new->calls.count ? counterpart(d.new, new, d.old) : NULL;
        if (old != NULL) {
            compare_process(&d, old, new);
        }
    }
    note_limits(&d, "old", d.old, d.new);
    note_limits(&d, "new", d.new, d.old);
    size_t count = d.diff->differences.count;
    if (count > 0) {
        qsort(d.diff->differences.items, count, sizeof(sb_watch_difference *), by_time);
    } else if (d.diff->paired == 0) {
        sb_remark(d.limits, "no PyTorch call has digests in both runs, so nothing was compared");
    }
    sb_set(head, count > 0 ? "warnings" : "incomplete", d.limits);
    sb_schema_free(&sb_watch_schema, d.old);
    sb_schema_free(&sb_watch_schema, d.new);
    return d.diff;
}
