/* A Markdown summary that is short enough for a job summary or a comment, whatever the report. */
#include "harness/base/table.h"
#include "harness/render/markdown_text.h"
#include "harness/render/outline.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Each part has its own budget of bytes, so that none crowds out a later one. With the headings
 * they come to less than a GitHub comment's 65,536. */
enum {
    SENTENCES_BUDGET = 2500, /* for each of two lists */
    SECTIONS_BUDGET = 10000,
    FAILURES_BUDGET = 6000,
    GROUPS_BUDGET = 3000, /* for each of three tables */
    EXAMPLES_BUDGET = 14000,
    OVERVIEW_BUDGET = 9000,
    MOST_EXAMPLES = 10,
    MOST_BACKENDS = 10
};

typedef struct {
    sb_tone tone;
    int64_t count;
    size_t number;
    char *status, *sentence;
    char *example; /* of the first few that fail */
} group;

typedef struct {
    int64_t counts[MOST_BACKENDS][SB_TONES];
} op_line;

/* Lines that are kept for as long as they fit. */
typedef struct {
    sb_text kept, line;
    size_t budget;
    int64_t dropped;
} part;

typedef struct {
    sb_table group_places; /* from 1 */
    sb_names ops, backends;
    group *groups;
    size_t group_count;
    op_line *lines;
    int examples;
    part times;
} summary;

static void end_line(part *p) {
    if (p->dropped == 0 && p->kept.length + p->line.length <= p->budget) {
        sb_text_append(&p->kept, sb_text_view(&p->line), p->line.length);
    } else {
        p->dropped++;
    }
    sb_text_free(&p->line);
}

/* Writes the part, unless it is empty, and frees it. */
static void put_part(FILE *out, const char *before, part *p) {
    if (p->kept.length > 0 || p->dropped > 0) {
        fprintf(out, "%s%s\n", before, sb_text_view(&p->kept));
    }
    if (p->dropped > 0) {
        fprintf(out, "%" PRId64 " more left out; see the HTML or JSON report.\n\n", p->dropped);
    }
    sb_text_free(&p->kept);
}

static void add_cell(part *p, char style, const char *text) {
    sb_text_add(&p->line, p->line.length ? " " : "| ");
    (style == 'c' ? sb_markdown_code : sb_markdown_words)(&p->line, text, SB_IN_A_TABLE);
    sb_text_add(&p->line, " |");
}

static void end_row(part *p) {
    sb_text_add(&p->line, "\n");
    end_line(p);
}

static void join_group(summary *s, const sb_row *row) {
    size_t *place =
        &sb_table_at_format(&s->group_places, "%d %s %s", row->tone, row->status, row->group)
             ->number;
    if (*place == 0) {
        bool shown = row->tone == SB_ROW_FAILS && s->examples++ < MOST_EXAMPLES;
        s->groups = sb_grow(s->groups, s->group_count, sizeof *s->groups);
        *place = ++s->group_count;
        s->groups[*place - 1] = (group){row->tone,
                                        0,
                                        *place,
                                        sb_strdup(row->status),
                                        sb_strdup(row->group),
                                        shown ? sb_row_account(row) : NULL};
    }
    s->groups[*place - 1].count++;
}

static void add_time(part *times, const sb_row *row) {
    double time = row->result->milliseconds;
    if (time > 0) {
        add_cell(times, 'c', row->name);
        add_cell(times, 'c', row->kernel);
        sb_text_add(&times->line, " %.4g | %.2f |", time,
                    fmax(row->result->copy_milliseconds, 0) / time);
        end_row(times);
    }
}

static void count_row(void *context, const sb_row *row) {
    summary *s = context;
    if (row->tone == SB_ROW_FAILS || row->tone == SB_ROW_NOTED || row->group[0] != '\0') {
        join_group(s, row);
    }
    add_time(&s->times, row);
    size_t count = s->ops.count;
    size_t op = sb_name_number(&s->ops, row->op);
    if (op == count) {
        s->lines = sb_grow(s->lines, count, sizeof *s->lines);
        s->lines[op] = (op_line){0};
    }
    char *name = sb_format("%.*s", (int)strcspn(row->kernel, "/"), row->kernel);
    size_t backend = sb_name_number(&s->backends, name);
    free(name);
    s->lines[op].counts[backend < MOST_BACKENDS ? backend : MOST_BACKENDS - 1][row->tone]++;
}

