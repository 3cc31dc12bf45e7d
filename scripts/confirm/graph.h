/* What the confirmation programs that use cuDNN's graph API share. */
#ifndef GRAPH_H
#define GRAPH_H

#include "confirm.h"

enum { NO_KNOB = -1 };

typedef cudnnBackendDescriptor_t descriptor;

#define SET(to, NAME, TYPE, c_type, ...)                                                           \
    CHECK(cudnnBackendSetAttribute(to, CUDNN_ATTR_##NAME, CUDNN_TYPE_##TYPE,                       \
                                   sizeof((c_type[]){__VA_ARGS__}) / sizeof(c_type),               \
                                   (c_type[]){__VA_ARGS__}))
#define SET_INTEGERS(to, NAME, ...) SET(to, NAME, INT64, int64_t, __VA_ARGS__)
#define LINK(to, NAME, other) SET(to, NAME, BACKEND_DESCRIPTOR, descriptor, other)

static inline descriptor create(cudnnBackendDescriptorType_t type) {
    descriptor made;
    CHECK(cudnnBackendCreateDescriptor(type, &made));
    return made;
}

static inline descriptor finalized(descriptor made) {
    CHECK(cudnnBackendFinalize(made));
    return made;
}

/* One numbered engine, for a graph of one operation. */
static inline descriptor engine_for(cudnnHandle_t handle, descriptor operation, int index) {
    descriptor graph = create(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    LINK(graph, OPERATIONGRAPH_OPS, operation);
    SET(graph, OPERATIONGRAPH_HANDLE, HANDLE, cudnnHandle_t, handle);
    descriptor engine = create(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    LINK(engine, ENGINE_OPERATION_GRAPH, finalized(graph));
    SET_INTEGERS(engine, ENGINE_GLOBAL_INDEX, index);
    return finalized(engine);
}

/* This and plan_for leave finalizing to the caller, since cuDNN may refuse. */
static inline descriptor configuration(descriptor engine, cudnnBackendKnobType_t type, int value) {
    descriptor config = create(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    LINK(config, ENGINECFG_ENGINE, engine);
    if (value != NO_KNOB) {
        descriptor knob = create(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR);
        SET(knob, KNOB_CHOICE_KNOB_TYPE, KNOB_TYPE, cudnnBackendKnobType_t, type);
        SET_INTEGERS(knob, KNOB_CHOICE_KNOB_VALUE, value);
        LINK(config, ENGINECFG_KNOB_CHOICES, finalized(knob));
    }
    return config;
}

static inline descriptor plan_for(cudnnHandle_t handle, descriptor config) {
    descriptor plan = create(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    SET(plan, EXECUTION_PLAN_HANDLE, HANDLE, cudnnHandle_t, handle);
    LINK(plan, EXECUTION_PLAN_ENGINE_CONFIG, config);
    return plan;
}

#endif
