/* Replayed kernels, as people read them. */
#include "harness/render/outline.h"
#include "harness/watch/view.h"

#include <inttypes.h>
#include <stdlib.h>

enum { LONGEST_NAME = 400, LONGEST_IN_TABLE = 100, MOST_SKIPPED = 20 };

static const char *const fate_texts[SB_FATES + 1] = {
    [SB_FATE_NONE] = "unknown",
    [SB_FATE_OVERWRITTEN] = "they were overwritten or freed before they reached anything",
    [SB_FATE_UNREAD] = "no later launch or copy was affected by them",
    [SB_FATE_MIXED] = "a later kernel that also varies may have read them",
    [SB_FATE_LOST] = "they could not be followed, or not in every launch",
    [SB_FATE_SPREAD] = "they changed the results of later launches",
    [SB_FATE_COPIED] = "the program copied them, or what was computed from them",
    [SB_FATE_HOST] = "they reached memory that the host reads",
    [SB_FATE_RESULT] = "they reached the op's result",
    [SB_FATES] = "unknown",
};

static const char *plural(int64_t count, const char *one, const char *many) {
    return count == 1 ? one : many;
}

static void add_name(sb_text *text, const char *name, size_t most) {
    char *shown = sb_visible(name, false, most);
    sb_text_add(text, "%s", shown);
    free(shown);
}

static void add_where(sb_text *text, const sb_watch_site *site) {
    if (!sb_given(site->file) && sb_given(site->function)) {
        sb_text_add(text, "an unknown line of %s (compile with -g)", site->function);
    } else {
        sb_text_add_site(text, site);
    }
}

static void add_extent(sb_text *text, const sb_varying_kernel *k) {
    sb_text_add(text,
                "%" PRId64 " of %" PRId64 " replays of %" PRId64 " %s differed from the program's "
                "own run; one differed in %" PRId64 " 4-byte %s, where the launch changed %" PRId64,
                k->differing_runs, k->runs, k->launches, plural(k->launches, "launch", "launches"),
                k->differing_words, plural(k->differing_words, "word", "words"), k->written_words);
}

static void add_launch(sb_text *text, const sb_varying_kernel *k) {
    sb_text_add(text, "\n    launch: grid ");
    sb_text_add_list(text, k->grid.items, (int)k->grid.count);
    sb_text_add(text, ", block ");
    sb_text_add_list(text, k->block.items, (int)k->block.count);
    sb_text_add(text, ", %" PRId64 " bytes of dynamic shared memory%s", k->shared_bytes,
                k->in_graph ? ", in a CUDA graph" : "");
    if (k->instance > 1) {
        sb_text_add(text, "; first seen on launch %" PRId64 " of this kind", k->instance);
    }
}

static void add_row(cJSON *view, const sb_varying_kernel *k, const char *status) {
    sb_text name = {0}, where = {0}, extent = {0};
    sb_text_add(&name, "%s/", sb_given(k->library) ? basename(k->library) : "cuda");
    add_name(&name, k->kernel, LONGEST_IN_TABLE);
    add_where(&where, &k->site);
    add_extent(&extent, k);
    sb_text_add(&extent, "; %s", fate_texts[k->fate]);
    sb_add_view_row(view, sb_given(k->site.op) ? k->site.op : "launch", name.chars, where.chars,
                    status, extent.chars);
    sb_text_free(&name);
    sb_text_free(&where);
    sb_text_free(&extent);
}

static void add_in_full(cJSON *view, const sb_varying_kernel *k, const char *title) {
    sb_text text = {0};
    add_name(&text, k->kernel, LONGEST_NAME);
    sb_text_add(&text, "\n    %s ", k->site.backward ? "in" : "at");
    add_where(&text, &k->site);
    if (sb_given(k->site.op)) {
        sb_text_add(&text, "\n    op: %s", k->site.op);
    }
    if (sb_given(k->library)) {
        sb_text_add(&text, "\n    library: %s", k->library);
    }
    add_launch(&text, k);
    sb_text_add(&text, "\n    ");
    add_extent(&text, k);
    sb_text_add(&text, "\n    the bytes that vary: %s", fate_texts[k->fate]);
    if (k->rounding) {
        sb_text_add(&text, "\n    they look like f32 sums taken in another order%s",
                    sb_given(k->spread_by) ? ", and were magnified to see what depends on them"
                                           : "");
    }
    if (sb_given(k->spread_by)) {
        sb_text_add(&text, "\n    first read by: ");
        add_name(&text, k->spread_by, LONGEST_IN_TABLE);
    }
    if (sb_given(k->remedy)) {
        sb_text_add(&text, "\n    remedy: %s", k->remedy);
    }
    sb_set_code(sb_add_section(sb_get(view, "sections"), title), text.chars);
    sb_text_free(&text);
}

