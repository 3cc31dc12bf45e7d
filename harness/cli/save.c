/* The report files that a command writes. */
#include "harness/cli/save.h"

#include "harness/cli/cli.h"

FILE *sb_report_output(const sb_settings *settings) {
    bool taken = sb_is_standard_output(settings->report) ||
                 sb_is_standard_output(settings->junit) ||
                 sb_is_standard_output(settings->markdown) || sb_is_standard_output(settings->html);
    return taken ? stderr : stdout;
}

sb_exit sb_save_report(const sb_settings *settings, sb_report *report, sb_exit verdict) {
    sb_message why;
    fflush(stdout);
    if (settings->report != NULL && !sb_write_json(report, settings->report, &why)) {
        sb_print(stderr, "samebits: %s\n", why.text);
        verdict = verdict == SB_EXIT_OK ? SB_EXIT_INCOMPLETE : verdict;
    }
    cJSON_Delete(report->head);
    report->head = NULL;
    return verdict;
}
