/* Triage's account of the case, the kernels side by side, and what it made. */
#include "harness/triage/triage.h"

#include "harness/case/inputs.h"
#include "harness/render/render.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_SHOWN_VALUES = 24, SANITIZER_LINES = 12 };

static void add_param_line(sb_text *text, const sb_spec *spec, int p) {
    const sb_param *param = &spec->params[p];
    sb_text_add(text, "  %-10s ", param->name);
    sb_text_add_param(text, spec, p);
    for (int i = 0; spec->op->params[p].kind == SB_PARAM_DIMS && i < param->count; i++) {
        int64_t dim = param->ints[i];
        sb_text_add(text, "%sdim %" PRId64 " has size %" PRId64,
                    i ? ", " : ", counted from 0: ", dim, dim < spec->rank ? spec->shape[dim] : 1);
    }
}

static void add_tensor_line(sb_text *text, const sb_case *c, int t) {
    static const char *const roles[] = {"input", "saved", "output", "optional output"};
    const sb_tensor *tensor = &c->spec.tensors[t];
    sb_text_add(text, "  %-10s ", tensor->name);
    sb_text_add_list(text, tensor->shape, tensor->rank);
    sb_text_add(text, " %s %s, strides ", sb_dtype_name(tensor->dtype), roles[tensor->role]);
    sb_text_add_list(text, tensor->strides, tensor->rank);
    if (c->tensors[t].offset != 0) {
        sb_text_add(text, ", offset %" PRId64, c->tensors[t].offset);
    }
}

static void end_line(FILE *out, sb_triage *triage, sb_text *text) {
    sb_print_line(out, "%s", text->chars);
    sb_append_string(sb_array_at(triage->notes, "resolved"), text->chars);
    sb_text_free(text);
}

void sb_show_case(FILE *out, sb_triage *triage) {
    const sb_case *c = &triage->c;
    const sb_spec *spec = &c->spec;
    sb_text text = {0};
    sb_text_add(&text, "%s: %s, %s, %s, seed %" PRIu64, c->name, spec->op->name,
                sb_dtype_name(spec->dtype), sb_layout_name(c->layout), spec->seed);
    end_line(out, triage, &text);
    for (int t = 0; t < spec->tensor_count; t++) {
        add_tensor_line(&text, c, t);
        end_line(out, triage, &text);
    }
    for (int p = 0; p < spec->param_count; p++) {
        add_param_line(&text, spec, p);
        end_line(out, triage, &text);
    }
}

/* A user's op may draw its inputs in Python, which only a worker runs. */
static void add_values(sb_text *text, const sb_case *c, int t) {
    const sb_tensor *tensor = &c->spec.tensors[t];
    sb_array array = {0};
    if (tensor->role == SB_INPUT && sb_element_count(tensor) <= MOST_SHOWN_VALUES &&
        (!sb_is_user_op(c->spec.op) || c->tensors[t].input.fill == SB_FILL_VALUES) &&
        sb_generate_input(c, t, &array)) {
        for (int64_t i = 0; i < array.count; i++) {
            sb_text_add(text, "%s%.7g", i ? ", " : ": ", sb_at(&array, i));
        }
    }
    sb_array_free(&array);
}

static void show_table(FILE *out, const sb_case *c) {
    const sb_spec *spec = &c->spec;
    for (int row = 0; row < spec->tensor_count + spec->param_count; row++) {
        sb_text text = {0};
        if (row < spec->tensor_count) {
            add_tensor_line(&text, c, row);
            add_values(&text, c, row);
        } else {
            add_param_line(&text, spec, row - spec->tensor_count);
        }
        sb_print_line(out, "%s", text.chars);
        sb_text_free(&text);
    }
}

/* One digest for all the outputs that every kernel has to give, so that rows can be compared. */
static sb_digest digest_of(const sb_spec *spec, const sb_result *result) {
    sb_text all = {0};
    for (int t = 0; t < spec->tensor_count; t++) {
        SB_EACH(const sb_output_digest *, output, result->digests) {
            if (spec->tensors[t].role == SB_OUTPUT &&
                strcmp(output->tensor, spec->tensors[t].name) == 0) {
                sb_text_add(&all, "%s", output->digest);
            }
        }
    }
    sb_digest digest = {"-"};
    if (all.length == sizeof digest.hex - 1) {
        memcpy(digest.hex, all.chars, sizeof digest.hex);
    } else if (all.length > 0) {
        digest = sb_digest_of(all.chars, all.length);
    }
    sb_text_free(&all);
    return digest;
}

