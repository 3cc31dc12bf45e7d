/* samebits compare */
#include "harness/cli/cli.h"

sb_exit sb_compare_command(const sb_settings *settings) {
    sb_print(stderr, "%s: compare is not implemented\n", settings->program);
    return SB_EXIT_USAGE;
}
