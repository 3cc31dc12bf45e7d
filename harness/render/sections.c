/* The tables and listings that only one kind of report has. */
#include "harness/render/outline.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_COLUMNS = 8, LONGEST_CODE = 4000 };

cJSON *sb_add_section(cJSON *sections, const char *title) {
    cJSON *section = sb_append_object(sections);
    sb_set_string(section, "title", title);
    return section;
}

cJSON *sb_add_table(cJSON *sections, const char *title, const char *styles,
                    const char *const *columns) {
    cJSON *table = sb_add_section(sections, title);
    sb_set_string(table, "styles", styles);
    sb_set(table, "columns", cJSON_CreateStringArray(columns, (int)strlen(styles)));
    sb_array_at(table, "rows");
    return table;
}

cJSON *sb_add_table_row(cJSON *table) {
    cJSON *row = cJSON_CreateArray();
    cJSON_AddItemToArray(sb_get(table, "rows"), row);
    return row;
}

static void add_number(cJSON *row, int64_t value) {
    char number[32];
    snprintf(number, sizeof number, "%" PRId64, value);
    sb_append_string(row, number);
}

/* Adds a cell for each of these members of an object, which are strings or numbers. */
static void add_cells(cJSON *row, const cJSON *object, const char *const *keys, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (cJSON_IsNumber(sb_get(object, keys[i]))) {
            add_number(row, sb_get_int(object, keys[i]));
        } else {
            sb_append_string(row, sb_get_string(object, keys[i]));
        }
    }
}

/* A table with a row for each object of a list, unless that is empty. */
static void add_list(cJSON *sections, const char *title, const cJSON *list, const char *styles,
                     const char *const *keys) {
    cJSON *table = cJSON_GetArraySize(list) ? sb_add_table(sections, title, styles, keys) : NULL;
    const cJSON *item;
    cJSON_ArrayForEach(item, list) {
        add_cells(sb_add_table_row(table), item, keys, strlen(styles));
    }
}

void sb_set_code(cJSON *section, const char *code) {
    char *shown = sb_visible(code, true, LONGEST_CODE);
    sb_set_string(section, "code", shown);
    free(shown);
}

static void add_lines(sb_text *text, const cJSON *lines) {
    const cJSON *line;
    cJSON_ArrayForEach(line, lines) {
        sb_text_add(text, "%s%s", line == lines->child ? "" : "\n",
                    cJSON_IsString(line) ? line->valuestring : "");
    }
}

/* It frees the result. */
static void add_kernel(cJSON *table, const cJSON *element, sb_result *result, const char *role) {
    cJSON *row = sb_add_table_row(table);
    sb_append_string(row, result->kernel);
    sb_append_string(row, sb_status_name(result));
    add_number(row, result->runs);
    add_number(row, result->distinct);
    sb_append_string(row, role);
    if (element != NULL) {
        /* A witness holds its own value, and the element holds those of the other kernels. */
        const cJSON *value = sb_get(sb_get(element, "values"), result->kernel);
        const char *hex = value ? sb_get_string(value, "hex") : result->value.hex;
        char *cell = sb_format("%s%s%s", hex, hex[0] ? " " : "",
                               value ? sb_get_string(value, "decimal") : result->value.decimal);
        sb_append_string(row, cell);
        free(cell);
    }
    sb_result_free(result);
}

static void add_kernels(cJSON *sections, const cJSON *head, sb_journal *results) {
    const cJSON *element = sb_get(head, "element");
    sb_text at = {0};
    if (element != NULL) {
        sb_text_add(&at, "%s[", sb_get_string(element, "tensor"));
        sb_text_add_items(&at, sb_get(element, "at"));
        sb_text_add(&at, "]");
    }
    const char *columns[] = {"kernel", "status", "runs", "distinct", "role", sb_text_view(&at)};
    cJSON *table =
        sb_add_table(sections, "Kernels side by side", element ? "ctnntc" : "ctnnt", columns);
    for (size_t i = 0; results != NULL && i < results->count; i++) {
        sb_result *result = sb_journal_read_result(results, i);
        add_kernel(table, element, result ? result : sb_result_new(), "judged");
    }
    const cJSON *witness;
    cJSON_ArrayForEach(witness, sb_get(head, "witnesses")) {
        add_kernel(table, element, sb_read_result(witness), "witness");
    }
    sb_text_free(&at);
}

