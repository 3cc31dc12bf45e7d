#include "harness/exec/fixture.h"

#include "harness/case/inputs.h"
#include "harness/exec/hooks.h"
#include "harness/exec/notify.h"

#include <inttypes.h>
#include <stdlib.h>

/* An output that is computed in place starts as a copy of its input. */
static bool allocate_outputs(const sb_spec *spec, const sb_arrays *inputs, sb_arrays *outputs) {
    bool ok = true;
    for (int t = 0; ok && t < spec->tensor_count; t++) {
        const sb_tensor *tensor = &spec->tensors[t];
        int input = sb_shared_input(spec, t);
        if (input >= 0) {
            ok = sb_host_has_memory(sb_array_bytes(&inputs->at[input])) &&
                 sb_array_copy(&outputs->at[t], &inputs->at[input]);
        } else if (sb_is_output(tensor->role)) {
            ok = sb_array_init(&outputs->at[t], tensor, tensor->dtype) &&
                 sb_host_has_memory(sb_array_bytes(&outputs->at[t]));
        }
    }
    return ok;
}

/* One run of the `cpu` backend, on plain arrays with no guards. Its bits do not depend on the
 * layout, and its own job checks that it writes only to its outputs. */
static sb_status run_scalar(const sb_runtime *runtime, sb_spec spec, const sb_arrays *inputs,
                            sb_arrays *outputs, sb_message *why) {
    if (!sb_resolve(&spec, why)) {
        return SB_ERROR;
    }
    if (!allocate_outputs(&spec, inputs, outputs)) {
        return sb_no_memory(why, "the cpu backend's outputs");
    }
    void *data[SB_MAX_TENSORS];
    for (int t = 0; t < spec.tensor_count; t++) {
        int output = sb_is_output(spec.tensors[t].role) ? t : sb_sharing_output(&spec, t);
        data[t] = output >= 0 ? outputs->at[output].data : inputs->at[t].data;
        spec.tensors[t].alignment = _Alignof(max_align_t);
    }
    sb_problem problem = sb_spec_problem(&spec);
    sb_impls scalar = {0};
    sb_list_impls(&runtime->modules[0], &problem, &scalar);
    sb_plan plan = {0};
    sb_status status =
        scalar.count
            ? sb_prepare(scalar.items, &problem, &plan, why)
            : sb_say(why, SB_ERROR, "%s has no cpu kernel, so no kernel of it can be `portable`",
                     problem.op);
    if (status == SB_OK) {
        const sb_kernel *kernel = &scalar.items->kernel;
        void *workspace = aligned_alloc(256, (plan.workspace_bytes + 256) / 256 * 256);
        sb_call call = {sizeof call, kernel, &problem, &plan, data, workspace, NULL};
        status = workspace ? kernel->run(&call, why) : sb_no_memory(why, "a workspace");
        free(workspace);
        sb_release_plan(scalar.items, &plan);
    }
    sb_impls_free(&scalar);
    return status;
}

/* Above about this size, the host's work on a case takes longer than passing on the GPU lock. */
void sb_fixture_unlock_if_large(sb_fixture *fixture) {
    if (sb_fixture_size(fixture) > 1 << 13) {
        sb_context_unlock(&fixture->runtime->gpu);
    }
}

void sb_fixture_stop_clock(const sb_fixture *fixture, bool stop) {
    enum { LARGE = 1 << 22 }; /* less work is not worth waking the supervisor for */
    static int depth;
    int64_t size = sb_fixture_size(fixture);
    if ((size > LARGE || fixture->part_count > 0) && (stop ? depth++ : --depth) == 0) {
        sb_worker_waiting(stop);
    }
}

static sb_status compute_saved(sb_fixture *fixture, sb_message *why) {
    const sb_op *op = fixture->c.spec.op;
    sb_spec forward = fixture->c.spec;
    forward.op = op->forward;
    sb_arrays outputs = {0};
    sb_arrays borrowed = {0};
    for (int t = 0; op->forward->tensors[t].name != NULL; t++) {
        if (op->forward->tensors[t].role == SB_INPUT) {
            borrowed.at[t] = fixture->inputs.at[sb_op_tensor(op, op->forward->tensors[t].name)];
        }
    }
    sb_fixture_stop_clock(fixture, true);
    sb_status status = run_scalar(fixture->runtime, forward, &borrowed, &outputs, why);
    sb_fixture_stop_clock(fixture, false);
    for (int t = 0; status == SB_OK && op->tensors[t].name != NULL; t++) {
        if (op->tensors[t].role == SB_SAVED) {
            sb_array *computed = &outputs.at[sb_op_tensor(op->forward, op->tensors[t].name)];
            fixture->inputs.at[t] = *computed;
            *computed = (sb_array){0};
        }
    }
    sb_arrays_free(&outputs);
    return status;
}

