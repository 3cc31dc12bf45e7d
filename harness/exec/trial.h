/* One kernel, prepared for one fixture, with the fixture's inputs in guarded device memory. */
#ifndef SB_EXEC_TRIAL_H
#define SB_EXEC_TRIAL_H

#include "harness/exec/fixture.h"
#include "harness/exec/hooks.h"

/* Runs are queued in batches of at most this many, with one wait for each batch. */
enum { SB_BATCH = 256, SB_PLACEMENTS = 251 };
/* How many runs a result's time comes from, at most. */
enum { SB_TIMED = 5 };

/* What may change from run to run, and must not matter. */
typedef struct {
    sb_poison poison;
    int placement;        /* moves every buffer by this many times 256 bytes */
    bool quiet;           /* all streams are idle before the kernel starts, and before inspecting */
    bool late;            /* the inputs reach the stream after the kernel has been launched */
    bool loaded;          /* another stream is busy */
    bool after_neighbour; /* the same kernel runs on another shape first */
} sb_conditions;

/* The conditions of a job's first run: quiet, with poison that reads as NaN. */
extern const sb_conditions sb_baseline;

/* Where a trial's tensors lie. */
typedef struct {
    sb_arena arena;
    /* By region; -1 for the workspace. A region that two tensors share counts as the output's. */
    int tensor_of[SB_MAX_REGIONS];
    int64_t output_chunks, image_chunks, mask_count;
    int64_t shared_chunks; /* after the image's others, for inputs that outputs overwrite */
    int slot_count;
    int64_t slot_chunks; /* from one slot to the next */
} sb_arena_layout;

/* It holds pointers to itself, so it must not be moved while open. */
typedef struct sb_trial {
    const sb_impl *impl;
    sb_fixture *fixture;
    sb_spec spec;
    sb_problem problem;
    sb_plan plan;
    bool prepared;
    bool may_replay; /* the coming runs differ in poison and placement alone */
    /* If set, it is called once, while the device works on the next batch of runs. */
    void (*overlapped)(void *context);
    void *overlapped_context;
    int64_t runs;
    sb_conditions conditions; /* of the latest run */
    double calls[SB_TIMED];   /* the host seconds of the latest calls of `run`, as a ring */

    sb_context *ctx;
    sb_block *block;
    sb_arena_layout layout;
    sb_tally *tallies;                /* on the device, right after the arena's damage records */
    struct sb_trial *neighbour;       /* for after_neighbour; may be NULL */
    sb_damage damage[SB_MAX_REGIONS]; /* since the last fresh run */
} sb_trial;

/* For a kernel that is part of the harness: the trial whose run this call is. */
static inline const sb_trial *sb_trial_of(const sb_call *call) {
    return (const sb_trial *)((const char *)call->plan - offsetof(sb_trial, plan));
}

/* Close the trial whatever this returns. */
sb_status sb_trial_open(sb_trial *trial, const sb_impl *impl, sb_fixture *fixture, sb_message *why);
void sb_trial_close(sb_trial *trial);

/* Prepares the kernel again with another seed, keeping the inputs. */
sb_status sb_trial_reseed(sb_trial *trial, uint64_t seed, sb_message *why);

/* Gives later runs other values in the inputs that have a bit in `tensors`. The plan and the
 * addresses stay. */
sb_status sb_trial_load(sb_trial *trial, const sb_arrays *inputs, uint32_t tensors,
                        sb_message *why);

/* Makes `count` runs, at most SB_BATCH, and gives each one's tally. With `fresh`, earlier runs are
 * forgotten. SB_UNSUPPORTED means that the kernel declined at its first run. */
sb_status sb_trial_run(sb_trial *trial, const sb_conditions *conditions, int count, bool fresh,
                       sb_tally *tallies, sb_message *why);

/* Reads each output element's lowest or highest value since the last fresh run, replacing what
 * `outputs` held. */
