/* One kernel's findings, or the strength of its pass, as terminal text. */
#include "harness/triage/triage.h"

#include "harness/render/render.h"

#include <inttypes.h>
#include <math.h>

enum { LISTED_RESULTS = 10 };

static void show_element(FILE *out, const char *label, const char *tensor,
                         const sb_element *element) {
    if (!element->at.given) {
        return;
    }
    sb_print(out, "    %s: %s", label, tensor);
    sb_print_numbers(out, &element->at);
    if (!isnan(element->ulps)) {
        sb_print(out, ", %.0f ULP%s apart", element->ulps, element->ulps == 1 ? "" : "s");
    }
    if (isfinite(element->bound)) {
        sb_print(out, ", bound %.3g", element->bound);
    }
    const sb_value *pair[] = {&element->got, &element->expected};
    for (int i = 0; i < 2 && sb_given(pair[i]->hex); i++) {
        sb_print(out, "\n      %-20s %s  %s", i ? element->expected_from : "got", pair[i]->hex,
                 pair[i]->decimal);
    }
    sb_print(out, "\n");
}

static void show_map(FILE *out, const sb_map *map) {
    if (!map->rows.given) {
        return;
    }
    sb_print(out, "    map: dim %" PRId64 " across%s", map->column_dim.value,
             map->column_dim.value ? ", the dims before it down" : "");
    if (map->rows_per_line > 1 || map->columns_per_mark > 1) {
        sb_print(out, "; a mark is %" PRId64 " x %" PRId64 " elements (# all, + some, . none)",
                 map->rows_per_line, map->columns_per_mark);
    }
    sb_print(out, "\n");
    for (size_t i = 0; i < map->rows.count; i++) {
        sb_print(out, "    %8" PRIu64 " %s\n", (uint64_t)map->rows_per_line * i,
                 map->rows.items[i]);
    }
    for (size_t i = 0; i < map->along.count; i++) {
        sb_print(out, "    along dim %zu: %s\n", i, map->along.items[i]);
    }
}

static void show_distinct(FILE *out, const sb_finding *finding, bool verbose) {
    int shown = 0;
    SB_EACH(const sb_run_result *, result, finding->results) {
        if (shown++ == LISTED_RESULTS && !verbose) {
            sb_print(out, "    and more; --verbose lists them\n");
            return;
        }
        sb_print(out, "    result %s: %" PRId64 " run%s, first in run %" PRId64 "\n", result->hash,
                 result->runs, result->runs == 1 ? "" : "s", result->first_run);
    }
}

static void show_largest_errors(FILE *out, const sb_finding *finding) {
    if (isnan(finding->largest_error)) {
        return;
    }
    sb_print(out, "    largest error: %.3g absolute", finding->largest_error);
    if (!isnan(finding->largest_relative_error)) {
        sb_print(out, ", %.3g relative", finding->largest_relative_error);
    }
    sb_print(out, "%s\n", finding->not_finite.value > 0 ? ", among the finite values" : "");
}

void sb_show_headline(FILE *out, const sb_triage *triage) {
    const sb_finding *finding = triage->finding;
    if (finding == NULL) {
        return;
    }
    sb_print(out, "\n");
    sb_print_line(out, "%s: %s%s%s, cause %s", triage->lead->kernel, sb_kind_name(finding),
                  sb_given(finding->tensor) ? " " : "", finding->tensor, finding->cause);
    sb_print_known(out, finding);
    if (!sb_given(finding->known) && !sb_given(finding->known_fault.reason)) {
        sb_print(out, "    it fits no known fault\n");
    }
}

void sb_show_finding(FILE *out, const sb_finding *finding, bool verbose) {
    const char *tensor = finding->tensor;
    const char *message = finding->message;
    const char *explanation = finding->explanation;
    /* The message ends with the explanation, which gets a line of its own here. */
    const char *tail = explanation[0] ? strstr(message, explanation) : NULL;
    int length = tail && tail - message >= 2 ? (int)(tail - message) - 2 : (int)strlen(message);
    sb_print(out, "  %s%s%s: %.*s\n", sb_kind_name(finding), tensor[0] ? " " : "", tensor, length,
             message);
    sb_print(out, "    cause: %s%s%s\n", finding->cause, explanation[0] ? ": " : "", explanation);
    sb_print_known(out, finding);
    show_largest_errors(out, finding);
    bool both =
        !finding->worst.at.given && finding->kind == SB_WRONG && !isnan(finding->first.bound);
    show_element(out, both ? "first and worst" : "first", tensor, &finding->first);
    show_element(out, "worst", tensor, &finding->worst);
    show_map(out, &finding->map);
    show_distinct(out, finding, verbose);
}

static void show_strength(FILE *out, const sb_result *result) {
    sb_print(out, "  checks passed: ");
    const char *separator = "";
    for (int check = SB_CHECK_CORE; check < SB_LATER_CHECK; check++) {
        if (result->checks.bits >> check & 1) {
            sb_print(out, "%s%s", separator, sb_check_names[check]);
            separator = ", ";
        }
    }
    if (isfinite(result->bound_share)) {
        sb_print(out, "; at most %.3g%% of the error bound used", 100 * result->bound_share);
    }
    sb_print(out, "\n");
    const sb_sampled *sampled = &result->sampled;
    if (sampled->of != 0) {
        sb_print(out, "  values were checked on %" PRId64 " of %" PRId64 " elements\n",
                 sampled->checked.value, sampled->of);
    }
    if (sampled->close.value > 0) {
        sb_print(out, "  %" PRId64 " others are close to the cpu backend's\n",
                 sampled->close.value);
    }
    if (result->undetermined.of != 0) {
        sb_print(out, "  any value passes in %" PRId64 " of %" PRId64 " elements\n",
                 result->undetermined.elements, result->undetermined.of);
    }
    if (sb_given(result->reason)) {
        sb_print(out, "  known: %s\n", result->reason);
    }
    const sb_strength *strength = &result->strength;
    if (strength->weak.given) {
        sb_print(
            out,
            "  strength: %" PRId64 " equal runs put the flake rate below %.3g%% (95%% confidence, "
            "if runs are independent); %" PRId64 " sums depend on their order\n",
            result->runs, 100 * strength->flake_rate_below, strength->order_sensitive_sums.value);
    }
    if (strength->weak.value) {
        sb_print(out, "  weak as written: %s\n", strength->why);
    }
}

void sb_show_result(FILE *out, const sb_result *result, bool verbose) {
    if (result->status == SB_NOT_JUDGED) {
        return;
    }
    sb_print(out, "\n%s: %s\n", result->kernel, sb_status_label(result));
    SB_EACH(const sb_finding *, finding, result->findings) {
        sb_show_finding(out, finding, verbose);
    }
    sb_print_engine(out, result);
    if (result->findings.count == 0) {
        show_strength(out, result);
    }
    SB_EACH(const sb_escalation *, step, result->escalation) {
        sb_print(out, "  escalation to ");
        sb_print_numbers(out, &step->shape);
        sb_print(out, ": %" PRId64 " distinct in %" PRId64 " runs\n", step->distinct, step->runs);
    }
}
