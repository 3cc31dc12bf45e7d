#include "harness/render/rows.h"

#include "harness/base/table.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

typedef struct {
    const sb_report *report;
    sb_report_kind kind;
    sb_row_visitor *visit;
    void *context;
    sb_result *no_result;
    bool unreadable;
    sb_table places; /* in the journal, from 1, of the results that rows refer to */
} walk;

sb_report_kind sb_kind_of(const cJSON *head) {
    if (sb_is_watch_report(head)) {
        return SB_WATCH_REPORT;
    }
    return sb_get(head, "diff")                   ? SB_DIFF_REPORT
           : sb_get(head, "fleet")                ? SB_FLEET_REPORT
           : sb_get(head, "selftest")             ? SB_SELFTEST_REPORT
           : sb_get_is(head, "command", "triage") ? SB_TRIAGE_REPORT
           : sb_get_is(head, "command", "bench")  ? SB_BENCH_REPORT
                                                  : SB_RUN_REPORT;
}

const cJSON *sb_backend_entry(const cJSON *environment, const char *kernel) {
    const cJSON *backend;
    cJSON_ArrayForEach(backend, sb_get(environment, "backends")) {
        const char *name = sb_get_string(backend, "name");
        if (strncmp(kernel, name, strlen(name)) == 0 && kernel[strlen(name)] == '/') {
            break;
        }
    }
    return backend;
}

bool sb_runs_on_gpu(const cJSON *environment, const char *kernel) {
    const cJSON *backend = sb_backend_entry(environment, kernel);
    return sb_get_is(backend, "device", "cuda") ||
           (sb_get_is(backend, "name", "opencl") && sb_get_is(environment, "opencl_type", "gpu"));
}

/* A result that cannot be read comes back empty, and ends the walk. */
static sb_result *read_result(walk *w, size_t n) {
    sb_result *result = sb_journal_read_result(w->report->results, n);
    w->unreadable |= result == NULL;
    return result ? result : sb_result_new();
}

static bool has_item(const walk *w, const sb_journal *journal, size_t n) {
    return journal != NULL && n < journal->count && !w->unreadable;
}

static sb_row row_of_result(const sb_result *result) {
    return (sb_row){.name = result->case_name,
                    .op = result->op,
                    .kernel = result->kernel,
                    .device = result->device,
                    .tone = result->status == SB_PASS    ? SB_ROW_PASSES
                            : result->status == SB_FAIL  ? SB_ROW_FAILS
                            : result->status == SB_KNOWN ? SB_ROW_EXCUSED
                                                         : SB_ROW_UNTESTED,
                    .status = sb_status_name(result),
                    .message = result->reason,
                    .group = "",
                    .share = result->bound_share,
                    .old_share = NAN,
                    .result = result};
}

/* The record names the job, since there may be no result. */
static sb_row row_of_record(const cJSON *record, const sb_result *result) {
    sb_row row = row_of_result(result);
    row.name = sb_get_string(record, "case");
    row.op = sb_get_string(record, "op");
    row.kernel = sb_get_string(record, "kernel");
    row.device = sb_get_int(record, "device");
    row.record = record;
    return row;
}

/* The caller frees it. */
static char *group_of(const sb_row *row) {
    const sb_finding *finding = sb_main_finding(row->result);
    int backend = (int)strcspn(row->kernel, "/");
    if (row->tone == SB_ROW_FAILS && finding != NULL) {
        return sb_format("%s on %s: %s (%s)", row->op, row->kernel, sb_kind_name(finding),
                         finding->cause);
    }
    if (row->tone == SB_ROW_UNTESTED) {
        return sb_format("%.*s: %s", backend, row->kernel, row->message);
    }
    return row->tone == SB_ROW_PASSES
               ? sb_strdup("")
               : sb_format("%s on %.*s: %s", row->op, backend, row->kernel, row->message);
}

