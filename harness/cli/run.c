/* samebits run */
#include "harness/cli/cli.h"

sb_exit sb_run_command(const sb_settings *settings) {
    sb_session session = {.settings = settings};
    sb_exit exit = sb_session_load(&session, "cases");
    exit = exit == SB_EXIT_OK ? sb_session_open(&session) : exit;
    if (exit == SB_EXIT_OK) {
        sb_session_run(&session);
        sb_report report = sb_report_of(&session, "run");
        FILE *out = sb_is_standard_output(settings->report) ? stderr : stdout;
        sb_print_summary(out, &report, settings->program, settings->verbose);
        exit = sb_save_report(settings, &report, sb_session_verdict(&session));
    }
    sb_session_close(&session);
    return exit;
}
