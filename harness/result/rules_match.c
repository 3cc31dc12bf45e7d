/* Whether a rule's conditions hold. */
#include "harness/result/rules.h"

#include "harness/case/case.h"

#include <ctype.h>
#include <math.h>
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

bool sb_rule_versions_apply(const sb_rule *rule, const cJSON *environment) {
    const cJSON *range;
    cJSON_ArrayForEach(range, rule->versions) {
        const char *version = sb_get_string(environment, range->string);
        if (!isdigit((unsigned char)version[0]) ||
            compare_version(version, sb_get_string(range, "from")) < 0 ||
            compare_version(version, sb_get_string(range, "to")) > 0) {
            return false;
        }
    }
    return true;
}

static bool allows(const sb_strings *globs, const char *text) {
    return !globs->given || sb_strings_match(globs, text);
}

/* The classes of values that a rule lists, as a set. */
static uint32_t set_of(const sb_strings *classes) {
    uint32_t set = 0;
    for (int i = 0; sb_value_class_names[i] != NULL; i++) {
        set |= (uint32_t)sb_strings_have(classes, sb_value_class_names[i]) << i;
    }
    return set;
}

/* Every wrong element has to be of a listed class: one of another class is another fault. */
static bool allows_all(const sb_strings *classes, const sb_traits *traits, sb_name_set found) {
    bool has_traits = found.given || traits->meets.given;
    return !classes->given || (has_traits && (found.bits & ~set_of(classes)) == 0);
}

static bool input_fits(const sb_rule_when *when, const sb_traits *traits) {
    double magnitude = isfinite(traits->input_magnitude) ? traits->input_magnitude : 0;
    return (!when->input_has.given || (set_of(&when->input_has) & traits->input.bits) != 0) &&
           (isnan(when->input_above) || magnitude > when->input_above);
}

/* In a list of begin pads and then end pads, this means that the two sides are padded unequally. */
static bool halves_differ(const cJSON *list) {
    int half = cJSON_GetArraySize(list) / 2;
    bool differ = false;
    for (int i = 0; i < half; i++) {
        differ |=
            !cJSON_Compare(cJSON_GetArrayItem(list, i), cJSON_GetArrayItem(list, half + i), true);
    }
    return differ;
}

/* `wanted` is a value, or limits on a number: "from", "to", and a "remainder" by a "modulus". */
static bool value_fits(const cJSON *wanted, const cJSON *actual) {
    if (!cJSON_IsObject(wanted)) {
        return cJSON_Compare(wanted, actual, true) != 0;
    }
    double number = cJSON_GetNumberValue(actual);
    return wanted->child != NULL && cJSON_IsNumber(actual) &&
           (sb_get(wanted, "from") == NULL || number >= sb_get_number(wanted, "from")) &&
           (sb_get(wanted, "to") == NULL || number <= sb_get_number(wanted, "to")) &&
           (sb_get(wanted, "modulus") == NULL ||
            fmod(number, sb_get_number(wanted, "modulus")) == sb_get_number(wanted, "remainder"));
}

static bool case_fits(const sb_rule_when *when, const cJSON *c) {
    bool fits = allows(&when->dtype, sb_get_string(c, "dtype")) &&
                allows(&when->layout, sb_get_string(c, "layout"));
    const cJSON *param;
    cJSON_ArrayForEach(param, when->params) {
        fits &= value_fits(param, sb_get(sb_get(c, "params"), param->string));
    }
    SB_EACH(const char *, name, when->halves_differ) {
        fits &= halves_differ(sb_get(sb_get(c, "params"), name));
    }
    return fits;
}

/* The members of an object, such as the knobs, may be more than the rule names. */
static bool engine_fits(const cJSON *wanted, const cJSON *engine) {
    bool fits = wanted == NULL || engine != NULL;
    const cJSON *member;
    cJSON_ArrayForEach(member, wanted) {
        const cJSON *actual = sb_get(engine, member->string);
        if (!cJSON_IsObject(member)) {
            fits &= cJSON_Compare(member, actual, true) != 0;
            continue;
        }
        const cJSON *inner;
        cJSON_ArrayForEach(inner, member) {
            fits &= value_fits(inner, sb_get(actual, inner->string));
        }
    }
    return fits;
}

/* A result's engine and launches say nothing of the plan for a related case. */
static bool plan_fits(const sb_rule *rule, const sb_result *result, const sb_finding *finding) {
    const sb_rule_when *when = &rule->when;
    if (!when->launched.given && when->engine == NULL) {
        return true;
    }
    /* Older drivers give no names. The shipped cases are known well enough without them. */
    bool launched =
        !when->launched.given || (rule->shipped && !result->launched.given && !result->own_case);
    SB_EACH(const char *, name, result->launched) {
        launched = launched || sb_strings_match(&when->launched, name);
    }
    return launched && sb_has_own_plan(finding) && engine_fits(when->engine, result->engine);
}

/* A finding that lacks the number has NaN here, and so fits no limit on it. */
static bool is_below(double limit, double number) {
    return isnan(limit) || number < limit;
}

/* A finding from a related case has that case's shape. NaN if there is no such dim. */
static double size_of_dim(const sb_finding *finding, const cJSON *c, size_t d) {
    if (!finding->shape.given) {
        return cJSON_GetNumberValue(cJSON_GetArrayItem(sb_get(c, "shape"), (int)d));
    }
    return d < finding->shape.count ? (double)finding->shape.items[d] : (double)NAN;
}

