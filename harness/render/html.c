/* One self-contained page. The verdict is plain HTML; page/ draws the rest from JSON in the file:
 *
 *     script.details    one for each 256 rows: [{"result", "record"}, or 0 if left out]
 *     #rows             {"rows": [[...]], "names": [...]}; page/data.js names the columns
 *     #outline          the kind, the sections and the environment
 *
 * The browser parses a block of details only when one of its rows is opened. */
#include "harness/base/table.h"
#include "harness/render/outline.h"
#include "harness/render/page.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Each tone has a budget of bytes for details. Once it is spent, only the first rows of each group
 * keep theirs. */
enum {
    BLOCK_ROWS = 256,
    FAILURES_BUDGET = 12 << 20,
    OTHERS_BUDGET = 4 << 20,
    RESERVE_BUDGET = 4 << 20,
    FIRST_OF_A_GROUP = 3,
    LONGEST_MESSAGE = 300,
    LONGEST_SENTENCE = 2000
};

typedef struct {
    FILE *out;
    sb_names names;
    sb_table shown; /* for each group, how many of its rows have details */
    sb_text rows;
    size_t count;
    int64_t budget[SB_TONES], reserve_budget;
} writer;

/* JSON has '<' only inside strings, and without one nothing can end or confuse a script element. */
static size_t put_json(FILE *out, const cJSON *item) {
    char *text = item ? sb_json_text(item) : sb_strdup("null");
    for (const char *c = text; *c != '\0';) {
        size_t plain = strcspn(c, "<");
        fwrite(c, 1, plain, out);
        c += plain;
        if (*c != '\0') {
            fputs("\\u003c", out);
            c++;
        }
    }
    size_t size = strlen(text);
    free(text);
    return size;
}

static void put_details(writer *w, const sb_row *row) {
    if (w->count % BLOCK_ROWS == 0) {
        fprintf(w->out, "%s<script type=\"application/json\" class=\"details\">[",
                w->count ? "]</script>\n" : "");
    } else {
        fputc(',', w->out);
    }
    size_t *shown = &sb_table_at(&w->shown, row->group)->number;
    bool first = *shown < FIRST_OF_A_GROUP;
    int64_t *budget =
        w->budget[row->tone] <= 0 && first ? &w->reserve_budget : &w->budget[row->tone];
    if (*budget <= 0) {
        fputc('0', w->out);
        return;
    }
    *shown += first;
    fputs("{\"result\":", w->out);
    cJSON *result = row->result->status == SB_NO_VERDICT ? NULL : sb_result_json(row->result);
    *budget -= (int64_t)put_json(w->out, result);
    cJSON_Delete(result);
    fputs(",\"record\":", w->out);
    *budget -= (int64_t)put_json(w->out, row->record);
    fputc('}', w->out);
}

/* -1 stands for none, and -2 for infinity. */
static void add_measure(sb_text *text, double value) {
    sb_text_add(text, ",%.4g", isnan(value) || value < 0 ? -1 : value > 1e308 ? -2 : value);
}

static void put_row(void *context, const sb_row *row) {
    writer *w = context;
    char *message = sb_visible(row->message, false, LONGEST_MESSAGE);
    const char *texts[] = {row->name, row->op, row->kernel, row->status, message, row->group};
    sb_text_add(&w->rows, "%s[%d,%" PRId64, w->count ? ",\n" : "", row->tone, row->device);
    for (size_t i = 0; i < SB_COUNT(texts); i++) {
        sb_text_add(&w->rows, ",%zu", sb_name_number(&w->names, texts[i]));
    }
    free(message);
    double time = row->result->milliseconds;
    add_measure(&w->rows, row->share);
    add_measure(&w->rows, row->old_share);
    add_measure(&w->rows, time > 0 ? time : NAN);
    sb_text_add(&w->rows, "]");
    put_details(w, row);
    w->count++;
}

