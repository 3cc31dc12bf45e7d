/* Saved reports, given to every command that reads them, with every rendering asked for. */
#include "harness/cli/cli.h"
#include "tests/fuzz/fuzz.h"

static sb_exit call(sb_command_fn *command, const char *first, const char *second) {
    static const char sink[] = "/dev/null";
    sb_settings settings = {.program = "samebits",
                            .paths = cJSON_CreateArray(),
                            .report = sink,
                            .junit = sink,
                            .markdown = sink,
                            .html = sink,
                            .verbose = true};
    sb_append_string(settings.paths, first);
    if (second != NULL) {
        sb_append_string(settings.paths, second);
    }
    FILE *out = stdout;
    FILE *err = stderr;
    stdout = stderr = fuzz_sink();
    sb_exit status = command(&settings);
    stdout = out;
    stderr = err;
    cJSON_Delete(settings.paths);
    insist(status <= SB_EXIT_INCOMPLETE, "an exit code is 0 to 3");
    return status;
}

bool fuzz_report(const char *path) {
    static const char run[] = SB_SEEDS "/report/run.json";
    static const char shard[] = SB_SEEDS "/report/shard-1.json";
    if (call(sb_report_command, path, NULL) == SB_EXIT_USAGE) {
        insist(call(sb_diff_command, run, path) == SB_EXIT_USAGE, "diff refuses what report does");
        return false;
    }
    call(sb_diff_command, run, path);
    call(sb_diff_command, path, run);
    call(sb_merge_command, shard, path);
    call(sb_fleet_command, run, path);
    return true;
}