static void append_name(cJSON *row, const char *name) {
    char *shown = sb_visible(name, false, LONGEST_IN_TABLE);
    sb_append_string(row, shown);
    free(shown);
}

static void add_scratch(cJSON *view, const sb_watch_kernels *kernels) {
    cJSON *table = NULL;
    SB_EACH(const sb_varying_kernel *, k, kernels->others) {
        if (k->fate >= SB_FATE_MIXED) {
            continue;
        }
        table = table != NULL ? table
                              : sb_add_table(sb_get(view, "sections"),
                                             "Kernels that vary only in bytes that reached nothing",
                                             "ctt", (const char *[]){"kernel", "at", "the bytes"});
        cJSON *row = sb_add_table_row(table);
        sb_text where = {0};
        add_where(&where, &k->site);
        append_name(row, k->kernel);
        sb_append_string(row, where.chars);
        sb_append_string(row, sb_fate_names[k->fate]);
        sb_text_free(&where);
        add_row(view, k, "pass");
    }
}

static void add_skipped(cJSON *view, const sb_watch_kernels *kernels) {
    if (kernels->skipped.count == 0) {
        return;
    }
    cJSON *table = sb_add_table(sb_get(view, "sections"), "Kernels that were not replayed", "cnt",
                                (const char *[]){"kernel", "distinct launches", "because"});
    for (size_t i = 0; i < kernels->skipped.count && i < MOST_SKIPPED; i++) {
        cJSON *row = sb_add_table_row(table);
        append_name(row, kernels->skipped.items[i]->kernel);
        sb_remark(row, "%" PRId64, kernels->skipped.items[i]->count);
        sb_append_string(row, kernels->skipped.items[i]->reason);
    }
    if (kernels->skipped.count > MOST_SKIPPED) {
        sb_set_format(table, "text", "The JSON report has all %zu.", kernels->skipped.count);
    }
}

static void add_to_headline(cJSON *view, const sb_watch *watch) {
    const sb_watch_kernels *kernels = &watch->kernels;
    size_t varying = kernels->findings.count;
    bool has_ops = watch->processes.count > 0;
    char *headline =
        sb_format("%zu %s; %" PRId64 " distinct %s replayed, in %" PRId64 " runs%s%s", varying,
                  plural((int64_t)varying, "kernel varies", "kernels vary"), kernels->examined,
                  plural(kernels->examined, "launch was", "launches were"), kernels->runs,
                  has_ops ? ". " : "", has_ops ? sb_get_string(view, "headline") : "");
    sb_set_string(view, "headline", headline);
    free(headline);
}

void sb_add_kernel_view(cJSON *view, const sb_watch *watch) {
    const sb_watch_kernels *kernels = &watch->kernels;
    if (kernels->examined == 0 && kernels->skipped.count == 0) {
        return;
    }
    add_to_headline(view, watch);
    SB_EACH(const sb_varying_kernel *, k, kernels->findings) {
        add_in_full(view, k, "A kernel whose results vary");
        add_row(view, k, "varies");
    }
    SB_EACH(const sb_varying_kernel *, k, kernels->others) {
        if (k->fate >= SB_FATE_MIXED) {
            add_in_full(view, k, "A kernel that varies, perhaps only in scratch memory");
        }
    }
    add_scratch(view, kernels);
    add_skipped(view, kernels);
    if (kernels->examined > 0) {
        char *message = sb_format("%" PRId64 " distinct launches were replayed", kernels->examined);
        sb_add_view_row(view, "launch", "cuda", "all other launches", "pass", message);
        free(message);
    }
}