static void visit_result(walk *w, const sb_result *result, const char *status) {
    sb_row row = row_of_result(result);
    char *group = group_of(&row);
    row.group = group;
    row.status = status ? status : row.status;
    if (w->kind == SB_BENCH_REPORT && !isnan(result->milliseconds) && row.tone != SB_ROW_FAILS) {
        row.tone = SB_ROW_PASSES;
        row.status = "timed";
        row.group = "";
    }
    if (row.tone == SB_ROW_FAILS && result->findings.count > 0) {
        row.message = sb_main_finding(result)->message;
    }
    w->visit(w->context, &row);
    free(group);
}

static void visit_results(walk *w) {
    for (size_t i = 0; has_item(w, w->report->results, i); i++) {
        sb_result *result = read_result(w, i);
        if (!w->unreadable) {
            visit_result(w, result, NULL);
        }
        sb_result_free(result);
    }
}

/* A change refers to one job's result, and a specimen to its first failure on any case. */
static size_t *place_of(walk *w, sb_row job) {
    bool specimen = w->kind == SB_SELFTEST_REPORT;
    return &sb_table_at_format(&w->places, "%" PRId64 " %zu %s%s", specimen ? 0 : job.device,
                               strlen(job.kernel), job.kernel, specimen ? job.op : job.name)
                ->number;
}

static void index_results(walk *w) {
    for (size_t i = 0; has_item(w, w->report->results, i); i++) {
        sb_result *result = read_result(w, i);
        size_t *place = place_of(w, row_of_result(result));
        if (*place == 0 && (w->kind != SB_SELFTEST_REPORT || result->status == SB_FAIL)) {
            *place = i + 1;
        }
        sb_result_free(result);
    }
}

/* The result that a record refers to, or an empty one. The caller frees it. */
static sb_result *result_for(walk *w, const cJSON *record) {
    size_t place = *place_of(w, row_of_record(record, w->no_result));
    return place > 0 ? read_result(w, place - 1) : sb_result_new();
}

static void visit_change(walk *w, const cJSON *change, const cJSON **groups, size_t group_count) {
    /* If an engine is gone, a result under its number belongs to another engine. */
    bool gone = sb_get(change, "old") != NULL && sb_get(change, "new") == NULL;
    sb_result *result = gone ? sb_result_new() : result_for(w, change);
    sb_row row = row_of_record(change, result);
    bool untested = sb_get_is(change, "class", "untested");
    bool same = untested || sb_get_is(change, "class", "same");
    char *own_group =
        same && result->status != SB_NO_VERDICT && row.tone != SB_ROW_FAILS ? group_of(&row) : NULL;
    row.group = own_group ? own_group : "";
    if (sb_get_flag(change, "fails")) {
        row.tone = SB_ROW_FAILS;
    } else if (row.tone == SB_ROW_FAILS) {
        row.tone = SB_ROW_EXCUSED;
    } else if (!same) {
        row.tone = SB_ROW_NOTED;
    } else if (untested) {
        row.tone = SB_ROW_UNTESTED;
    }
    /* The reason for which a job was declined says more than its change does. */
    bool has_reason = untested && result->status == SB_NOT_JUDGED;
    size_t group = (size_t)sb_get_int(change, "group");
    if (cJSON_IsNumber(sb_get(change, "group")) && group < group_count && !has_reason) {
        row.group = sb_get_string(groups[group], "message");
    }
    row.status = sb_get_string(change, "class");
    if (sb_get(change, "message") != NULL && !has_reason) {
        row.message = sb_get_string(change, "message");
    }
    const cJSON *share = sb_get(sb_get(change, "old"), "bound_share");
    row.old_share = cJSON_IsNull(share) ? INFINITY : cJSON_GetNumberValue(share);
    w->visit(w->context, &row);
    free(own_group);
    sb_result_free(result);
}

