/* The `specimen` backend: stages as loops on the host. */
#include "kernels/specimens/bodies.h"
#include "kernels/specimens/specimen.h"

#define BODY(body) body,
static void (*const bodies[])(const sb_task *, int64_t) = {SB_STAGES(BODY)};

/* Takes items as a shared work queue hands them out: from any place and either end. */
static void run_in_any_order(const sb_task *task, sb_stage stage, int64_t items) {
    static uint64_t launches;
    uint64_t order = scramble(++launches);
    int64_t first = (int64_t)(order / 2 % (uint64_t)items);
    for (int64_t taken = 0; taken < items; taken++) {
        int64_t item = (first + taken) % items;
        bodies[stage](task, order % 2 ? items - 1 - item : item);
    }
}

void sb_launch(sb_launcher *launcher, sb_stage stage, int64_t items, int64_t width) {
    (void)width;
    if (launcher->task.method == UNEVEN && items > 0) {
        run_in_any_order(&launcher->task, stage, items);
        return;
    }
    for (int64_t item = 0; item < items; item++) {
        bodies[stage](&launcher->task, item);
    }
}

static void list(const sb_problem *problem, sb_kernel_sink *sink) {
    (void)problem;
    sb_offer_specimens(sink, SB_HOST);
}

const sb_backend *samebits_backend(void) {
    static const sb_backend backend = {SB_ABI_VERSION, sizeof backend, "specimen", SB_HOST,
                                       .list = list};
    return &backend;
}
