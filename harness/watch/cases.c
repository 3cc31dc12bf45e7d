#include "harness/watch/cases.h"

#include "harness/base/file.h"
#include "harness/render/outline.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

static const sb_member missed_members[] = {
    SB_MEMBER(sb_missed_op, op, SB_AS_STRING),
    SB_MEMBER(sb_missed_op, calls, SB_AS_INT),
};
static const sb_schema missed_schema = SB_SCHEMA(sb_missed_op, missed_members);

static const sb_member coverage_members[] = {
    SB_MEMBER(sb_case_coverage, file, SB_AS_STRING),
    SB_MEMBER(sb_case_coverage, count, SB_AS_INT),
    SB_MEMBER(sb_case_coverage, covered_calls, SB_AS_INT),
    SB_MEMBER(sb_case_coverage, missed, SB_AS_LIST, &missed_schema),
};
const sb_schema sb_case_coverage_schema = SB_SCHEMA(sb_case_coverage, coverage_members);

void sb_read_case_record(sb_case_lines *lines, const cJSON *record) {
    if (sb_name_number(&lines->names, sb_get_string(record, "name")) == lines->cases.count) {
        sb_strings_add(&lines->cases, sb_get_string(record, "case"));
    }
    if (sb_get_string(record, "definition")[0] != '\0') {
        sb_name_number(&lines->definitions, sb_get_string(record, "definition"));
    }
}

static sb_missed_op *missed_op(sb_case_coverage *coverage, const char *op) {
    SB_EACH(sb_missed_op *, known, coverage->missed) {
        if (strcmp(known->op, op) == 0) {
            return known;
        }
    }
    sb_missed_op *missed = sb_schema_append(&missed_schema, &coverage->missed);
    sb_assign(&missed->op, op);
    return missed;
}

void sb_read_coverage_record(sb_case_coverage *coverage, const cJSON *record) {
    const cJSON *missed = sb_get(record, "missed");
    coverage->covered_calls += sb_get_int(record, "covered");
    for (const cJSON *op = cJSON_IsObject(missed) ? missed->child : NULL; op; op = op->next) {
        missed_op(coverage, op->string)->calls += sb_get_int(missed, op->string);
    }
}

void sb_case_lines_free(sb_case_lines *lines) {
    sb_names_free(&lines->names);
    sb_names_free(&lines->definitions);
    sb_strings_free(&lines->cases);
}

char *sb_beside_cases(const char *path, const char *ending) {
    size_t length = strlen(path) - (sb_glob_matches("*.json", path) ? strlen(".json") : 0);
    return sb_format("%.*s%s", (int)length, path, ending);
}

char *sb_tensor_folder(const char *path) {
    char *folder = sb_beside_cases(path, "_tensors");
    char *here = folder[0] == '/' ? NULL : getcwd(NULL, 0);
    char *absolute = sb_format("%s%s%s", here ? here : "", here ? "/" : "", folder);
    free(here);
    free(folder);
    return absolute;
}

static bool write_definitions(const sb_names *definitions, const char *path, sb_message *why) {
    sb_draft draft;
    if (!sb_draft_open(&draft, path, why)) {
        return false;
    }
    fputs("\"\"\"The ops of the cases that `samebits watch` wrote beside this file.\"\"\"\n\n"
          "import samebits\n\n",
          draft.out);
    for (size_t i = 0; i < definitions->count; i++) {
        fprintf(draft.out, "%s\n", definitions->texts[i]);
    }
    return sb_draft_commit(&draft, why);
}

/* `definitions` is the path of their file, or NULL if there are none. */
static bool write_case_file(const sb_strings *cases, const char *definitions, const char *path,
                            sb_message *why) {
    sb_draft draft;
    if (!sb_draft_open(&draft, path, why)) {
        return false;
    }
    fputs("{\"format\": 1, ", draft.out);
    if (definitions != NULL) {
        cJSON *name = cJSON_CreateString(basename(definitions));
        char *text = sb_json_text(name);
        fprintf(draft.out, "\"plugins\": [%s], ", text);
        free(text);
        cJSON_Delete(name);
    }
    fputs("\"cases\": [", draft.out);
    for (size_t i = 0; i < cases->count; i++) {
        fprintf(draft.out, "%s\n%s", i ? "," : "", cases->items[i]);
    }
    fputs("\n]}\n", draft.out);
    return sb_draft_commit(&draft, why);
}

bool sb_write_cases(const sb_case_lines *lines, const char *path, sb_message *why) {
    if (lines->cases.count == 0) {
        sb_say(why, SB_ERROR, "no PyTorch call gives a case, so %s was not written", path);
        return false;
    }
    char *definitions = lines->definitions.count > 0 ? sb_beside_cases(path, "_ops.py") : NULL;
    bool written = (!definitions || write_definitions(&lines->definitions, definitions, why)) &&
                   write_case_file(&lines->cases, definitions, path, why);
    free(definitions);
    return written;
}

void sb_add_case_coverage(cJSON *sections, const sb_case_coverage *coverage) {
    if (!sb_given(coverage->file)) {
        return;
    }
    cJSON *section =
        coverage->missed.count == 0
            ? sb_add_section(sections, "Cases")
            : sb_add_table(sections, "Cases", "nc", (const char *[]){"calls", "with no case"});
    double calls = (double)coverage->covered_calls;
    SB_EACH(const sb_missed_op *, missed, coverage->missed) {
        cJSON *row = sb_add_table_row(section);
        sb_remark(row, "%" PRId64, missed->calls);
        sb_append_string(row, missed->op);
        calls += (double)missed->calls;
    }
    sb_text text = {0};
    sb_text_add(&text, "%s has %" PRId64 " cases", coverage->file, coverage->count);
    /* A process that is killed does not hand back its counts. */
    if (calls > 0) {
        sb_text_add(&text, ", which cover %.1f%% of the %.0f calls",
                    floor(1000 * (double)coverage->covered_calls / calls) / 10, calls);
    }
    sb_set_format(section, "text", "%s.", text.chars);
    sb_text_free(&text);
}
