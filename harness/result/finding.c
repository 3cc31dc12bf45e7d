#include "harness/result/finding.h"

const char *const sb_kind_names[] = {"",
                                     "wrong",
                                     "nondeterministic",
                                     "unwritten",
                                     "out_of_bounds",
                                     "input_changed",
                                     "batch_variant",
                                     "not_portable",
                                     "crash",
                                     "timeout",
                                     "error",
                                     NULL};
const char *const sb_check_names[] = {"",
                                      "core",
                                      "conditions",
                                      "expected",
                                      "repeats",
                                      "typical_bound",
                                      "worst_case_bound",
                                      "memory",
                                      "portable",
                                      "exact",
                                      "decisive",
                                      "redrawn",
                                      "effects",
                                      "new_inputs",
                                      "special_values",
                                      "batch",
                                      "dropout_contract",
                                      "escalation",
                                      NULL};
const char *const sb_value_class_names[] = {"nan",     "inf",    "-inf", "zero", "lowest",
                                            "highest", "finite", "ties", NULL};
static const char *const origin_names[] = {"", "exact_inputs", "related_case", NULL};
static const char *const shipped_rule_names[] = {"", "steady", "intermittent", NULL};

static const sb_member value_members[] = {
    SB_MEMBER(sb_value, decimal, SB_AS_STRING),
    SB_MEMBER(sb_value, hex, SB_AS_STRING),
};
const sb_schema sb_value_schema = SB_SCHEMA(sb_value, value_members);

static const sb_member element_members[] = {
    SB_MEMBER(sb_element, at, SB_AS_NUMBERS),
    SB_MEMBER(sb_element, got, SB_AS_OBJECT, &sb_value_schema),
    SB_MEMBER(sb_element, expected, SB_AS_OBJECT, &sb_value_schema),
    SB_MEMBER(sb_element, expected_from, SB_AS_STRING),
    SB_MEMBER(sb_element, bound, SB_AS_MEASURE),
    SB_MEMBER(sb_element, ulps, SB_AS_REAL),
};
static const sb_schema element = SB_SCHEMA(sb_element, element_members);

static const sb_member map_members[] = {
    SB_MEMBER(sb_map, rows, SB_AS_STRINGS),         SB_MEMBER(sb_map, heat, SB_AS_STRINGS),
    SB_MEMBER(sb_map, column_dim, SB_AS_OPTIONAL),  SB_MEMBER(sb_map, rows_per_line, SB_AS_INT),
    SB_MEMBER(sb_map, columns_per_mark, SB_AS_INT), SB_MEMBER(sb_map, shape, SB_AS_NUMBERS),
    SB_MEMBER(sb_map, along, SB_AS_STRINGS),        SB_MEMBER(sb_map, decades, SB_AS_NUMBERS),
};
static const sb_schema map = SB_SCHEMA(sb_map, map_members);

static const sb_member run_result_members[] = {
    SB_MEMBER(sb_run_result, hash, SB_AS_STRING),
    SB_MEMBER(sb_run_result, runs, SB_AS_INT),
    SB_MEMBER(sb_run_result, first_run, SB_AS_INT, .always = true),
};
const sb_schema sb_run_result_schema = SB_SCHEMA(sb_run_result, run_result_members);

static const sb_member traits_members[] = {
    SB_MEMBER(sb_traits, got, SB_AS_SET, .names = sb_value_class_names),
    SB_MEMBER(sb_traits, expected, SB_AS_SET, .names = sb_value_class_names),
    SB_MEMBER(sb_traits, input, SB_AS_SET, .names = sb_value_class_names),
    SB_MEMBER(sb_traits, input_magnitude, SB_AS_MEASURE),
    SB_MEMBER(sb_traits, bound_share, SB_AS_MEASURE),
    SB_MEMBER(sb_traits, meets, SB_AS_STRINGS),
};
static const sb_schema traits = SB_SCHEMA(sb_traits, traits_members);

static const sb_member known_fault_members[] = {
    SB_MEMBER(sb_known_fault, reason, SB_AS_STRING),
    SB_MEMBER(sb_known_fault, versions, SB_AS_STRING),
    SB_MEMBER(sb_known_fault, workaround, SB_AS_STRING),
    SB_MEMBER(sb_known_fault, conditions, SB_AS_OPTIONAL),
    SB_MEMBER(sb_known_fault, rule, SB_AS_JSON),
};
static const sb_schema known_fault = SB_SCHEMA(sb_known_fault, known_fault_members);

