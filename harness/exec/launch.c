/* Queueing a trial's runs on its device, each between the arena's two passes. */
#include "harness/exec/trial.h"

#include <math.h>
#include <stdlib.h>

enum { SHORTEST_LEAD = 60, LONGEST_LEAD = 5000 }; /* in microseconds */

const sb_conditions sb_baseline = {.poison = {0xFF, 0xFF, 0xFF}, .quiet = true};

/* A call whose region r begins at begins[r]. */
static sb_call call_at(sb_trial *trial, char *const *begins, void **data) {
    sb_call call = {sizeof call, &trial->impl->kernel,     &trial->problem, &trial->plan, data,
                    NULL,        trial->ctx->device.stream};
    memset(data, 0, SB_MAX_TENSORS * sizeof *data);
    for (int r = 0; r < trial->layout.arena.region_count; r++) {
        int t = trial->layout.tensor_of[r];
        *(t < 0 ? &call.workspace : &data[t]) = begins[r];
        if (t >= 0 && sb_shared_input(&trial->spec, t) >= 0) {
            data[sb_shared_input(&trial->spec, t)] = begins[r];
        }
    }
    return call;
}

static void find_begins(const sb_arena *arena, sb_chunk *live, char **begins) {
    for (int r = 0; r < arena->region_count; r++) {
        begins[r] = (char *)live + arena->regions[r].begin;
    }
}

sb_call sb_trial_call(sb_trial *trial, sb_chunk *live, void **data) {
    char *begins[SB_MAX_REGIONS];
    find_begins(&trial->layout.arena, live, begins);
    return call_at(trial, begins, data);
}

/* It goes by the quickest call, since a slow one may have compiled code or met a full queue. */
int sb_trial_lead_microseconds(const sb_trial *trial) {
    double quickest = trial->calls[0];
    for (int i = 1; i < SB_TIMED && i < trial->runs; i++) {
        quickest = fmin(quickest, trial->calls[i]);
    }
    return (int)fmin(fmax(2e6 * quickest, SHORTEST_LEAD), LONGEST_LEAD);
}

static sb_status launch(sb_trial *trial, char *const *begins, sb_message *why) {
    void *data[SB_MAX_TENSORS];
    sb_call call = call_at(trial, begins, data);
    sb_status status = sb_call_reset(&call, why);
    if (status == SB_OK) {
        double started = sb_now();
        sb_context_may_stall(trial->ctx, trial->runs == 0);
        status = sb_call_run(&call, why);
        sb_context_may_stall(trial->ctx, false);
        trial->calls[trial->runs % SB_TIMED] = sb_now() - started;
        sb_context_lock(trial->ctx);
    }
    /* A caller's own function may refuse values that were derived from the supplied ones. */
    bool declined_late =
        status == SB_UNSUPPORTED && trial->runs > 0 && trial->fixture->c.supplied == NULL;
    trial->runs++;
    return declined_late ? SB_ERROR : status;
}

/* A sanitizer notices only accesses outside an allocation, so each tensor gets one of its own. */
static sb_status launch_apart(sb_trial *trial, const sb_arena *arena, char *const *begins,
                              sb_message *why) {
    const sb_device *device = &trial->ctx->device;
    char *apart[SB_MAX_REGIONS] = {0};
    sb_status status = SB_OK;
    for (int r = 0; r < arena->region_count && status == SB_OK; r++) {
        size_t lead = (size_t)arena->regions[r].begin % 256;
        size_t bytes = (size_t)(arena->regions[r].end - arena->regions[r].begin);
        char *memory = device->allocate(lead + bytes);
        if (memory == NULL) {
            status = sb_say(why, SB_OUT_OF_MEMORY, "out of memory for exact allocations");
        } else {
            apart[r] = memory + lead;
            device->copy(apart[r], begins[r], bytes);
        }
    }
    if (status == SB_OK) {
        status = launch(trial, apart, why);
    }
    for (int r = 0; r < arena->region_count && apart[r] != NULL; r++) {
        size_t lead = (size_t)arena->regions[r].begin % 256;
        size_t bytes = (size_t)(arena->regions[r].end - arena->regions[r].begin);
        device->copy(begins[r], apart[r], bytes);
        device->release(apart[r] - lead, lead + bytes);
    }
    return status;
}

sb_slots sb_trial_slots(const sb_trial *trial, const sb_conditions *conditions, int count) {
    sb_slots runs = {.count = count};
    for (int i = 0; i < count; i++) {
        int64_t chunk = i * trial->layout.slot_chunks + conditions[i].placement * 256 / SB_CHUNK;
        runs.slots[i] = (sb_slot){trial->layout.arena.live + chunk, conditions[i].poison};
    }
    return runs;
}

void sb_trial_stage(sb_trial *trial) {
    sb_slots runs = sb_trial_slots(trial, &sb_baseline, 1);
    trial->ctx->device.stage(&trial->layout.arena, &runs);
}

static sb_status run_neighbour(sb_trial *trial, sb_message *why) {
    sb_status status = trial->neighbour ? sb_trial_warm(trial->neighbour, why) : SB_OK;
    if (status == SB_UNSUPPORTED) {
        trial->neighbour = NULL;
        return SB_OK;
    }
    return status;
}

sb_status sb_trial_queue(sb_trial *trial, const sb_conditions *conditions, int count, bool first,
                         sb_tally *tallies, sb_message *why) {
    const sb_device *device = &trial->ctx->device;
    const sb_arena *arena = &trial->layout.arena;
    sb_status status = conditions->after_neighbour ? run_neighbour(trial, why) : SB_OK;
    if (status != SB_OK) {
        return status;
    }
    sb_slots runs = sb_trial_slots(trial, conditions, count);
    if (conditions->late) {
        device->delay(sb_trial_lead_microseconds(trial));
    }
    device->stage(arena, &runs);
    status = conditions->quiet ? sb_context_wait(trial->ctx, why) : SB_OK;
    for (int i = 0; i < count && status == SB_OK; i++) {
        if (conditions[i].loaded) {
            device->load();
        }
        trial->conditions = conditions[i];
        char *begins[SB_MAX_REGIONS] = {0};
        find_begins(arena, runs.slots[i].live, begins);
        status = trial->fixture->runtime->exact_allocations
                     ? launch_apart(trial, arena, begins, why)
                     : launch(trial, begins, why);
    }
    if (status == SB_OK && conditions->quiet) {
        status = sb_context_wait(trial->ctx, why);
    }
    if (status == SB_OK && tallies != NULL) {
        device->inspect(arena, &runs, first, tallies);
    }
    return status;
}

sb_status sb_trial_warm(sb_trial *trial, sb_message *why) {
    return sb_trial_queue(trial, &sb_baseline, 1, false, NULL, why);
}

bool sb_trial_may_capture(const sb_trial *trial) {
    return trial->plan.capturable && getenv("SAMEBITS_NO_CAPTURE") == NULL;
}

bool sb_trial_end_capture(sb_trial *trial, sb_captured captured) {
    if (captured == SB_CAPTURE_BROKE) {
        /* The backend's own CUDA runtime may keep the error, and report it at its next launch. */
        sb_message ignored;
        sb_trial_warm(trial, &ignored);
    }
    return captured == SB_CAPTURED;
}

sb_status sb_trial_finish(sb_trial *trial, sb_status status, sb_message *why) {
    sb_message device_error;
    sb_reset_float_modes_after(trial->impl->module);
    if (sb_context_wait(trial->ctx, &device_error) != SB_OK) {
        *why = device_error;
        return SB_ERROR;
    }
    return status;
}
