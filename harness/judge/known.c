/* Matching findings against the rules, and the status that follows. */
#include "harness/judge/known.h"

#include <ctype.h>
#include <stdlib.h>

/* Compares only as many parts as `limit` has, so that 9.19.1 is within a limit of 9.19. */
static int compare_version(const char *version, const char *limit) {
    while (*limit != '\0') {
        char *version_rest;
        char *limit_rest;
        long have = strtol(version, &version_rest, 10);
        long want = strtol(limit, &limit_rest, 10);
        if (have != want) {
            return have < want ? -1 : 1;
        }
        version = version_rest + (*version_rest == '.');
        limit = limit_rest + (*limit_rest == '.');
    }
    return 0;
}

static bool versions_apply(const cJSON *rule, const cJSON *environment) {
    const cJSON *range;
    cJSON_ArrayForEach(range, sb_get(rule, "versions")) {
        const char *version = sb_get_string(environment, range->string);
        if (!isdigit((unsigned char)version[0]) ||
            compare_version(version, sb_get_string(range, "from")) < 0 ||
            compare_version(version, sb_get_string(range, "to")) > 0) {
            return false;
        }
    }
    return true;
}

/* Whether the object's text under `key` is among the rule's, if the rule has any. */
static bool allows(const cJSON *rule, const char *key, const cJSON *object) {
    const cJSON *choices = sb_get(rule, key);
    return choices == NULL || sb_globs_match(choices, sb_get_string(object, key));
}

/* Every wrong element has to be of a listed class: one of another class is another fault. */
static bool allows_all(const cJSON *rule, const char *key, const cJSON *traits) {
    const cJSON *choices = sb_get(rule, key);
    bool allowed = choices == NULL || traits != NULL;
    const cJSON *class;
    cJSON_ArrayForEach(class, sb_get(traits, key)) {
        allowed &= choices == NULL || sb_strings_hold(choices, class->valuestring);
    }
    return allowed;
}

static bool input_fits(const cJSON *rule, const cJSON *traits) {
    bool has = sb_get(rule, "input_has") == NULL;
    const cJSON *class;
    cJSON_ArrayForEach(class, sb_get(rule, "input_has")) {
        has |= sb_strings_hold(sb_get(traits, "input"), class->valuestring);
    }
    return has && (sb_get(rule, "input_above") == NULL ||
                   sb_get_number(traits, "input_magnitude") > sb_get_number(rule, "input_above"));
}

static bool case_fits(const cJSON *rule, const cJSON *c) {
    bool fits = allows(rule, "dtype", c) && allows(rule, "layout", c);
    const cJSON *param;
    cJSON_ArrayForEach(param, sb_get(rule, "params")) {
        fits &= cJSON_Compare(param, sb_get(sb_get(c, "params"), param->string), true) != 0;
    }
    return fits;
}

static bool finding_fits(const cJSON *rule, const cJSON *finding) {
    const cJSON *traits = sb_get(finding, "traits");
    return allows(rule, "kind", finding) && allows(rule, "cause", finding) &&
           allows(rule, "tensor", finding) && allows(rule, "check", finding) &&
           allows_all(rule, "got", traits) && allows_all(rule, "expected", traits) &&
           input_fits(rule, traits);
}

static void apply_rule(sb_rule *rule, cJSON *result, const cJSON *c) {
    rule->jobs++;
    cJSON *finding;
    cJSON_ArrayForEach(finding, sb_get(result, "findings")) {
        if (allows(rule->fields, "case", result) && case_fits(rule->fields, c) &&
            finding_fits(rule->fields, finding)) {
            rule->matches++;
            if (sb_get(finding, "known") == NULL) {
                sb_set_string(finding, "known", sb_get_string(rule->fields, "reason"));
            }
        }
    }
}

void sb_set_status(cJSON *result, const char *case_json, sb_known *known, const cJSON *environment,
                   bool strict) {
    cJSON *findings = sb_array_at(result, "findings");
    if (sb_get(result, "reason") != NULL) {
        sb_set_string(result, "status", "unsupported");
        return;
    }
    cJSON *c = findings->child ? cJSON_Parse(case_json) : NULL;
    for (size_t i = 0; i < known->count; i++) {
        const cJSON *rule = known->rules[i].fields;
        if (allows(rule, "kernel", result) && allows(rule, "op", result) &&
            versions_apply(rule, environment)) {
            apply_rule(&known->rules[i], result, c);
        }
    }
    cJSON_Delete(c);

    const char *note = sb_get_string(result, "note");
    char *unpromised =
        sb_format("the kernel does not promise run_to_run%s%s", note[0] ? ": " : "", note);
    bool failed = false;
    cJSON *finding;
    cJSON_ArrayForEach(finding, findings) {
        if (sb_get_flag(finding, "declared")) {
            cJSON_DeleteItemFromObjectCaseSensitive(finding, "declared");
            sb_set_string(finding, "known", unpromised);
        }
        failed |= strict || sb_get(finding, "known") == NULL;
    }
    bool promised = sb_strings_hold(sb_get(result, "promises"), "run_to_run");
    sb_set_string(result, "status",
                  failed                         ? "fail"
                  : findings->child || !promised ? "known"
                                                 : "pass");
    if (sb_get_is(result, "status", "known")) {
        sb_set_string(result, "reason",
                      findings->child ? sb_get_string(findings->child, "known") : unpromised);
    }
    free(unpromised);
}

void sb_warn_of_idle_rules(const sb_known *known, bool ran_all_shipped, cJSON *warnings) {
    for (size_t i = 0; i < known->count; i++) {
        const sb_rule *rule = &known->rules[i];
        if (rule->matches == 0 && rule->jobs > 0 && (ran_all_shipped || !rule->shipped)) {
            char *warning = sb_format("%s: this known-finding rule no longer matches anything (%s)",
                                      rule->origin, sb_get_string(rule->fields, "reason"));
            sb_append_string(warnings, warning);
            free(warning);
        }
    }
}
