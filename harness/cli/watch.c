/* samebits watch, and what `report` and `diff` do with its reports */
#include "harness/cli/watch.h"

#include "harness/render/outline.h"
#include "harness/upgrade/environment.h"
#include "harness/watch/diff.h"
#include "harness/watch/session.h"
#include "harness/watch/view.h"

#include <sys/stat.h>

static sb_exit save_and_print(const sb_settings *settings, sb_report *report, FILE *out) {
    sb_outline outline;
    sb_outline_of(&outline, report);
    sb_set_int(report->head, "exit", outline.exit);
    sb_exit exit = sb_save_report(settings, report);
    sb_print_environment(out, sb_get(report->head, "environment"));
    sb_print_sections(out, outline.sections);
    sb_print(out, "\n");
    sb_print_remarks(out, report->head);
    sb_print_line(out, "%s: %s", sb_exit_label(exit), outline.headline);
    sb_outline_free(&outline);
    return exit;
}

/* Standard output is the program's, so our own text goes to standard error. */
sb_exit sb_watch_command(const sb_settings *settings) {
    struct stat cases;
    if (settings->watch_cases && stat(settings->watch_cases, &cases) == 0 &&
        !S_ISREG(cases.st_mode)) {
        sb_print_line(stderr, "samebits watch: --cases needs a plain file, as others go beside it");
        return SB_EXIT_USAGE;
    }
    sb_report report;
    sb_message why;
    sb_exit exit = sb_watch_program(settings, &report, &why);
    if (exit != SB_EXIT_OK) {
        sb_print_line(stderr, "samebits watch: %s", why.text);
        return exit;
    }
    sb_survive_failed_writes();
    exit = save_and_print(settings, &report, stderr);
    sb_report_close(&report);
    return exit;
}

sb_exit sb_render_watch_report(const sb_settings *settings, sb_report *report) {
    if (sb_get(report->head, "watch") != NULL) {
        sb_watch *watch = sb_schema_read(&sb_watch_schema, sb_get(report->head, "watch"));
        report->view = sb_watch_view(watch, report->head);
        sb_schema_free(&sb_watch_schema, watch);
    } else {
        sb_watch_diff *diff =
            sb_schema_read(&sb_watch_diff_schema, sb_get(report->head, "watch_diff"));
        report->view = sb_watch_diff_view(diff);
        sb_schema_free(&sb_watch_diff_schema, diff);
    }
    return save_and_print(settings, report, sb_report_output(settings));
}

sb_exit sb_diff_watch_reports(const sb_settings *settings, const sb_report *old,
                              const sb_report *new) {
    sb_report report;
    sb_message why;
    if (!sb_report_begin(&report, "diff", sb_get(new->head, "environment"), &why)) {
        sb_print_line(stderr, "samebits: %s", why.text);
        return SB_EXIT_INCOMPLETE;
    }
    sb_watch_diff *diff = sb_diff_watches(old->head, new->head, report.head);
    sb_assign(&diff->old, settings->paths->child->valuestring);
    sb_assign(&diff->new, settings->paths->child->next->valuestring);
    sb_check_expected_changes(settings->expect_change, old->head, new->head,
                              sb_get(report.head, "incomplete"));
    sb_set(report.head, "watch_diff", sb_schema_write(&sb_watch_diff_schema, diff));
    sb_schema_free(&sb_watch_diff_schema, diff);
    sb_exit exit = sb_render_watch_report(settings, &report);
    sb_report_close(&report);
    return exit;
}
