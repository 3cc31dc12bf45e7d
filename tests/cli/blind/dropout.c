/* dropout, by the Philox keep rule. */
#include "blind.h"

enum { GRID_ELEMENTS = 16384, MASK_WORD = 4 };

sb_status run_dropout(const sb_call *call, sb_message *why) {
    (void)why;
    view x = view_of(call, "x");
    view y = view_of(call, "y");
    view mask = view_of(call, "mask");
    fault planted = fault_of(call);
    double p = sb_param_named(call->problem, "p")->real;
    uint64_t offset = (uint64_t)sb_param_named(call->problem, "offset")->ints[0];
    double scale = p < 1 ? 1 / (1 - p) : 0;
    int64_t count = sb_element_count(x.tensor);
    for (int64_t i = 0; i < count; i++) {
        /* Fault: the counter is not advanced between the passes of a grid-stride loop. */
        uint64_t position = (uint64_t)(planted == GRID_COUNTER ? i % GRID_ELEMENTS : i);
        bool kept = sb_philox_word(call->problem->seed, offset + position) < sb_keep_threshold(p);
        if (planted == MASK_MULTIPLY) {
            /* Fault: zero times a NaN or an infinity is not zero. */
            put(y, i, get(x, i) * kept * scale);
        } else {
            put(y, i, kept ? get(x, i) * scale : 0);
        }
        put(mask, i, kept);
    }
    if (planted == WORD_MASK && sb_is_packed(mask.tensor)) {
        /* Fault: the mask is stored a word at a time, and the last word is stored whole. */
        for (int64_t i = count; i % MASK_WORD != 0; i++) {
            sb_store(mask.data, SB_U8, i, 0);
        }
    }
    return SB_OK;
}
