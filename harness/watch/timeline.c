/* The page's timeline: a lane for each process, with its calls counted in slices of time, and a
 * mark for each finding. */
#include "harness/render/outline.h"
#include "harness/watch/view.h"

#include <math.h>

enum { SLICES = 150, MOST_LANES = 32 };

static int slice_of(int64_t microseconds, double seconds) {
    return (int)fmin(fmax((double)microseconds / 1e6 / seconds * SLICES, 0), SLICES - 1);
}

static void add_point(cJSON *points, int slice, int64_t count, const sb_watch_site *site) {
    sb_text text = {0};
    sb_text_add(&text, "%s, ", sb_given(site->op) ? site->op : "a kernel");
    sb_text_add_site(&text, site);
    cJSON *point = sb_append_object(points);
    sb_set_int(point, "slice", slice);
    sb_set_int(point, "count", count);
    sb_set_string(point, "text", text.chars);
    sb_text_free(&text);
}

static void add_calls(cJSON *points, const sb_watch_process *process, double seconds) {
    int64_t counts[SLICES] = {0};
    const sb_call_form *first[SLICES] = {0};
    SB_EACH(const sb_watch_call *, call, process->calls) {
        int slice = slice_of(call->at, seconds);
        counts[slice]++;
        first[slice] = first[slice] ? first[slice] : sb_form_of_call(process, call);
    }
    for (int slice = 0; slice < SLICES; slice++) {
        if (first[slice] != NULL) {
            add_point(points, slice, counts[slice], &first[slice]->site);
        }
    }
}

/* The launches that were replayed, in all processes. */
static void add_kernel_lane(cJSON *lane, const sb_watch_kernels *kernels, double seconds) {
    sb_set_string(lane, "name", "CUDA launches");
    int64_t counts[SLICES] = {0};
    SB_EACH(int64_t, at, kernels->replayed_at) {
        counts[slice_of(at, seconds)]++;
    }
    cJSON *points = sb_array_at(lane, "calls"), *marks = sb_array_at(lane, "findings");
    for (int slice = 0; slice < SLICES; slice++) {
        if (counts[slice] > 0) {
            cJSON *point = sb_append_object(points);
            sb_set_int(point, "slice", slice);
            sb_set_int(point, "count", counts[slice]);
            sb_set_string(point, "text", "a launch that was replayed");
        }
    }
    SB_EACH(const sb_varying_kernel *, finding, kernels->findings) {
        add_point(marks, slice_of(finding->at, seconds), 1, &finding->site);
    }
}

void sb_add_timeline(cJSON *sections, const sb_watch *watch, double seconds) {
    if ((watch->processes.count == 0 && watch->kernels.examined == 0) || !(seconds > 0)) {
        return;
    }
    cJSON *timeline = sb_object_at(sb_add_section(sections, "Timeline"), "timeline");
    sb_set_measure(timeline, "seconds", seconds);
    sb_set_int(timeline, "slices", SLICES);
    for (size_t i = 0; i < watch->processes.count && i < MOST_LANES; i++) {
        const sb_watch_process *process = watch->processes.items[i];
        cJSON *lane = sb_append_object(sb_array_at(timeline, "lanes"));
        sb_set_string(lane, "name", process->name);
        add_calls(sb_array_at(lane, "calls"), process, seconds);
        cJSON *marks = sb_array_at(lane, "findings");
        SB_EACH(const sb_op_finding *, finding, watch->findings) {
            if (strcmp(finding->process, process->name) == 0) {
                add_point(marks, slice_of(finding->at, seconds), 1, &finding->form.site);
            }
        }
    }
    if (watch->kernels.examined > 0) {
        add_kernel_lane(sb_append_object(sb_array_at(timeline, "lanes")), &watch->kernels, seconds);
    }
}
