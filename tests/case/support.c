#include "tests/case/support.h"

#include <ftw.h>
#include <unistd.h>

static char *scratch;

void enter_scratch(void) {
    const char *temporary = getenv("TMPDIR");
    scratch = sb_format("%s/samebits-case-XXXXXX", temporary != NULL ? temporary : "/tmp");
    cr_assert(mkdtemp(scratch) != NULL && chdir(scratch) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

void leave_scratch(void) {
    nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(scratch);
}

static char *with_quotes(const char *json) {
    char *text = sb_strdup(json);
    for (char *c = strchr(text, '\''); c != NULL; c = strchr(c, '\'')) {
        *c = '"';
    }
    return text;
}

void write_bytes(const char *path, const void *bytes, size_t count) {
    FILE *file = fopen(path, "wb");
    cr_assert(file != NULL && fwrite(bytes, 1, count, file) == count && fclose(file) == 0);
}

void write_json(const char *path, const char *json) {
    char *text = with_quotes(json);
    write_bytes(path, text, strlen(text));
    free(text);
}

sb_suite load_path(const char *path) {
    sb_suite suite = {0};
    bool ok = sb_suite_load(&suite, &path, 1);
    cr_assert(ok == (suite.errors.length == 0));
    return suite;
}

sb_suite load_json(const char *json) {
    write_json("c.json", json);
    sb_suite suite = load_path("c.json");
    cr_assert(suite.error_count == 0, "%s\n%s", json, sb_text_view(&suite.errors));
    return suite;
}

sb_case parse_case(const char *json) {
    char *text = with_quotes(json);
    sb_case c;
    sb_message why;
    cr_assert(sb_case_from_json(&c, text, &why), "%s\n%s", text, why.text);
    free(text);
    return c;
}

sb_array generate(const char *json, const char *tensor) {
    sb_case c = parse_case(json);
    sb_array array;
    cr_assert(sb_generate_input(&c, sb_op_tensor(c.spec.op, tensor), &array));
    sb_case_free(&c);
    return array;
}

void expect_same_cases(const sb_suite *a, const sb_suite *b, const char *what) {
    cr_assert(a->count > 0 && a->count == b->count, "%s\n%s", what, sb_text_view(&b->errors));
    for (size_t i = 0; i < a->count; i++) {
        cr_expect_str_eq(a->entries[i].json, b->entries[i].json, "%s\n%s\n%s", what,
                         a->entries[i].json, b->entries[i].json);
    }
}

void expect_path_refused(const char *path, const char *message) {
    sb_suite suite = load_path(path);
    char *wanted = with_quotes(message);
    char *errors = with_quotes(sb_text_view(&suite.errors));
    cr_expect(suite.error_count == 1 && strstr(errors, wanted) != NULL, "wanted: %s\ngot: %s",
              wanted, errors);
    free(errors);
    free(wanted);
    sb_suite_free(&suite);
}

void expect_refused(const char *json, const char *message) {
    write_json("c.json", json);
    expect_path_refused("c.json", message);
}
