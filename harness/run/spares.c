#include "harness/run/spares.h"

/* Of the crews, this many have been used and are left to end. */
enum { ENDING = 2 };

static void renew(sb_crew *crew, const sb_crew *model) {
    sb_crew_close(crew);
    *crew = (sb_crew){.setup = model->setup, .timeout = model->timeout};
    sb_crew_start(crew);
}

cJSON *sb_spares_ask(sb_spares *spares, const sb_crew *model, cJSON *request, sb_message *why) {
    for (size_t i = 0; i < SB_SPARES && spares->used == 0; i++) {
        renew(&spares->crews[i], model);
    }
    sb_crew *crew = &spares->crews[spares->used % SB_SPARES];
    cJSON *results = sb_crew_ask(crew, request, why);
    sb_crew_hang_up(crew);
    if (spares->used >= ENDING) {
        renew(&spares->crews[(spares->used - ENDING) % SB_SPARES], model);
    }
    spares->used++;
    return results;
}

void sb_spares_close(sb_spares *spares) {
    for (size_t i = 0; i < SB_SPARES; i++) {
        sb_crew_hang_up(&spares->crews[i]);
    }
    for (size_t i = 0; i < SB_SPARES; i++) {
        sb_crew_close(&spares->crews[i]);
    }
}
