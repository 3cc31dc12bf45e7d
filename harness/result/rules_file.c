/* Reading and validating files of known-finding rules. */
#include "harness/result/rules.h"

#include "harness/case/json.h"
#include "harness/result/libraries.h"
#include "reference/format.h"
#include "reference/op.h"

#include <math.h>
#include <stdlib.h>

enum { LARGEST_FILE = 16 << 20 };

/* Only an input has ties. */
static const char *const input_classes[] = {"ties",   "nan",     "inf",    "-inf", "zero",
                                            "lowest", "highest", "finite", NULL};
static const char *const standards[] = {"stepwise", "narrow", "reduced_sums", "fft",
                                        "winograd", "tf32",   "none",         NULL};
static const char *const layouts[] = {"row_major", "column_major", "channels_last", NULL};

/* The order of these two tables is part of sb_digest_of_rules. `names` are the words allowed. */
static const sb_member condition_members[] = {
    {"case", offsetof(sb_rule_when, case_name), SB_AS_STRINGS},
    SB_MEMBER(sb_rule_when, dtype, SB_AS_STRINGS, .names = sb_dtype_words),
    SB_MEMBER(sb_rule_when, layout, SB_AS_STRINGS, .names = layouts),
    SB_MEMBER(sb_rule_when, check, SB_AS_STRINGS),
    SB_MEMBER(sb_rule_when, message, SB_AS_STRINGS),
    SB_MEMBER(sb_rule_when, got, SB_AS_STRINGS, .names = input_classes + 1),
    SB_MEMBER(sb_rule_when, expected, SB_AS_STRINGS, .names = input_classes + 1),
    SB_MEMBER(sb_rule_when, input_has, SB_AS_STRINGS, .names = input_classes),
    SB_MEMBER(sb_rule_when, launched, SB_AS_STRINGS),
    SB_MEMBER(sb_rule_when, meets, SB_AS_STRINGS, .names = standards),
    SB_MEMBER(sb_rule_when, halves_differ, SB_AS_STRINGS),
    SB_MEMBER(sb_rule_when, broadcast, SB_AS_STRINGS),
    SB_MEMBER(sb_rule_when, transposed, SB_AS_STRINGS),
    SB_MEMBER(sb_rule_when, misaligned, SB_AS_STRINGS),
    SB_MEMBER(sb_rule_when, strides_differ, SB_AS_STRINGS),
    SB_MEMBER(sb_rule_when, input_above, SB_AS_REAL),
    SB_MEMBER(sb_rule_when, share_below, SB_AS_REAL),
    SB_MEMBER(sb_rule_when, elements_below, SB_AS_REAL),
    SB_MEMBER(sb_rule_when, shape_above, SB_AS_NUMBERS),
    SB_MEMBER(sb_rule_when, shape_below, SB_AS_NUMBERS),
    SB_MEMBER(sb_rule_when, varies, SB_AS_OPTIONAL_FLAG),
    SB_MEMBER(sb_rule_when, params, SB_AS_JSON),
    SB_MEMBER(sb_rule_when, engine, SB_AS_JSON),
};
static const sb_schema conditions = SB_SCHEMA(sb_rule_when, condition_members);

static const sb_member rule_members[] = {
    SB_MEMBER(sb_rule, kernel, SB_AS_STRINGS),
    SB_MEMBER(sb_rule, op, SB_AS_STRINGS),
    SB_MEMBER(sb_rule, kind, SB_AS_STRINGS, .names = sb_kind_names + 1),
    SB_MEMBER(sb_rule, reason, SB_AS_STRING),
    SB_MEMBER(sb_rule, cause, SB_AS_STRINGS),
    SB_MEMBER(sb_rule, tensor, SB_AS_STRINGS),
    SB_MEMBER(sb_rule, intermittent, SB_AS_FLAG, .always = true),
    SB_MEMBER(sb_rule, workaround, SB_AS_STRING),
    SB_MEMBER(sb_rule, when, SB_AS_OBJECT, &conditions),
    SB_MEMBER(sb_rule, versions, SB_AS_JSON),
};
const sb_schema sb_rule_schema = SB_SCHEMA(sb_rule, rule_members);