static void visit_changes(walk *w) {
    const cJSON *list = sb_get(sb_get(w->report->head, "diff"), "groups");
    const cJSON **groups = sb_calloc((size_t)cJSON_GetArraySize(list) + 1, sizeof(const cJSON *));
    size_t count = 0;
    const cJSON *group;
    cJSON_ArrayForEach(group, list) {
        groups[count++] = group;
    }
    index_results(w);
    for (size_t i = 0; has_item(w, w->report->changes, i); i++) {
        cJSON *change = sb_journal_read(w->report->changes, i);
        w->unreadable |= change == NULL;
        if (change != NULL) {
            visit_change(w, change, groups, count);
        }
        cJSON_Delete(change);
    }
    free(groups);
}

static void visit_specimen(walk *w, const cJSON *specimen) {
    sb_result *result = result_for(w, specimen);
    sb_row row = row_of_record(specimen, result);
    int64_t jobs = sb_get_int(specimen, "jobs");
    int64_t caught = sb_get_int(specimen, "caught_in");
    const char *cause = sb_get_string(specimen, "cause");
    sb_text message = {0};
    sb_text_add(&message, "caught on %" PRId64 " of %" PRId64 " cases", caught, jobs);
    if (caught > 0 && cause[0] != '\0') {
        sb_text_add(&message, ", as %s", sb_get_string(specimen, "named"));
        if (!sb_get_is(specimen, "named", cause)) {
            sb_text_add(&message, "; the key says %s", cause);
        }
    }
    /* In a run that was cut short, a later case might have caught it. */
    bool missed = jobs > 0 && sb_get_int(w->report->head, "exit") == SB_EXIT_FINDING;
    row.name = sb_get(specimen, "fault") ? sb_get_string(specimen, "fault") : row.kernel;
    row.tone = caught > 0 ? SB_ROW_PASSES : missed ? SB_ROW_FAILS : SB_ROW_UNTESTED;
    row.status = caught > 0 ? "caught" : missed ? "missed" : "not_run";
    char *group = sb_format("%s on %s: %s", row.op, row.kernel, row.name);
    row.group = caught > 0 ? "" : group;
    row.message = sb_text_view(&message);
    row.share = NAN;
    w->visit(w->context, &row);
    sb_text_free(&message);
    free(group);
    sb_result_free(result);
}

static void visit_specimens(walk *w) {
    const cJSON *scores = sb_get(w->report->head, "selftest");
    index_results(w);
    const cJSON *item;
    cJSON_ArrayForEach(item, sb_get(scores, "specimens")) {
        visit_specimen(w, item);
    }
    cJSON_ArrayForEach(item, sb_get(sb_get(scores, "totals"), "failing_twins")) {
        sb_result *twin = sb_read_result(item);
        visit_result(w, twin, "false_alarm");
        sb_result_free(twin);
    }
}

/* A member of a fleet is one GPU. Its row's record also gets the groups that are about it. */
static void visit_member(walk *w, const cJSON *member, int64_t place) {
    cJSON *record = cJSON_Duplicate(member, true);
    const cJSON *group;
    cJSON_ArrayForEach(group, sb_get(sb_get(w->report->head, "fleet"), "groups")) {
        if (cJSON_IsNumber(sb_get(group, "member")) && sb_get_int(group, "member") == place) {
            cJSON_AddItemToArray(sb_array_at(record, "groups"), cJSON_Duplicate(group, true));
        }
    }
    sb_row row = row_of_record(record, w->no_result);
    row.name = sb_get_string(member, "name");
    row.op = "fleet";
    row.kernel = sb_get_string(member, "gpu")[0] ? sb_get_string(member, "gpu") : "no GPU";
    row.device = 0; /* its name tells it apart */
    row.status = sb_get_string(member, "status");
    bool fails = sb_get_is(member, "status", "differs") || sb_get_is(member, "status", "undecided");
    row.tone = fails                                   ? SB_ROW_FAILS
               : sb_get_is(member, "status", "agrees") ? SB_ROW_PASSES
                                                       : SB_ROW_UNTESTED;
    char *message = sb_format("%" PRId64 " of %" PRId64 " compared jobs differ; %" PRId64 " peers",
                              sb_get_int(member, "differences"), sb_get_int(member, "compared"),
                              sb_get_int(member, "peers"));
    char *named = sb_format("%s: %s", row.name, message);
    row.message = message;
    row.group = row.tone == SB_ROW_PASSES ? "" : named;
    w->visit(w->context, &row);
    free(named);
    free(message);
    cJSON_Delete(record);
}