sb_status sb_trial_read(sb_trial *trial, bool highest, sb_arrays *outputs, sb_message *why);

/* Reads the tensor in one region as the last run left it. That run must have had placement 0. */
sb_status sb_trial_read_live(sb_trial *trial, int region, sb_array *array, sb_message *why);

/* One fresh run, and its outputs. */
sb_status sb_trial_once(sb_trial *trial, sb_conditions conditions, sb_arrays *outputs,
                        sb_message *why);
/* Opens a trial, makes one baseline run, reads its outputs and closes the trial. */
sb_status sb_run_once(const sb_impl *impl, sb_fixture *fixture, sb_arrays *outputs,
                      sb_message *why);
/* The same, with a copy of the plan, whose pointers are no longer valid. */
sb_status sb_run_planned(const sb_impl *impl, sb_fixture *fixture, sb_arrays *outputs,
                         sb_plan *plan, sb_message *why);

/* The median seconds of `count` runs, at most SB_BATCH, and of as many device copies that move the
 * same number of bytes. */
sb_status sb_trial_time(sb_trial *trial, int count, double *kernel, double *copy, sb_message *why);

typedef struct {
    int runs;
    double median, spread; /* in seconds; the spread is half the interquartile range */
} sb_timing;

/* The kernel's time: on the host, of the runs just made; on a GPU, of a few more. An error ends
 * them and is not reported. */
sb_timing sb_trial_timing(sb_trial *trial);

/* Calls `launched` with each GPU kernel of one run, for a capturable plan on a device that can
 * capture. False if that failed, which does no other harm. */
bool sb_trial_capture(sb_trial *trial, void (*launched)(void *names, const char *kernel),
                      void *names);

/* Whether the kernel writes this tensor. */
static inline bool sb_plan_gives(const sb_plan *plan, const sb_spec *spec, int tensor) {
    sb_role role = spec->tensors[tensor].role;
    return role == SB_OUTPUT ||
           (role == SB_OPTIONAL_OUTPUT && plan->optional_outputs >> tensor & 1 &&
            spec->facts[tensor].absent_without == NULL);
}

/* Whether the plan and the user allow its runs to be captured in a CUDA graph. */
bool sb_trial_may_capture(const sb_trial *trial);

/* The rest are the steps that the files of exec/ share. */

/* Lays the tensors out, borrows memory and uploads the inputs. */
sb_status sb_trial_set_up_arena(sb_trial *trial, sb_message *why);
/* A call on the tensors in one slot. `data` is an array of SB_MAX_TENSORS. */
sb_call sb_trial_call(sb_trial *trial, sb_chunk *live, void **data);
/* The slots of the arena for a group of runs that are staged and inspected together. */
sb_slots sb_trial_slots(const sb_trial *trial, const sb_conditions *conditions, int count);
/* Queues the first of these runs by replaying one recorded group of up to `most`, if the kernel and
 * the device allow it, and returns how many. Every group has the first one's placements. */
int sb_trial_replay(sb_trial *trial, const sb_conditions *conditions, int count, int most);
/* Recovers from a capture that broke. Returns whether the work was captured. */
bool sb_trial_end_capture(sb_trial *trial, sb_captured captured);
/* Queues one such group of runs. With `tallies` NULL, the runs are not inspected. */
sb_status sb_trial_queue(sb_trial *trial, const sb_conditions *conditions, int count, bool first,
                         sb_tally *tallies, sb_message *why);
/* Queues the stage pass for a baseline run. */
void sb_trial_stage(sb_trial *trial);
/* Queues a baseline run that is not inspected. */
sb_status sb_trial_warm(sb_trial *trial, sb_message *why);
/* Waits for the device. A device error replaces `status`. */
sb_status sb_trial_finish(sb_trial *trial, sb_status status, sb_message *why);
/* A delay that is longer than the kernel takes to queue its work. */
int sb_trial_lead_microseconds(const sb_trial *trial);

#endif
