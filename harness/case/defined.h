/* Ops that are defined outside the program, as Python defines them: a descriptor in JSON, and
 * callbacks for the tensors' shapes and for the truth.
 *
 * Such an op names its sizes, and a spec's `shape` holds their values in that order. So whatever
 * changes a shape, as shrinking and the batch check do, changes the sizes.
 *
 *     {"name": "add_rms_norm", "doc": "...", "definition": "a digest",
 *      "sizes": ["B", "D"], "batch": "B",
 *      "params": [{"name": "eps", "kind": "real", "default": 1e-6},
 *                 {"name": "mode", "kind": "word", "words": ["a", "b"], "default": "a"}],
 *      "tensors": [{"name": "x", "role": "input", "doc": "[B, D]"},
 *                  {"name": "ids", "role": "input", "content": "index"},
 *                  {"name": "new_x", "role": "output", "shares": "x"}]}
 *
 * A parameter's kind is int, flag, real or word, and one without a default is required. Inputs come
 * before outputs. Only "name" and "tensors" have to be there. */
#ifndef SB_CASE_DEFINED_H
#define SB_CASE_DEFINED_H

#include "harness/base/base.h"
#include "reference/truth.h"

/* Answers a question about one problem. The answer has to last until the next call. Each
 * question is asked once.
 *
 *     {"op": "add_rms_norm", "dtype": "bf16", "sizes": {"B": 8, "D": 64},
 *      "params": {"eps": 1e-6}, "dtypes": {"x": "e4m3"}}
 *
 * The answer is {"error": "why there is no such problem"}, or has an entry for each tensor:
 *
 *     {"tensors": [{"shape": [8, 64], "dtype": "bf16", "batch_dim": 0}, ...]}
 *
 * Only "shape" has to be there. An index input has "low" and "high", its least and greatest
 * valid values. A floating-point input may have "positive": true. */
typedef const char *sb_shapes_fn(void *context, const char *question);

/* Fills the truth of each output in `eval`. `inputs` is by tensor. Each is packed whatever the
 * problem's strides are, and the search for a cause may hold one in f64. */
typedef sb_status sb_truth_fn(void *context, const sb_problem *problem, const sb_array *inputs,
                              sb_eval *eval, sb_message *why);

/* For an op whose descriptor has "draws": true, the same as sb_op.draw. */
typedef sb_status sb_draw_fn(void *context, const char *question, uint64_t seed, int tensor,
                             sb_array *array, sb_message *why);

typedef struct {
    sb_shapes_fn *shapes;
    sb_truth_fn *truth; /* NULL if the op has no reference, so that any value is right */
    void *context;
    sb_draw_fn *draw; /* if NULL, such an op's inputs cannot be generated in this process */
} sb_op_callbacks;

/* NULL if the descriptor is refused. Case files can name the op once sb_register_op has added it.
 */
sb_op *sb_define_op(const char *descriptor, const sb_op_callbacks *callbacks, sb_message *why);
/* Also takes it from the list of ops. No spec of it may be used afterwards. */
void sb_undefine_op(sb_op *op);

#endif