static void put_sentences(FILE *out, const char *label, const sb_strings *sentences) {
    part p = {.budget = SENTENCES_BUDGET};
    SB_EACH(const char *, sentence, *sentences) {
        sb_text_add(&p.line, "%s", label);
        sb_markdown_words(&p.line, sentence, SB_IN_A_LINE);
        end_row(&p);
    }
    put_part(out, "", &p);
}

static void put_verdict(FILE *out, const sb_outline *o) {
    sb_text text = {0};
    sb_text_add(&text, "## samebits ");
    sb_markdown_words(&text, o->command, SB_IN_A_LINE);
    sb_text_add(&text, ": %s\n\n", o->verdict);
    sb_markdown_words(&text, o->headline, SB_IN_A_LINE);
    sb_text_add(&text, "\n\n");
    sb_markdown_words(&text, o->environment, SB_IN_A_LINE);
    fprintf(out, "%s%s", text.chars, o->environment[0] ? "\n\n" : "");
    sb_text_free(&text);
    put_sentences(out, "* **Incomplete:** ", &o->incomplete);
    put_sentences(out, "- ", &o->remarks);
}

static void add_table(part *p, const cJSON *section) {
    const char *styles = sb_get_string(section, "styles");
    const cJSON *cell;
    cJSON_ArrayForEach(cell, sb_get(section, "columns")) {
        add_cell(p, 't', cell->valuestring);
    }
    for (const char *style = styles; *style != '\0'; style++) {
        sb_text_add(&p->line, "%s %s |", style == styles ? "\n|" : "",
                    *style == 'n' ? "--:" : "---");
    }
    const cJSON *row;
    cJSON_ArrayForEach(row, sb_get(section, "rows")) {
        end_row(p);
        const char *style = styles;
        cJSON_ArrayForEach(cell, row) {
            add_cell(p, *style++, cell->valuestring);
        }
    }
    end_row(p);
}

static void put_sections(FILE *out, const cJSON *sections) {
    part p = {.budget = SECTIONS_BUDGET};
    const cJSON *section;
    cJSON_ArrayForEach(section, sections) {
        if (sb_get(section, "timeline") != NULL) {
            continue;
        }
        sb_text_add(&p.line, "%s### %s\n\n", p.kept.length == 0 ? "" : "\n",
                    sb_get_string(section, "title"));
        if (sb_get(section, "text") != NULL) {
            sb_markdown_words(&p.line, sb_get_string(section, "text"), SB_IN_A_LINE);
            sb_text_add(&p.line, "\n\n");
        }
        if (sb_get(section, "code") != NULL) {
            sb_markdown_block(&p.line, sb_get_string(section, "code"));
        }
        end_line(&p);
        if (sb_get(section, "columns") != NULL) {
            add_table(&p, section);
        }
    }
    put_part(out, "", &p);
}

static int by_size(const void *left, const void *right) {
    const group *a = left;
    const group *b = right;
    return a->count != b->count ? (a->count < b->count) - (a->count > b->count)
                                : (a->number > b->number) - (a->number < b->number);
}

static void put_groups(FILE *out, const summary *s, const char *title, sb_tone tone, sb_tone also) {
    part p = {.budget = tone == SB_ROW_FAILS ? FAILURES_BUDGET : GROUPS_BUDGET};
    for (size_t i = 0; i < s->group_count; i++) {
        const group *g = &s->groups[i];
        if (g->tone == tone || g->tone == also) {
            sb_text_add(&p.line, "| %" PRId64 " |", g->count);
            add_cell(&p, 't', g->status);
            add_cell(&p, 't', g->sentence);
            end_row(&p);
        }
    }
    char *before = sb_format("### %s\n\n| count | status | what |\n| --: | --- | --- |\n", title);
    put_part(out, before, &p);
    free(before);
}

