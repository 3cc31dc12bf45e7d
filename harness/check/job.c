/* The order of a job's runs and checks. */
#include "harness/check/checks.h"

#include "harness/check/coverage.h"
#include "harness/check/describe.h"
#include "harness/check/mask.h"
#include "harness/check/related.h"
#include "harness/exec/notify.h"
#include "harness/exec/sample.h"

enum { SCALAR_RUNS = 2, TIMED_RUNS = 20 };

/* A thrifty plan gets two runs for each poison, which include one with late inputs and one under
 * load. It gets more only as long as they all fit into this time. */
static const double thrifty_seconds = 0.2;
enum { THRIFTY_RUNS = 2 * SB_POISONS };

typedef struct {
    sb_job_fn *take;
    sb_check option;      /* what --checks calls it, if it may be left out */
    sb_activity activity; /* these two say what a crash or an error is blamed on */
    const char *doing;    /* NULL for the job's ordinary runs */
} step;

/* A plain request only asks whether a finding shows again, so it need not prove any promise. */
static bool checks_required(const sb_job *job) {
    return sb_job_requires_runs(job) && !job->request->plain;
}

static int64_t runs_wanted(const sb_job *job) {
    bool on_host = job->impl->module->api->device == SB_HOST;
    int64_t runs = on_host ? job->request->host_repeats : 0;
    runs = runs ? runs : job->request->repeats;
    runs = runs ? runs : job->fixture->c.repeats;
    runs = runs ? runs : SB_DEFAULT_REPEATS;
    runs = runs < 2 && checks_required(job) ? 2 : runs;
    return job->impl->module->scalar && runs > SCALAR_RUNS ? SCALAR_RUNS : runs;
}

static sb_status open_trial(sb_job *job, sb_message *why) {
    job->time_renewed = sb_now();
    sb_status status = sb_trial_open(&job->trial, job->impl, job->fixture, why);
    if (status == SB_OK) {
        job->plan = job->trial.plan;
        job->plan.promises |= sb_job_required(job);
        status = sb_describe_plan(job, why);
        sb_tell_of_engine(job);
    }
    return status;
}

static sb_status take_extra_step(sb_job *job, sb_message *why) {
    return job->before_runs != NULL ? job->before_runs(job, why) : SB_OK;
}

static sb_status first_run(sb_job *job, sb_message *why) {
    return sb_repeat_first(&job->trial, &job->outcome, why);
}

/* This comes after the first run, to catch a kernel that always uses the plan it made last. A
 * caller's own function is spared, since another shape may have it compiled anew for all shapes. */
static sb_status open_neighbour(sb_job *job, sb_message *why) {
    if (runs_wanted(job) <= SCALAR_RUNS || job->fixture->c.supplied != NULL ||
        sb_job_thrift(job) != SB_ALL_RELATED) {
        return SB_OK;
    }
    sb_status status = sb_open_neighbour(&job->trial, &job->neighbour, why);
    sb_tally unused;
    if (job->trial.neighbour != NULL) {
        status = sb_trial_run(&job->neighbour, &sb_baseline, 1, true, &unused, why);
        job->trial.neighbour = status == SB_OK ? &job->neighbour : NULL;
    }
    return status == SB_UNSUPPORTED ? SB_OK : status;
}

/* A library has dozens of engines for a case, and its slowest would take most of a run's time. */
static sb_status afford_runs(sb_job *job, int64_t *runs, sb_message *why) {
    if (sb_job_thrift(job) == SB_ALL_RELATED || !job->request->escalate ||
        job->request->repeats != 0 || *runs <= THRIFTY_RUNS) {
        return SB_OK;
    }
    double started = sb_now();
    sb_status status = sb_repeat_rest(&job->trial, THRIFTY_RUNS, &job->outcome, why);
    double each = (sb_now() - started) / (THRIFTY_RUNS - 1);
    job->slow = each * (double)*runs > thrifty_seconds;
    *runs = job->slow ? (int64_t)(thrifty_seconds / each) : *runs;
    return status;
}

/* A kernel that keeps finishing its runs has not hung, however many were asked for. So the runs
 * stop early enough to leave time for judging them. */
static sb_status other_runs(sb_job *job, sb_message *why) {
    double timeout = job->request->timeout;
    sb_context_lock(job->trial.ctx); /* the wait is not the kernel's time */
    job->outcome.deadline = timeout > 0 ? sb_now() + 0.75 * timeout : 0;
    job->outcome.calm = !sb_job_wants(job, SB_CHECK_CONDITIONS);
    int64_t runs = runs_wanted(job);
    sb_status status = afford_runs(job, &runs, why);
    if (status == SB_OK && job->outcome.runs < runs) {
        /* That work releases the GPU lock, and waiting for it again would use up the deadline. */
        if (runs - job->outcome.runs <= SB_BATCH) {
            sb_work_during_next_runs(job);
        }
        status = sb_repeat_rest(&job->trial, runs, &job->outcome, why);
    }
    if (status == SB_OK && job->outcome.runs < runs) {
        job->result->runs_wanted = runs;
    }
    return status;
}

