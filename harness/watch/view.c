#include "harness/watch/view.h"

#include "harness/render/outline.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_LISTED = 6, LONGEST_ITEM = 160 };

void sb_text_add_some(sb_text *text, const sb_strings *items, const char *joint) {
    for (size_t i = 0; i < items->count && i < MOST_LISTED; i++) {
        char *shown = sb_visible(items->items[i], false, LONGEST_ITEM);
        sb_text_add(text, "%s%s", i ? joint : "", shown);
        free(shown);
    }
    if (items->count > MOST_LISTED) {
        sb_text_add(text, "%sand %zu more", joint, items->count - MOST_LISTED);
    }
}

void sb_text_add_form(sb_text *text, const sb_call_form *form, const char *indent) {
    sb_text_add(text, "\n%s%s ", indent, form->site.backward ? "in" : "at");
    sb_text_add_site(text, &form->site);
    sb_text_add(text, "\n%son %s: (", indent, form->device);
    sb_text_add_some(text, &form->inputs, ", ");
    char *arguments = sb_visible(form->arguments, false, LONGEST_ITEM);
    sb_text_add(text, "%s%s) -> ", arguments[0] && form->inputs.count ? ", " : "", arguments);
    free(arguments);
    sb_text_add_some(text, &form->results, ", ");
    if (form->kernels.count > 0) {
        char *joint = sb_format("\n%skernel: ", indent);
        sb_text_add(text, "%s", joint);
        sb_text_add_some(text, &form->kernels, joint);
        free(joint);
    }
}

static void add_extent(sb_text *text, const sb_op_finding *f) {
    sb_text_add(text,
                "%" PRId64 " of %" PRId64 " runs differed from the first, in up to %" PRId64
                " of the %" PRId64 " elements of %s",
                f->differing_runs, f->runs, f->differing_elements, f->elements, f->result);
    if (isfinite(f->largest_difference)) {
        sb_text_add(text, ", by up to %.3g", f->largest_difference);
    }
}

static void add_finding(cJSON *view, const sb_op_finding *f, bool several_processes) {
    sb_text extent = {0};
    add_extent(&extent, f);
    sb_text text = {0};
    sb_text_add(&text, "%s", f->form.site.op);
    sb_text_add_form(&text, &f->form, "    ");
    sb_text_add(&text, "\n    %s", extent.chars);
    if (several_processes) {
        sb_text_add(&text, "\n    process: %s", f->process);
    }
    if (f->instance > 1) {
        sb_text_add(&text, "\n    first seen on call %" PRId64 " of this kind", f->instance);
    }
    if (f->forms > 1) {
        sb_text_add(&text, "\n    %" PRId64 " distinct calls from this line varied", f->forms);
    }
    if (sb_given(f->remedy)) {
        sb_text_add(&text, "\n    remedy: %s", f->remedy);
    }
    sb_set_code(sb_add_section(sb_get(view, "sections"), "An op whose results vary"), text.chars);
    sb_text_free(&text);
    sb_text_add_site(&text, &f->form.site);
    sb_add_view_row(view, f->form.site.op, f->form.device, text.chars, "varies", extent.chars);
    sb_text_free(&text);
    sb_text_free(&extent);
}

static void add_steady_ops(cJSON *view, const sb_watch *watch) {
    SB_EACH(const sb_examined_op *, op, watch->examined) {
        int64_t steady = op->forms;
        SB_EACH(const sb_op_finding *, f, watch->findings) {
            bool same = !strcmp(f->form.site.op, op->op) && !strcmp(f->form.device, op->device);
            steady -= same ? f->forms : 0;
        }
        if (steady > 0) {
            char *message = sb_format("%" PRId64 " distinct call%s gave the same bits on every run",
                                      steady, steady == 1 ? "" : "s");
            sb_add_view_row(view, op->op, op->device, "calls that repeat", "pass", message);
            free(message);
        }
    }
}

static void add_gaps(cJSON *sections, const sb_watch *watch) {
    if (watch->gaps.count == 0) {
        return;
    }
    cJSON *table = sb_add_table(sections, "Not examined", "ntt",
                                (const char *[]){"count", "could hide a finding", "what"});
    SB_EACH(const sb_watch_gap *, gap, watch->gaps) {
        cJSON *row = sb_add_table_row(table);
        sb_remark(row, "%" PRId64, gap->count);
        sb_append_string(row, gap->hides ? "yes" : "no");
        sb_append_string(row, gap->reason);
    }
}

static void set_headline(cJSON *view, const sb_watch *watch) {
    size_t calls = 0;
    SB_EACH(const sb_watch_process *, process, watch->processes) {
        calls += process->calls.count;
    }
    size_t varying = watch->findings.count;
    sb_set_format(view, "headline",
                  "%zu op%s; %" PRId64 " distinct calls were run %" PRId64
                  " times each, and %zu calls have digests",
                  varying, varying == 1 ? " varies" : "s vary", sb_watch_examined_calls(watch),
                  watch->repeats, calls);
}

cJSON *sb_watch_view(const sb_watch *watch, const cJSON *head) {
    cJSON *view = cJSON_CreateObject();
    cJSON *sections = sb_array_at(view, "sections");
    set_headline(view, watch);
    sb_add_timeline(sections, watch, sb_get_number(head, "seconds"));
    SB_EACH(const sb_op_finding *, finding, watch->findings) {
        add_finding(view, finding, watch->processes.count > 1);
    }
    add_steady_ops(view, watch);
    sb_add_kernel_view(view, watch);
    sb_add_case_coverage(sections, &watch->cases);
    add_gaps(sections, watch);
    return view;
}
