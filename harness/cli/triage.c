/* samebits triage */
#include "harness/cli/cli.h"

#include "harness/cli/save.h"
#include "harness/render/render.h"
#include "harness/result/folder.h"
#include "harness/triage/triage.h"

#include <stdlib.h>

static void explain(FILE *out, sb_triage *triage) {
    sb_triage_examine(triage);
    sb_triage_blame(triage);
    sb_show_headline(out, triage);
    sb_show_kernels(out, triage);
    SB_EACH(const sb_result *, result, triage->results) {
        sb_show_result(out, result, triage->settings.verbose);
    }
    fflush(out);
    if (triage->finding != NULL) {
        sb_triage_shrink(triage);
        sb_show_smallest(out, triage);
        fflush(out);
    }
    if ((triage->finding != NULL || triage->settings.out != NULL) && !sb_interrupted()) {
        sb_triage_save(triage);
        sb_show_files(out, triage);
        fflush(out);
    }
}

static sb_exit conclude(FILE *out, sb_triage *triage, bool sanitizer_objects) {
    sb_session *session = &triage->session;
    if (sb_interrupted()) {
        sb_session_missed(session, "interrupted");
    }
    session->seconds = sb_now() - session->started;
    sb_exit verdict = sanitizer_objects ? SB_EXIT_FINDING : sb_session_verdict(session);
    sb_report report = sb_report_of(session, "triage");
    sb_set_int(report.head, "exit", verdict);
    /* As text, so that no number in it is rounded. */
    sb_set(report.head, "smallest",
           triage->finding ? cJSON_CreateRaw(triage->smallest) : cJSON_CreateNull());
    const cJSON *item;
    cJSON_ArrayForEach(item, triage->notes) {
        sb_set(report.head, item->string, cJSON_Duplicate(item, true));
    }
    cJSON_ArrayForEach(item, session->warnings) {
        sb_print(out, "warning: %s\n", item->valuestring);
    }
    cJSON_ArrayForEach(item, session->incomplete) {
        sb_print(out, "INCOMPLETE: %s\n", item->valuestring);
    }
    verdict = sb_save_report(&triage->settings, &report);
    sb_report_close(&report);
    return verdict;
}

/* What would otherwise come to light only after all the work. */
static sb_exit check_ahead(const sb_settings *settings, const char *sanitizer) {
    sb_message why;
    if (settings->sanitize && sanitizer == NULL) {
        fputs("samebits triage: --sanitize needs compute-sanitizer, which comes with the CUDA "
              "toolkit; it is neither on PATH nor in $CUDA_HOME/bin\n",
              stderr);
        return SB_EXIT_INCOMPLETE;
    }
    if (settings->out != NULL && !sb_folder_make(settings->out, &why)) {
        sb_print(stderr, "samebits triage: %s\n", why.text);
        return SB_EXIT_USAGE;
    }
    return SB_EXIT_OK;
}

sb_exit sb_triage_command(const sb_settings *settings) {
    sb_triage *triage = sb_calloc(1, sizeof *triage);
    FILE *out = sb_report_output(settings);
    char *sanitizer = settings->sanitize ? sb_find_sanitizer() : NULL;
    sb_exit exit = sb_triage_load(triage, settings);
    exit = exit == SB_EXIT_OK ? check_ahead(settings, sanitizer) : exit;
    if (exit == SB_EXIT_OK) {
        sb_show_case(out, triage);
        fflush(out);
        exit = sb_session_open(&triage->session);
    }
    if (exit == SB_EXIT_OK) {
        sb_print_environment(out, triage->session.environment);
        explain(out, triage);
        bool objects = sanitizer && !sb_interrupted() && sb_triage_sanitize(triage, sanitizer);
        sb_show_sanitizer(out, triage);
        exit = conclude(out, triage, objects);
    }
    sb_triage_close(triage);
    free(triage);
    free(sanitizer);
    return exit;
}
