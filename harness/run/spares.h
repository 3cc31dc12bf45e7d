/* New workers that are started before they are needed, and that end while others work. On a GPU,
 * each takes most of a second to come and go. */
#ifndef SB_RUN_SPARES_H
#define SB_RUN_SPARES_H

#include "harness/run/crew.h"

enum { SB_SPARES = 8 };

/* Zero at first. */
typedef struct {
    sb_crew crews[SB_SPARES];
    size_t used;
} sb_spares;

/* sb_crew_ask, on a worker that is set up as the model's are and has run nothing. The model must be
 * the same in every call. */
cJSON *sb_spares_ask(sb_spares *spares, const sb_crew *model, cJSON *request, sb_message *why);
void sb_spares_close(sb_spares *spares);

#endif
