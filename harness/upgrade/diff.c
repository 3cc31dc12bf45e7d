#include "harness/upgrade/diff.h"

#include "harness/case/json.h"
#include "harness/upgrade/environment.h"
#include "harness/upgrade/groups.h"

#include <stdlib.h>

typedef struct {
    const sb_settings *settings;
    sb_classifier classifier;
    sb_table names;
    sb_records old, new;
    sb_pair *pairs;
    size_t pair_count;
    sb_groups groups;
    size_t counts[SB_CLASS_COUNT], failing[SB_CLASS_COUNT];
    size_t compared, timed;    /* jobs that gave a verdict, or a time, in both reports */
    size_t compared_libraries; /* those of the first kind whose kernel is not samebits' own */
    cJSON *head, *incomplete, *warnings; /* the new report's */
} differ;

static cJSON *copy_or(const cJSON *item, cJSON *(*make_empty)(void)) {
    return item ? cJSON_Duplicate(item, true) : make_empty();
}

static cJSON *describe_run(const cJSON *head, const char *name) {
    cJSON *run = cJSON_CreateObject();
    sb_set(run, "file", name ? cJSON_CreateString(name) : cJSON_CreateNull());
    sb_set(run, "summary", copy_or(sb_get(head, "summary"), cJSON_CreateObject));
    sb_set(run, "incomplete", copy_or(sb_own_remarks(head, "incomplete"), cJSON_CreateArray));
    sb_set(run, "warnings", copy_or(sb_own_remarks(head, "warnings"), cJSON_CreateArray));
    return run;
}

/* If the new report is itself a diff's, its run is kept and its earlier diff is replaced. */
static cJSON *begin_diff(differ *d, const char *old_name, const char *new_name) {
    const cJSON *old_head = d->classifier.old->head;
    cJSON *diff = cJSON_CreateObject();
    sb_set_string(diff, "verdict", "");
    cJSON *old = sb_set(diff, "old", describe_run(old_head, old_name));
    sb_set(old, "environment", copy_or(sb_get(old_head, "environment"), cJSON_CreateObject));
    const cJSON *new = sb_set(diff, "new", describe_run(d->head, new_name));
    sb_set(diff, "environment", sb_environment_changes(old_head, d->head));
    d->incomplete = sb_set(d->head, "incomplete", cJSON_Duplicate(sb_get(new, "incomplete"), true));
    d->warnings = sb_set(d->head, "warnings", cJSON_Duplicate(sb_get(new, "warnings"), true));
    return sb_set(d->head, "diff", diff);
}

static bool is_own_kernel(const char *kernel) {
    static const char *const backends[] = {"cpu", "cuda", "opencl", "reference", "observed"};
    bool own = false;
    for (size_t i = 0; i < SB_COUNT(backends); i++) {
        own |= sb_same_backend(kernel, backends[i]);
    }
    return own;
}

static void count_changes(differ *d) {
    for (const sb_pair *p = d->pairs; p < d->pairs + d->pair_count; p++) {
        sb_change change = sb_classify(&d->classifier, p);
        d->counts[change.class]++;
        d->failing[change.class] += change.fails;
        if (p->old != NULL && p->new != NULL) {
            bool compared = p->old->judged && p->new->judged;
            d->compared += compared;
            d->compared_libraries += compared && !is_own_kernel(p->new->kernel);
            d->timed += p->old->microseconds > 0 && p->new->microseconds > 0;
        }
        sb_groups_add(&d->groups, p, &change);
        sb_change_free(&change);
    }
}

/* This takes a second pass over the jobs, because a change names its group's final place. */
static void list_changes(differ *d, sb_report *report) {
    sb_message why;
    if (!sb_report_begin_changes(report, &why)) {
        sb_remark(d->incomplete, "the changes could not be listed: %s", why.text);
        return;
    }
    for (const sb_pair *p = d->pairs; p < d->pairs + d->pair_count; p++) {
        sb_change change = sb_classify(&d->classifier, p);
        cJSON *json = sb_describe_change(&d->groups, p, &change);
        sb_journal_result(report->changes, 0, json);
        cJSON_Delete(json);
        sb_change_free(&change);
    }
}

/* Whether the diff is about a library that samebits' own kernels do not use. */
static bool is_of_library(const differ *d) {
    static const char *const under_own_kernels[] = {"driver", "cuda",          "cuda_runtime",
                                                    "opencl", "opencl_driver", NULL};
    bool library = sb_get_is(d->head, "command", "compare");
    const cJSON *word;
    cJSON_ArrayForEach(word, d->settings->expect_change) {
        library |= sb_find_word(word->valuestring, under_own_kernels) < 0;
    }
    return library;
}

