/* The judge as a library, so that Python tests can hold a result to a derived truth and to a
 * built-in op's, and can run specimens on the same arrays. judge.py is its other half. */
#include "harness/case/case.h"
#include "reference/derived.h"
#include "reference/whole.h"

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>

#pragma GCC visibility push(default)

typedef struct {
    double share;    /* the largest that an element uses of its bound */
    double together; /* the largest that a whole-tensor test uses of its limit */
    double distance; /* as a share of SB_FARTHEST */
    double passes_wrong_factor;
} verdict;

enum { WIDE, STEPWISE, NARROW, GRADES };

void judge_derived(const char *dtype, const char *output_dtype, const sb_derived *derived,
                   void *got, verdict verdicts[GRADES]);
sb_case *judge_open(const char *json);
const char *judge_tensor(const sb_case *c, int t, const char **dtype, int *role, int64_t *shape);
int judge_run(const sb_case *c, const char *library, const char *variant, void *const *data);
void judge_case(const sb_case *c, void *const *data, int t, const sb_derived *derived,
                verdict verdicts[GRADES], double *bounds);

static sb_array array_over(const sb_tensor *tensor, void *data) {
    sb_array array = {tensor->dtype, tensor->rank, .count = sb_element_count(tensor), .data = data};
    memcpy(array.shape, tensor->shape, sizeof array.shape);
    return array;
}

static sb_standard standard_at(int grade, const sb_spec *spec) {
    const bool has_steps = sb_has_steps(spec);
    const sb_dtype usual = sb_default_accumulator(spec->dtype);
    return (sb_standard){grade == NARROW && has_steps ? spec->dtype : usual, SB_TYPICAL, 0,
                         grade != WIDE && has_steps};
}

static void judge(const sb_eval *eval, int t, void *data, verdict verdicts[GRADES]) {
    const sb_array got = array_over(&eval->spec->tensors[t], data);
    for (int grade = 0; grade < GRADES; grade++) {
        const sb_standard standard = standard_at(grade, eval->spec);
        const sb_whole whole = sb_compare_whole(eval, t, &got, standard);
        verdict *v = &verdicts[grade];
        *v = (verdict){sb_compare(eval, t, &got, standard).share, 0, whole.distance / SB_FARTHEST,
                       sb_passes_wrong_factor(eval, t, &got, standard)};
        for (int k = 0; k < SB_WHOLE_TESTS; k++) {
            v->together = fmax(v->together, whole.shares[k]);
        }
        v->together = sb_whole_is_wrong(&whole) ? fmax(v->together, 1.001) : v->together;
    }
}

static bool resolve_copy(sb_spec *spec, sb_message *why) {
    (void)why;
    for (int t = 0; t < 2; t++) {
        spec->tensors[t].rank = 1;
        spec->tensors[t].shape[0] = spec->shape[0];
    }
    return true;
}

void judge_derived(const char *dtype, const char *output_dtype, const sb_derived *derived,
                   void *got, verdict verdicts[GRADES]) {
    static const sb_tensor_info tensors[] = {{"x", SB_INPUT}, {"y", SB_OUTPUT}, {0}};
    static const sb_param_info params[] = {{0}};
    static const sb_op op = {"user", .tensors = tensors, .params = params, .resolve = resolve_copy};
    sb_spec spec = {&op, (sb_dtype)sb_dtype_named(dtype), .rank = 1, .shape = {derived->count}};
    sb_message why;
    sb_eval eval = {&spec};
    if (!sb_resolve(&spec, &why)) {
        abort();
    }
    spec.tensors[1].dtype = (sb_dtype)sb_dtype_named(output_dtype);
    if (!sb_truth_from_derived(&eval, 1, derived)) {
        abort();
    }
    judge(&eval, 1, got, verdicts);
    sb_eval_free(&eval);
}

sb_case *judge_open(const char *json) {
    sb_case *c = calloc(1, sizeof *c);
    sb_message why;
    if (c == NULL || !sb_case_from_json(c, json, &why)) {
        fprintf(stderr, "%s: %s\n", json, c == NULL ? "no memory" : why.text);
        abort();
    }
    return c;
}

/* The tensor's name, or NULL after the last. The shape ends with -1. */
const char *judge_tensor(const sb_case *c, int t, const char **dtype, int *role, int64_t *shape) {
    if (t == c->spec.tensor_count) {
        return NULL;
    }
    const sb_tensor *tensor = &c->spec.tensors[t];
    *dtype = sb_dtype_name(tensor->dtype);
    *role = (int)tensor->role;
    memcpy(shape, tensor->shape, sizeof tensor->shape);
    shape[tensor->rank] = -1;
    return tensor->name;
}

typedef struct {
    sb_kernel_sink sink;
    const char *op, *variant;
    sb_kernel kernel;
} finder;

static void find(sb_kernel_sink *sink, const sb_kernel *kernel, size_t size) {
    finder *self = (finder *)sink;
    if (strcmp(kernel->op, self->op) == 0 &&
        (self->variant == NULL || strcmp(kernel->variant, self->variant) == 0)) {
        memcpy(&self->kernel, kernel, size);
    }
}

/* Gives a bit for each optional output that was written, or -1 if the kernel did not run. */
int judge_run(const sb_case *c, const char *library, const char *variant, void *const *data) {
    const sb_backend *(*backend)(void) = dlsym(dlopen(library, RTLD_NOW), "samebits_backend");
    const sb_problem problem = sb_spec_problem(&c->spec);
    finder found = {{find}, problem.op, variant};
    backend()->list(&problem, &found.sink);
    sb_plan plan = {.size = sizeof plan};
    sb_message why;
    if (found.kernel.run == NULL ||
        found.kernel.prepare(&found.kernel, &problem, &plan, &why) != SB_OK) {
        return -1;
    }
    void *workspace = aligned_alloc(256, (plan.workspace_bytes / 256 + 1) * 256);
    const sb_call call = {sizeof call, &found.kernel, &problem, &plan, data, workspace};
    const bool ran = found.kernel.run(&call, &why) == SB_OK;
    free(workspace);
    return ran ? (int)plan.optional_outputs : -1;
}

/* Judges one output by the derived truth, or if that is NULL by the op's own. `bounds` gets the
 * wide bound of each element, and then the stepwise ones. */
void judge_case(const sb_case *c, void *const *data, int t, const sb_derived *derived,
                verdict verdicts[GRADES], double *bounds) {
    sb_array inputs[SB_MAX_TENSORS];
    for (int i = 0; i < c->spec.tensor_count; i++) {
        inputs[i] = array_over(&c->spec.tensors[i], data[i]);
    }
    /* A user's op has nothing but its tensors. */
    sb_op plain = *c->spec.op;
    plain.also_right = plain.also_stepwise = NULL;
    plain.scale = NULL;
    sb_spec spec = c->spec;
    spec.op = derived != NULL ? &plain : spec.op;
    sb_eval eval = {&spec, inputs};
    if (!(derived != NULL ? sb_truth_from_derived(&eval, t, derived) : sb_evaluate(&eval))) {
        abort();
    }
    judge(&eval, t, data[t], verdicts);
    for (int64_t i = 0, count = inputs[t].count; bounds != NULL && i < 2 * count; i++) {
        bounds[i] = sb_bound(&eval, t, i % count, standard_at(i < count ? WIDE : STEPWISE, &spec));
    }
    sb_eval_free(&eval);
}
