#include "harness/exec/hooks.h"

#include "harness/exec/later.h"
#include "harness/exec/notify.h"

static const double LOCK_HANDOVER_SECONDS = 500e-6;
static const uint64_t LARGEST_WORKSPACE = 1ULL << 46;

void sb_release_plan(const sb_impl *impl, sb_plan *plan) {
    if (impl->kernel.release != NULL) {
        impl->kernel.release(plan);
    }
}

/* A plugin may return anything, with or without a message. */
static sb_status checked(sb_status status, const char *call, sb_message *why) {
    why->text[sizeof why->text - 1] = '\0';
    if (status != SB_OK && why->text[0] == '\0') {
        sb_say(why, status, "%s returned %d and gave no reason", call, (int)status);
    }
    return (unsigned)status <= SB_OUT_OF_MEMORY ? status : SB_ERROR;
}

static sb_status call_prepare(const sb_impl *impl, const sb_problem *problem, sb_plan *plan,
                              sb_message *why) {
    sb_context *ctx = impl->module->ctx;
    if (ctx->slow_plans) {
        sb_context_unlock(ctx);
    }
    double started = sb_now();
    sb_context_may_stall(ctx, true);
    sb_status status = impl->kernel.prepare(&impl->kernel, problem, plan, why);
    sb_context_may_stall(ctx, false);
    ctx->slow_plans = sb_now() - started > LOCK_HANDOVER_SECONDS;
    return checked(status, "prepare", why);
}

sb_status sb_prepare(const sb_impl *impl, sb_problem *problem, sb_plan *plan, sb_message *why) {
    *plan = (sb_plan){.size = sizeof *plan,
                      .promises = SB_RUN_TO_RUN,
                      .accumulator = sb_default_accumulator(problem->dtype)};
    if (!sb_fit_problem(&impl->kernel, problem, why)) {
        return SB_UNSUPPORTED;
    }
    if (impl->kernel.prepare == NULL) {
        return SB_OK;
    }
    why->text[0] = '\0';
    sb_worker_calls_kernel();
    sb_status status = call_prepare(impl, problem, plan, why);
    plan->note[sizeof plan->note - 1] = '\0';
    if (status != SB_OK) {
        return status;
    }
    plan->promises = sb_with_implied_promises(plan->promises);
    if (!sb_dtype_is_float(plan->accumulator)) {
        status = sb_say(why, SB_ERROR, "the plan's accumulator is not a floating-point dtype");
    } else if (sb_dtype_is_fp8(plan->accumulator)) {
        status = sb_say(why, SB_ERROR, "the plan's accumulator must have 16 bits or more");
    } else if (plan->workspace_bytes > LARGEST_WORKSPACE) {
        status = sb_say(why, SB_ERROR, "the plan asks for a workspace of %.3g bytes",
                        (double)plan->workspace_bytes);
    }
    if (status != SB_OK) {
        sb_release_plan(impl, plan);
    }
    return status;
}

sb_status sb_call_run(const sb_call *call, sb_message *why) {
    return checked(call->kernel->run(call, why), "run", why);
}

sb_status sb_call_reset(const sb_call *call, sb_message *why) {
    why->text[0] = '\0';
    sb_worker_calls_kernel();
    return call->kernel->reset ? checked(call->kernel->reset(call, why), "reset", why) : SB_OK;
}