static sb_status describe_outcome(sb_job *job, sb_message *why) {
    (void)why;
    job->result->runs = job->outcome.runs;
    job->result->distinct = (int64_t)job->outcome.distinct_count;
    sb_take_digests(job);
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        if (job->outcome.first.at[t].data != NULL) {
            sb_output_digest *entry =
                sb_schema_append(&sb_output_digest_schema, &job->result->digests);
            sb_assign(&entry->tensor, sb_job_spec(job)->tensors[t].name);
            sb_assign(&entry->digest, job->digests[t].hex);
        }
    }
    return SB_OK;
}

/* On a large case, the `cpu` backend runs once, on plain arrays. */
static sb_status judge_large_scalar(sb_job *job, sb_message *why) {
    sb_problem problem = sb_spec_problem(sb_job_spec(job));
    sb_status status = sb_prepare(job->impl, &problem, &job->plan, why);
    if (status != SB_OK) {
        return status;
    }
    status = sb_describe_plan(job, why);
    if (job->impl->kernel.release != NULL) {
        job->impl->kernel.release(&job->plan);
    }
    const sb_arrays *outputs = NULL;
    status = status == SB_OK ? sb_fixture_portable(job->fixture, &outputs, why) : status;
    if (status == SB_OK) {
        job->outcome.first = *outputs;
        status = sb_find_truth(job, why);
    }
    if (status == SB_OK) {
        sb_outcome_count(&job->outcome, 0);
        job->result->runs = job->result->distinct = 1;
        status = sb_check_values(job, why);
    }
    job->outcome.first = (sb_arrays){0}; /* they are the fixture's */
    return status;
}

static const step running[] = {
    {open_trial},
    {sb_check_judgeable},
    {take_extra_step},
    {first_run},
    {open_neighbour, SB_CHECK_CONDITIONS, SB_RUNNING_RELATED_CASE,
     "running another shape between repeats"},
    {other_runs},
    {0},
};

static const step judging[] = {
    {describe_outcome},
    {sb_find_unwritten},
    {sb_find_truth},
    {sb_check_unwritten},
    {sb_check_bytes},
    {sb_check_values},
    {sb_check_guards},
    {sb_check_portable, SB_CHECK_PORTABLE},
    {0},
};

static const step probing[] = {
    {sb_check_exact, SB_CHECK_EXACT, SB_RUNNING_EXACT_INPUTS, "running on exact inputs"},
    {sb_check_decisive, SB_CHECK_EXACT, SB_RUNNING_RELATED_CASE, "running on decisive inputs"},
    {sb_check_redrawn, SB_CHECK_EXACT, SB_RUNNING_RELATED_CASE, "running on random inputs"},
    {sb_check_effects, SB_CHECK_EFFECTS, SB_RUNNING_RELATED_CASE,
     "running with one input or parameter changed"},
    {sb_check_new_inputs, SB_CHECK_NEW_INPUTS, SB_RUNNING_RELATED_CASE,
     "running on new inputs at the same addresses"},
    {sb_check_history, SB_CHECK_NEW_INPUTS, SB_RUNNING_RELATED_CASE,
     "running on new inputs at the same addresses"},
    {sb_check_special_values, SB_CHECK_SPECIAL_VALUES, SB_RUNNING_RELATED_CASE,
     "running on special values"},
    /* A stale result is wrong on these inputs too, so the check that can name it comes first. */
    {sb_check_lost_terms, SB_CHECK_EXACT, SB_RUNNING_RELATED_CASE, "running on decisive inputs"},
    {sb_check_batch, SB_CHECK_BATCH, SB_RUNNING_RELATED_CASE, "running parts of the batch"},
    {sb_check_contract, SB_CHECK_DROPOUT_CONTRACT, SB_RUNNING_RELATED_CASE,
     "running with other seeds"},
    /* It always describes the strength, and asks for itself whether to escalate. */
    {sb_check_strength, SB_NO_CHECK, SB_RUNNING_RELATED_CASE, "running at larger sizes"},
    {0},
};

static sb_status take_step(sb_job *job, const step *next, sb_message *why) {
    if (next->option != SB_NO_CHECK && !sb_job_wants(job, next->option)) {
        return SB_OK;
    }
    job->doing = next->doing ? next->doing : "";
    job->activity = next->activity;
    job->check = next->option;
    job->step_has_error = false;
    sb_worker_will(job->activity, job->doing);
    sb_status status = next->take(job, why);
    sb_worker_will(SB_RUNNING_AS_WRITTEN, "");
    if (status == SB_ERROR) {
        sb_report_error(job, why);
    }
    return status;
}

