#include "harness/watch/records.h"

#include "harness/result/report.h"
#include "harness/watch/kernel_records.h"

#include <dirent.h>
#include <errno.h>
#include <ftw.h>
#include <stdlib.h>
#include <sys/file.h>

typedef struct {
    sb_watch *watch;
    sb_case_lines *cases;
    cJSON *head;
    sb_watch_process *process; /* NULL until the file's "process" record */
    bool holds_digests;        /* some were on a GPU, and have not been written since */
    sb_kernel_reader kernels;
} reader;

char *sb_make_record_folder(sb_message *why) {
    const char *temporary = getenv("TMPDIR");
    char *name =
        sb_format("%s/samebits-watch-XXXXXX", temporary && temporary[0] ? temporary : "/tmp");
    char *folder = mkdtemp(name) ? realpath(name, NULL) : NULL;
    sb_say(why, SB_ERROR, "cannot make %s: %s", name, strerror(errno));
    free(name);
    return folder;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    remove(path);
    return 0;
}

void sb_remove_record_folder(const char *folder) {
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void take_gap(reader *r, const cJSON *record) {
    sb_watch_add_gap(r->watch, sb_get_string(record, "reason"), sb_get_int(record, "count"),
                     sb_get_flag(record, "hides"));
}

static void add_error(reader *r, const char *text) {
    cJSON *incomplete = sb_get(r->head, "incomplete");
    if (!sb_strings_hold(incomplete, text)) {
        sb_append_string(incomplete, text);
    }
}

static void take_error(reader *r, const cJSON *record) {
    add_error(r, sb_get_string(record, "text"));
}

/* The first process to give a value has the say, since helpers often run with other settings. */
static void take_environment(reader *r, const cJSON *record) {
    cJSON *environment = sb_get(r->head, "environment");
    const cJSON *value;
    cJSON_ArrayForEach(value, sb_get(record, "values")) {
        if (value->string && cJSON_IsString(value) && !sb_get(environment, value->string)) {
            sb_set_string(environment, value->string, value->valuestring);
        }
    }
}

static void take_process(reader *r, const cJSON *record) {
    r->process = sb_schema_append(&sb_watch_process_schema, &r->watch->processes);
    sb_assign(&r->process->name, sb_get_string(record, "name"));
}

static void take_form(reader *r, const cJSON *record) {
    sb_schema_add(&r->process->forms, sb_schema_read(&sb_call_form_schema, sb_get(record, "form")));
}

static void take_call(reader *r, const cJSON *record) {
    sb_schema_add(&r->process->calls,
                  sb_schema_read(&sb_watch_call_schema, sb_get(record, "call")));
}

static void take_finding(reader *r, const cJSON *record) {
    sb_op_finding *finding = sb_schema_read(&sb_op_finding_schema, sb_get(record, "finding"));
    sb_op_finding *known = sb_watch_finding_at(r->watch, &finding->form.site);
    if (known != NULL) {
        known->forms++;
        sb_schema_free(&sb_op_finding_schema, finding);
        return;
    }
    finding->forms = 1;
    sb_assign(&finding->process, r->process->name);
    sb_schema_add(&r->watch->findings, finding);
}

static void take_examined(reader *r, const cJSON *record) {
    SB_EACH(sb_examined_op *, known, r->watch->examined) {
        if (sb_get_is(record, "op", known->op) && sb_get_is(record, "device", known->device)) {
            known->forms++;
            return;
        }
    }
    sb_examined_op *op = sb_schema_append(&sb_examined_op_schema, &r->watch->examined);
    sb_assign(&op->op, sb_get_string(record, "op"));
    sb_assign(&op->device, sb_get_string(record, "device"));
    op->forms = 1;
}

static void take_lacking(reader *r, const cJSON *record) {
    sb_strings_add(&r->process->lacking, sb_get_string(record, "reason"));
}

static void take_holding(reader *r, const cJSON *record) {
    r->holds_digests = sb_get_flag(record, "digests");
}

static void take_case(reader *r, const cJSON *record) {
    sb_read_case_record(r->cases, record);
}

static void take_coverage(reader *r, const cJSON *record) {
    sb_read_coverage_record(&r->watch->cases, record);
}

static const struct {
    const char *name;
    void (*take)(reader *r, const cJSON *record);
    bool needs_process;
} kinds[] = {
    {"call", take_call, true},
    {"form", take_form, true},
    {"finding", take_finding, true},
    {"examined", take_examined, true},
    {"lacking", take_lacking, true},
    {"holding", take_holding, true},
    {"case", take_case},
    {"coverage", take_coverage},
    {"process", take_process},
    {"gap", take_gap},
    {"error", take_error},
    {"environment", take_environment},
};

static bool take(reader *r, const cJSON *record) {
    for (size_t i = 0; i < SB_COUNT(kinds); i++) {
        if (sb_get_is(record, "record", kinds[i].name) && (r->process || !kinds[i].needs_process)) {
            kinds[i].take(r, record);
            return true;
        }
    }
    return sb_take_kernel_record(&r->kernels, r->watch, record);
}

static void read_file(reader *r, FILE *file) {
    if (flock(fileno(file), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        sb_watch_add_gap(r->watch, "processes that were still running when the program ended", 1,
                         true);
    }
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0) {
        cJSON *record = cJSON_Parse(line);
        if (!take(r, record)) {
            add_error(r, "a process's records are damaged; is the temporary folder full?");
        }
        cJSON_Delete(record);
    }
    free(line);
    sb_finish_kernel_records(&r->kernels, r->watch);
    if (r->holds_digests) {
        sb_strings_add(&r->process->lacking, "it ended before its digests were read from the GPU");
    }
}

static int is_record_file(const struct dirent *entry) {
    return sb_glob_matches("*.jsonl", entry->d_name);
}

/* Names begin with the process's id, so this order is nearly that in which they started. */
void sb_read_watch_records(const char *folder, sb_watch *watch, sb_case_lines *cases, cJSON *head) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_record_file, versionsort);
    for (int i = 0; i < count; i++) {
        reader r = {watch, cases, head};
        char *path = sb_format("%s/%s", folder, entries[i]->d_name);
        FILE *file = fopen(path, "re");
        if (file != NULL) {
            read_file(&r, file);
            fclose(file);
        } else {
            sb_remark(sb_get(head, "incomplete"), "cannot read %s: %s", path, strerror(errno));
        }
        free(path);
        free(entries[i]);
    }
    free(entries);
}
