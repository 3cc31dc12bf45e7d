#include "kernels/cudnn/source.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { LINE_LIMIT = 100, ARG_LIMIT = 2048 };

#define AS_NAME(name, ...) [SB_FN_##name] = #name,
static const char *const function_names[] = {SB_CUDNN_FUNCTIONS(AS_NAME)
                                                 SB_CUDA_FUNCTIONS(AS_NAME)};

static const char prologue[] =
    "#include <cuda_runtime_api.h>\n"
    "#include <cudnn.h>\n"
    "#include <math.h>\n"
    "#include <stdbool.h>\n"
    "#include <stdint.h>\n"
    "#include <stdio.h>\n"
    "\n"
    "static inline int cudnn_call_failed(cudnnStatus_t status, int line) {\n"
    "    if (status != CUDNN_STATUS_SUCCESS) {\n"
    "        char detail[1024] = \"\";\n"
    "        cudnnGetLastErrorString(detail, sizeof detail);\n"
    "        fprintf(stderr, \"line %d: %s %s\\n\", line, cudnnGetErrorString(status), detail);\n"
    "    }\n"
    "    return status != CUDNN_STATUS_SUCCESS;\n"
    "}\n"
    "\n"
    "static inline int cuda_call_failed(cudaError_t error, int line) {\n"
    "    if (error != cudaSuccess) {\n"
    "        fprintf(stderr, \"line %d: %s\\n\", line, cudaGetErrorString(error));\n"
    "    }\n"
    "    return error != cudaSuccess;\n"
    "}\n"
    "\n"
    "#define TRY_CUDNN(call) do { if (cudnn_call_failed(call, __LINE__)) return 1; } while (0)\n"
    "#define TRY_CUDA(call) do { if (cuda_call_failed(call, __LINE__)) return 1; } while (0)\n"
    "\n"
    "static int run_kernel(void *const *data, void *workspace, cudaStream_t stream) {\n"
    "    static bool ready;\n"
    "    static cudnnHandle_t handle;\n";

void sb_append_text(char *text, size_t size, const char *format, ...) {
    size_t length = strlen(text);
    va_list args;
    va_start(args, format);
    vsnprintf(text + length, size - length, format, args);
    va_end(args);
}

/* The shortest decimal that reads back as the same double. */
static void append_real(char *text, double real) {
    if (isinf(real)) {
        sb_append_text(text, ARG_LIMIT, "%sINFINITY", real < 0 ? "-" : "");
        return;
    }
    char digits[32];
    for (int precision = 1; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, real);
        if (strtod(digits, NULL) == real) {
            break;
        }
    }
    sb_append_text(text, ARG_LIMIT, "%s%s", digits, strpbrk(digits, ".e") ? "" : ".0");
}

static void append_arg(char *text, const sb_arg *arg) {
    switch (arg->kind) {
    case SB_ARG_INTEGER:
        if (arg->text) {
            sb_append_text(text, ARG_LIMIT, "%s", arg->text);
        } else {
            sb_append_text(text, ARG_LIMIT, "%" PRId64, arg->integer);
        }
        break;
    case SB_ARG_UNSIGNED:
        sb_append_text(text, ARG_LIMIT, "%" PRIu64 "ULL", (uint64_t)arg->integer);
        break;
    case SB_ARG_REAL:
        append_real(text, arg->real);
        break;
    case SB_ARG_HOST:
        sb_append_text(text, ARG_LIMIT, arg->pointer ? "..." : "NULL");
        break;
    case SB_ARG_VALUE:
        sb_append_text(text, ARG_LIMIT, arg->integer ? "(char *)%s + %" PRId64 : "%s",
                       arg->variable->name, arg->integer);
        break;
    case SB_ARG_ADDRESS:
        sb_append_text(text, ARG_LIMIT, "&%s", arg->variable->name);
        break;
    case SB_ARG_ARRAY:
        sb_append_text(text, ARG_LIMIT, "(%s[]){", arg->text);
        for (int i = 0; i < arg->integer; i++) {
            sb_append_text(text, ARG_LIMIT, "%s", i ? ", " : "");
            append_arg(text, &arg->items[i]);
        }
        sb_append_text(text, ARG_LIMIT, "}");
        break;
    case SB_ARG_HANDLE:
    case SB_ARG_STREAM:
        sb_append_text(text, ARG_LIMIT, arg->kind == SB_ARG_HANDLE ? "handle" : "stream");
        break;
    case SB_ARG_DATA:
        sb_append_text(text, ARG_LIMIT, "data[%" PRId64 "] /* %s */", arg->integer, arg->text);
        break;
    case SB_ARG_WORKSPACE:
        sb_append_text(text, ARG_LIMIT, arg->integer ? "(char *)workspace + %" PRId64 : "workspace",
                       arg->integer);
        break;
    }
}

