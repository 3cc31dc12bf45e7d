/* samebits fleet */
#include "harness/cli/cli.h"

sb_exit sb_fleet_command(const sb_settings *settings) {
    sb_print(stderr, "%s: fleet is not implemented\n", settings->program);
    return SB_EXIT_USAGE;
}