static void add_smallest(cJSON *sections, const cJSON *head) {
    const cJSON *smallest = sb_get(head, "smallest");
    const cJSON *shrinking = sb_get(head, "shrinking");
    const cJSON *confirmed = sb_get(shrinking, "confirmed");
    if (!cJSON_IsObject(smallest) && !cJSON_IsRaw(smallest)) {
        return;
    }
    cJSON *section = sb_add_section(sections, "Smallest case");
    if (confirmed == NULL) {
        sb_set_format(section, "text", "Not shrunk: %s.", sb_get_string(shrinking, "stopped"));
    } else {
        sb_set_format(section, "text",
                      "For %s, after %" PRId64
                      " candidates; stopped: %s. In a new process it showed in %" PRId64
                      " of %" PRId64 " tries.",
                      sb_get_string(shrinking, "kernel"), sb_get_int(shrinking, "candidates"),
                      sb_get_string(shrinking, "stopped"), sb_get_int(confirmed, "tries_showing"),
                      sb_get_int(confirmed, "tries"));
    }
    if (sb_get(shrinking, "finding") != NULL) {
        sb_set(section, "finding", cJSON_Duplicate(sb_get(shrinking, "finding"), true));
    }
    char *json = sb_json_text(smallest);
    cJSON_Minify(json);
    sb_set_code(section, json);
    free(json);
}

static void add_files(cJSON *sections, const cJSON *head) {
    const cJSON *reproducer = sb_get(head, "reproducer");
    sb_text text = {0};
    if (sb_get(head, "folder") != NULL) {
        sb_text_add(&text, "In %s: ", sb_get_string(head, "folder"));
        sb_text_add_items(&text, sb_get(head, "files"));
        sb_set_string(sb_add_section(sections, "Files"), "text", sb_text_view(&text));
    }
    sb_text_free(&text);
    if (sb_get(reproducer, "file") != NULL) {
        cJSON *section = sb_add_section(sections, "Reproducer");
        sb_set_format(section, "text", "Build %s in that folder. %s",
                      sb_get_string(reproducer, "file"), sb_get_string(reproducer, "caveat"));
        sb_set_code(section, sb_get_string(reproducer, "command"));
    }
    const cJSON *note;
    cJSON_ArrayForEach(note, sb_get(head, "sanitizer")) {
        cJSON *section = sb_add_section(sections, "Sanitizer");
        sb_set_format(section, "text", "Errors from %s%s: %" PRId64, sb_get_string(note, "tool"),
                      sb_get_flag(note, "finished") ? "" : ", before it stopped",
                      sb_get_int(note, "errors"));
        if (sb_get(note, "errors") == NULL) {
            sb_set_format(section, "text", "No result from %s: %s", sb_get_string(note, "tool"),
                          sb_get_string(note, "reason"));
        }
        add_lines(&text, sb_get(note, "lines"));
        sb_set_code(section, sb_text_view(&text));
        sb_text_free(&text);
    }
}

static void add_triage(cJSON *sections, const cJSON *head, sb_journal *results) {
    sb_text resolved = {0};
    add_lines(&resolved, sb_get(head, "resolved"));
    if (resolved.length > 0) {
        sb_set_code(sb_add_section(sections, "The case"), resolved.chars);
    }
    sb_text_free(&resolved);
    add_kernels(sections, head, results);
    add_list(sections, "Blame", sb_get(head, "blame"), "ctt",
             (const char *[]){"kernel", "on", "because"});
    const cJSON *last_early = cJSON_GetArrayItem(sections, cJSON_GetArraySize(sections) - 1);
    add_smallest(sections, head);
    add_files(sections, head);
    for (cJSON *section = last_early->next; section != NULL; section = section->next) {
        sb_set_string(section, "place", "last");
    }
}

static void add_scores(cJSON *sections, const cJSON *totals) {
    static const char *const methods[] = {"samebits", "allclose", "nmse"};
    static const char *const lines[][3] = {{"faults found", "found", "specimens"},
                                           {"false alarms", "false_alarms", "twin_jobs"}};
    cJSON *table =
        sb_add_table(sections, "Beside other methods", "tnnnn",
                     (const char *[]){"", "samebits", "two runs + allclose", "NMSE", "of"});
    for (size_t i = 0; i < SB_COUNT(lines); i++) {
        cJSON *row = sb_add_table_row(table);
        sb_append_string(row, lines[i][0]);
        add_cells(row, sb_get(totals, lines[i][1]), methods, SB_COUNT(methods));
        add_cells(row, totals, &lines[i][2], 1);
    }
    sb_set_format(table, "text",
                  "The cause was named for %" PRId64 " of %" PRId64 " specimens that have one.",
                  sb_get_int(totals, "cause_named"), sb_get_int(totals, "with_a_cause"));
}