static void visit_members(walk *w) {
    const cJSON *fleet = sb_get(w->report->head, "fleet");
    int64_t place = 0;
    const cJSON *item;
    cJSON_ArrayForEach(item, sb_get(fleet, "members")) {
        if (cJSON_IsObject(item)) {
            visit_member(w, item, place);
        }
        place++;
    }
    cJSON_ArrayForEach(item, sb_get(fleet, "groups")) {
        if (!cJSON_IsNumber(sb_get(item, "member"))) {
            sb_row row = row_of_record(item, w->no_result);
            row.name = sb_get_string(item, "cause");
            row.tone = SB_ROW_FAILS;
            row.status = "shared_failure";
            row.message = row.group = sb_get_string(item, "message");
            w->visit(w->context, &row);
        }
    }
}

static void visit_view(walk *w) {
    const cJSON *item;
    cJSON_ArrayForEach(item, sb_get(w->report->view, "rows")) {
        sb_row row = row_of_record(item, w->no_result);
        row.status = sb_get_string(item, "status");
        row.message = sb_get_string(item, "message");
        row.tone = sb_get_is(item, "status", "pass") ? SB_ROW_PASSES : SB_ROW_FAILS;
        char *group = sb_format("%s on %s: %s", row.op, row.kernel, row.name);
        row.group = row.tone == SB_ROW_FAILS ? group : "";
        w->visit(w->context, &row);
        free(group);
    }
}

bool sb_visit_rows(const sb_report *report, sb_row_visitor *visit, void *context) {
    walk w = {report, sb_kind_of(report->head), visit, context, sb_result_new()};
    if (w.kind == SB_DIFF_REPORT) {
        visit_changes(&w);
    } else if (w.kind == SB_FLEET_REPORT) {
        visit_members(&w);
    } else if (w.kind == SB_SELFTEST_REPORT) {
        visit_specimens(&w);
    } else if (w.kind == SB_WATCH_REPORT) {
        visit_view(&w);
    } else {
        visit_results(&w);
    }
    sb_table_free(&w.places);
    sb_result_free(w.no_result);
    errno = w.unreadable ? EIO : errno;
    return !w.unreadable;
}

static void print_reproduce(FILE *out, const char *command) {
    if (command[0] != '\0') {
        sb_print_line(out, "  reproduce: %s", command);
    }
}

char *sb_row_account(const sb_row *row) {
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    if (out == NULL) {
        return sb_strdup(row->message);
    }
    bool has_findings = row->result->findings.count > 0;
    if (row->record != NULL || !has_findings) {
        sb_print_line(out, "%s %s: %s", row->status, row->name, row->message);
    }
    const cJSON *group;
    cJSON_ArrayForEach(group, sb_get(row->record, "groups")) {
        sb_print_line(out, "  %s", sb_get_string(group, "message"));
        print_reproduce(out, sb_get_string(group, "reproduce"));
    }
    if (has_findings) {
        sb_print_result(out, row->result, "samebits");
        sb_print_engine(out, row->result);
    } else {
        const char *command = sb_get_string(row->record, "reproduce");
        print_reproduce(out, command[0] ? command : row->result->reproduce);
    }
    fclose(out);
    return text ? text : sb_strdup(row->message);
}
