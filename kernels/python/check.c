#include "kernels/python/check.h"

#include "harness/base/paths.h"
#include "harness/case/supplied.h"
#include "harness/exec/capacity.h"
#include "harness/exec/module.h"
#include "reference/derived.h"

#include <fenv.h>
#include <math.h>
#include <omp.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

/* The caller's process goes on after a check, so it gets larger blocks of memory back. */
static const size_t LARGEST_KEPT_BLOCK = (size_t)32 << 20;

/* No other worker shares this GPU, so it is never locked. */
static sb_runtime runtime;

typedef struct {
    sb_check_call *call;
    sb_backend backend;
    sb_module module;
    sb_impl impl;
    sb_supplied supplied;
    sb_fixture fixture;
    sb_job job;
    int64_t plans;
    const sb_call *running;
} session;

static session *current;

/* A kernel may keep a view of its arguments, so a block's pages go back but its addresses stay. */
static void release_pages(void *memory, size_t bytes) {
    madvise(memory, bytes, MADV_DONTNEED);
}

/* OpenMP's threads do not survive a fork, and a child that waited for them would hang. */
static void use_one_thread(void) {
    omp_set_num_threads(1);
}

const char *samebits_check_start(const char *program) {
    static char *tables;
    if (tables == NULL) {
        sb_init_json();
        pthread_atfork(NULL, NULL, use_one_thread);
        sb_program_link = sb_strdup(program);
        runtime.host.device = *sb_host_device();
        runtime.host.device.release = release_pages;
        tables = sb_describe_tables();
    }
    return tables;
}

static void record_nothing(void *recorder, const char *key, const char *value) {
    (void)recorder;
    (void)key;
    (void)value;
}

sb_status samebits_check_open_gpu(int index, void **stream, sb_message *why) {
    if (runtime.gpu.device.wait == NULL) {
        const sb_setup setup = {sizeof setup, index, .record = record_nothing};
        runtime.gpu_index = index;
        sb_status status = sb_open_cuda(&setup, &runtime.gpu.device, why);
        if (status != SB_OK) {
            return status;
        }
    }
    if (index != runtime.gpu_index) {
        return sb_say(why, SB_UNSUPPORTED,
                      "a process can make its checks on only one GPU, and this one has used GPU %d",
                      runtime.gpu_index);
    }
    *stream = runtime.gpu.device.stream;
    sb_message error;
    return sb_context_wait(&runtime.gpu, &error) == SB_OK
               ? SB_OK
               : sb_say(why, SB_ERROR,
                        "an earlier error has made CUDA unusable until the process ends: %s",
                        error.text);
}

void samebits_check_copy(void *to, const void *from, size_t bytes) {
    if (bytes > 0) {
        current->module.ctx->device.copy(to, from, bytes);
    }
}

/* An error stays with the device, so the job's next wait reports it. */
void samebits_check_wait(void) {
    sb_message ignored;
    sb_context_wait(current->module.ctx, &ignored);
}

bool samebits_check_take_truth(sb_eval *eval, int tensor, const void *derived) {
    return sb_truth_from_derived(eval, tensor, derived);
}

static size_t kept_bytes(const sb_tensor *tensor) {
    const size_t bytes = (size_t)(sb_tensor_span(tensor) * sb_dtype_size(tensor->dtype));
    return tensor->role == SB_INPUT ? bytes : 0;
}

void samebits_check_keep_inputs(bool restore) {
    const sb_call *call = current->running;
    char *kept = call->workspace;
    for (int t = 0; t < call->problem->tensor_count; t++) {
        const size_t bytes = kept_bytes(&call->problem->tensors[t]);
        samebits_check_copy(restore ? call->data[t] : kept, restore ? kept : call->data[t], bytes);
        kept += bytes;
    }
}

static sb_status prepare(const sb_kernel *kernel, const sb_problem *problem, sb_plan *plan,
                         sb_message *why) {
    (void)kernel;
    (void)why;
    const sb_check_call *call = current->call;
    plan->promises = call->promises;
    plan->accumulator = call->accumulator;
    plan->precision = call->precision;
    for (int t = 0; t < problem->tensor_count && call->gradients; t++) {
        plan->workspace_bytes += kept_bytes(&problem->tensors[t]);
    }
    plan->state = (void *)(intptr_t)++current->plans; // NOLINT(performance-no-int-to-ptr)
    return SB_OK;
}

