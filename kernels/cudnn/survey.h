/* Which engines accept a graph, and which of their settings get a variant. */
#ifndef SB_CUDNN_SURVEY_H
#define SB_CUDNN_SURVEY_H

#include "kernels/cudnn/heuristics.h"

/* The cap on an engine's settings. It gets only one if it compiles its kernels, or the case is
 * huge. */
enum { SB_MAX_SETTINGS = 3 };

typedef struct {
    sb_notes notes;
    int count;
    sb_engine settings[SB_MAX_SETTINGS];
    double skipped; /* the other combinations of knob values, valid or not */
} sb_survey;

/* How many engine indices cuDNN has for the graph. Most of them decline it. */
int64_t sb_engine_count(const sb_described *graph);

/* SB_OK with at least one setting, or else cuDNN's reason. Builds no plan. The settings are, in
 * order and as far as cuDNN accepts them: the heuristics' best for this engine, or else the
 * engine's own defaults; that one with its sum split; the heuristics' next; and the first with one
 * knob changed. `proposals` may be NULL. */
sb_status sb_survey_engine(const sb_described *graph, const sb_problem *problem,
                           const sb_proposals *proposals, int64_t index, sb_survey *survey,
                           sb_message *why);

#endif
