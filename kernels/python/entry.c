/* What samebits._bridge calls, when the worker runs inside a Python interpreter. */
#include "harness/base/paths.h"
#include "harness/case/case.h"
#include "harness/case/defined.h"
#include "harness/exec/module.h"
#include "harness/worker/worker.h"
#include "kernels/python/check.h"
#include "reference/derived.h"

#include <stdlib.h>

#pragma GCC visibility push(default)
/* The text of sb_describe_tables, which lasts until the next call. */
const char *samebits_tables(void);
/* Defines an op and registers it for the rest of the process's life. 0 if it is refused. */
int samebits_define_op(const char *descriptor, sb_shapes_fn *shapes, sb_truth_fn *truth,
                       sb_draw_fn *draw, sb_message *why);
/* These two serve such an op's `truth`. */
void samebits_read_array(const sb_array *array, double *values);
int samebits_set_truth(sb_eval *eval, int tensor, const sb_derived *derived);
/* This serves its `draw`. */
void samebits_write_array(sb_array *array, const double *values);
/* Serves the supervisor until it hangs up, and returns the exit status. `program` is the path of
 * samebits, beside which the other modules lie. */
int samebits_python_worker(const char *program, sb_python_loader *loader);
#pragma GCC visibility pop

const char *samebits_tables(void) {
    static char *tables;
    sb_init_json();
    free(tables);
    tables = sb_describe_tables();
    return tables;
}

int samebits_define_op(const char *descriptor, sb_shapes_fn *shapes, sb_truth_fn *truth,
                       sb_draw_fn *draw, sb_message *why) {
    sb_op *op = sb_define_op(descriptor, &(sb_op_callbacks){shapes, truth, .draw = draw}, why);
    if (op != NULL && !sb_register_op(op, why)) {
        sb_undefine_op(op);
        return 0;
    }
    return op != NULL;
}

void samebits_read_array(const sb_array *array, double *values) {
    sb_array_read(array, 0, 1, array->count, values);
}

void samebits_write_array(sb_array *array, const double *values) {
    sb_array_write(array, 0, array->count, values);
}

int samebits_set_truth(sb_eval *eval, int tensor, const sb_derived *derived) {
    return sb_truth_from_derived(eval, tensor, derived);
}

int samebits_python_worker(const char *program, sb_python_loader *loader) {
    sb_init_json();
    sb_program_link = program;
    sb_set_python_loader(loader);
    sb_set_kernel_judge(sb_judge_with_allocations);
    sb_exit exit = sb_worker_main();
    sb_set_python_loader(NULL);
    return (int)exit;
}
