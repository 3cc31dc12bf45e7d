#include "kernels/cudnn/graph.h"
#include "kernels/cudnn/engine.h"
#include "kernels/cudnn/families.h"

#include <inttypes.h>

/* What frameworks declare. Declaring more could select engines that they never get. */
enum { USUAL_ALIGNMENT = 16 };

/* The C type behind each attribute type. */
static const struct {
    const char *name;
    sb_storage storage;
} attribute_types[] = {
    [CUDNN_TYPE_HANDLE] = {"cudnnHandle_t", SB_POINTERS},
    [CUDNN_TYPE_DATA_TYPE] = {"cudnnDataType_t", SB_INTS},
    [CUDNN_TYPE_BOOLEAN] = {"bool", SB_BOOLS},
    [CUDNN_TYPE_INT64] = {"int64_t", SB_INT64S},
    [CUDNN_TYPE_FLOAT] = {"float", SB_FLOATS},
    [CUDNN_TYPE_DOUBLE] = {"double", SB_DOUBLES},
    [CUDNN_TYPE_VOID_PTR] = {"void *", SB_POINTERS},
    [CUDNN_TYPE_HEUR_MODE] = {"cudnnBackendHeurMode_t", SB_INTS},
    [CUDNN_TYPE_KNOB_TYPE] = {"cudnnBackendKnobType_t", SB_INTS},
    [CUDNN_TYPE_BACKEND_DESCRIPTOR] = {"cudnnBackendDescriptor_t", SB_POINTERS},
    [CUDNN_TYPE_NORM_MODE] = {"cudnnBackendNormMode_t", SB_INTS},
    [CUDNN_TYPE_NORM_FWD_PHASE] = {"cudnnBackendNormFwdPhase_t", SB_INTS},
};

static const char *const note_names[] = {
    [CUDNN_NUMERICAL_NOTE_TENSOR_CORE] = "tensor cores",
    [CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS] = "narrowed inputs",
    [CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION] = "reduced-precision sums",
    [CUDNN_NUMERICAL_NOTE_FFT] = "FFT",
    [CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC] = "labelled nondeterministic by NVIDIA",
    [CUDNN_NUMERICAL_NOTE_WINOGRAD] = "Winograd",
};

sb_arg sb_backend_descriptor(sb_script *script, sb_arg type, const char *name) {
    sb_arg descriptor = sb_declare(script, "cudnnBackendDescriptor_t", name, "_desc",
                                   SB_FN_cudnnBackendDestroyDescriptor);
    SB_CALL(script, cudnnBackendCreateDescriptor, type, SB_ADDRESS(descriptor));
    return descriptor;
}

void sb_set_attribute(sb_script *script, sb_arg descriptor, sb_arg attribute, sb_arg type,
                      const sb_arg *values, int count) {
    size_t t = type.integer;
    if (t >= sizeof attribute_types / sizeof *attribute_types || !attribute_types[t].name) {
        sb_script_fail(script, SB_ERROR, "attribute_types lacks %s", type.text);
        return;
    }
    SB_CALL(
        script, cudnnBackendSetAttribute, descriptor, attribute, type, SB_INT(count),
        sb_array_of(script, attribute_types[t].storage, attribute_types[t].name, values, count));
}

bool sb_graph_begin(sb_graph *graph, sb_script *script) {
    *graph = (sb_graph){.script = script};
    if (script->status != SB_OK) {
        return false;
    }
    graph->setup = sb_script_new(NULL);
    if (!graph->setup) {
        sb_script_fail(script, SB_OUT_OF_MEMORY, "out of host memory");
    }
    return graph->setup != NULL;
}

/* All but finalizes a tensor's descriptor, and ties it to its address. */
static sb_arg add_tensor(sb_graph *graph, const sb_view *view) {
    sb_script *setup = graph->setup;
    if (graph->binding_count == SB_MAX_BINDINGS) {
        sb_script_fail(setup, SB_ERROR, "a graph has more than SB_MAX_BINDINGS tensors");
        return SB_NULL;
    }
    sb_arg id = SB_INT(graph->binding_count + 1);
    graph->ids[graph->binding_count] = id;
    graph->addresses[graph->binding_count++] = view->data;

    sb_arg sizes[SB_MAX_RANK];
    sb_arg strides[SB_MAX_RANK];
    for (int d = 0; d < view->rank; d++) {
        sizes[d] = SB_INT(view->sizes[d]);
        strides[d] = SB_INT(view->strides[d]);
    }
    uint32_t alignment = view->tensor->alignment;
    sb_arg tensor = SB_BACKEND(setup, TENSOR, view->tensor->name);
    SB_SET_VALUE(setup, tensor, TENSOR_UNIQUE_ID, INT64, id);
    SB_SET_VALUE(setup, tensor, TENSOR_DATA_TYPE, DATA_TYPE, sb_cudnn_dtype(view->tensor->dtype));
    SB_SET_LIST(setup, tensor, TENSOR_DIMENSIONS, INT64, sizes, view->rank);
    SB_SET_LIST(setup, tensor, TENSOR_STRIDES, INT64, strides, view->rank);
    SB_SET_VALUE(setup, tensor, TENSOR_BYTE_ALIGNMENT, INT64,
                 SB_INT(alignment < USUAL_ALIGNMENT ? alignment : USUAL_ALIGNMENT));
    return tensor;
}