sb_status sb_fixture_fill(sb_fixture *fixture, sb_message *why) {
    const sb_spec *spec = &fixture->c.spec;
    sb_fixture_unlock_if_large(fixture);
    for (int t = 0; t < spec->tensor_count; t++) {
        sb_array *array = &fixture->inputs.at[t];
        if (spec->tensors[t].role == SB_INPUT && array->data == NULL &&
            !sb_generate_input(&fixture->c, t, array)) {
            return spec->op->draw ? sb_no_truth(spec, why) : sb_no_memory(why, "the inputs");
        }
    }
    return spec->op->forward ? compute_saved(fixture, why) : SB_OK;
}

void sb_fixture_free(sb_fixture *fixture) {
    while (fixture->derived != NULL) {
        sb_fixture *derived = fixture->derived;
        fixture->derived = derived->next;
        sb_fixture_free(derived);
        free(derived);
    }
    free(fixture->parts);
    for (size_t i = 0; i < fixture->judged_count; i++) {
        free(fixture->judged[i].numbers);
    }
    free(fixture->judged);
    sb_eval_free(&fixture->eval);
    sb_arrays_free(&fixture->portable);
    sb_arrays_free(&fixture->inputs);
    sb_case_free(&fixture->c);
}

sb_status sb_fixture_portable(sb_fixture *fixture, const sb_arrays **outputs, sb_message *why) {
    sb_status status = SB_OK;
    if (!fixture->has_portable) {
        sb_fixture_unlock_if_large(fixture);
        sb_fixture_stop_clock(fixture, true);
        status = run_scalar(fixture->runtime, fixture->c.spec, &fixture->inputs, &fixture->portable,
                            why);
        sb_fixture_stop_clock(fixture, false);
        fixture->has_portable = status == SB_OK;
    }
    if (status != SB_OK) {
        sb_arrays_free(&fixture->portable);
    }
    *outputs = &fixture->portable;
    return status;
}

sb_status sb_fixture_derive(sb_fixture *parent, const char *key, sb_derive_fn *derive,
                            int64_t argument, sb_fixture **derived, sb_message *why) {
    char full_key[sizeof parent->key];
    snprintf(full_key, sizeof full_key, "%s %" PRId64, key, argument);
    sb_fixture *fixture = parent->derived;
    while (fixture != NULL && strcmp(fixture->key, full_key) != 0) {
        fixture = fixture->next;
    }
    if (fixture == NULL) {
        fixture = sb_calloc(1, sizeof *fixture);
        fixture->runtime = parent->runtime;
        memcpy(fixture->key, full_key, sizeof full_key);
        fixture->next = parent->derived;
        parent->derived = fixture;
        fixture->status = derive(parent, fixture, argument);
        if (fixture->status == SB_OK) {
            fixture->status = sb_fixture_fill(fixture, why);
        }
    }
    *derived = fixture;
    return fixture->status == SB_OUT_OF_MEMORY ? sb_no_memory(why, key) : fixture->status;
}

sb_status sb_fixture_inherit(const sb_fixture *parent, sb_fixture *derived, int except) {
    bool copied = sb_case_copy(&derived->c, &parent->c);
    for (int t = 0; copied && t < parent->c.spec.tensor_count; t++) {
        if (t != except && parent->c.spec.tensors[t].role == SB_INPUT) {
            copied = sb_array_copy(&derived->inputs.at[t], &parent->inputs.at[t]);
        }
    }
    return copied ? SB_OK : SB_OUT_OF_MEMORY;
}

sb_status sb_fixture_resolve(sb_fixture *derived) {
    sb_message ignored;
    return sb_case_resolve(&derived->c, &ignored) ? SB_OK : SB_UNSUPPORTED;
}
