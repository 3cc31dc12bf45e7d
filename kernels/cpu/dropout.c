/* dropout, forward and backward. */
#include "kernels/common/keep.h"
#include "kernels/common/real.h"
#include "kernels/cpu/cpu.h"

#include <assert.h>

/* One tensor's elements, visited in logical order. */
typedef struct {
    const sb_tensor *tensor;
    void *data;
    int64_t at[SB_MAX_RANK];
    int64_t offset;
} cursor;

static cursor cursor_of(const sb_call *call, const char *name) {
    const int t = sb_tensor_index(call->problem, name);
    assert(t >= 0);
    return (cursor){.tensor = &call->problem->tensors[t], .data = call->data[t]};
}

/* Returns the present element's offset, and moves on. */
static inline int64_t take(cursor *c) {
    const int64_t present = c->offset;
    for (int d = c->tensor->rank - 1; d >= 0; d--) {
        if (++c->at[d] < c->tensor->shape[d]) {
            c->offset += c->tensor->strides[d];
            break;
        }
        c->offset -= (c->at[d] - 1) * c->tensor->strides[d];
        c->at[d] = 0;
    }
    return present;
}

static void draw_mask(const sb_call *call) {
    const sb_keep_rule rule = sb_keep_rule_of(call->problem);
    cursor mask = cursor_of(call, "mask");
    const uint64_t end = rule.offset + (uint64_t)sb_element_count(mask.tensor);
    sb_philox_block block = sb_philox(rule.seed, 0, rule.offset / 4);
    for (uint64_t position = rule.offset; position < end; position++) {
        if (position % 4 == 0) {
            block = sb_philox(rule.seed, 0, position / 4);
        }
        ((uint8_t *)mask.data)[take(&mask)] = block.word[position % 4] < rule.threshold;
    }
}

static void apply_mask(const sb_call *call, cursor from, cursor to) {
    const sb_dtype dtype = call->problem->dtype;
    const sb_real scale = (sb_real)sb_keep_rule_of(call->problem).scale;
    cursor mask = cursor_of(call, "mask");
    for (int64_t left = sb_element_count(mask.tensor); left > 0; left--) {
        const sb_real scaled = sb_load_real(from.data, dtype, take(&from)) * scale;
        const uint8_t kept = ((const uint8_t *)mask.data)[take(&mask)];
        sb_store_real(to.data, dtype, take(&to), kept ? scaled : 0);
    }
}

sb_status SB_CPU(dropout)(const sb_call *call, sb_message *why) {
    (void)why;
    draw_mask(call);
    apply_mask(call, cursor_of(call, "x"), cursor_of(call, "y"));
    return SB_OK;
}

sb_status SB_CPU(dropout_backward)(const sb_call *call, sb_message *why) {
    (void)why;
    apply_mask(call, cursor_of(call, "dy"), cursor_of(call, "dx"));
    return SB_OK;
}