static sb_status take_steps(sb_job *job, const step *steps, sb_message *why) {
    sb_status status = SB_OK;
    for (; steps->take != NULL && status == SB_OK; steps++) {
        status = take_step(job, steps, why);
    }
    return status;
}

/* Should a later check end the worker, the supervisor still reports what has been found. */
static void tell_of_findings(const sb_job *job) {
    sb_result *copy = sb_schema_copy(&sb_result_schema, job->result);
    sb_attach_facts(copy, job->failure_facts);
    job->tell_so_far(copy);
    sb_result_free(copy);
}

static sb_status probe(sb_job *job, sb_message *why) {
    size_t told = 0;
    for (const step *next = probing; next->take != NULL; next++) {
        bool required = next->option == SB_CHECK_BATCH && sb_job_required(job) & SB_BATCH_INVARIANT;
        if (sb_job_is_settled(job) && !required) {
            continue;
        }
        if (job->troubled && job->result->findings.count > told) {
            tell_of_findings(job);
            told = job->result->findings.count;
        }
        sb_renew_time(job);
        sb_status status = take_step(job, next, why);
        if (status == SB_OUT_OF_MEMORY || job->trial.ctx->lost) {
            return status;
        }
        if (status == SB_UNSUPPORTED && next->option == SB_CHECK_BATCH) {
            job->no_batches = *why;
        }
    }
    sb_note_unchecked_promises(job);
    sb_renew_time(job);
    return SB_OK;
}

/* The extra runs are ordinary ones, so one that loses the GPU is the kernel's crash. */
static sb_status profile(sb_job *job, sb_message *why) {
    job->timing = true;
    sb_profile(job);
    job->timing = false;
    return sb_context_wait(job->trial.ctx, why);
}

static sb_status conclude(sb_job *job, sb_status status, const sb_message *why) {
    if (job->troubled) {
        sb_attach_facts(job->result, job->failure_facts);
    }
    if (status == SB_UNSUPPORTED && !job->troubled) {
        sb_assign(&job->result->reason, why->text);
    } else {
        sb_refuse_empty_pass(job);
    }
    if (status == SB_OUT_OF_MEMORY && job->troubled) {
        sb_leave_unjudged(job, why->text);
    }
    if (checks_required(job) && !job->request->bench) {
        sb_demand_required(job);
    }
    return status == SB_OUT_OF_MEMORY && !job->troubled ? status : SB_OK;
}

sb_status sb_judge_kernel(sb_job *job, sb_message *why) {
    if (job->impl->module->scalar && sb_is_large(job->fixture) && !checks_required(job)) {
        return conclude(job, take_step(job, &(step){judge_large_scalar}, why), why);
    }
    sb_status status = take_steps(job, running, why);
    status = status == SB_OK ? take_steps(job, judging, why) : status;
    bool plain = job->request->plain;
    status = status == SB_OK && !plain ? probe(job, why) : status;
    bool verdict_only =
        plain || job->result->runs_wanted != 0 || job->request->checks.bits >> SB_CHECK_CORE & 1;
    /* A job with a finding is profiled anyway, since a rule may name the kernels it launched. */
    if (status == SB_OK && (!verdict_only || job->troubled) && !job->request->peers) {
        status = take_step(job, &(step){profile, .doing = "timing it"}, why);
    }
    return conclude(job, status, why);
}

sb_status sb_judge_outcome(sb_job *job, sb_message *why) {
    sb_status status = sb_describe_plan(job, why);
    status = status == SB_OK ? sb_check_judgeable(job, why) : status;
    return conclude(job, status == SB_OK ? take_steps(job, judging, why) : status, why);
}

static sb_status time_trial(sb_job *job, sb_message *why) {
    double kernel = 0;
    double copy = 0;
    sb_status status = sb_trial_time(&job->trial, TIMED_RUNS, &kernel, &copy, why);
    if (status == SB_OK) {
        job->result->runs = TIMED_RUNS;
        job->result->milliseconds = kernel * 1e3;
        job->result->copy_milliseconds = copy * 1e3;
        sb_name_launches(job);
    }
    return status;
}

sb_status sb_time_kernel(sb_job *job, sb_message *why) {
    static const step timing[] = {{open_trial}, {time_trial}, {0}};
    return conclude(job, take_steps(job, timing, why), why);
}

void sb_job_free(sb_job *job) {
    sb_trial_close(&job->neighbour);
    sb_trial_close(&job->trial);
    cJSON_Delete(job->failure_facts);
    sb_strings_free(&job->errors);
    sb_outcome_free(&job->outcome);
    sb_eval_free(&job->own_truth);
    sb_array_free(&job->mask);
    sb_arrays_free(&job->unwritten);
}
