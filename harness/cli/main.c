#include "harness/cli/cli.h"

#include "harness/case/json.h"
#include "harness/config.h"
#include "harness/worker/worker.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

typedef struct {
    const char *name;
    const char *operands;
    int least_operands, most_operands;
    unsigned options;
    sb_command_fn *run;
    const char *help;
} command;

enum {
    RUN_OPTIONS = SB_BACKEND_OPTIONS | SB_CASE_OPTIONS | SB_KERNEL_OPTIONS | SB_SEED_OPTIONS |
                  SB_JUDGING_OPTIONS | SB_WORKER_OPTIONS | SB_REPORT_OPTIONS
};

static const command commands[] = {
    {"run", "[PATH...]", 0, INT_MAX,
     RUN_OPTIONS | SB_LEDGER_OPTIONS | SB_RESUME_OPTIONS | SB_BASELINE_OPTIONS | SB_DIFF_OPTIONS,
     sb_run_command, "run case files or folders; with no path, the shipped cases"},
    {"triage", "CASE [PATH...]", 1, INT_MAX,
     SB_BACKEND_OPTIONS | SB_KERNEL_OPTIONS | SB_SEED_OPTIONS | SB_JUDGING_OPTIONS |
         SB_REPORT_OPTIONS | SB_TRIAGE_OPTIONS,
     sb_triage_command, "explain and shrink one case, given by its name or as a file"},
    {"watch", "-- COMMAND...", 1, INT_MAX, SB_WATCH_OPTIONS | SB_REPORT_OPTIONS, sb_watch_command,
     "run a program, and name the kernels and ops whose results vary"},
    {"diff", "OLD.json NEW.json", 2, 2, SB_DIFF_OPTIONS | SB_REPORT_OPTIONS, sb_diff_command,
     "classify what changed between two reports"},
    {"compare", "[PATH...]", 0, INT_MAX,
     RUN_OPTIONS | SB_LEDGER_OPTIONS | SB_DIFF_OPTIONS | SB_COMPARE_OPTIONS, sb_compare_command,
     "run under two installs of a library (--cudnn OLD --cudnn NEW), then diff"},
    {"merge", "REPORT...", 1, INT_MAX, SB_LEDGER_OPTIONS | SB_REPORT_OPTIONS, sb_merge_command,
     "join the reports of shards"},
    {"fleet", "REPORT...", 1, INT_MAX, SB_REPORT_OPTIONS, sb_fleet_command,
     "find the GPU that disagrees with its like"},
    {"report", "REPORT.json", 1, 1, SB_REPORT_OPTIONS, sb_report_command, "render a saved report"},
    {"import", "FORMAT PATH", 2, 2, SB_IMPORT_OPTIONS, sb_import_command,
     "make cases from a cudnn-log FILE or a flashinfer-bench DIR"},
    {"check", "PATH...", 1, INT_MAX, SB_PLUGIN_OPTIONS | SB_SEED_OPTIONS | SB_CHECK_OPTIONS,
     sb_check_command, "validate cases, and run nothing"},
    {"list", "[PATH...]", 0, INT_MAX, SB_BACKEND_OPTIONS | SB_CASE_OPTIONS | SB_LIST_OPTIONS,
     sb_list_command, "list cases and kernels"},
    {"describe", "OP", 1, 1, SB_PLUGIN_OPTIONS, sb_describe_command,
     "print one op's tensors and parameters"},
    {"doctor", "", 0, 0, SB_BACKEND_OPTIONS, sb_doctor_command,
     "say what this machine can run, and why not"},
    {"selftest", "[PATH...]", 0, INT_MAX, (RUN_OPTIONS & ~SB_KERNEL_OPTIONS) | SB_SELFTEST_OPTIONS,
     sb_selftest_command, "show that each planted fault is caught, with no false alarm"},
    {"bench", "[PATH...]", 0, INT_MAX,
     SB_BACKEND_OPTIONS | SB_CASE_OPTIONS | SB_KERNEL_OPTIONS | SB_SEED_OPTIONS | SB_REPORT_OPTIONS,
     sb_bench_command, "time kernels side by side"},
};

static void print_usage(FILE *out) {
    fputs("usage: samebits COMMAND [OPTIONS]\n\n", out);
    for (const command *c = commands; c < commands + SB_COUNT(commands); c++) {
        fprintf(out, "  %s %-*s %s\n", c->name, 22 - (int)strlen(c->name), c->operands, c->help);
    }
    fputs("\n`samebits COMMAND --help` lists a command's options.\n"
          "Exit: 0 nothing is wrong, 1 a finding, 2 bad usage or input, 3 not all of it ran.\n",
          out);
}

static bool is_help(const char *argument) {
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

static const command *find_command(const char *name) {
    const char *names[SB_COUNT(commands) + 1] = {0};
    for (size_t i = 0; i < SB_COUNT(commands); i++) {
        if (strcmp(commands[i].name, name) == 0) {
            return &commands[i];
        }
        names[i] = commands[i].name;
    }
    const char *near = sb_nearest_word(name, names);
    sb_print(stderr, "samebits: unknown command \"%s\"; try `samebits %s`\n", name,
             near ? near : "--help");
    return NULL;
}

static sb_exit run_command(const command *c, int argc, char **argv) {
    for (int i = 2; i < argc && strcmp(argv[i], "--") != 0; i++) {
        if (is_help(argv[i])) {
            printf("usage: samebits %s %s\n%s\n\n", c->name, c->operands, c->help);
            sb_print_options(stdout, c->options);
            return SB_EXIT_OK;
        }
    }
    sb_settings settings = {.program = argv[0]};
    sb_message why;
    sb_exit exit = SB_EXIT_USAGE;
    if (!sb_parse_options(argc - 2, argv + 2, c->options, &settings, &why)) {
        sb_print(stderr, "samebits %s: %s\n", c->name, why.text);
    } else if (cJSON_GetArraySize(settings.paths) < c->least_operands ||
               cJSON_GetArraySize(settings.paths) > c->most_operands) {
        fprintf(stderr, "usage: samebits %s %s\n", c->name, c->operands);
    } else {
        exit = c->run(&settings);
    }
    sb_settings_free(&settings);
    return exit;
}

/* A closed standard stream's number could go to the journal or a socket, and our text with it. */
static void fill_closed_streams(void) {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0) {
            open("/dev/null", O_RDONLY);
        }
    }
}

int main(int argc, char **argv) {
    fill_closed_streams();
    sb_init_json();
    if (argc < 2 || is_help(argv[1]) || strcmp(argv[1], "help") == 0) {
        print_usage(argc < 2 ? stderr : stdout);
        return argc < 2 ? SB_EXIT_USAGE : SB_EXIT_OK;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("samebits " SB_VERSION);
        return SB_EXIT_OK;
    }
    if (strcmp(argv[1], "worker") == 0) {
        sb_survive_failed_writes(); /* a plugin may print to a pipe that nobody reads any more */
        return (int)sb_worker_main();
    }
    const command *c = find_command(argv[1]);
    sb_exit exit = c ? run_command(c, argc, argv) : SB_EXIT_USAGE;
    if ((fflush(stdout) != 0 || ferror(stdout)) && exit == SB_EXIT_OK) {
        fputs("samebits: cannot write to standard output\n", stderr);
        exit = SB_EXIT_INCOMPLETE;
    }
    if (sb_interrupted() && exit == SB_EXIT_OK) {
        fputs("INCOMPLETE: interrupted after the last job\n", stderr);
        exit = SB_EXIT_INCOMPLETE;
    }
    return (int)exit;
}