static bool shape_fits(const sb_rule_when *when, const sb_finding *finding, const cJSON *c) {
    bool fits = true;
    for (size_t d = 0; d < when->shape_above.count; d++) {
        fits &= size_of_dim(finding, c, d) > (double)when->shape_above.items[d];
    }
    for (size_t d = 0; d < when->shape_below.count; d++) {
        int64_t limit = when->shape_below.items[d];
        fits &= limit == 0 || size_of_dim(finding, c, d) < (double)limit;
    }
    return fits;
}

static const sb_tensor *tensor_named(const sb_spec *spec, const char *name) {
    int t = sb_op_tensor(spec->op, name);
    return t < 0 ? NULL : &spec->tensors[t];
}

static bool strides_differ(const sb_tensor *a, const sb_tensor *b) {
    for (int d = 0; a != NULL && b != NULL && d < a->rank && d < b->rank; d++) {
        if (a->shape[d] > 1 && b->shape[d] > 1 && a->strides[d] != b->strides[d]) {
            return true;
        }
    }
    return false;
}

/* Whether the dims after the first two lie in memory in another order than their own. */
static bool is_transposed(const sb_tensor *t) {
    int64_t outer = INT64_MAX;
    for (int d = 2; t != NULL && d < t->rank; d++) {
        if (t->shape[d] > 1 && t->strides[d] > outer) {
            return true;
        }
        outer = t->shape[d] > 1 ? t->strides[d] : outer;
    }
    return false;
}

static bool is_broadcast(const sb_tensor *t) {
    for (int d = 0; t != NULL && d < t->rank; d++) {
        if (t->shape[d] > 1 && t->strides[d] == 0) {
            return true;
        }
    }
    return false;
}

/* Whether one of these tensors starts, or steps to its next row, off a multiple of 16 bytes. */
static bool any_misaligned(const sb_case *c, const sb_strings *names) {
    bool misaligned = false;
    SB_EACH(const char *, name, *names) {
        int t = sb_op_tensor(c->spec.op, name);
        const sb_tensor *tensor = t < 0 ? NULL : &c->spec.tensors[t];
        int64_t elements = tensor ? 16 / sb_dtype_size(tensor->dtype) : 1;
        misaligned |= tensor != NULL && c->tensors[t].offset % elements != 0;
        for (int d = 0; tensor != NULL && d < tensor->rank; d++) {
            misaligned |= tensor->shape[d] > 1 && tensor->strides[d] > 1 &&
                          tensor->strides[d] % elements != 0;
        }
    }
    return misaligned;
}

static bool strides_fit(const sb_rule_when *when, const char *case_json) {
    const sb_strings *pair = &when->strides_differ;
    if (!pair->given && !when->misaligned.given && !when->transposed.given &&
        !when->broadcast.given) {
        return true;
    }
    sb_case c = {0};
    sb_message ignored;
    bool fits = sb_case_from_json(&c, case_json, &ignored) &&
                (!when->misaligned.given || any_misaligned(&c, &when->misaligned)) &&
                (!pair->given || strides_differ(tensor_named(&c.spec, pair->items[0]),
                                                tensor_named(&c.spec, pair->items[1])));
    SB_EACH(const char *, name, when->transposed) {
        fits = fits && is_transposed(tensor_named(&c.spec, name));
    }
    SB_EACH(const char *, name, when->broadcast) {
        fits = fits && is_broadcast(tensor_named(&c.spec, name));
    }
    sb_case_free(&c);
    return fits;
}

static bool meets_any(const sb_strings *standards, const sb_traits *traits) {
    bool meets = !standards->given;
    SB_EACH(const char *, standard, *standards) {
        meets |= strcmp(standard, "none") == 0 ? traits->meets.count == 0
                                               : sb_strings_have(&traits->meets, standard);
    }
    return meets;
}

/* A finding from a related case is a matter of chance if the case as written has none. */
static bool is_by_chance(const sb_result *result, const sb_finding *finding) {
    return !finding->every_run &&
           (result->distinct > 1 || result->findings.items[0]->check != SB_NO_CHECK);
}

static bool finding_fits(const sb_rule *rule, const sb_result *result, const sb_finding *finding) {
    const sb_rule_when *when = &rule->when;
    const sb_traits *traits = &finding->traits;
    double elements = finding->total_elements > 0 ? (double)finding->total_elements : (double)NAN;
    return allows(&rule->kind, sb_kind_name(finding)) && allows(&rule->cause, finding->cause) &&
           allows(&rule->tensor, finding->tensor) && allows(&when->check, sb_check_name(finding)) &&
           allows_all(&when->got, traits, traits->got) &&
           allows_all(&when->expected, traits, traits->expected) && input_fits(when, traits) &&
           allows(&when->message, finding->message) && meets_any(&when->meets, traits) &&
           (!when->varies.value || is_by_chance(result, finding)) &&
           is_below(when->share_below, traits->bound_share) &&
           is_below(when->elements_below, elements);
}

/* These conditions are on the case that showed the finding, which may be a related one. */
static bool shown_case_fits(const sb_rule_when *when, const sb_finding *finding,
                            const char *case_json) {
    const char *shown = finding->related_case[0] ? finding->related_case : case_json;
    cJSON *c = cJSON_Parse(shown);
    bool fits = case_fits(when, c) && shape_fits(when, finding, c) && strides_fit(when, shown);
    cJSON_Delete(c);
    return fits;
}

bool sb_rule_names_job(const sb_rule *rule, const sb_result *result) {
    return allows(&rule->kernel, result->kernel) && allows(&rule->op, result->op);
}

bool sb_rule_fits(const sb_rule *rule, const sb_result *result, const sb_finding *finding,
                  const char *case_json) {
    return allows(&rule->when.case_name, result->case_name) &&
           finding_fits(rule, result, finding) && plan_fits(rule, result, finding) &&
           shown_case_fits(&rule->when, finding, case_json);
}
