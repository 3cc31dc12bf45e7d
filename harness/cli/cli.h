/* The commands, and the options that they take. */
#ifndef SB_CLI_H
#define SB_CLI_H

#include "harness/result/report.h"
#include "harness/supervisor/session.h"

/* Options come in groups, and a command takes whole groups. */
enum {
    SB_BACKEND_OPTIONS = 1 << 0,
    SB_CASE_OPTIONS = 1 << 1,
    SB_KERNEL_OPTIONS = 1 << 2,
    SB_SEED_OPTIONS = 1 << 3,
    SB_JUDGING_OPTIONS = 1 << 4,
    SB_WORKER_OPTIONS = 1 << 5,
    SB_REPORT_OPTIONS = 1 << 6,
    SB_CHECK_OPTIONS = 1 << 7,
    SB_LIST_OPTIONS = 1 << 8,
    SB_SELFTEST_OPTIONS = 1 << 9,
    SB_TRIAGE_OPTIONS = 1 << 10,
    SB_RESUME_OPTIONS = 1 << 11,
    SB_BASELINE_OPTIONS = 1 << 12,
    SB_DIFF_OPTIONS = 1 << 13,
    SB_IMPORT_OPTIONS = 1 << 14,
    SB_COMPARE_OPTIONS = 1 << 15,
    SB_LEDGER_OPTIONS = 1 << 16,
    SB_PLUGIN_OPTIONS = 1 << 20,
    SB_WATCH_OPTIONS = 1 << 17,
};

/* Reads the arguments that follow the command's name. False on bad usage. */
bool sb_parse_options(int argc, char **argv, unsigned groups, sb_settings *settings,
                      sb_message *why);
void sb_print_options(FILE *out, unsigned groups);
void sb_settings_free(sb_settings *settings);

typedef sb_exit sb_command_fn(const sb_settings *settings);
sb_command_fn sb_run_command, sb_check_command, sb_list_command, sb_describe_command,
    sb_doctor_command, sb_bench_command, sb_selftest_command, sb_triage_command, sb_diff_command,
    sb_compare_command, sb_merge_command, sb_fleet_command, sb_report_command, sb_import_command,
    sb_watch_command;

/* Writes the report files that the settings ask for, and returns the head's "exit". If a file
 * cannot be written or the command was interrupted, that is added to the head, and success becomes
 * SB_EXIT_INCOMPLETE. So call this before printing a verdict. */
sb_exit sb_save_report(const sb_settings *settings, sb_report *report);

#endif
