/* The terminal summary of `samebits bench`. */
#ifndef SB_REPORT_TIMES_H
#define SB_REPORT_TIMES_H

#include "harness/report/report.h"

void sb_print_times(FILE *out, const sb_report *report, const char *program);

#endif
