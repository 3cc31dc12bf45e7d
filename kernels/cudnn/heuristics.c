#include "kernels/cudnn/heuristics.h"

#include <stdlib.h>

enum { MAX_QUICK = 128, CACHE_SIZE = 8 };

void sb_keep_worst(sb_status *worst, sb_message *why, sb_status status, const sb_message *failure) {
    if (status != SB_OK &&
        (*worst == SB_OK || (*worst == SB_UNSUPPORTED && status != SB_UNSUPPORTED))) {
        *worst = status;
        *why = *failure;
    }
}

static void read_config(sb_script *query, sb_arg config, sb_engine *engine, sb_notes *notes) {
    *engine = (sb_engine){0};
    int64_t count = 0;
    sb_arg chosen = SB_BACKEND(query, ENGINE, "engine");
    SB_GET(query, config, ENGINECFG_ENGINE, BACKEND_DESCRIPTOR, 1, &count, SB_ADDRESS(chosen));
    SB_GET(query, chosen, ENGINE_GLOBAL_INDEX, INT64, 1, &count, SB_POINTER(&engine->index));
    *notes = sb_read_notes(query, chosen);
    sb_arg knobs[SB_MAX_KNOBS];
    int64_t knob_count = 0;
    SB_GET(query, config, ENGINECFG_KNOB_CHOICES, BACKEND_DESCRIPTOR, SB_MAX_KNOBS, &knob_count,
           SB_BLANKS(query, KNOB_CHOICE, knobs, SB_MAX_KNOBS));
    for (int k = 0; k < knob_count && k < SB_MAX_KNOBS; k++) {
        cudnnBackendKnobType_t type = 0;
        int64_t value = 0;
        SB_GET(query, knobs[k], KNOB_CHOICE_KNOB_TYPE, KNOB_TYPE, 1, &count, SB_POINTER(&type));
        SB_GET(query, knobs[k], KNOB_CHOICE_KNOB_VALUE, INT64, 1, &count, SB_POINTER(&value));
        sb_set_knob(engine, type, value);
    }
}

/* Adds up to `limit` of one mode's choices. */
static void ask(sb_script *query, sb_arg graph, sb_arg mode, int limit, sb_proposals *proposals) {
    sb_arg heuristics = SB_BACKEND(query, ENGINEHEUR, "heuristics");
    SB_SET(query, heuristics, ENGINEHEUR_OPERATION_GRAPH, graph);
    SB_SET_VALUE(query, heuristics, ENGINEHEUR_MODE, HEUR_MODE, mode);
    SB_CALL(query, cudnnBackendFinalize, heuristics);
    sb_message error;
    sb_cudnn_take_error(&error);
    sb_arg configs[SB_MAX_PROPOSALS];
    int64_t count = 0;
    SB_GET(query, heuristics, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, limit, &count,
           SB_BLANKS(query, ENGINECFG, configs, limit));
    if (count == 0) {
        /* An install that cannot load NVRTC offers nothing, and says why only in this message. */
        sb_script_fail(
            query, strstr(error.text, "PREREQUISITE_MISSING") ? SB_ERROR : SB_UNSUPPORTED,
            "cuDNN's heuristics offer no engine%s%s", error.text[0] ? ": " : "", error.text);
    }
    for (int i = 0; i < count && i < limit && query->status == SB_OK; i++) {
        read_config(query, configs[i], &proposals->items[proposals->count].engine,
                    &proposals->items[proposals->count].notes);
        proposals->count += query->status == SB_OK;
    }
}

static void ask_both(sb_arg graph, sb_proposals *proposals) {
    const sb_arg modes[] = {SB_ENUM(CUDNN_HEUR_MODE_A), SB_ENUM(CUDNN_HEUR_MODE_FALLBACK)};
    proposals->status = SB_OK;
    proposals->count = 0;
    for (int m = 0; m < 2; m++) {
        sb_script *query = sb_script_new(NULL);
        if (query) {
            ask(query, graph, modes[m], m ? SB_MAX_PROPOSALS - MAX_QUICK : MAX_QUICK, proposals);
        }
        sb_message failure;
        sb_status status = sb_end_query(query, &failure);
        sb_keep_worst(&proposals->status, &proposals->why, status, &failure);
    }
}

const sb_proposals *sb_ask_heuristics(const sb_described *graph) {
    static struct {
        char *text;
        sb_proposals proposals;
    } cache[CACHE_SIZE];
    static int oldest;

    for (int i = 0; i < CACHE_SIZE; i++) {
        if (cache[i].text && strcmp(cache[i].text, graph->text) == 0) {
            return &cache[i].proposals;
        }
    }
    sb_proposals *proposals = &cache[oldest].proposals;
    ask_both(graph->descriptor, proposals);
    free(cache[oldest].text);
    cache[oldest].text = proposals->status == SB_OUT_OF_MEMORY ? NULL : strdup(graph->text);
    oldest = (oldest + 1) % CACHE_SIZE;
    return proposals;
}
