#include "harness/render/outline.h"

#include "harness/result/ledger.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    sb_outline *outline;
    int64_t rows, first_device;
    char *first_failure;
} tally;

static void count_row(void *context, const sb_row *row) {
    tally *t = context;
    t->first_device = t->rows++ == 0 ? row->device : t->first_device;
    t->outline->skipped += sb_row_is_skipped(row);
    t->outline->name_bytes += (int64_t)(strlen(row->name) + strlen(row->op) + strlen(row->kernel));
    t->outline->several_devices |= row->device != t->first_device;
    if (t->outline->counts[row->tone]++ == 0 && row->tone == SB_ROW_FAILS) {
        t->first_failure = sb_format("%s: %s", row->kernel, row->message);
    }
    t->outline->gpu_tested =
        t->outline->gpu_tested ||
        (row->tone != SB_ROW_UNTESTED &&
         sb_runs_on_gpu(sb_get(t->outline->report->head, "environment"), row->kernel));
}

static void add_run_headline(sb_text *text, const sb_outline *o) {
    static const sb_tone tones[] = {SB_ROW_PASSES, SB_ROW_FAILS, SB_ROW_EXCUSED, SB_ROW_UNTESTED};
    const char *words[] = {o->kind == SB_BENCH_REPORT ? "timed" : "pass", "fail", "known",
                           "unsupported"};
    for (size_t i = 0; i < SB_COUNT(tones); i++) {
        sb_text_add(text, "%s%" PRId64 " %s", i ? ", " : "", o->counts[tones[i]], words[i]);
    }
    if (sb_get(o->report->head, "cases") != NULL && o->kind != SB_TRIAGE_REPORT) {
        sb_text_add_case_counts(text, o->report->head);
    }
}

/* A diff and a fleet store their whole verdict, whose first word is shown separately here. */
static char *headline_of(const sb_outline *o, const char *first_failure) {
    const cJSON *head = o->report->head;
    sb_text text = {0};
    if (o->kind == SB_DIFF_REPORT || o->kind == SB_FLEET_REPORT) {
        const char *whole =
            sb_get_string(sb_get(head, o->kind == SB_DIFF_REPORT ? "diff" : "fleet"), "verdict");
        size_t word = strlen(o->verdict);
        bool repeats = strncmp(whole, o->verdict, word) == 0 && whole[word] == ':';
        sb_text_add(&text, "%s", repeats ? whole + word + strspn(whole + word, ": ") : whole);
    } else if (o->kind == SB_WATCH_REPORT) {
        sb_text_add(&text, "%s", sb_get_string(o->report->view, "headline"));
    } else if (o->kind == SB_SELFTEST_REPORT) {
        const cJSON *totals = sb_get(sb_get(head, "selftest"), "totals");
        sb_text_add(&text,
                    "%" PRId64 " of %" PRId64 " planted faults caught; %" PRId64 " of %" PRId64
                    " jobs on healthy twins failed",
                    sb_get_int(sb_get(totals, "found"), "samebits"),
                    sb_get_int(totals, "specimens"),
                    sb_get_int(sb_get(totals, "false_alarms"), "samebits"),
                    sb_get_int(totals, "twin_jobs"));
    } else if (o->kind == SB_TRIAGE_REPORT && first_failure != NULL) {
        int64_t others = o->counts[SB_ROW_FAILS] - 1;
        sb_text_add(&text, "%s", first_failure);
        if (others > 0) {
            sb_text_add(&text, ". %" PRId64 " more kernel%s.", others,
                        others > 1 ? "s fail" : " fails");
        }
    } else {
        add_run_headline(&text, o);
    }
    return sb_text_take(&text);
}

static char *environment_line(const cJSON *environment) {
    char *text = NULL;
    size_t length = 0;
    FILE *out = sb_get(environment, "versions") ? open_memstream(&text, &length) : NULL;
    if (out != NULL) {
        sb_print_environment(out, environment);
        fclose(out);
    }
    if (text != NULL && length > 0) {
        text[length - 1] = '\0';
    }
    return text ? text : sb_strdup("");
}

static void copy_sentences(sb_strings *to, const cJSON *from) {
    const cJSON *item;
    cJSON_ArrayForEach(item, from) {
        sb_strings_add(to, item->valuestring);
    }
}

static void add_remarks(sb_outline *o) {
    const cJSON *head = o->report->head;
    copy_sentences(&o->incomplete, sb_get(head, "incomplete"));
    if (o->exit == SB_EXIT_INCOMPLETE && o->incomplete.count == 0) {
        sb_strings_add(&o->incomplete, "not all that was asked for was done");
    }
    if (!o->gpu_tested && o->kind != SB_FLEET_REPORT &&
        sb_get(sb_get(head, "environment"), "backends") != NULL) {
        sb_strings_add(&o->remarks, "No GPU was tested.");
    }
    sb_text gaps = {0};
    sb_text_add_gaps(&gaps, sb_get(head, "ledger"), true);
    if (gaps.length > 0) {
        sb_strings_add(&o->remarks, gaps.chars + 1);
    }
    sb_text_free(&gaps);
    if (o->kind == SB_BENCH_REPORT) {
        sb_strings_add(&o->remarks, "Kernels were timed, and their results were not judged.");
    }
    sb_list_absent_backends(&o->remarks, head);
    copy_sentences(&o->remarks, sb_get(head, "warnings"));
}

/* A report from elsewhere may have no "exit", or one that its rows contradict. */
static sb_exit exit_of(const sb_outline *o) {
    const cJSON *head = o->report->head;
    int64_t saved = sb_get_int(head, "exit");
    if (saved == SB_EXIT_FINDING || o->counts[SB_ROW_FAILS] > 0) {
        return SB_EXIT_FINDING;
    }
    int64_t judged = o->counts[SB_ROW_NOTED] + o->counts[SB_ROW_EXCUSED] + o->counts[SB_ROW_PASSES];
    bool whole = saved == SB_EXIT_OK && cJSON_GetArraySize(sb_get(head, "incomplete")) == 0 &&
                 (judged > 0 || sb_get(head, "exit") != NULL);
    return whole ? SB_EXIT_OK : SB_EXIT_INCOMPLETE;
}

bool sb_outline_of(sb_outline *outline, const sb_report *report) {
    const cJSON *head = report->head;
    *outline = (sb_outline){
        .report = report,
        .kind = sb_kind_of(head),
        .command = sb_get(head, "command") ? sb_get_string(head, "command") : "run",
        .environment = environment_line(sb_get(head, "environment")),
        .sections = report->view ? cJSON_Duplicate(sb_get(report->view, "sections"), true)
                                 : sb_sections_of(head, report->results)};
    tally t = {outline};
    if (!sb_visit_rows(report, count_row, &t)) {
        free(t.first_failure);
        return false;
    }
    outline->exit = exit_of(outline);
    outline->verdict = sb_exit_label(outline->exit);
    outline->headline = headline_of(outline, t.first_failure);
    free(t.first_failure);
    add_remarks(outline);
    return true;
}

void sb_outline_free(sb_outline *outline) {
    free(outline->headline);
    free(outline->environment);
    sb_strings_free(&outline->incomplete);
    sb_strings_free(&outline->remarks);
    cJSON_Delete(outline->sections);
    *outline = (sb_outline){0};
}
