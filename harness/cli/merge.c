/* samebits merge */
#include "harness/cli/cli.h"

sb_exit sb_merge_command(const sb_settings *settings) {
    sb_print(stderr, "%s: merge is not implemented\n", settings->program);
    return SB_EXIT_USAGE;
}