static bool put_rows(FILE *out, const sb_outline *o) {
    writer w = {out, .reserve_budget = RESERVE_BUDGET};
    for (int tone = 0; tone < SB_TONES; tone++) {
        w.budget[tone] = tone == SB_ROW_FAILS      ? FAILURES_BUDGET
                         : tone == SB_ROW_UNTESTED ? OTHERS_BUDGET / 4
                                                   : OTHERS_BUDGET;
    }
    bool whole = sb_visit_rows(o->report, put_row, &w);
    fprintf(
        out,
        "%s<script type=\"application/json\" id=\"rows\">{\"block\":%d,\"rows\":[%s],\n\"names\":[",
        w.count ? "]</script>\n" : "", BLOCK_ROWS, sb_text_view(&w.rows));
    for (size_t i = 0; i < w.names.count; i++) {
        cJSON *name = cJSON_CreateStringReference(w.names.texts[i]);
        fputs(i ? ",\n" : "", out);
        put_json(out, name);
        cJSON_Delete(name);
    }
    fputs("]}</script>\n", out);
    sb_names_free(&w.names);
    sb_text_free(&w.rows);
    sb_table_free(&w.shown);
    return whole;
}

static void put_outline(FILE *out, const sb_outline *o) {
    static const char *const kinds[] = {
        [SB_RUN_REPORT] = "run",       [SB_BENCH_REPORT] = "bench",
        [SB_TRIAGE_REPORT] = "triage", [SB_SELFTEST_REPORT] = "selftest",
        [SB_DIFF_REPORT] = "diff",     [SB_FLEET_REPORT] = "fleet",
        [SB_WATCH_REPORT] = "watch"};
    const cJSON *head = o->report->head;
    fprintf(out,
            "<script type=\"application/json\" "
            "id=\"outline\">{\"kind\":\"%s\",\"severalDevices\":%s,\"sections\":",
            kinds[o->kind], o->several_devices ? "true" : "false");
    put_json(out, o->sections);
    fputs(",\"environment\":", out);
    put_json(out, sb_get(head, "environment"));
    fputs("}</script>\n", out);
}

static void put_sentences(FILE *out, const char *kind, const char *label,
                          const sb_strings *sentences) {
    SB_EACH(const char *, sentence, *sentences) {
        fprintf(out, "<li class=\"%s\">%s", kind, label);
        sb_put_markup(out, sentence, false, LONGEST_SENTENCE);
        fputs("</li>\n", out);
    }
}

/* Fills one of page.html's {{SLOTS}}. */
static bool put_slot(FILE *out, const sb_outline *o, const char *slot) {
    const char *const words[][2] = {{"COMMAND", o->command},
                                    {"VERDICT", o->verdict},
                                    {"HEADLINE", o->headline},
                                    {"SETTING", o->environment}};
    for (size_t i = 0; i < SB_COUNT(words); i++) {
        if (strcmp(slot, words[i][0]) == 0) {
            sb_put_markup(out, words[i][1], false, LONGEST_SENTENCE);
        }
    }
    if (strcmp(slot, "REMARKS") == 0) {
        put_sentences(out, "incomplete", "<b>Incomplete:</b> ", &o->incomplete);
        put_sentences(out, "remark", "", &o->remarks);
    } else if (strcmp(slot, "STYLE") == 0) {
        fputs(SB_PAGE_STYLE, out);
    } else if (strcmp(slot, "SCRIPT") == 0) {
        fputs(SB_PAGE_SCRIPT, out);
    } else if (strcmp(slot, "DATA") == 0) {
        put_outline(out, o);
        return put_rows(out, o);
    }
    return true;
}

bool sb_write_html(FILE *out, const sb_outline *o) {
    const char *rest = SB_PAGE_HTML;
    bool whole = true;
    for (const char *open = strstr(rest, "{{"); open != NULL && whole; open = strstr(rest, "{{")) {
        fwrite(rest, 1, (size_t)(open - rest), out);
        char *slot = sb_format("%.*s", (int)strcspn(open + 2, "}"), open + 2);
        whole = put_slot(out, o, slot);
        rest = open + strlen(slot) + 4;
        free(slot);
    }
    fputs(rest, out);
    return whole;
}