static const sb_member finding_members[] = {
    SB_MEMBER(sb_finding, kind, SB_AS_ENUM, .names = sb_kind_names),
    SB_MEMBER(sb_finding, cause, SB_AS_STRING),
    SB_MEMBER(sb_finding, model, SB_AS_STRING),
    SB_MEMBER(sb_finding, tensor, SB_AS_STRING),
    SB_MEMBER(sb_finding, message, SB_AS_STRING),
    SB_MEMBER(sb_finding, explanation, SB_AS_STRING),
    SB_MEMBER(sb_finding, advice, SB_AS_STRING),
    SB_MEMBER(sb_finding, elements, SB_AS_INT),
    SB_MEMBER(sb_finding, total_elements, SB_AS_INT),
    SB_MEMBER(sb_finding, runs, SB_AS_INT),
    SB_MEMBER(sb_finding, at_least, SB_AS_FLAG),
    SB_MEMBER(sb_finding, every_run, SB_AS_FLAG),
    SB_MEMBER(sb_finding, needs_load, SB_AS_FLAG),
    SB_MEMBER(sb_finding, first, SB_AS_OBJECT, &element),
    SB_MEMBER(sb_finding, worst, SB_AS_OBJECT, &element),
    SB_MEMBER(sb_finding, map, SB_AS_OBJECT, &map),
    SB_MEMBER(sb_finding, byte_offset, SB_AS_OPTIONAL),
    SB_MEMBER(sb_finding, bytes, SB_AS_INT),
    SB_MEMBER(sb_finding, phase, SB_AS_STRING),
    SB_MEMBER(sb_finding, origin, SB_AS_ENUM, .names = origin_names),
    SB_MEMBER(sb_finding, results, SB_AS_LIST, &sb_run_result_schema),
    SB_MEMBER(sb_finding, check, SB_AS_ENUM, .names = sb_check_names),
    SB_MEMBER(sb_finding, shape, SB_AS_NUMBERS),
    SB_MEMBER(sb_finding, related_case, SB_AS_STRING),
    SB_MEMBER(sb_finding, largest_error, SB_AS_MEASURE),
    SB_MEMBER(sb_finding, largest_relative_error, SB_AS_MEASURE),
    SB_MEMBER(sb_finding, not_finite, SB_AS_OPTIONAL),
    SB_MEMBER(sb_finding, by_size, SB_AS_NUMBERS),
    SB_MEMBER(sb_finding, traits, SB_AS_OBJECT, &traits),
    SB_MEMBER(sb_finding, declared, SB_AS_FLAG),
    SB_MEMBER(sb_finding, known, SB_AS_STRING),
    SB_MEMBER(sb_finding, shipped_rule, SB_AS_ENUM, .names = shipped_rule_names),
    SB_MEMBER(sb_finding, known_fault, SB_AS_OBJECT, &known_fault),
};
const sb_schema sb_finding_schema = SB_SCHEMA(sb_finding, finding_members);

sb_finding *sb_new_finding(sb_findings *findings, sb_kind kind, const char *tensor,
                           const char *format, ...) {
    sb_finding *finding = sb_schema_append(&sb_finding_schema, findings);
    finding->kind = kind;
    sb_assign(&finding->cause, SB_UNKNOWN_CAUSE);
    sb_assign(&finding->tensor, tensor);
    sb_text message = {0};
    SB_TEXT_ADD_ARGUMENTS(&message, format);
    sb_assign(&finding->message, sb_text_view(&message));
    sb_text_free(&message);
    return finding;
}

void sb_set_cause(sb_finding *finding, const char *cause, const char *sentence) {
    sb_assign(&finding->cause, cause);
    sb_assign(&finding->model, NULL);
    if (sentence[0] != '\0') {
        size_t earlier = strlen(finding->explanation);
        int facts = (int)(strlen(finding->message) - (earlier ? earlier + strlen(": ") : 0));
        sb_assign_format(&finding->message, "%.*s: %s", facts, finding->message, sentence);
        sb_assign(&finding->explanation, sentence);
    }
}

const char *sb_kind_name(const sb_finding *finding) {
    const char *name = sb_kind_names[finding->kind];
    return name ? name : sb_get_string(finding->other, "kind");
}

const char *sb_check_name(const sb_finding *finding) {
    const char *name = sb_check_names[finding->check];
    return name ? name : sb_get_string(finding->other, "check");
}

bool sb_has_own_plan(const sb_finding *finding) {
    if (finding->check == SB_NO_CHECK) {
        return finding->origin == SB_AS_WRITTEN || finding->origin == SB_ON_EXACT_INPUTS;
    }
    return finding->check == SB_CHECK_EXACT || finding->check == SB_CHECK_NEW_INPUTS ||
           (!sb_given(finding->related_case) && finding->check != SB_CHECK_BATCH);
}
