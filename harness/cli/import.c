/* samebits import */
#include "harness/import/import.h"
#include "harness/base/paths.h"
#include "harness/cli/cli.h"
#include "harness/supervisor/process.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static bool read_log(const char *path, sb_import *import, sb_message *why) {
    bool piped = strcmp(path, "-") == 0;
    int file = piped ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    int error = file < 0 ? errno : sb_import_log(import, file);
    if (!piped && file >= 0) {
        close(file);
    }
    const char *name = piped ? "standard input" : path;
    if (error != 0) {
        sb_say(why, SB_ERROR, "%s: cannot be read: %s", name, strerror(error));
    } else if (import->records == 0) {
        sb_say(why, SB_ERROR,
               "%s: no cuDNN calls are logged here. Run the workload with CUDNN_LOGLEVEL_DBG=3 and "
               "CUDNN_LOGDEST_DBG=FILE; unpack a compressed log into a pipe, and give - as FILE",
               name);
    }
    return error == 0 && import->records > 0;
}

static bool save(const sb_import *import, const char *path, sb_message *why) {
    sb_draft draft;
    if (import->cases.count == 0) {
        sb_say(why, SB_ERROR, "no call in the log gives a case, so nothing was written");
        return false;
    }
    if (!sb_draft_open(&draft, path != NULL ? path : "/dev/stdout", why)) {
        return false;
    }
    sb_write_imported(import, draft.out);
    if (!sb_draft_commit(&draft, why)) {
        return false;
    }
    sb_say(why, SB_ERROR,
           "the cases were written, but they may not cover the workload, since "
           "calls were damaged or past the limit");
    return import->lost == 0;
}

/* Definitions hold Python expressions and become a Python plugin, so the package's importer takes
 * over this process. It returns only if that cannot start. */
static sb_exit import_definitions(const char *folder, const char *out, sb_message *why) {
    if (out == NULL) {
        sb_say(
            why, SB_ERROR,
            "flashinfer-bench needs --out CASES.json, since it writes a plugin beside the cases");
        return SB_EXIT_USAGE;
    }
    sb_strings command = {0};
    if (sb_python_command(&command, why)) {
        const char *words[] = {sb_program_link, "import", folder, out};
        for (size_t i = 0; i < SB_COUNT(words); i++) {
            sb_strings_add(&command, words[i]);
        }
        for (const sb_op *const *op = sb_ops(); *op != NULL; op++) {
            sb_strings_add(&command, (*op)->name);
        }
        command.items = sb_grow(command.items, command.count, sizeof *command.items);
        command.items[command.count] = NULL;
        execv(command.items[0], (char *const *)command.items);
        sb_say(why, SB_ERROR, "%s cannot be started: %s", command.items[0], strerror(errno));
    }
    sb_strings_free(&command);
    return SB_EXIT_INCOMPLETE;
}

sb_exit sb_import_command(const sb_settings *settings) {
    const cJSON *kind = settings->paths->child;
    sb_import import = {0};
    sb_message why;
    sb_exit status = SB_EXIT_USAGE;
    if (strcmp(kind->valuestring, "flashinfer-bench") == 0) {
        status = import_definitions(kind->next->valuestring, settings->cases_out, &why);
    } else if (strcmp(kind->valuestring, "cudnn-log") != 0) {
        sb_say(&why, SB_ERROR, "import reads a cudnn-log or flashinfer-bench, not \"%.60s\"",
               kind->valuestring);
    } else if (read_log(kind->next->valuestring, &import, &why)) {
        status = save(&import, settings->cases_out, &why) ? SB_EXIT_OK : SB_EXIT_INCOMPLETE;
        sb_print_imported(&import, stderr);
    }
    if (status != SB_EXIT_OK) {
        sb_print_line(stderr, "samebits import: %s", why.text);
    }
    sb_import_free(&import);
    return status;
}