/* Any failure but the kernel's own ends the job as a lack of memory does: at once, and unjudged. */
static sb_status run(const sb_call *call, sb_message *why) {
    sb_job *job = &current->job;
    const sb_trial *trial = sb_trial_of(call);
    sb_check_run arguments = {.tensors = call->problem->tensors,
                              .data = call->data,
                              .plan = (intptr_t)call->plan->state,
                              .as_written = trial->fixture == job->fixture &&
                                            job->activity == SB_RUNNING_AS_WRITTEN};
    int status = SB_OUT_OF_MEMORY;
    if (!current->call->stopped) {
        current->running = call;
        samebits_begin_run(call, &arguments.poison, &arguments.quiet);
        current->call->run(&arguments, &status, why);
        samebits_end_run();
    }
    return (sb_status)status;
}

static const char *find_shapes(void *context, const char *question) {
    const char *answer = NULL;
    ((const session *)context)->call->shapes(question, &answer);
    return answer;
}

/* The search for a cause tries other indices too, and one out of range could cost the GPU. */
static bool stays_in_range(const sb_array *array, const sb_array *supplied) {
    if (array->data == supplied->data || supplied->data == NULL ||
        sb_dtype_is_float(supplied->dtype)) {
        return true;
    }
    double low = INFINITY;
    double high = -INFINITY;
    for (int64_t i = 0; i < supplied->count; i++) {
        low = sb_smaller(low, sb_at(supplied, i));
        high = sb_larger(high, sb_at(supplied, i));
    }
    int64_t i = 0;
    while (i < array->count && sb_at(array, i) >= low && sb_at(array, i) <= high) {
        i++;
    }
    return i == array->count;
}

/* Labels may have a gap in their range, as above an ignored -100, and offsets have an order. So a
 * likely mistake may only have them as they are, in part, or all 0. */
static bool keeps_indices(const sb_array *array, const sb_array *supplied) {
    if (array->data == supplied->data || supplied->data == NULL || array->count == 0 ||
        sb_dtype_is_float(supplied->dtype) || sb_dtype_size(supplied->dtype) == 1) {
        return true;
    }
    const char *all = supplied->data;
    const size_t bytes = sb_array_bytes(array);
    for (size_t at = 0; at + bytes <= sb_array_bytes(supplied); at += bytes) {
        if (array->dtype == supplied->dtype && memcmp(all + at, array->data, bytes) == 0) {
            return true;
        }
    }
    int64_t zeros = 0;
    while (zeros < array->count && sb_at(array, zeros) == 0) {
        zeros++;
    }
    return zeros == array->count;
}

static sb_status find_truth(void *context, const sb_problem *problem, const sb_array *inputs,
                            sb_eval *eval, sb_message *why) {
    const session *s = context;
    for (int t = 0; t < problem->tensor_count; t++) {
        const sb_array *supplied = &s->supplied.inputs.at[t];
        if (!stays_in_range(&inputs[t], supplied) ||
            (eval->is_hypothesis && !keeps_indices(&inputs[t], supplied))) {
            return sb_say(why, SB_ERROR, "%s is out of its range", problem->tensors[t].name);
        }
    }
    int status = SB_OUT_OF_MEMORY;
    if (!s->call->stopped) {
        const bool special = s->job.check == SB_CHECK_SPECIAL_VALUES;
        s->call->truth(inputs, special, eval->is_hypothesis, eval, &status);
    }
    if (status == SB_UNSUPPORTED) {
        eval->out_of_time = true;
        return sb_say(why, SB_ERROR, "the search for a cause has used its time");
    }
    return sb_say(why, (sb_status)status, "the reference fails on these inputs");
}

static sb_status make_case(session *s, const sb_op *op, sb_message *why) {
    const sb_check_call *call = s->call;
    sb_case *c = &s->fixture.c;
    *c = (sb_case){.name = sb_strdup(op->name),
                   .spec = {op, call->dtype, .rank = sb_size_count(op), .shape = {call->rows}},
                   .repeats = call->repeats,
                   .require = call->require,
                   .supplied = &s->supplied};
    for (int t = 0; op->tensors[t].role == SB_INPUT; t++) {
        c->tensors[t].offset = call->inputs[t].offset;
        c->tensors[t].has_strides = call->inputs[t].has_strides;
        memcpy(c->tensors[t].strides, call->inputs[t].strides, sizeof c->tensors[t].strides);
    }
    return sb_case_resolve(c, why) ? SB_OK : SB_ERROR;
}

