/* samebits report */
#include "harness/cli/cli.h"

sb_exit sb_report_command(const sb_settings *settings) {
    sb_print(stderr, "%s: report is not implemented\n", settings->program);
    return SB_EXIT_USAGE;
}
