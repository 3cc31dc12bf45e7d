/* samebits bench */
#include "harness/cli/cli.h"

#include <math.h>

static void print_case(const cJSON *results, const char *program) {
    double fastest = INFINITY;
    const cJSON *result;
    cJSON_ArrayForEach(result, results) {
        if (sb_get_number(result, "milliseconds") > 0) {
            fastest = fmin(fastest, sb_get_number(result, "milliseconds"));
        }
    }
    sb_print(stdout, "\n%s\n", sb_get_string(results->child, "case"));
    cJSON_ArrayForEach(result, results) {
        double time = sb_get_number(result, "milliseconds");
        const char *kernel = sb_get_string(result, "kernel");
        if (sb_get_is(result, "status", "fail")) {
            sb_print_result(stdout, result, program);
        } else if (time > 0) {
            sb_print(stdout, "  %-28s %10.4f ms %6.2f of the fastest %6.2f of a copy%s\n", kernel,
                     time, fastest / time, sb_get_number(result, "copy_milliseconds") / time,
                     sb_get_is(result, "status", "known") ? "  (may vary)" : "");
        } else {
            sb_print(stdout, "  %-28s unsupported: %s\n", kernel, sb_get_string(result, "reason"));
        }
    }
}

/* Beside a GPU, the scalar kernels are of interest only if they were asked for. */
static void leave_out_scalar(sb_session *session) {
    const sb_settings *settings = session->settings;
    if (sb_get_is(sb_get(session->crew.ready, "gpu"), "state", "ready") &&
        settings->backends == NULL && settings->kernels == NULL) {
        sb_append_string(sb_array_at(session->request, "skip"), "cpu/scalar");
    }
}

sb_exit sb_bench_command(const sb_settings *given) {
    sb_settings settings = *given;
    settings.jobs = 1; /* a second worker would share the device */
    settings.tier = settings.paths == NULL ? SB_HUGE : settings.tier;
    sb_session session = {.settings = &settings};
    sb_exit exit = sb_session_load(&session, "bench");
    exit = exit == SB_EXIT_OK ? sb_session_open(&session) : exit;
    if (exit == SB_EXIT_OK) {
        sb_set_flag(session.request, "bench", true);
        leave_out_scalar(&session);
        sb_known_free(&session.known);
        session.shipped = false; /* so that reproduce lines name the file */
        sb_session_run(&session);
        sb_report report = sb_report_of(&session, "bench");
        sb_print_environment(stdout, session.environment);
        puts(
            "Median times, and speeds against the fastest kernel and against a copy that moves as\n"
            "many bytes. Results are not judged here: `samebits run` does that.");
        for (size_t next = 0; next < session.journal.count;) {
            cJSON *results = sb_journal_read_case(&session.journal, &next);
            print_case(results, settings.program);
            cJSON_Delete(results);
        }
        sb_print_remarks(stdout, report.head);
        exit = sb_save_report(&settings, &report, sb_session_verdict(&session));
    }
    sb_session_close(&session);
    return exit;
}
