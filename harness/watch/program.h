/* Running the user's program, with its own input, output and signals. */
#ifndef SB_WATCH_PROGRAM_H
#define SB_WATCH_PROGRAM_H

#include "harness/base/schema.h"

/* Runs the command in this process's environment, and gives its status as waitpid does. A signal
 * that another process sends us meanwhile goes to the program. False if it could not be started. */
bool sb_run_program(const sb_strings *command, int *status, sb_message *why);

#endif
