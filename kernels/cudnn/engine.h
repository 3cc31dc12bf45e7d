/* One engine of cuDNN's graph API: its settings, its name and what cuDNN says about it. */
#ifndef SB_CUDNN_ENGINE_H
#define SB_CUDNN_ENGINE_H

#include "kernels/cudnn/descriptor.h"

enum { SB_MAX_KNOBS = 24, SB_ENGINE_NAME_SIZE = 256 };

/* An engine and its settings, in order of type. cuDNN chooses the knobs that are left out. */
typedef struct {
    int64_t index;
    int knob_count;
    struct {
        cudnnBackendKnobType_t type;
        int64_t value;
    } knobs[SB_MAX_KNOBS];
} sb_engine;

typedef struct {
    uint32_t numerical; /* bit n: the engine has the numerical note n */
    bool compiles;      /* it compiles its kernel when a plan is built */
} sb_notes;

#define SB_HAS_NOTE(notes, NOTE) (((notes).numerical >> CUDNN_NUMERICAL_NOTE_##NOTE & 1) != 0)

/* Sets or adds a knob. False if there is no room. */
bool sb_set_knob(sb_engine *engine, cudnnBackendKnobType_t type, int64_t value);

bool sb_same_engine(const sb_engine *a, const sb_engine *b);

/* "engine5_k2=1_k3=0": the index, then each knob's type and value, as in cuDNN's own tags. */
void sb_name_engine(const sb_engine *engine, char name[SB_ENGINE_NAME_SIZE]);

/* False unless `name` is exactly what sb_name_engine writes for some engine. */
bool sb_parse_engine(const char *name, sb_engine *engine);

/* Each adds a finalized descriptor. The second fails if the settings do not suit the graph. */
sb_arg sb_add_engine(sb_script *script, sb_arg graph, int64_t index);
sb_arg sb_add_config(sb_script *script, sb_arg engine, const sb_engine *settings);

sb_notes sb_read_notes(sb_script *query, sb_arg engine);

/* Whether an engine with these notes narrows the problem's f32 operands to TF32. */
bool sb_uses_tf32(const sb_problem *problem, sb_notes notes);

/* Why an engine with these notes computes something other than what the problem asks, or NULL. */
const char *sb_objection(const sb_problem *problem, sb_notes notes);

#endif
