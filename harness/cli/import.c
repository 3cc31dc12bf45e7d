/* samebits import */
#include "harness/cli/cli.h"

sb_exit sb_import_command(const sb_settings *settings) {
    sb_print(stderr, "%s: import is not implemented\n", settings->program);
    return SB_EXIT_USAGE;
}
