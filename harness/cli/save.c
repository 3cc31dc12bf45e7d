/* The report files that a command writes. */
#include "harness/cli/save.h"

#include "harness/cli/cli.h"
#include "harness/report/outline.h"

#include <errno.h>

FILE *sb_report_output(const sb_settings *settings) {
    bool taken = sb_is_standard_output(settings->report) ||
                 sb_is_standard_output(settings->junit) ||
                 sb_is_standard_output(settings->markdown) || sb_is_standard_output(settings->html);
    return taken ? stderr : stdout;
}

static bool cannot_read_back(const char *path, sb_message *why) {
    sb_say(why, SB_ERROR, "%s: cannot write: the results cannot be read back: %s", path,
           strerror(errno));
    return false;
}

static bool write_as(sb_writer *writer, const sb_outline *outline, const char *path,
                     sb_message *why) {
    sb_draft draft;
    if (!sb_draft_open(&draft, path, why)) {
        return false;
    }
    if (writer(draft.out, outline)) {
        return sb_draft_commit(&draft, why);
    }
    cannot_read_back(path, why);
    sb_draft_discard(&draft);
    return false;
}

/* One file that cannot be written does not stop the others. */
static bool write_renderings(const sb_settings *settings, const sb_report *report) {
    const struct {
        const char *path;
        sb_writer *writer;
    } files[] = {{settings->junit, sb_write_junit},
                 {settings->markdown, sb_write_markdown},
                 {settings->html, sb_write_html}};
    sb_outline outline = {0};
    bool outlined = false;
    bool all = true;
    for (size_t i = 0; i < SB_COUNT(files); i++) {
        if (files[i].path == NULL) {
            continue;
        }
        outlined = outline.report ? outlined : sb_outline_of(&outline, report);
        sb_message why;
        if (!(outlined ? write_as(files[i].writer, &outline, files[i].path, &why)
                       : cannot_read_back(files[i].path, &why))) {
            sb_print_line(stderr, "samebits: %s", why.text);
            all = false;
        }
    }
    sb_outline_free(&outline);
    return all;
}

sb_exit sb_save_report(const sb_settings *settings, sb_report *report, sb_exit verdict) {
    sb_message why;
    fflush(stdout);
    bool saved = settings->report == NULL || sb_write_json(report, settings->report, &why);
    if (!saved) {
        sb_print_line(stderr, "samebits: %s", why.text);
    }
    saved = write_renderings(settings, report) && saved;
    cJSON_Delete(report->head);
    report->head = NULL;
    return saved || verdict != SB_EXIT_OK ? verdict : SB_EXIT_INCOMPLETE;
}