void sb_add_environment_changes(cJSON *sections, const cJSON *changes) {
    static const char title[] = "What changed in the environment";
    add_list(sections, title, changes, "ccc", (const char *[]){"name", "old", "new"});
    if (sections->child == NULL) {
        sb_set_string(sb_add_section(sections, title), "text", "Nothing.");
    }
}

static void add_fleet(cJSON *sections, const cJSON *fleet) {
    static const char *const keys[] = {"name", "old", "new"};
    add_list(sections, "GPUs", sb_get(fleet, "members"), "cttnnn",
             (const char *[]){"name", "gpu", "status", "peers", "compared", "differences"});
    if (sections->child != NULL) {
        sb_set_string(sections->child, "place", "none");
    }
    cJSON *table = NULL;
    const cJSON *member;
    cJSON_ArrayForEach(member, sb_get(fleet, "members")) {
        const cJSON *change;
        cJSON_ArrayForEach(change, sb_get(member, "environment")) {
            table = table ? table
                          : sb_add_table(sections, "Where environments differ", "cccc",
                                         (const char *[]){"GPU", "name", "its peers'", "its own"});
            cJSON *row = sb_add_table_row(table);
            add_cells(row, member, keys, 1);
            add_cells(row, change, keys, SB_COUNT(keys));
        }
    }
}

cJSON *sb_sections_of(const cJSON *head, sb_journal *results) {
    cJSON *sections = cJSON_CreateArray();
    sb_report_kind kind = sb_kind_of(head);
    if (kind == SB_TRIAGE_REPORT) {
        add_triage(sections, head, results);
    } else if (kind == SB_SELFTEST_REPORT) {
        add_scores(sections, sb_get(sb_get(head, "selftest"), "totals"));
    } else if (kind == SB_DIFF_REPORT) {
        sb_add_environment_changes(sections, sb_get(sb_get(head, "diff"), "environment"));
    } else if (kind == SB_FLEET_REPORT) {
        add_fleet(sections, sb_get(head, "fleet"));
    }
    return sections;
}

static void widen(const cJSON *row, int widths[MOST_COLUMNS]) {
    int column = 0;
    const cJSON *cell;
    cJSON_ArrayForEach(cell, row) {
        int length = (int)strnlen(cell->valuestring, 60);
        widths[column] = length > widths[column] ? length : widths[column];
        column++;
    }
}

static void print_row(FILE *out, const cJSON *row, const int widths[MOST_COLUMNS]) {
    sb_text line = {0};
    int column = 0;
    const cJSON *cell;
    cJSON_ArrayForEach(cell, row) {
        sb_text_add(&line, "  %-*s", widths[column++], cell->valuestring);
    }
    while (line.length > 0 && line.chars[line.length - 1] == ' ') {
        line.chars[--line.length] = '\0';
    }
    sb_print_line(out, "%s", sb_text_view(&line));
    sb_text_free(&line);
}

void sb_print_sections(FILE *out, const cJSON *sections) {
    const cJSON *section;
    cJSON_ArrayForEach(section, sections) {
        if (sb_get(section, "timeline") != NULL) {
            continue;
        }
        sb_print(out, "\n%s:\n", sb_get_string(section, "title"));
        if (sb_get(section, "text") != NULL) {
            sb_print_line(out, "  %s", sb_get_string(section, "text"));
        }
        if (sb_get(section, "code") != NULL) {
            sb_print(out, "  %s\n", sb_get_string(section, "code"));
        }
        int widths[MOST_COLUMNS] = {0};
        widen(sb_get(section, "columns"), widths);
        const cJSON *row;
        cJSON_ArrayForEach(row, sb_get(section, "rows")) {
            widen(row, widths);
        }
        if (sb_get(section, "columns") != NULL) {
            print_row(out, sb_get(section, "columns"), widths);
        }
        cJSON_ArrayForEach(row, sb_get(section, "rows")) {
            print_row(out, row, widths);
        }
    }
}