static void put_examples(FILE *out, const summary *s) {
    part p = {.budget = EXAMPLES_BUDGET};
    for (size_t i = 0; i < s->group_count; i++) {
        if (s->groups[i].example != NULL) {
            sb_markdown_block(&p.line, s->groups[i].example);
            end_line(&p);
        }
    }
    p.dropped += s->examples > MOST_EXAMPLES ? s->examples - MOST_EXAMPLES : 0;
    put_part(out, "An example of each:\n\n", &p);
}

static void add_counts(sb_text *line, const int64_t counts[SB_TONES]) {
    static const char *const words[SB_TONES] = {"fail**", "changed", "known", "pass",
                                                "unsupported"};
    const char *separator = " ";
    for (int tone = 0; tone < SB_TONES; tone++) {
        if (counts[tone] > 0) {
            sb_text_add(line, "%s%s%" PRId64 " %s", separator, tone == SB_ROW_FAILS ? "**" : "",
                        counts[tone], words[tone]);
            separator = ", ";
        }
    }
    sb_text_add(line, " |");
}

static void put_matrix(FILE *out, const summary *s) {
    size_t columns = s->backends.count < MOST_BACKENDS ? s->backends.count : MOST_BACKENDS;
    part p = {.budget = OVERVIEW_BUDGET};
    add_cell(&p, 't', "op");
    for (size_t b = 0; b < columns; b++) {
        bool rest = b == MOST_BACKENDS - 1 && s->backends.count > MOST_BACKENDS;
        add_cell(&p, rest ? 't' : 'c', rest ? "the others" : s->backends.texts[b]);
    }
    for (size_t b = 0; b <= columns; b++) {
        sb_text_add(&p.line, b ? " --- |" : "\n| --- |");
    }
    end_row(&p);
    for (size_t op = 0; op < s->ops.count; op++) {
        add_cell(&p, 'c', s->ops.texts[op]);
        for (size_t b = 0; b < columns; b++) {
            add_counts(&p.line, s->lines[op].counts[b]);
        }
        end_row(&p);
    }
    put_part(out, "### Ops and backends\n\n", &p);
}

bool sb_write_markdown(FILE *out, const sb_outline *o) {
    summary s = {.times.budget = OVERVIEW_BUDGET};
    bool whole = sb_visit_rows(o->report, count_row, &s);
    if (s.group_count > 0) {
        qsort(s.groups, s.group_count, sizeof *s.groups, by_size);
    }
    put_verdict(out, o);
    put_sections(out, o->sections);
    put_groups(out, &s, "Failures", SB_ROW_FAILS, SB_ROW_FAILS);
    put_examples(out, &s);
    put_groups(out, &s, "Changes that do not fail", SB_ROW_NOTED, SB_ROW_PASSES);
    if (o->kind == SB_BENCH_REPORT) {
        put_part(
            out,
            "### Times\n\n| case | kernel | ms | of a copy's speed |\n| --- | --- | --: | --: |\n",
            &s.times);
    } else if (s.ops.count > 0 && o->kind != SB_FLEET_REPORT && o->kind != SB_TRIAGE_REPORT) {
        put_matrix(out, &s);
    }
    put_groups(out, &s, "Known", SB_ROW_EXCUSED, SB_ROW_EXCUSED);
    put_groups(out, &s, "Not tested", SB_ROW_UNTESTED, SB_ROW_UNTESTED);
    for (size_t i = 0; i < s.group_count; i++) {
        free(s.groups[i].status);
        free(s.groups[i].sentence);
        free(s.groups[i].example);
    }
    free(s.groups);
    free(s.lines);
    sb_text_free(&s.times.kept);
    sb_table_free(&s.group_places);
    sb_names_free(&s.ops);
    sb_names_free(&s.backends);
    return whole;
}
