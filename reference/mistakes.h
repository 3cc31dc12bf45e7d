/* The mistakes that kernels make in each op. To name the cause of a wrong result, the harness
 * compares it with a model of each. The models are in mistakes/, and none decides a verdict. */
#ifndef SB_REFERENCE_MISTAKES_H
#define SB_REFERENCE_MISTAKES_H

#include "reference/estimate.h"

/* The amounts that a mistake is tried with. */
typedef enum {
    SB_ONCE,
    SB_EACH_TAIL,    /* the likely numbers of terms left off the end of a row */
    SB_EACH_PADDING, /* the numbers of terms that fill a row up to a block */
    SB_EACH_NARROWER /* each sb_dtype that is narrower than the accumulator */
} sb_amounts;

typedef struct {
    const char *cause;
    const char *sentence; /* with one %s for the amount, unless it is SB_ONCE */
    int mutation;         /* for the model */
    sb_amounts amounts;
    /* Tells apart the mistakes of one cause, so that shrinking keeps to one. SB_EACH_NARROWER needs
     * it, and puts the dtype before it. */
    const char *model;
    /* In place of a mutation, for a mistake whose result depends on details that no model knows:
     * whether the outputs bear its marks. `wrong` has, by tensor index, NULL or a flag for each
     * element. */
    bool (*recognise)(const sb_eval *eval, const sb_array *outputs, const uint8_t *const *wrong);
} sb_mistake;

/* The mutation that makes no mistake. A backward op's model then works from its SB_SAVED inputs. */
enum { SB_FAITHFUL = 0 };

struct sb_op_mistakes {
    const sb_mistake *list; /* likeliest first; ends with a NULL cause */
    /* Fills the truths as a kernel with that mistake would. False if the mutation does not apply to
     * this problem, or memory ran out. */
    bool (*model)(sb_eval *eval, int mutation, int64_t amount);
};

extern const sb_op_mistakes sb_softmax_mistakes, sb_reduce_mistakes, sb_index_add_mistakes,
    sb_pool_mistakes, sb_adaptive_pool_mistakes, sb_matmul_mistakes, sb_conv_mistakes,
    sb_attention_mistakes, sb_norm_mistakes, sb_rms_norm_mistakes, sb_batch_norm_mistakes;

#endif