static sb_status take_inputs(session *s, sb_message *why) {
    const sb_spec *spec = &s->fixture.c.spec;
    for (int t = 0; spec->tensors[t].role == SB_INPUT; t++) {
        sb_array *array = &s->fixture.inputs.at[t];
        if (s->call->inputs[t].values == NULL) {
            continue;
        }
        if (!sb_array_init(array, &spec->tensors[t], spec->tensors[t].dtype)) {
            return sb_no_memory(why, "the inputs");
        }
        sb_context_download(s->module.ctx, array->data, s->call->inputs[t].values,
                            sb_array_bytes(array));
        s->supplied.inputs.at[t] = *array;
    }
    sb_status status = sb_context_wait(s->module.ctx, why);
    if (status == SB_OK) {
        sb_study_supplied(&s->supplied, spec);
    }
    return status == SB_OK ? sb_fixture_fill(&s->fixture, why) : status;
}

static void tell_nobody(const sb_result *result) {
    (void)result;
}

/* Larger sizes are left out, since nothing says how the arguments would have to grow. */
static sb_request *make_request(const sb_check_call *call) {
    sb_request *request = sb_request_new();
    const uint32_t left_out =
        1U << SB_CHECK_ESCALATION | (call->special_values ? 0 : 1U << SB_CHECK_SPECIAL_VALUES);
    request->checks = (sb_name_set){true, ((1U << SB_LATER_CHECK) - 1) & ~left_out};
    request->escalate = true;
    request->plain = call->plain;
    return request;
}

static char *judge(session *s, sb_message *why) {
    sb_request *request = make_request(s->call);
    s->job = (sb_job){.request = request,
                      .impl = &s->impl,
                      .fixture = &s->fixture,
                      .result = sb_result_new(),
                      .tell_so_far = tell_nobody};
    const sb_status status = sb_judge_with_allocations(&s->job, why);
    char *text = NULL;
    if (status == SB_OK) {
        cJSON *json = sb_result_json(s->job.result);
        text = sb_json_text(json);
        cJSON_Delete(json);
    }
    sb_job_free(&s->job);
    sb_result_free(s->job.result);
    sb_request_free(request);
    return text;
}

static void set_up(session *s, sb_check_call *call) {
    static char name[] = "python/kernel";
    s->call = call;
    s->backend = (sb_backend){.name = "python", .device = call->on_gpu ? SB_CUDA : SB_HOST};
    s->module = (sb_module){&s->backend, call->on_gpu ? &runtime.gpu : &runtime.host, true};
    s->impl = (sb_impl){
        .module = &s->module,
        .name = name,
        .kernel = {
            .prepare = prepare, .run = run, .features = UINT32_MAX, .later_dtypes = UINT32_MAX}};
    s->supplied = (sb_supplied){.has_reference = call->truth != NULL, .tied = call->tied};
    s->fixture.runtime = &runtime;
}

static void give_memory_back(sb_context *ctx) {
    for (int i = 0; i < SB_BLOCKS && !ctx->lost; i++) {
        const sb_block block = ctx->blocks[i];
        if (block.bytes > LARGEST_KEPT_BLOCK) {
            ctx->device.release(block.memory, block.bytes);
            ctx->blocks[i] = ctx == &runtime.host ? block : (sb_block){0};
        }
    }
}

/* The harness works in the default modes. Its threads may be PyTorch's too, so each gets its own
 * modes back. */
static void keep_float_modes(bool restore) {
    static _Thread_local fenv_t modes;
#pragma omp parallel
    {
        static _Thread_local bool saved;
        if (!restore) {
            fegetenv(&modes);
            fesetenv(FE_DFL_ENV);
        } else if (saved) {
            fesetenv(&modes);
        }
        saved = !restore;
    }
}

const char *samebits_check(sb_check_call *call, sb_message *why) {
    static char *answer;
    free(answer);
    answer = NULL;
    keep_float_modes(false);
    session *s = current = sb_calloc(1, sizeof *s);
    set_up(s, call);
    const sb_op_callbacks callbacks = {find_shapes, call->truth ? find_truth : NULL, s};
    sb_op *op = sb_define_op(call->descriptor, &callbacks, why);
    if (op != NULL && sb_register_op(op, why) && make_case(s, op, why) == SB_OK &&
        sb_check_capacity(&s->fixture, &s->impl, true, why) == SB_OK &&
        take_inputs(s, why) == SB_OK) {
        answer = judge(s, why);
    }
    sb_fixture_free(&s->fixture);
    if (op != NULL) {
        sb_undefine_op(op);
    }
    give_memory_back(s->module.ctx);
    free(s);
    current = NULL;
    keep_float_modes(true);
    return answer;
}
