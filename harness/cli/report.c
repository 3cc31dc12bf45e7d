/* samebits report */
#include "harness/cli/cli.h"

#include "harness/cli/save.h"
#include "harness/cli/watch.h"
#include "harness/render/outline.h"
#include "harness/selftest/score.h"
#include "harness/triage/triage.h"
#include "harness/upgrade/show.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

static void print_triage(FILE *out, const sb_outline *outline, bool verbose) {
    const sb_report *report = outline->report;
    sb_print_environment(out, sb_get(report->head, "environment"));
    sb_print_sections(out, outline->sections);
    for (size_t i = 0; i < report->results->count; i++) {
        sb_result *result = sb_journal_read_result(report->results, i);
        if (result != NULL) {
            sb_show_result(out, result, verbose);
        }
        sb_result_free(result);
    }
    sb_print(out, "\n");
}

static void print_report(FILE *out, const sb_outline *outline, const sb_settings *settings) {
    const sb_report *report = outline->report;
    switch (outline->kind) {
    case SB_RUN_REPORT:
    case SB_WATCH_REPORT: /* which is printed elsewhere */
        sb_print_summary(out, report, settings->program, settings->verbose);
        return;
    case SB_DIFF_REPORT:
        sb_print_diff(out, report->head, settings->program, settings->verbose);
        return;
    case SB_FLEET_REPORT:
        sb_print_fleet(out, report->head, settings->program, settings->verbose);
        return;
    case SB_TRIAGE_REPORT:
        print_triage(out, outline, settings->verbose);
        break;
    case SB_SELFTEST_REPORT:
        sb_print_environment(out, sb_get(report->head, "environment"));
        sb_print_scores(out, sb_get(report->head, "selftest"));
        break;
    case SB_BENCH_REPORT:
        sb_print_times(out, report, settings->program);
        break;
    }
    sb_print_remarks(out, report->head);
    if (!outline->gpu_tested) {
        sb_print(out, "No GPU was tested.\n");
    }
    sb_print_line(out, "%s: %s", outline->verdict, outline->headline);
}

/* A report that was edited, or made by a script, is summed up by what it holds. */
static void recount(cJSON *head, const sb_outline *outline) {
    sb_set_int(head, "exit", outline->exit);
    if (outline->kind == SB_RUN_REPORT) {
        cJSON *summary = sb_object_at(head, "summary");
        sb_set_int(summary, "pass", outline->counts[SB_ROW_PASSES]);
        sb_set_int(summary, "fail", outline->counts[SB_ROW_FAILS]);
        sb_set_int(summary, "known", outline->counts[SB_ROW_EXCUSED]);
        sb_set_int(summary, "unsupported", outline->counts[SB_ROW_UNTESTED]);
    }
}

/* cJSON's own printing can move a number by an ULP, which would change the case. */
static void spell_exactly(cJSON *parent) {
    for (cJSON *item = parent ? parent->child : NULL; item != NULL; item = item->next) {
        spell_exactly(item);
        if (cJSON_IsNumber(item) && isfinite(item->valuedouble)) {
            char *text = sb_format("%.15g", item->valuedouble);
            if (strtod(text, NULL) != item->valuedouble) {
                free(text);
                text = sb_format("%.17g", item->valuedouble);
            }
            item->type = cJSON_Raw;
            item->valuestring = text;
        }
    }
}

sb_exit sb_report_command(const sb_settings *settings) {
    const char *path = settings->paths->child->valuestring;
    sb_report report;
    sb_message why;
    if (!sb_report_open(&report, path, &why)) {
        sb_print_line(stderr, "samebits report: %s", why.text);
        return SB_EXIT_USAGE;
    }
    if (sb_is_watch_report(report.head)) {
        sb_exit exit = sb_render_watch_report(settings, &report);
        sb_report_close(&report);
        return exit;
    }
    spell_exactly(sb_get(report.head, "smallest"));
    sb_outline outline;
    sb_exit exit = SB_EXIT_INCOMPLETE;
    bool outlined = sb_outline_of(&outline, &report);
    if (outlined) {
        recount(report.head, &outline);
        exit = sb_save_report(settings, &report);
    }
    if (outlined && exit != outline.exit) {
        sb_outline_free(&outline);
        outlined = sb_outline_of(&outline, &report);
    }
    if (outlined) {
        print_report(sb_report_output(settings), &outline, settings);
    } else {
        sb_print_line(stderr, "samebits report: %s: %s", path, strerror(errno));
    }
    sb_outline_free(&outline);
    sb_report_close(&report);
    return exit;
}