static void add_choice(const sb_member *m, const cJSON *item, sb_strings *list,
                       sb_input_errors *mistakes) {
    if (!cJSON_IsString(item) || item->valuestring[0] == '\0') {
        sb_input_error_at(mistakes, sb_json_line(item),
                          "\"%s\" takes text or a list of texts, not %s", m->key,
                          sb_json_phrase(item).text);
        return;
    }
    bool allowed = m->names == NULL;
    for (size_t i = 0; !allowed && m->names[i] != NULL; i++) {
        allowed = strcmp(m->names[i], item->valuestring) == 0;
    }
    if (!allowed) {
        sb_unknown_word(mistakes, sb_json_line(item), m->key, item->valuestring, m->names);
    }
    sb_strings_add(list, item->valuestring);
}

/* Reads one text or a list of them. */
static void read_choices(const sb_member *m, const cJSON *given, sb_strings *list,
                         sb_input_errors *mistakes) {
    if (!cJSON_IsArray(given) || given->child == NULL) {
        add_choice(m, given, list, mistakes);
        return;
    }
    const cJSON *item;
    cJSON_ArrayForEach(item, given) {
        add_choice(m, item, list, mistakes);
    }
}

static bool read_sizes(const cJSON *given, sb_numbers *sizes) {
    bool valid = sizes->given = cJSON_IsArray(given) && given->child != NULL;
    const cJSON *item;
    cJSON_ArrayForEach(item, given) {
        sb_wide size = 0;
        valid &= sb_json_integer(item, 0, INT64_MAX, &size);
        sizes->items = sb_grow(sizes->items, sizes->count, sizeof *sizes->items);
        sizes->items[sizes->count++] = (int64_t)size;
    }
    return valid;
}

/* Reads a member of a rule or of its conditions. Unlike sb_schema_read, it reports mistakes. */
static void read_member(const sb_member *m, const cJSON *given, void *owner,
                        sb_input_errors *mistakes) {
    if (given == NULL) {
        return;
    }
    void *at = (char *)owner + m->offset;
    const char *wanted = NULL;
    if (m->type == SB_AS_STRINGS) {
        read_choices(m, given, at, mistakes);
    } else if (m->type == SB_AS_STRING) {
        sb_assign(at, cJSON_GetStringValue(given));
        wanted = cJSON_IsString(given) ? NULL : "text";
    } else if (m->type == SB_AS_REAL) {
        wanted = sb_json_real(given, at) && !isnan(*(double *)at) ? NULL : "a number";
    } else if (m->type == SB_AS_NUMBERS) {
        wanted = read_sizes(given, at) ? NULL : "a list of sizes";
    } else if (m->type == SB_AS_JSON) {
        *(cJSON **)at = cJSON_Duplicate(given, true);
        wanted = cJSON_IsObject(given) ? NULL : "an object";
    } else if (!cJSON_IsBool(given)) {
        wanted = "true or false";
    } else if (m->type == SB_AS_FLAG) {
        *(bool *)at = cJSON_IsTrue(given);
    } else {
        *(sb_optional *)at = sb_some(cJSON_IsTrue(given));
    }
    if (wanted != NULL) {
        sb_input_error_at(mistakes, sb_json_line(given), "\"%s\" takes %s", m->key, wanted);
    }
}

/* A misspelt limit would otherwise hold for every number. */
static void check_limits(const cJSON *params, sb_input_errors *mistakes) {
    static const char *const keys[] = {"from", "to", "modulus", "remainder", NULL};
    const cJSON *param;
    cJSON_ArrayForEach(param, params) {
        const cJSON *given[SB_COUNT(keys)] = {0};
        if (!cJSON_IsObject(param) || !sb_json_members(param, keys, given, mistakes)) {
            continue;
        }
        for (size_t i = 0; keys[i] != NULL; i++) {
            if (given[i] != NULL && !cJSON_IsNumber(given[i])) {
                sb_input_error_at(mistakes, sb_json_line(given[i]), "\"%s\" takes a number",
                                  keys[i]);
            }
        }
    }
}