static void check_compared(differ *d) {
    bool wants_times = d->classifier.fail_on >> SB_SLOWER & 1;
    if (d->compared == 0 && !(wants_times && d->timed > 0)) {
        sb_remark(d->incomplete, "no job was judged in both runs, so nothing was compared");
    } else if (d->compared > 0 && d->compared_libraries == 0 && is_of_library(d)) {
        sb_remark(d->incomplete, "only samebits' own kernels were judged in both runs, so the "
                                 "library was not compared");
    } else if (wants_times && d->timed == 0) {
        sb_remark(d->warnings, "--fail-on slower: no job has a time in both reports");
    }
}

/* Says where the verdict rests on less than it seems to. */
static void add_remarks(differ *d, const cJSON *diff) {
    const cJSON *old_gap = cJSON_GetArrayItem(sb_get(sb_get(diff, "old"), "incomplete"), 0);
    if (d->classifier.old->results->error || d->classifier.new->results->error) {
        sb_remark(d->incomplete, "some results could not be kept or read back");
    }
    if (old_gap != NULL && d->counts[SB_ADDED] > 0) {
        sb_remark(d->incomplete, "the old run is incomplete, and lacks %zu of these jobs: %s",
                  d->counts[SB_ADDED], old_gap->valuestring);
    } else if (old_gap != NULL) {
        sb_remark(d->warnings, "the old run is incomplete: %s", old_gap->valuestring);
    }
    check_compared(d);
    const cJSON *change;
    cJSON_ArrayForEach(change, sb_get(diff, "environment")) {
        static const char *const of_rigour[] = {"tier", "settings.repeats", "settings.strict",
                                                "settings.checks", NULL};
        if (sb_find_word(sb_get_string(change, "name"), of_rigour) >= 0) {
            sb_remark(d->warnings,
                      "the runs differ in %s, so one may find what the other did not look for",
                      sb_get_string(change, "name"));
        }
    }
    sb_check_expected_changes(d->settings->expect_change, d->classifier.old->head, d->head,
                              d->incomplete);
}

static void add_counts(sb_text *text, const size_t *counts, const size_t *except) {
    const char *comma = "";
    for (int class = 0; class < SB_CLASS_COUNT; ++class) {
        size_t count = counts[class] - (except ? except[class] : 0);
        if (count > 0) {
            sb_text_add(text, "%s%zu %s", comma, count, sb_class_names[class]);
            comma = ", ";
        }
    }
}

static sb_exit conclude(differ *d, cJSON *diff) {
    size_t failing = 0;
    for (int class = 0; class < SB_CLASS_COUNT; ++class) {
        failing += d->failing[class];
    }
    bool whole = d->incomplete->child == NULL;
    sb_text verdict = {0};
    sb_text_add(&verdict, failing ? "FAIL: " : whole ? "PASS: nothing new is wrong" : "INCOMPLETE");
    add_counts(&verdict, d->failing, NULL);
    if (failing < d->pair_count) {
        sb_text_add(&verdict, failing ? "; only noted: " : whole ? "; " : ": ");
        add_counts(&verdict, d->counts, d->failing);
    }
    sb_text_add(&verdict, "%s", failing && !whole ? "; and not all of it ran" : "");
    sb_set_string(diff, "verdict", sb_text_view(&verdict));
    sb_text_free(&verdict);
    sb_exit exit = failing ? SB_EXIT_FINDING : whole ? SB_EXIT_OK : SB_EXIT_INCOMPLETE;
    sb_set_int(d->head, "exit", exit);
    return exit;
}

sb_exit sb_diff(const sb_settings *settings, const sb_report *old, const char *old_name,
                sb_report *new, const char *new_name) {
    differ d = {.settings = settings, .classifier = {.old = old, .new = new}, .head = new->head};
    const cJSON *word;
    cJSON_ArrayForEach(word, settings->fail_on) {
        int class = sb_find_word(word->valuestring, sb_class_names);
        d.classifier.fail_on |= class < 0 ? 0 : 1U << class;
    }
    sb_report_drop_changes(new);
    cJSON *diff = begin_diff(&d, old_name, new_name);
    /* If some records cannot be read, nothing is compared, since they would seem to be missing. */
    if (sb_read_records(old, &d.names, &d.old) && sb_read_records(new, &d.names, &d.new)) {
        sb_classifier_prepare(&d.classifier, &d.old);
        d.pairs = sb_pair_records(&d.old, &d.new, &d.pair_count);
        count_changes(&d);
    }
    cJSON *classes = sb_object_at(diff, "classes");
    for (int class = 0; class < SB_CLASS_COUNT; ++class) {
        if (d.counts[class] > 0) {
            sb_set_int(classes, sb_class_names[class], (int64_t)d.counts[class]);
        }
    }
    sb_set(diff, "groups", sb_groups_finish(&d.groups));
    if (settings->report || settings->junit || settings->markdown || settings->html) {
        list_changes(&d, new);
    }
    add_remarks(&d, diff);
    sb_exit exit = conclude(&d, diff);
    sb_groups_free(&d.groups);
    sb_table_free(&d.classifier.races);
    sb_table_free(&d.names);
    free(d.pairs);
    free(d.old.items);
    free(d.new.items);
    return exit;
}
