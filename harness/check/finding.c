#include "harness/check/finding.h"

#include <inttypes.h>
#include <stdlib.h>

void sb_finding_from(sb_finding *finding, sb_check check, const sb_fixture *related) {
    finding->check = check;
    sb_assign_numbers(&finding->shape, related->c.spec.shape, (size_t)related->c.spec.rank);
}

void sb_finding_set_case(sb_finding *finding, const sb_fixture *related) {
    enum { LONGEST = 4096 };
    char *json = sb_case_to_json(&related->c);
    if (strlen(json) <= LONGEST) {
        sb_assign(&finding->related_case, json);
    }
    free(json);
}

void sb_finding_extent(sb_finding *finding, int64_t elements, int64_t total, int64_t runs) {
    finding->elements = elements;
    finding->total_elements = total;
    finding->runs = runs;
}

void sb_list_results(sb_finding *finding, const sb_outcome *outcome, size_t most) {
    for (size_t i = finding->results.count; i < outcome->distinct_count && i < most; i++) {
        sb_run_result *entry = sb_schema_append(&sb_run_result_schema, &finding->results);
        sb_assign_format(&entry->hash, "%016" PRIx64, outcome->distinct[i].hash);
        entry->runs = outcome->distinct[i].runs;
        entry->first_run = outcome->distinct[i].first_run + 1;
    }
}

/* The decimal has `fewest` digits, or more if the dtype's values need more to be told apart. */
static void set_number(sb_value *number, double value, int fewest, uint64_t bits, sb_dtype dtype) {
    int digits = (int)fmax(fewest, ceil(1 - log10(sb_limits(dtype).roundoff)));
    sb_assign_format(&number->decimal, "%.*g", digits, isnan(value) ? NAN : value);
    sb_assign_format(&number->hex, "0x%0*" PRIx64, 2 * sb_dtype_size(dtype), bits);
}

void sb_set_value(sb_value *value, const sb_array *array, int64_t index) {
    set_number(value, sb_at(array, index), 5, sb_array_bits(array, index), array->dtype);
}

static void show_element(sb_element *element, const sb_array *got, int64_t index) {
    int64_t at[SB_MAX_RANK];
    sb_array_coordinates(got, index, at);
    sb_assign_numbers(&element->at, at, (size_t)got->rank);
    sb_set_value(&element->got, got, index);
}

void sb_show_difference(sb_element *element, const sb_array *got, const sb_array *other,
                        int64_t index, const char *other_is) {
    show_element(element, got, index);
    sb_set_value(&element->expected, other, index);
    sb_assign(&element->expected_from, other_is);
}

/* The true value's decimal is given in full, and its hex after rounding to the output's dtype. */
void sb_show_error(sb_element *element, const sb_array *got, const sb_truth *truth, int64_t index) {
    show_element(element, got, index);
    if (sb_is_known(truth, index) &&
        (truth->overflows == NULL || truth->overflows[index] != SB_UNDETERMINED)) {
        double value = truth->value[index];
        uint64_t storage = 0;
        sb_array rounded = {.dtype = got->dtype, .count = 1, .data = &storage};
        sb_put(&rounded, 0, isnan(value) ? NAN : value);
        set_number(&element->expected, value, 12, sb_array_bits(&rounded, 0), got->dtype);
        sb_assign(&element->expected_from, "the reference");
    }
}

sb_differences sb_differences_of(const sb_array *got, const sb_array *other, const sb_array *skip) {
    sb_differences found = {0};
    if (got->data == NULL || sb_array_same(got, other)) {
        return found;
    }
    for (int64_t i = 0; i < got->count; i++) {
        bool skipped = skip != NULL && skip->data != NULL && sb_array_bits(skip, i) != 0;
        if (!skipped && sb_array_bits(got, i) != sb_array_bits(other, i) && found.count++ == 0) {
            found.first = i;
        }
    }
    return found;
}
