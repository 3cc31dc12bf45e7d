#include "tests/cudnn/job.h"
#include "tests/cudnn/stand_in.h"

#include <stdlib.h>

typedef struct {
    sb_kernel_sink sink;
    const char *op;
    const char *variant;
    sb_kernel *found;
} finder;

static void consider(sb_kernel_sink *sink, const sb_kernel *kernel, size_t size) {
    finder *find = (finder *)sink;
    if (strcmp(kernel->op, find->op) == 0 && strcmp(kernel->variant, find->variant) == 0) {
        memcpy(find->found, kernel, size);
    }
}

static int read_list(const char *text, int64_t *values) {
    int count = 0;
    for (char *end = NULL; *text; text = end + (*end == ',')) {
        values[count++] = strtoll(text, &end, 10);
        cr_assert(end != text, "not a number: %s", text);
    }
    return count;
}

static void set_param(sb_spec *spec, int p, const char *text) {
    const sb_param_info *info = &spec->op->params[p];
    sb_param *param = &spec->params[p];
    spec->given |= 1U << p;
    if (info->kind == SB_PARAM_REAL) {
        param->real = strtod(text, NULL);
    } else if (info->kind == SB_PARAM_WORD) {
        for (const char *const *word = info->words; *word; word++) {
            param->word = strcmp(*word, text) == 0 ? *word : param->word;
        }
    } else {
        param->count = read_list(text, param->ints);
        spec->scalar |= param->count == 1 && spec->rank != 3 ? 1U << p : 0;
    }
}

void job_init(job *j, const char *text) {
    *j = (job){0};
    char op[40];
    char shape[100];
    int length = 0;
    cr_assert_eq(sscanf(text, "%39[^/]/%99s %99s%n", op, j->variant, shape, &length), 3);
    /* Numbered engines are `default` under another name. */
    bool numbered = strncmp(j->variant, "engine", strlen("engine")) == 0;
    finder find = {{consider}, op, numbered ? "default" : j->variant, &j->kernel};
    samebits_backend()->list(NULL, &find.sink);
    cr_assert(j->kernel.op, "no kernel for %s", text);
    j->kernel.variant = j->variant;
    j->spec.op = sb_op_named(op);
    j->spec.rank = strcmp(shape, "scalar") == 0 ? 0 : read_list(shape, j->spec.shape);

    /* Strides can be set only once the parameters have fixed the shapes. */
    for (int resolved = 0; resolved < 2; resolved++) {
        char key[40];
        char value[100];
        int used = 0;
        for (const char *rest = text + length;
             sscanf(rest, " %39[^=]=%99s%n", key, value, &used) == 2; rest += used) {
            if (strcmp(key, "dtype") == 0) {
                j->spec.dtype = (sb_dtype)strtol(value, NULL, 10);
            } else if (!resolved && sb_op_tensor(j->spec.op, key) < 0) {
                cr_assert_geq(sb_op_param(j->spec.op, key), 0, "no %s in %s", key, op);
                set_param(&j->spec, sb_op_param(j->spec.op, key), value);
            } else if (resolved && sb_op_tensor(j->spec.op, key) >= 0) {
                read_list(value, job_tensor(j, key)->strides);
            }
        }
        cr_assert(resolved || sb_resolve(&j->spec, &j->why), "%s: %s", text, j->why.text);
    }
}

sb_tensor *job_tensor(job *j, const char *name) {
    return &j->spec.tensors[sb_op_tensor(j->spec.op, name)];
}

sb_status job_prepare(job *j) {
    j->problem = sb_spec_problem(&j->spec);
    j->plan = (sb_plan){.size = sizeof j->plan, .promises = SB_RUN_TO_RUN};
    j->call = (sb_call){sizeof j->call, &j->kernel, &j->problem, &j->plan};
    return j->kernel.prepare(&j->kernel, &j->problem, &j->plan, &j->why);
}

void job_allocate(job *j) {
    for (int t = 0; t < j->spec.tensor_count; t++) {
        const sb_tensor *tensor = &j->spec.tensors[t];
        j->data[t] = calloc(sb_tensor_span(tensor) + 1, sb_dtype_size(tensor->dtype));
    }
    j->workspace = j->plan.workspace_bytes ? malloc(j->plan.workspace_bytes) : NULL;
    j->call.data = j->data;
    j->call.workspace = j->workspace;
    j->call.stream = j;
}

void job_free(job *j) {
    if (j->plan.state) {
        j->kernel.release(&j->plan);
    }
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        free(j->data[t]);
    }
    free(j->workspace);
}

static void skip_if(const char *lacking) {
    if (lacking) {
        cr_skip_test("%s", lacking);
    }
}

void use_stand_in(void) {
    skip_if(start_stand_in());
}

void use_graph_stand_in(void) {
    skip_if(start_graph_stand_in());
}

void expect_declined(const char *text, const char *reason) {
    job j;
    job_init(&j, text);
    cr_expect_eq(job_prepare(&j), SB_UNSUPPORTED, "%s was not declined", text);
    cr_expect(strstr(j.why.text, reason), "%s: %s", text, j.why.text);
    job_free(&j);
}

const char *shell(const char *format, ...) {
    static char output[1 << 14];
    char command[4096] = "exec 2>&1; ";
    size_t length = strlen(command);
    va_list args;
    va_start(args, format);
    vsnprintf(command + length, sizeof command - length, format, args);
    va_end(args);
    FILE *pipe = popen(command, "r");
    cr_assert(pipe);
    output[fread(output, 1, sizeof output - 1, pipe)] = '\0';
    cr_assert_eq(pclose(pipe), 0, "%s failed: %s", command, output);
    return output;
}
