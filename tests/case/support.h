/* What the tests of the case format share. To spare the escapes, JSON given to these functions has
 * ' where it means ". */
#ifndef SB_TESTS_CASE_SUPPORT_H
#define SB_TESTS_CASE_SUPPORT_H

#include "harness/case/inputs.h"
#include "harness/case/suite.h"

#include <criterion/criterion.h>
#include <stdlib.h>

/* A suite's .init and .fini: each test runs in an empty folder of its own. */
void enter_scratch(void);
void leave_scratch(void);
#define SCRATCH_SUITE(name)                                                                        \
    TestSuite(name, .init = enter_scratch, .fini = leave_scratch, .timeout = 120)

void write_bytes(const char *path, const void *bytes, size_t count);
void write_json(const char *path, const char *json);

/* Loads one path, mistakes and all. */
sb_suite load_path(const char *path);
/* Loads the text as the file c.json, which must have no mistake. */
sb_suite load_json(const char *json);
/* Reads one case, which must have no mistake. */
sb_case parse_case(const char *json);
/* One input of a case. */
sb_array generate(const char *json, const char *tensor);

/* Expects two files to give the same cases under the same names. */
void expect_same_cases(const sb_suite *a, const sb_suite *b, const char *what);
/* Expects loading to fail with exactly one mistake, whose line holds `message`. */
void expect_path_refused(const char *path, const char *message);
void expect_refused(const char *json, const char *message);

#endif
