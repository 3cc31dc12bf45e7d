/* What other commands do with the reports of `samebits watch`. */
#ifndef SB_CLI_WATCH_H
#define SB_CLI_WATCH_H

#include "harness/cli/cli.h"
#include "harness/cli/save.h"

/* samebits report */
sb_exit sb_render_watch_report(const sb_settings *settings, sb_report *report);
/* samebits diff, of two reports that have the member "watch" */
sb_exit sb_diff_watch_reports(const sb_settings *settings, const sb_report *old,
                              const sb_report *new);

#endif