static void show_row(FILE *out, const sb_triage *triage, const sb_result *result, int width,
                     bool witness) {
    const char *status = sb_status_label(result);
    sb_print(out, "%c %-*s ", witness ? '*' : ' ', width, result->kernel);
    if (result->status == SB_NOT_JUDGED) {
        sb_print(out, "%s: %s\n", status, result->reason);
        return;
    }
    sb_print(out, "%-6s %6" PRId64 " %8" PRId64 "  %-12.12s", status, result->runs,
             result->distinct, digest_of(&triage->c.spec, result).hex);
    if (sb_given(result->value.hex)) {
        sb_print(out, "  %s  %s", result->value.hex, result->value.decimal);
    }
    if (result->findings.count > 0) {
        const sb_finding *finding = result->findings.items[0];
        sb_print(out, "  (%s%s%s)", sb_kind_name(finding),
                 finding->check != SB_NO_CHECK ? ", by " : "", sb_check_name(finding));
    }
    sb_print(out, "\n");
}

static void show_absent(FILE *out, const sb_triage *triage, int width) {
    const cJSON *environment =
        triage->witness.environment ? triage->witness.environment : triage->session.environment;
    const cJSON *backend;
    cJSON_ArrayForEach(backend, sb_get(environment, "backends")) {
        if (!sb_get_is(backend, "state", "ready")) {
            sb_print(out, "  %-*s did not run: %s\n", width, sb_get_string(backend, "name"),
                     sb_get_string(backend, "reason"));
        }
    }
}

void sb_show_kernels(FILE *out, const sb_triage *triage) {
    const sb_results lists[] = {triage->results, triage->witnesses};
    int width = 12;
    for (size_t i = 0; i < SB_COUNT(lists); i++) {
        SB_EACH(const sb_result *, result, lists[i]) {
            int length = (int)strlen(result->kernel) + 1;
            width = length > width ? length : width;
        }
    }
    sb_print(out, "\n  %-*s status   runs distinct  digest", width, "kernel");
    if (triage->lead != NULL && sb_given(triage->lead->value.hex)) {
        sb_print(out, "        %s", triage->finding->tensor);
        sb_print_numbers(out, &triage->finding->first.at);
    }
    sb_print(out, "\n");
    for (size_t i = 0; i < SB_COUNT(lists); i++) {
        SB_EACH(const sb_result *, result, lists[i]) {
            show_row(out, triage, result, width, i > 0);
        }
    }
    show_absent(out, triage, width);
    if (triage->witnesses.count > 0) {
        sb_print(out, "* a witness: it does not affect the exit code\n");
    }
    const cJSON *item;
    cJSON_ArrayForEach(item, sb_get(triage->notes, "blame")) {
        sb_print(out, "blame for %s: %s%s: %s\n", sb_get_string(item, "kernel"),
                 sb_get_is(item, "on", "kernel") || sb_get_is(item, "on", "platform") ? "the " : "",
                 sb_get_string(item, "on"), sb_get_string(item, "because"));
    }
}

static void show_confirmation(FILE *out, const struct sb_confirmation *confirmed) {
    sb_print(out, "  in a new process it showed in %" PRId64 " of %" PRId64 " tries",
             confirmed->tries_showing, confirmed->tries);
    if (confirmed->runs > 0) {
        sb_print(out, ", and in %" PRId64 " of their %" PRId64 " runs", confirmed->runs_showing,
                 confirmed->runs);
    }
    sb_print(out, "\n");
}

