#include "harness/judge/known.h"

#include <criterion/criterion.h>
#include <stdlib.h>

/* Whether a rule for this range of cuDNN versions excuses a finding under `installed`. */
static bool excuses(const char *range, const char *installed) {
    char *text = sb_format("{\"reason\": \"why\", \"versions\": {\"cudnn\": %s}}", range);
    sb_rule rule = {.fields = cJSON_Parse(text)};
    cr_assert_not_null(rule.fields);
    cJSON *environment = cJSON_CreateObject();
    sb_set(environment, "cudnn", installed ? cJSON_CreateString(installed) : cJSON_CreateNull());
    cJSON *result = cJSON_Parse("{\"findings\": [{\"kind\": \"wrong\"}]}");
    sb_set_status(result, "{}", &(sb_known){&rule, 1}, environment, false);
    bool known = sb_get_is(result, "status", "known");
    cJSON_Delete(result);
    cJSON_Delete(environment);
    cJSON_Delete(rule.fields);
    free(text);
    return known;
}

Test(known, parts_compare_as_numbers_and_ends_are_included) {
    const char *range = "{\"from\": \"9.2\", \"to\": \"9.14\"}";
    const char *inside[] = {"9.2", "9.2.0", "9.3", "9.10.2", "9.14", "9.14.99"};
    const char *outside[] = {"8.9.7", "9", "9.1.99", "9.15.0", "9.140", "10.2"};
    for (size_t i = 0; i < SB_COUNT(inside); i++) {
        cr_assert(excuses(range, inside[i]), "%s", inside[i]);
        cr_assert_not(excuses(range, outside[i]), "%s", outside[i]);
    }
}

Test(known, a_range_may_be_open_at_one_end) {
    cr_assert(excuses("{\"from\": \"9.2.1\"}", "12.0"));
    cr_assert_not(excuses("{\"from\": \"9.2.1\"}", "9.2"));
    cr_assert(excuses("{\"to\": \"550.54.08\"}", "550.54.8"));
    cr_assert_not(excuses("{\"to\": \"550.54.08\"}", "550.54.09"));
}

Test(known, an_unknown_version_is_in_no_range) {
    cr_assert_not(excuses("{\"to\": \"9\"}", NULL));
    cr_assert_not(excuses("{\"to\": \"9\"}", "unknown"));
}