static void read_conditions(sb_rule_when *when, const cJSON *json, sb_input_errors *mistakes) {
    const char *keys[SB_COUNT(condition_members) + 1] = {0};
    const cJSON *given[SB_COUNT(condition_members)];
    for (size_t i = 0; i < conditions.count; i++) {
        keys[i] = condition_members[i].key;
    }
    if (json == NULL || !sb_json_members(json, keys, given, mistakes)) {
        return;
    }
    for (size_t i = 0; i < conditions.count; i++) {
        read_member(&condition_members[i], given[i], when, mistakes);
        size_t member = condition_members[i].offset;
        if (member == offsetof(sb_rule_when, params)) {
            check_limits(given[i], mistakes);
        } else if (member == offsetof(sb_rule_when, strides_differ) && given[i] != NULL &&
                   when->strides_differ.count != 2) {
            sb_input_error_at(mistakes, sb_json_line(given[i]),
                              "\"strides_differ\" takes the names of two tensors");
        }
    }
}

static bool is_version(const char *text) {
    return text != NULL && text[0] != '\0' && text[strspn(text, "0123456789.")] == '\0' &&
           text[0] != '.' && text[strlen(text) - 1] != '.' && strstr(text, "..") == NULL;
}

static void read_versions(sb_rule *rule, const cJSON *versions, sb_input_errors *mistakes) {
    /* The other libraries may load only after the rules have been applied to some results. */
    const char *components[SB_LIBRARIES + 1] = {0};
    for (int i = 0; !sb_libraries[i].on_demand; i++) {
        components[i] = sb_libraries[i].name;
    }
    static const char *const ends[] = {"from", "to", NULL};
    const cJSON *ranges[SB_COUNT(components)] = {0};
    if (versions == NULL || !sb_json_members(versions, components, ranges, mistakes)) {
        return;
    }
    for (int c = 0; components[c] != NULL; c++) {
        const cJSON *given[2] = {ranges[c], ranges[c]};
        if (cJSON_IsObject(ranges[c]) && !sb_json_members(ranges[c], ends, given, mistakes)) {
            continue;
        }
        for (int end = 0; end < 2; end++) {
            const char *text = cJSON_GetStringValue(given[end]);
            if (is_version(text)) {
                rule->versions = rule->versions ? rule->versions : cJSON_CreateObject();
                sb_set_string(sb_object_at(rule->versions, components[c]), ends[end], text);
            } else if (given[end] != NULL) {
                sb_input_error_at(mistakes, sb_json_line(given[end]),
                                  "a version is text such as \"9.14\", not %s",
                                  sb_json_phrase(given[end]).text);
                break;
            }
        }
    }
}

static void check_ops(const sb_rule *rule, int line, sb_input_errors *mistakes) {
    SB_EACH(const char *, glob, rule->op) {
        const sb_op *const *op = sb_ops();
        while (*op != NULL && !sb_glob_matches(glob, (*op)->name)) {
            op++;
        }
        if (*op == NULL) {
            sb_input_error_at(mistakes, line,
                              "\"%s\" matches no op; `samebits list --ops` names them", glob);
        }
    }
}

