/* What JUnit, Markdown and HTML say about a report as a whole, and the writers themselves.
 * docs/formats.md describes the files. */
#ifndef SB_RENDER_OUTLINE_H
#define SB_RENDER_OUTLINE_H

#include "harness/render/rows.h"

/* None of its text has been escaped. */
typedef struct {
    const sb_report *report;
    sb_report_kind kind;
    sb_exit exit;
    const char *command;
    const char *verdict;   /* "PASS", "FAIL" or "INCOMPLETE" */
    char *headline;        /* what follows the verdict */
    char *environment;     /* versions and GPUs, on one line */
    sb_strings incomplete; /* sentences; at least one if that is the verdict */
    sb_strings remarks;    /* warnings, and what else limits the verdict */
    /* What only this kind of report has. Each has a "title", and any of:
     *   text             a sentence
     *   code             lines
     *   columns, rows    a table of strings
     *   styles           a letter for each column: t for text, c for code, n for a number
     *   finding          for the page to draw
     *   timeline         for the page to draw; other renderings leave the section out
     *   place            on the page: "last" is after the rows, "none" if the rows say the same */
    cJSON *sections;
    int64_t counts[SB_TONES], skipped;
    int64_t name_bytes; /* of all rows' names, ops and kernels */
    bool several_devices, gpu_tested;
} sb_outline;

/* Each function that returns bool reads the report's rows, and fails as sb_visit_rows does. */

/* The outline points into the report. Free it even if this fails. */
bool sb_outline_of(sb_outline *outline, const sb_report *report);
void sb_outline_free(sb_outline *outline);

/* sections.c: an outline's sections, and the same as terminal text. */
cJSON *sb_sections_of(const cJSON *head, sb_journal *results);
void sb_print_sections(FILE *out, const cJSON *sections);
/* Each of these three returns what it added. A table has at most 8 columns. */
cJSON *sb_add_section(cJSON *sections, const char *title);
cJSON *sb_add_table(cJSON *sections, const char *title, const char *styles,
                    const char *const *columns);
cJSON *sb_add_table_row(cJSON *table);
void sb_set_code(cJSON *section, const char *code);
/* This is to be the first section. */
void sb_add_environment_changes(cJSON *sections, const cJSON *changes);

typedef bool sb_writer(FILE *out, const sb_outline *outline);
sb_writer sb_write_junit, sb_write_markdown, sb_write_html;

/* visible.c: the text with all that could hide or reorder what is around it written out: control
 * characters and bytes that are not UTF-8 as \xNN; direction marks, line separators and
 * noncharacters as \uNNNN. With `lines`, newlines stay. After about `most` bytes it ends in "...".
 * The caller frees it. */
char *sb_visible(const char *text, bool lines, size_t most);
/* Writes that as the text or an attribute of XML or HTML. */
void sb_put_markup(FILE *out, const char *text, bool lines, size_t most);

#endif