void sb_show_smallest(FILE *out, const sb_triage *triage) {
    const sb_shrunk *shrunk = &triage->shrunk;
    sb_case c = {0};
    sb_message why;
    if (shrunk->confirmed.tries == 0 || !sb_case_from_json(&c, triage->smallest, &why)) {
        sb_print(out, "\nnot shrunk: %s\n", shrunk->stopped);
        sb_case_free(&c);
        return;
    }
    sb_text shape = {0};
    sb_text_add_extent(&shape, &c.spec);
    sb_print(out, "\nsmallest case for %s: %s, %" PRId64 " elements (as written: %" PRId64 ")\n",
             triage->lead->kernel, sb_text_view(&shape), sb_element_count(c.spec.tensors),
             sb_element_count(triage->c.spec.tensors));
    show_table(out, &c);
    sb_print(out, "  %" PRId64 " candidates in %.2g s; stopped: %s\n", shrunk->candidates,
             shrunk->seconds, shrunk->stopped);
    show_confirmation(out, &shrunk->confirmed);
    if (shrunk->finding != NULL) {
        sb_show_finding(out, shrunk->finding, triage->settings.verbose);
    }
    if (cJSON_GetArraySize(sb_get(triage->notes, "blame")) > 1) {
        sb_print(out, "  --kernel chooses another kernel's finding to shrink\n");
    }
    sb_text_free(&shape);
    sb_case_free(&c);
}

/* The lead's own reproduce line, turned into a run of the saved case. */
static void show_run_command(FILE *out, const sb_triage *triage) {
    const char *folder = sb_get_string(triage->notes, "folder");
    char *file = sb_format("%s%s/case.json", folder[0] == '-' ? "./" : "", folder);
    sb_settings settings = triage->settings;
    settings.repeats = 0;
    settings.strict |= sb_given(triage->finding->known);
    sb_session session = triage->session;
    session.settings = &settings;
    session.shipped = true;
    char *line = sb_reproduce_line(
        &session, &(sb_entry){.name = file, .op = triage->entry->op, .own_seed = true},
        triage->lead);
    sb_text program = {0};
    sb_text_add_shell_word(&program, settings.program);
    sb_print(out, "run it: %s run%s\n", sb_text_view(&program), line + strlen("samebits triage"));
    sb_text_free(&program);
    free(line);
    free(file);
}

void sb_show_files(FILE *out, const sb_triage *triage) {
    if (sb_get(triage->notes, "folder") == NULL) {
        return;
    }
    const cJSON *files = sb_get(triage->notes, "files");
    sb_text named = {0};
    int arrays = 0;
    const cJSON *file;
    cJSON_ArrayForEach(file, files) {
        bool is_array = strstr(file->valuestring, ".npy") != NULL;
        arrays += is_array;
        if (!is_array) {
            sb_text_add(&named, "%s, ", file->valuestring);
        }
    }
    sb_print(out, "\nwrote to %s: %s%d .npy files\n", sb_get_string(triage->notes, "folder"),
             sb_text_view(&named), arrays);
    sb_text_free(&named);
    if (triage->lead != NULL && sb_strings_hold(files, "case.json")) {
        show_run_command(out, triage);
    }
    const cJSON *reproducer = sb_get(triage->notes, "reproducer");
    if (sb_get(reproducer, "file") != NULL) {
        sb_print(out, "build the reproducer there: %s\n", sb_get_string(reproducer, "command"));
    } else if (reproducer != NULL) {
        sb_print(out, "no reproducer: %s\n", sb_get_string(reproducer, "reason"));
    }
    if (sb_get(reproducer, "caveat") != NULL) {
        sb_print(out, "  %s\n", sb_get_string(reproducer, "caveat"));
    }
}

void sb_show_sanitizer(FILE *out, const sb_triage *triage) {
    const cJSON *note;
    cJSON_ArrayForEach(note, sb_get(triage->notes, "sanitizer")) {
        int64_t errors = sb_get_int(note, "errors");
        bool finished = sb_get_flag(note, "finished");
        sb_print(out, "\ncompute-sanitizer %s: ", sb_get_string(note, "tool"));
        if (sb_get(note, "errors") == NULL) {
            fputs("no result\n", out);
        } else {
            fprintf(out, "%" PRId64 " error%s%s\n", errors, errors == 1 ? "" : "s",
                    finished ? "" : " before it stopped");
        }
        int shown = 0;
        const cJSON *line;
        cJSON_ArrayForEach(line, sb_get(note, "lines")) {
            if (shown++ < SANITIZER_LINES || triage->settings.verbose) {
                sb_print(out, "  %s\n", line->valuestring);
            }
        }
    }
}