static void read_rule(sb_rule *rule, const cJSON *json, sb_input_errors *mistakes) {
    /* The keys are those of rule_members, and a "source" that only people read. */
    enum { REASON = 3, WHEN = 8, VERSIONS, SOURCE, KEYS };
    const char *keys[KEYS + 1] = {[SOURCE] = "source"};
    const cJSON *given[KEYS];
    for (size_t i = 0; i < SB_COUNT(rule_members); i++) {
        keys[i] = rule_members[i].key;
    }
    if (!sb_json_members(json, keys, given, mistakes)) {
        return;
    }
    for (int key = 0; key < WHEN; key++) {
        if (key <= REASON && given[key] == NULL) {
            sb_input_error_at(mistakes, sb_json_line(json), "the rule has no \"%s\"", keys[key]);
        } else if (key == REASON && !(cJSON_IsString(given[key]) && given[key]->valuestring[0])) {
            sb_input_error_at(mistakes, sb_json_line(given[key]),
                              "\"reason\" must say why the finding is accepted");
        } else {
            read_member(&rule_members[key], given[key], rule, mistakes);
        }
    }
    check_ops(rule, sb_json_line(json), mistakes);
    read_conditions(&rule->when, given[WHEN], mistakes);
    read_versions(rule, given[VERSIONS], mistakes);
}

static const cJSON *find_rules(const cJSON *root, sb_input_errors *mistakes) {
    enum { FORMAT, RULES, NOTE, KEYS };
    static const char *const keys[] = {"format", "rules", "note", NULL};
    const cJSON *given[KEYS] = {0};
    if (root == NULL || cJSON_IsArray(root)) {
        return root;
    }
    if (!sb_json_members(root, keys, given, mistakes)) {
        return NULL;
    }
    sb_wide format;
    if (given[FORMAT] != NULL && !sb_json_integer(given[FORMAT], 1, SB_KNOWN_FORMAT, &format)) {
        sb_input_error_at(mistakes, sb_json_line(given[FORMAT]),
                          "this samebits reads rules of format %d, not %s", SB_KNOWN_FORMAT,
                          sb_json_phrase(given[FORMAT]).text);
        return NULL;
    }
    if (!cJSON_IsArray(given[RULES])) {
        sb_input_error_at(mistakes, sb_json_line(root), "\"rules\" must be a list");
        return NULL;
    }
    return given[RULES];
}

bool sb_known_load(sb_known *known, const char *path, bool shipped, sb_text *errors) {
    sb_input_errors mistakes = {0};
    cJSON *root = sb_json_read(path, LARGEST_FILE, &mistakes);
    const cJSON *rules = find_rules(root, &mistakes);
    const cJSON *json;
    cJSON_ArrayForEach(json, rules) {
        sb_rule *rule = sb_schema_append(&sb_rule_schema, &known->rules);
        rule->origin = sb_format("%s:%d", path, sb_json_line(json));
        rule->shipped = shipped;
        read_rule(rule, json, &mistakes);
    }
    for (size_t i = 0; i < mistakes.count; i++) {
        sb_text_add_mistake(errors, path, mistakes.items[i].line, mistakes.items[i].text);
    }
    bool valid = mistakes.count == 0;
    sb_input_errors_free(&mistakes);
    cJSON_Delete(root);
    return valid;
}

void sb_known_free(sb_known *known) {
    SB_EACH(sb_rule *, rule, known->rules) {
        free(rule->origin);
    }
    sb_schema_free_list(&sb_rule_schema, &known->rules);
    *known = (sb_known){0};
}

/* Reports hold this digest, so its text keeps its form: the conditions stand in place of "when". */
sb_digest sb_digest_of_rules(const sb_known *known) {
    sb_text all = {0};
    SB_EACH(const sb_rule *, rule, known->rules) {
        cJSON *json = sb_schema_write(&sb_rule_schema, rule);
        cJSON *when = cJSON_DetachItemFromObjectCaseSensitive(json, "when");
        while (when != NULL && when->child != NULL) {
            cJSON_AddItemToArray(json, cJSON_DetachItemViaPointer(when, when->child));
        }
        cJSON_AddItemToArray(json, cJSON_DetachItemFromObjectCaseSensitive(json, "versions"));
        char *text = sb_json_text(json);
        sb_text_add(&all, "%s", text);
        free(text);
        cJSON_Delete(when);
        cJSON_Delete(json);
    }
    sb_digest digest = sb_digest_of(sb_text_view(&all), all.length);
    sb_text_free(&all);
    return digest;
}
