#include "watch/cuda/record.h"

#include <fcntl.h>
#include <limits.h>
#include <locale.h>
#include <stdarg.h>
#include <sys/file.h>
#include <unistd.h>

watch_settings settings;
static char path[PATH_MAX];
/* Its lock tells samebits that this process is still running. */
static int locked_file;

const char *skip_text(skip_reason reason) {
    static const char *const texts[] = {
        [SKIP_COMMUNICATES] = "it communicates with other GPUs or processes",
        [SKIP_WAITS] = "it ran too long, or waited for other work",
        [SKIP_BUSY] = "earlier work was still running",
        [SKIP_CAPTURING] = "another stream was being captured",
        [SKIP_SHARED_MEMORY] = "it uses memory that is shared with another process or API",
        [SKIP_OTHER_DEVICE] = "it uses memory of another GPU or context",
        [SKIP_HOST_MEMORY] = "memory that the host can write was changing",
        [SKIP_UNKNOWN_MEMORY] = "it uses memory whose allocation was not seen",
        [SKIP_PAGEABLE_MEMORY] = "it is given host memory that is neither pinned nor managed",
        [SKIP_SURFACE] = "it is given a surface, which cannot be restored",
        [SKIP_HEAP] = "its module allocates from the device's heap",
        [SKIP_GLOBALS] = "a variable of its module could not be found",
        [SKIP_PRINTS] = "it prints",
        [SKIP_NO_ROOM] = "there was no room to save memory, on the GPU or the host",
        [SKIP_GRAPH_NODE] = "its graph has a node that cannot be run alone",
        [SKIP_OLD_LAUNCH] = "it was launched by a deprecated call",
        [SKIP_DRIVER_ERROR] = "the driver reported an error",
    };
    return texts[reason];
}

/* The program may have chosen a locale with a decimal comma, so strtod will not do. */
static double setting(const char *name, double otherwise) {
    const char *value = getenv(name);
    if (value == NULL || *value == 0) {
        return otherwise;
    }
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    double number = strtod_l(value, NULL, plain);
    freelocale(plain);
    return number;
}

bool record_open(void) {
    const char *folder = getenv("SAMEBITS_WATCH_DIR");
    if (folder == NULL) {
        return false;
    }
    settings.repeats = (int)setting("SAMEBITS_WATCH_REPEATS", 10);
    settings.later_seconds = setting("SAMEBITS_WATCH_SECONDS", 5);
    settings.start = setting("SAMEBITS_WATCH_START", now());
    settings.patience = setting("SAMEBITS_WATCH_PATIENCE", 3);
    snprintf(path, sizeof path, "%s/cuda-%d-XXXXXX.jsonl", folder, (int)getpid());
    locked_file = mkostemps(path, strlen(".jsonl"), O_CLOEXEC);
    return locked_file >= 0 && (flock(locked_file, LOCK_EX), true);
}

void record_leave_to_parent(void) {
    close(locked_file);
}

void record_begin(text *line, const char *kind) {
    text_open(line);
    fprintf(line->out, "{\"record\":\"%s\"", kind);
}

void record_string(text *line, const char *key, const char *value) {
    fprintf(line->out, ",\"%s\":", key);
    put_json_string(line->out, value);
}

void record_number(text *line, const char *key, uint64_t value) {
    fprintf(line->out, ",\"%s\":%llu", key, (unsigned long long)value);
}

/* The file is opened each time, because a program may close descriptors that it did not open. */
void record_end(text *line) {
    fputs("}\n", line->out);
    fclose(line->out);
    int file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file >= 0) {
        if (write(file, line->chars, line->length) != (ssize_t)line->length) {
            fputs("samebits watch: a record could not be written\n", stderr);
        }
        close(file);
    }
    free(line->chars);
}

void record_error(const char *format, ...) {
    char message[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    text line;
    record_begin(&line, "error");
    record_string(&line, "text", message);
    record_end(&line);
}

void record_gap(const char *reason) {
    text line;
    record_begin(&line, "gap");
    record_string(&line, "reason", reason);
    fputs(",\"count\":1,\"hides\":true", line.out);
    record_end(&line);
}
