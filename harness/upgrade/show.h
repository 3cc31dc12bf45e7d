/* The terminal summaries of a diff and of a fleet. They need only the report's head, which may come
 * from a file. `program` stands for "samebits" in reproduce lines. */
#ifndef SB_UPGRADE_SHOW_H
#define SB_UPGRADE_SHOW_H

#include "harness/base/tree.h"

void sb_print_diff(FILE *out, const cJSON *head, const char *program, bool verbose);
void sb_print_fleet(FILE *out, const cJSON *head, const char *program, bool verbose);

#endif
