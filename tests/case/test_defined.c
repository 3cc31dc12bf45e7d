/* An op that is defined by a descriptor in JSON and by callbacks. */
#include "harness/case/defined.h"
#include "tests/case/support.h"

#include "harness/base/tree.h"

/* y[b] = table[ids[b]], where ids start at 1. */
static const char descriptor[] =
    "{\"name\": \"lookup\", \"definition\": \"%s\", \"sizes\": [\"V\", \"B\"], \"batch\": \"B\","
    " \"params\": [{\"name\": \"mode\", \"kind\": \"word\", \"words\": [\"a\", \"b\"],"
    "               \"default\": \"b\"}, {\"name\": \"eps\", \"kind\": \"real\", \"default\": "
    "0.5}],"
    " \"tensors\": [{\"name\": \"table\"}, {\"name\": \"ids\", \"content\": \"index\"},"
    "               {\"name\": \"y\", \"role\": \"output\"}]}";

static int questions;

static const char *shapes(void *context, const char *question) {
    static char answer[300];
    (void)context;
    questions++;
    cJSON *asked = cJSON_Parse(question);
    int v = (int)sb_get_int(sb_get(asked, "sizes"), "V");
    int b = (int)sb_get_int(sb_get(asked, "sizes"), "B");
    cJSON_Delete(asked);
    snprintf(answer, sizeof answer,
             "{\"tensors\": [{\"shape\": [%d]}, {\"shape\": [%d], \"batch_dim\": 0, \"low\": 1, "
             "\"high\": %d}, {\"shape\": [%d], \"batch_dim\": 0, \"dtype\": \"f64\"}]}",
             v, b, v - 1, b);
    return v < 2 ? "{\"error\": \"V is too small\"}" : answer;
}

static sb_op *define(const char *definition) {
    char *text = sb_format(descriptor, definition);
    sb_message why;
    sb_op *op = sb_define_op(text, &(sb_op_callbacks){shapes}, &why);
    cr_assert(op != NULL && sb_register_op(op, &why), "%s", why.text);
    free(text);
    return op;
}

SCRATCH_SUITE(defined);

static const char lookup[] = "{'op': 'lookup', 'sizes': {'B': 300, 'V': 4}}";

Test(defined, sizes_give_the_tensors_and_each_question_is_asked_once) {
    sb_op *op = define("1");
    sb_case c = parse_case(lookup);
    cr_expect_eq(c.spec.batch_dim, 1);
    cr_expect_eq(c.spec.tensors[0].shape[0], 4);
    cr_expect_eq(c.spec.tensors[2].dtype, SB_F64);
    cr_expect_str_eq(c.spec.params[0].word, "b");
    cr_expect_eq(c.spec.params[1].real, 0.5);
    cr_expect_eq(sb_spec_size(&c.spec), 300);
    cr_expect_eq(questions, 1);

    sb_array ids = generate(lookup, "ids");
    unsigned seen = 0;
    for (int64_t i = 0; i < ids.count; i++) {
        seen |= 1U << (int)sb_at(&ids, i);
    }
    cr_expect_eq(seen, 0xe);
    sb_array_free(&ids);
    sb_case_free(&c);
    sb_undefine_op(op);
}

Test(defined, another_definition_keeps_the_name_and_changes_the_digest) {
    sb_op *op = define("1");
    sb_suite before = load_json(lookup);
    sb_undefine_op(op);
    expect_refused(lookup, "needs the --plugin that defines it");
    op = define("2");
    sb_suite after = load_json(lookup);
    cr_expect_str_eq(before.entries->json, after.entries->json);
    cr_expect_str_neq(before.entries->digest.hex, after.entries->digest.hex);
    sb_suite_free(&before);
    sb_suite_free(&after);
    sb_undefine_op(op);
}

Test(defined, mistakes_in_a_case_are_named) {
    sb_op *op = define("1");
    expect_refused("{'op': 'lookup', 'sizes': {'V': 4}}", "such as {\"B\": 8}");
    expect_refused("{'op': 'lookup', 'sizes': {'V': 1, 'B': 1}}", "V is too small");
    expect_refused("{'op': 'lookup', 'shape': [4]}", "takes \"sizes\" in place of \"shape\"");
    expect_refused("{'op': 'softmax', 'sizes': {'B': 4}}", "takes \"shape\" in place of");
    expect_refused("{'op': 'lookup', 'sizes': {'V': 4, 'B': 1}, 'inputs': {'ids': 0}}",
                   "use 1 to 3");
    expect_refused("{'op': 'lookup', 'sizes': {'V': 4, 'B': 1}, 'require': 'portable'}",
                   "has no kernel for lookup");
    sb_undefine_op(op);
}