sb_arg sb_graph_tensor(sb_graph *graph, const sb_view *view) {
    sb_arg tensor = add_tensor(graph, view);
    SB_CALL(graph->setup, cudnnBackendFinalize, tensor);
    return tensor;
}

sb_arg sb_graph_scalar(sb_graph *graph, const char *name, int rank, double value) {
    sb_tensor scalar = {.name = name, .dtype = SB_F32, .alignment = USUAL_ALIGNMENT};
    sb_view view = {.tensor = &scalar, .data = sb_scalar(graph->script, SB_F32, value)};
    for (; view.rank < rank; view.rank++) {
        view.sizes[view.rank] = view.strides[view.rank] = 1;
    }
    sb_arg tensor = add_tensor(graph, &view);
    SB_SET_VALUE(graph->setup, tensor, TENSOR_IS_BY_VALUE, BOOLEAN, SB_INT(1));
    SB_CALL(graph->setup, cudnnBackendFinalize, tensor);
    return tensor;
}

void sb_graph_add(sb_graph *graph, sb_arg operation) {
    if (graph->operation_count == SB_MAX_OPERATIONS) {
        sb_script_fail(graph->setup, SB_ERROR, "a graph has more than SB_MAX_OPERATIONS nodes");
        return;
    }
    SB_CALL(graph->setup, cudnnBackendFinalize, operation);
    graph->operations[graph->operation_count++] = operation;
}

static void amend_plan(sb_plan *plan, const sb_built *built) {
    if (built->notes & 1U << CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) {
        plan->promises &= ~(uint32_t)SB_RUN_TO_RUN;
    }
    size_t size = sizeof plan->note;
    size_t length = snprintf(plan->note, size, "engine %" PRId64, built->engine.index);
    for (size_t n = 0; n < sizeof note_names / sizeof *note_names && length < size; n++) {
        if (built->notes >> n & 1) {
            length += snprintf(plan->note + length, size - length, ", %s", note_names[n]);
        }
    }
    for (int k = 0; k < built->engine.knob_count && length < size; k++) {
        length += snprintf(plan->note + length, size - length, ", knob %d = %" PRId64,
                           (int)built->engine.knobs[k].type, built->engine.knobs[k].value);
    }
}

/* Addresses change between runs, so each run has its own variant pack. */
static void add_run(const sb_graph *graph, const sb_built *built) {
    sb_script *script = graph->script;
    sb_arg workspace = sb_reserve(script, built->workspace_bytes);
    sb_begin(script, SB_RUN);
    sb_arg pack = SB_BACKEND(script, VARIANT_PACK, "pack");
    SB_SET_LIST(script, pack, VARIANT_PACK_UNIQUE_IDS, INT64, graph->ids, graph->binding_count);
    SB_SET_LIST(script, pack, VARIANT_PACK_DATA_POINTERS, VOID_PTR, graph->addresses,
                graph->binding_count);
    SB_SET_VALUE(script, pack, VARIANT_PACK_WORKSPACE, VOID_PTR, workspace);
    SB_CALL(script, cudnnBackendFinalize, pack);
    SB_CALL(script, cudnnBackendExecute, SB_HANDLE, built->plan, pack);
}

void sb_graph_finish(sb_graph *graph, const sb_engine *engine, sb_plan *plan) {
    sb_script *setup = graph->setup;
    sb_arg whole = SB_BACKEND(setup, OPERATIONGRAPH, "graph");
    SB_SET_LIST(setup, whole, OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, graph->operations,
                graph->operation_count);
    SB_SET_VALUE(setup, whole, OPERATIONGRAPH_HANDLE, HANDLE, SB_HANDLE);
    SB_CALL(setup, cudnnBackendFinalize, whole);

    sb_built built;
    sb_message why = setup->why;
    sb_status status =
        setup->status == SB_OK ? sb_build_plan(setup, whole, engine, &built, &why) : setup->status;
    sb_script_release(setup);
    graph->setup = NULL;
    if (status != SB_OK) {
        sb_script_fail(graph->script, status, "%s", why.text);
        return;
    }
    graph->script->base = built.script;
    amend_plan(plan, &built);
    add_run(graph, &built);
}
