#include "kernels/cudnn/engine.h"
#include "kernels/cudnn/install.h"
#include "kernels/cudnn/source.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_CANDIDATES = 16, CACHE_SIZE = 256, MAX_NOTES = 32 };

#define GET(script, descriptor, ATTRIBUTE, TYPE, limit, count, values)                             \
    SB_CALL(script, cudnnBackendGetAttribute, descriptor, SB_ENUM(CUDNN_ATTR_##ATTRIBUTE),         \
            SB_ENUM(CUDNN_TYPE_##TYPE), SB_INT(limit), SB_POINTER(count), values)

/* Questions to cuDNN go in scripts of their own, so that they stay out of reproducers. */
static sb_status end_query(sb_script *query, sb_message *why) {
    sb_status status = query ? query->status : SB_OUT_OF_MEMORY;
    if (status != SB_OK) {
        sb_say(why, status, "%s", query ? query->why.text : "out of host memory");
    }
    sb_script_release(query);
    return status;
}

/* Empty descriptors for cuDNN to fill, and the array that holds them. */
static sb_arg blanks(sb_script *query, sb_arg type, const char *name, sb_arg *items, int count) {
    for (int i = 0; i < count; i++) {
        items[i] = sb_backend_descriptor(query, type, name);
    }
    return sb_array_of(query, SB_POINTERS, "cudnnBackendDescriptor_t", items, count);
}

static void read_config(sb_script *query, sb_arg config, sb_engine *engine) {
    int64_t count = 0;
    sb_arg chosen = SB_BACKEND(query, ENGINE, "engine");
    GET(query, config, ENGINECFG_ENGINE, BACKEND_DESCRIPTOR, 1, &count, SB_ADDRESS(chosen));
    GET(query, chosen, ENGINE_GLOBAL_INDEX, INT64, 1, &count, SB_POINTER(&engine->index));
    sb_arg knobs[CUDNN_KNOB_TYPE_COUNTS];
    sb_arg room = blanks(query, SB_ENUM(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR), "knob", knobs,
                         CUDNN_KNOB_TYPE_COUNTS);
    GET(query, config, ENGINECFG_KNOB_CHOICES, BACKEND_DESCRIPTOR, CUDNN_KNOB_TYPE_COUNTS, &count,
        room);
    engine->knob_count = count < CUDNN_KNOB_TYPE_COUNTS ? count : CUDNN_KNOB_TYPE_COUNTS;
    for (int k = 0; k < engine->knob_count; k++) {
        GET(query, knobs[k], KNOB_CHOICE_KNOB_TYPE, KNOB_TYPE, 1, &count,
            SB_POINTER(&engine->knobs[k].type));
        GET(query, knobs[k], KNOB_CHOICE_KNOB_VALUE, INT64, 1, &count,
            SB_POINTER(&engine->knobs[k].value));
    }
}

/* Lists a heuristic mode's choices, the best first, and counts them. */
static int ask_heuristics(sb_script *query, sb_arg graph, sb_arg mode, sb_engine *engines) {
    sb_arg heuristics = SB_BACKEND(query, ENGINEHEUR, "heuristics");
    SB_SET(query, heuristics, ENGINEHEUR_OPERATION_GRAPH, graph);
    SB_SET_VALUE(query, heuristics, ENGINEHEUR_MODE, HEUR_MODE, mode);
    SB_CALL(query, cudnnBackendFinalize, heuristics);
    sb_message error;
    sb_cudnn_take_error(&error);
    sb_arg configs[MAX_CANDIDATES];
    sb_arg room = blanks(query, SB_ENUM(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR), "config", configs,
                         MAX_CANDIDATES);
    int64_t count = 0;
    GET(query, heuristics, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, MAX_CANDIDATES, &count, room);
    if (count == 0) {
        /* An install that cannot load NVRTC offers nothing, and says why only in this message. */
        sb_script_fail(
            query, strstr(error.text, "PREREQUISITE_MISSING") ? SB_ERROR : SB_UNSUPPORTED,
            "cuDNN's heuristics offer no engine%s%s", error.text[0] ? ": " : "", error.text);
    }
    count = count < MAX_CANDIDATES ? count : MAX_CANDIDATES;
    for (int i = 0; i < count; i++) {
        read_config(query, configs[i], &engines[i]);
    }
    return query->status == SB_OK ? (int)count : 0;
}

static sb_arg add_config(sb_script *script, sb_arg engine, const sb_engine *settings) {
    sb_arg knobs[CUDNN_KNOB_TYPE_COUNTS];
    for (int k = 0; k < settings->knob_count; k++) {
        char name[16];
        snprintf(name, sizeof name, "knob%d", k);
        knobs[k] = SB_BACKEND(script, KNOB_CHOICE, name);
        SB_SET_VALUE(script, knobs[k], KNOB_CHOICE_KNOB_TYPE, KNOB_TYPE,
                     SB_INT(settings->knobs[k].type));
        SB_SET_VALUE(script, knobs[k], KNOB_CHOICE_KNOB_VALUE, INT64,
                     SB_INT(settings->knobs[k].value));
        SB_CALL(script, cudnnBackendFinalize, knobs[k]);
    }
    sb_arg config = SB_BACKEND(script, ENGINECFG, "config");
    SB_SET(script, config, ENGINECFG_ENGINE, engine);
    if (settings->knob_count > 0) {
        SB_SET_LIST(script, config, ENGINECFG_KNOB_CHOICES, BACKEND_DESCRIPTOR, knobs,
                    settings->knob_count);
    }
    SB_CALL(script, cudnnBackendFinalize, config);
    return config;
}

static sb_status read_notes(sb_arg engine, uint32_t *notes, sb_message *why) {
    cudnnBackendNumericalNote_t list[MAX_NOTES] = {0};
    int64_t count = 0;
    sb_script *query = sb_script_new(NULL);
    if (query) {
        GET(query, engine, ENGINE_NUMERICAL_NOTE, NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT,
            &count, SB_POINTER(list));
    }
    for (int i = 0; i < count && i < CUDNN_NUMERICAL_NOTE_TYPE_COUNT; i++) {
        *notes |= list[i] < (unsigned)MAX_NOTES ? 1U << list[i] : 0;
    }
    return end_query(query, why);
}

/* The heuristics' choice too is built from its index and knobs, so that a reproducer pins it. */
static sb_status build_on(sb_script *setup, sb_arg graph, const sb_engine *settings,
                          sb_built *built, sb_message *why) {
    sb_script *script = sb_script_new(setup);
    if (!script) {
        return sb_say(why, SB_OUT_OF_MEMORY, "out of host memory");
    }
    *built = (sb_built){.script = script, .engine = *settings};
    sb_arg engine = SB_BACKEND(script, ENGINE, "engine");
    SB_SET(script, engine, ENGINE_OPERATION_GRAPH, graph);
    SB_SET_VALUE(script, engine, ENGINE_GLOBAL_INDEX, INT64, SB_INT(settings->index));
    SB_CALL(script, cudnnBackendFinalize, engine);
    sb_arg config = add_config(script, engine, settings);

    built->plan = SB_BACKEND(script, EXECUTION_PLAN, "plan");
    SB_SET_VALUE(script, built->plan, EXECUTION_PLAN_HANDLE, HANDLE, SB_HANDLE);
    SB_SET(script, built->plan, EXECUTION_PLAN_ENGINE_CONFIG, config);
    SB_CALL(script, cudnnBackendFinalize, built->plan);
    built->workspace_bytes = sb_declare(script, "int64_t", "plan", "_bytes", SB_NO_FUNCTION);
    GET(script, built->plan, EXECUTION_PLAN_WORKSPACE_SIZE, INT64, 1, NULL,
        SB_ADDRESS(built->workspace_bytes));

    sb_status status = script->status == SB_OK
                           ? read_notes(engine, &built->notes, why)
                           : sb_say(why, script->status, "engine %" PRId64 ": %s", settings->index,
                                    script->why.text);
    if (status != SB_OK) {
        sb_script_release(script);
    }
    return status;
}

/* Keeps the first failure, unless it was only a refusal and this one is worse. */
static void keep_worst(sb_status *worst, sb_message *why, sb_status status,
                       const sb_message *failure) {
    if (*worst == SB_OK || (*worst == SB_UNSUPPORTED && status != SB_UNSUPPORTED)) {
        *worst = status;
        *why = *failure;
    }
}

/* What frameworks do: the quick heuristics, then the fallback list. */
static sb_status build_default(sb_script *setup, sb_arg graph, sb_built *built, sb_message *why) {
    const sb_arg modes[] = {SB_ENUM(CUDNN_HEUR_MODE_A), SB_ENUM(CUDNN_HEUR_MODE_FALLBACK)};
    sb_status worst = SB_OK;
    for (size_t m = 0; m < sizeof modes / sizeof *modes; m++) {
        sb_engine engines[MAX_CANDIDATES] = {0};
        sb_message failure;
        sb_script *query = sb_script_new(NULL);
        int count = query ? ask_heuristics(query, graph, modes[m], engines) : 0;
        sb_status status = end_query(query, &failure);
        if (status != SB_OK) {
            keep_worst(&worst, why, status, &failure);
        }
        for (int i = 0; i < count; i++) {
            status = build_on(setup, graph, &engines[i], built, &failure);
            if (status == SB_OK) {
                return SB_OK;
            }
            keep_worst(&worst, why, status, &failure);
        }
    }
    return worst;
}

/* NULL if memory ran out. */
static char *cache_key(const sb_script *setup, const sb_engine *engine) {
    char *key = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&key, &length);
    if (!out) {
        return NULL;
    }
    if (engine) {
        fprintf(out, "engine %" PRId64, engine->index);
        for (int k = 0; k < engine->knob_count; k++) {
            fprintf(out, " %d=%" PRId64, (int)engine->knobs[k].type, engine->knobs[k].value);
        }
    }
    sb_write_phase(setup, SB_SETUP, out);
    bool failed = ferror(out);
    if (fclose(out) != 0 || failed) {
        free(key);
        return NULL;
    }
    return key;
}

sb_status sb_build_plan(sb_script *setup, sb_arg graph, const sb_engine *engine, sb_built *built,
                        sb_message *why) {
    static struct {
        char *key;
        sb_built built;
    } cache[CACHE_SIZE];
    static int oldest;

    char *key = cache_key(setup, engine);
    if (!key) {
        return sb_say(why, SB_OUT_OF_MEMORY, "out of host memory");
    }
    for (int i = 0; i < CACHE_SIZE && cache[i].key; i++) {
        if (strcmp(cache[i].key, key) == 0) {
            free(key);
            *built = cache[i].built;
            sb_script_hold(built->script);
            return SB_OK;
        }
    }
    sb_status status = engine ? build_on(setup, graph, engine, built, why)
                              : build_default(setup, graph, built, why);
    /* cuDNN opens its engine libraries when it first needs them. */
    if (status == SB_OK && sb_cudnn_check_unmixed(why) != SB_OK) {
        sb_script_release(built->script);
        status = SB_ERROR;
    }
    if (status != SB_OK) {
        free(key);
        return status;
    }
    free(cache[oldest].key);
    sb_script_release(cache[oldest].built.script);
    cache[oldest].key = key;
    cache[oldest].built = *built;
    sb_script_hold(built->script);
    oldest = (oldest + 1) % CACHE_SIZE;
    return SB_OK;
}
