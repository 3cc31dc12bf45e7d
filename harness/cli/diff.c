/* samebits diff */
#include "harness/cli/cli.h"

sb_exit sb_diff_command(const sb_settings *settings) {
    sb_print(stderr, "%s: diff is not implemented\n", settings->program);
    return SB_EXIT_USAGE;
}