static void write_call(sb_function function, const sb_arg *args, int count, int indent, FILE *out) {
    int column =
        fprintf(out, "%*sTRY_%s(%s(", indent, "", sb_is_cuda_function(function) ? "CUDA" : "CUDNN",
                function_names[function]);
    for (int i = 0; i < count; i++) {
        char text[ARG_LIMIT] = "";
        append_arg(text, &args[i]);
        if (i > 0 && column + strlen(text) + strlen(", ));") > LINE_LIMIT) {
            column = fprintf(out, ",\n%*s%s", indent + 4, "", text) - 2;
        } else {
            column += fprintf(out, "%s%s", i ? ", " : "", text);
        }
    }
    fputs("));\n", out);
}

void sb_write_phase(const sb_script *script, sb_phase phase, FILE *out) {
    if (script->base) {
        sb_write_phase(script->base, phase, out);
    }
    for (const sb_step *step = script->steps; step; step = step->next) {
        if (step->phase == phase) {
            write_call(step->function, step->args, step->count, phase <= SB_FIRST ? 8 : 4, out);
        }
    }
}

typedef void variable_writer(sb_variable *variable, FILE *out);

static void write_list(sb_variable *variable, variable_writer *write, FILE *out) {
    if (variable) {
        write_list(variable->next, write, out);
        write(variable, out);
    }
}

/* Visits the variables in the order in which they were declared. */
static void write_variables(const sb_script *script, variable_writer *write, FILE *out) {
    if (script) {
        write_variables(script->base, write, out);
        write_list(script->variables, write, out);
    }
}

static void write_declaration(sb_variable *variable, FILE *out) {
    fprintf(out, "    static %s%s%s;\n", variable->type, strchr(variable->type, '*') ? "" : " ",
            variable->name);
}

/* The workspace was sized for this install and GPU; the reader's may want more. */
static void write_guard(sb_variable *variable, FILE *out) {
    if (variable->sizes_workspace) {
        fprintf(out,
                "        if (%s > %" PRId64 ") {\n"
                "            fprintf(stderr, \"%s is %%zu here: enlarge the workspace\\n\",\n"
                "                (size_t)%s);\n"
                "            return 1;\n"
                "        }\n",
                variable->name, variable->integer, variable->name, variable->name);
    }
}

static void write_cleanup(sb_variable *variable, FILE *out) {
    if (variable->phase == SB_RUN && variable->destroy != SB_NO_FUNCTION) {
        write_call(variable->destroy, &(sb_arg){.kind = SB_ARG_VALUE, .variable = variable}, 1, 4,
                   out);
    }
}

void sb_write_source(const sb_script *script, FILE *out) {
    fputs(prologue, out);
    write_variables(script, write_declaration, out);
    fputs("    (void)workspace;\n"
          "\n"
          "    if (!ready) {\n"
          "        TRY_CUDNN(cudnnCreate(&handle));\n",
          out);
    sb_write_phase(script, SB_SETUP, out);
    write_variables(script, write_guard, out);
    sb_write_phase(script, SB_FIRST, out);
    fputs("        ready = true;\n"
          "    }\n"
          "\n",
          out);
    sb_write_phase(script, SB_RESET, out);
    sb_write_phase(script, SB_RUN, out);
    write_variables(script, write_cleanup, out);
    fputs("    return 0;\n"
          "}\n"
          "\n"
          "#undef TRY_CUDNN\n"
          "#undef TRY_CUDA\n",
          out);
}

void sb_name_step(const sb_step *step, char *name, size_t size) {
    snprintf(name, size, "%s", function_names[step->function]);
    int named = 0;
    for (int i = 0; i < step->count; i++) {
        const sb_arg *arg = &step->args[i];
        if (arg->variable || (arg->kind == SB_ARG_INTEGER && arg->text)) {
            sb_append_text(name, size, "%s%s", named++ ? ", " : "(",
                           arg->variable ? arg->variable->name : arg->text);
        }
    }
    sb_append_text(name, size, "%s", named ? ")" : "");
}
