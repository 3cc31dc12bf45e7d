/* samebits run */
#include "harness/cli/upgrade.h"
#include "harness/render/render.h"

static sb_exit report_on(sb_session *session, const sb_report *baseline) {
    const sb_settings *settings = session->settings;
    sb_report report = sb_report_of(session, "run");
    sb_exit exit;
    if (settings->baseline != NULL) {
        exit = sb_finish_diff(settings, baseline, settings->baseline, &report, NULL);
    } else {
        exit = sb_save_report(settings, &report);
        sb_print_summary(sb_report_output(settings), &report, settings->program, settings->verbose);
    }
    sb_report_close(&report);
    return exit;
}

sb_exit sb_run_command(const sb_settings *settings) {
    if (settings->baseline == NULL && (settings->fail_on || settings->expect_change)) {
        sb_print(stderr, "samebits run: %s needs --baseline\n",
                 settings->fail_on ? "--fail-on" : "--expect-change");
        return SB_EXIT_USAGE;
    }
    sb_session session = {.settings = settings};
    sb_report baseline = {0};
    sb_exit exit = sb_begin_diff(settings, settings->baseline, &baseline);
    exit = exit == SB_EXIT_OK ? sb_session_load(&session, "cases") : exit;
    exit = exit == SB_EXIT_OK ? sb_session_open(&session) : exit;
    if (exit == SB_EXIT_OK) {
        sb_rest_definers(session.definers);
        sb_session_run(&session);
        exit = report_on(&session, &baseline);
    }
    sb_session_close(&session);
    sb_report_close(&baseline);
    return exit;
}
