/* One run of a program under `samebits watch`. */
#ifndef SB_WATCH_SESSION_H
#define SB_WATCH_SESSION_H

#include "harness/result/report.h"
#include "harness/supervisor/settings.h"

/* Runs the program that the settings' operands name, and makes its report, with a view. On failure
 * the report is left closed, and `why` says why the program did not run. */
sb_exit sb_watch_program(const sb_settings *settings, sb_report *report, sb_message *why);

#endif
