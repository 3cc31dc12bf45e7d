#include "harness/render/outline.h"
#include "harness/watch/diff.h"
#include "harness/watch/view.h"

#include <inttypes.h>
#include <stdlib.h>

/* Once one thread differs, those that it feeds do too. */
enum { MOST_SHOWN = 4 };

/* NULL only in a report that was edited. */
static const sb_call_form *main_form(const sb_watch_difference *d) {
    return d->new.form ? d->new.form : d->old.form;
}

/* Of several ops in a row, the last is often a mere copy, so none is singled out. */
static void add_ops(sb_text *text, const sb_differing_call *call) {
    if (call->ops.count > 1) {
        sb_text_add(text, "a series of %zu ops", call->ops.count);
    } else {
        sb_text_add(text, "%s", call->form->site.op);
    }
}

static void add_sentence(sb_text *text, const sb_watch_difference *d) {
    const char *op = main_form(d)->site.op;
    if (d->cause == SB_OP_CHANGED) {
        sb_text_add(text, "%s is the first op whose inputs agree and whose results do not", op);
    } else if (d->cause == SB_OPS_REPLACED && d->old.form != NULL && d->new.form != NULL) {
        sb_text_add(text, "the results first differ where ");
        add_ops(text, &d->new);
        sb_text_add(text, " took the place of ");
        add_ops(text, &d->old);
    } else if (d->cause == SB_OPS_REPLACED) {
        sb_text_add(text, "the results first differ at %s, which only the %s run called", op,
                    d->new.form ? "new" : "old");
    } else if (d->cause == SB_SEED_DIFFERS) {
        sb_text_add(text, "the seed differed first: %s drew from a generator in another state", op);
    } else if (d->cause == SB_DATA_DIFFERS) {
        sb_text_add(text, "the data differed first, in input %" PRId64 " of %s", d->input, op);
    } else if (d->cause == SB_ARGUMENTS_DIFFER) {
        sb_text_add(text, "the data differed first: %s was given other arguments", op);
    } else {
        sb_text_add(text, "the runs first differ at %s", op);
    }
}

static void add_call(sb_text *text, const char *side, const sb_differing_call *call) {
    if (call->form == NULL) {
        return;
    }
    sb_text_add(text, "\n    %s: call %" PRId64 ", %s", side, call->number, call->form->site.op);
    sb_text_add_form(text, call->form, "      ");
    if (sb_given(call->scalars)) {
        sb_text_add(text, "\n      scalars: %.160s", call->scalars);
    }
    if (call->ops.count > 1) {
        sb_text_add(text, "\n      the last of these, which the other run did not call: ");
        sb_text_add_some(text, &call->ops, ", ");
    }
}

static void add_notes(sb_text *text, const sb_watch_difference *d) {
    if (d->cause == SB_DATA_DIFFERS) {
        sb_text_add(text, "\n    No op that changed made this input. It was loaded, or made by "
                          "NumPy, another process or a kernel that is no PyTorch op.");
    }
    if (d->blank) {
        sb_text_add(text, "\n    It wrote into memory from empty(), so it may instead have left "
                          "unwritten some that a later op read.");
    }
    if (d->varies) {
        sb_text_add(text,
                    "\n    This op also varies within one run, so nothing need have changed.");
    }
}

static void add_difference(cJSON *view, const sb_watch_difference *d, size_t place) {
    sb_text text = {0};
    add_sentence(&text, d);
    sb_text where = {0};
    sb_text_add(&where, "%s%s%s: ", d->process, d->thread[0] ? ", thread " : "", d->thread);
    sb_text_add_site(&where, &main_form(d)->site);
    sb_add_view_row(view, main_form(d)->site.op, main_form(d)->device, where.chars, "differs",
                    text.chars);
    sb_text_free(&where);
    if (place == 0) {
        sb_set_string(view, "headline", text.chars);
    }
    if (strcmp(d->process, "main") != 0 || d->thread[0]) {
        sb_text_add(&text, "\n    process: %s%s%s", d->process, d->thread[0] ? ", thread " : "",
                    d->thread);
    }
    add_call(&text, "old", &d->old);
    add_call(&text, "new", &d->new);
    add_notes(&text, d);
    if (place < MOST_SHOWN) {
        const char *title = place ? "Later, in another thread or process" : "The first difference";
        sb_set_code(sb_add_section(sb_get(view, "sections"), title), text.chars);
    }
    sb_text_free(&text);
}

cJSON *sb_watch_diff_view(const sb_watch_diff *diff) {
    cJSON *view = cJSON_CreateObject();
    cJSON *sections = sb_array_at(view, "sections");
    sb_add_environment_changes(sections, diff->environment);
    char *counts = sb_format("%" PRId64 " calls were lined up; %" PRId64
                             " are only in the old run, and %" PRId64 " only in the new",
                             diff->paired, diff->only_old, diff->only_new);
    sb_set_format(sb_add_section(sections, "Calls"), "text", "%s.", counts);
    sb_set_format(view, "headline", "no op's results differ, in %" PRId64 " calls", diff->paired);
    size_t shown = 0;
    SB_EACH(const sb_watch_difference *, d, diff->differences) {
        if (main_form(d) != NULL) {
            add_difference(view, d, shown++);
        }
    }
    if (shown == 0 && diff->blank > 0) {
        sb_set_format(sb_add_section(sections, "Unwritten memory"), "text",
                      "%" PRId64
                      " calls gave tensors that differ, but that may hold unwritten memory "
                      "from empty(). No other op's results depended on them.",
                      diff->blank);
    }
    if (shown == 0 && diff->paired > 0) {
        sb_add_view_row(view, "all", "both runs", "calls that agree", "pass", counts);
    }
    free(counts);
    return view;
}
