/* One C file that shows a finding without samebits: a header comment, the kernel's own part, the
 * case as data, and the fixed texts of reproducer/. */
#include "harness/worker/evidence.h"

#include "harness/check/checks.h"
#include "harness/result/libraries.h"
#include "harness/worker/texts.h"
#include "reference/whole.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

enum { MOST_EXPECTED = 4096, RUNS_FOR_A_RACE = 2000, LARGEST_FILE = 64 << 20 };

/* The fault that the program looks for. It cannot show a kind that is not listed. */
static const char *const faults[SB_LATER_KIND + 1] = {
    [SB_WRONG] = "REPRO_WRONG",
    [SB_NONDETERMINISTIC] = "REPRO_VARIES",
    [SB_UNWRITTEN] = "REPRO_UNWRITTEN",
    [SB_OUT_OF_BOUNDS] = "REPRO_OUT_OF_BOUNDS",
    [SB_INPUT_CHANGED] = "REPRO_INPUT_CHANGED",
    [SB_NOT_PORTABLE] = "REPRO_OTHER_BITS",
    [SB_KERNEL_ERROR] = "REPRO_FAILS",
    [SB_CRASH] = "REPRO_FAILS",
    [SB_TIMEOUT] = "REPRO_HANGS",
};

typedef struct {
    sb_job *job;
    const sb_spec *spec;
    const sb_finding *finding;
    int watched; /* the finding's tensor; the workspace comes after the case's tensors */
    sb_plan plan;
    char *source;
    sb_text data;
    bool generates;
} writer;

/* Adds a line to a C comment, without the characters that could end the comment, join two lines or
 * form a trigraph. */
__attribute__((format(printf, 2, 3))) static void add_line(sb_text *text, const char *format, ...) {
    enum { WRAP_AFTER = 84 };
    sb_text line = {0};
    SB_TEXT_ADD_ARGUMENTS(&line, format);
    sb_text_add(text, " *%s", line.length ? " " : "");
    size_t column = 0;
    for (const char *c = sb_text_view(&line); *c != '\0'; c++, column++) {
        if (*c == ' ' && column > WRAP_AFTER) {
            sb_text_add(text, "\n *    ");
            column = 4;
        }
        bool harmless = *c >= ' ' && *c <= '~' && strchr("*\\?", *c) == NULL;
        sb_text_append(text, harmless ? c : "_", 1);
    }
    sb_text_add(text, "\n");
    sb_text_free(&line);
}

static void add_header(sb_text *text, const writer *w, const sb_reproducer *account) {
    const cJSON *environment = w->job->request->evidence.environment;
    sb_text facts = {0};
    sb_text_add(&facts, "%s in %s on ", w->spec->op->name, sb_dtype_name(w->spec->dtype));
    sb_text_add_extent(&facts, w->spec);
    for (int p = 0; p < w->spec->param_count; p++) {
        sb_text_add(&facts, ", %s ", w->spec->params[p].name);
        sb_text_add_param(&facts, w->spec, p);
    }
    sb_text_add(text, "/*\n");
    add_line(text, "%s: %s", w->job->impl->name, sb_text_view(&facts));
    sb_text_free(&facts);
    add_line(text, "Case: %s", w->job->fixture->c.name);
    add_line(text, "Seen: %s %s: %s", sb_kind_name(w->finding), w->finding->tensor,
             w->finding->message);
    const cJSON *item;
    cJSON_ArrayForEach(item, sb_get(environment, "devices")) {
        add_line(text, "GPU: %s", sb_get_string(item, "name"));
    }
    cJSON_ArrayForEach(item, environment) {
        if (cJSON_IsString(item)) {
            add_line(text, "%s: %s", item->string, item->valuestring);
        }
    }
    sb_text_add(
        text,
        " *\n *     %s\n *     LD_LIBRARY_PATH=$CUDA/lib64 ./a.out [RUNS]\n *\n"
        " * It exits with 1 if the fault shows, 0 if it does not, and 2 if it cannot run.\n",
        account->command);
    if (sb_given(account->caveat)) {
        add_line(text, "Note: %s.", account->caveat);
    }
    sb_text_add(text, " */\n");
}

/* The headers that define the input generator, without the includes that join them. */
static void add_generator(sb_text *text) {
#define ENUMERATOR(id, ...) #id ", "
    sb_text_add(text, "#define REPRO_HAS_GENERATOR\n"
                      "typedef enum { " SB_DTYPE_TABLE(ENUMERATOR) "} sb_dtype;\n");
    for (const char *line = SB_TEXT_NUMBER SB_TEXT_PHILOX SB_TEXT_DRAW; *line != '\0';) {
        size_t length = strcspn(line, "\n") + 1;
        if (strncmp(line, "#include", strlen("#include")) != 0) {
            sb_text_append(text, line, length);
        }
        line += length;
    }
}

static void add_real(sb_text *text, double value) {
    if (isfinite(value)) {
        sb_text_add(text, "%.17g", value);
    } else {
        sb_text_add(text, "%s", isnan(value) ? "NAN" : value > 0 ? "INFINITY" : "-INFINITY");
    }
}

static void add_expectation(writer *w, int64_t i, sb_standard standard) {
    const sb_eval *truth = w->job->truth;
    const double specials[] = {NAN, INFINITY, -INFINITY};
    int also = 0;
    for (int k = 0; k < 3 && sb_dtype_is_float(w->spec->tensors[w->watched].dtype); k++) {
        also |= (sb_share(truth, w->watched, i, specials[k], standard) <= 1) << k;
    }
    sb_text_add(&w->data, "    {%" PRId64 ", ", i);
    add_real(&w->data, truth->truth[w->watched].value[i]);
    sb_text_add(&w->data, ", ");
    add_real(&w->data, sb_bound(truth, w->watched, i, standard));
    sb_text_add(&w->data, ", %d},\n", also);
}

/* A large output gets expectations for only some elements, the wrong ones first. An index that was
 * right gets none, since another index may be right too. */
static void add_expectations(writer *w) {
    sb_text_add(&w->data, "\nstatic const repro_expectation repro_expected[] = {\n");
    if (w->finding->kind == SB_WRONG) {
        sb_standard standard = sb_job_standard(w->job);
        standard.kind = w->finding->check == SB_CHECK_EXACT ? SB_EXACT : standard.kind;
        const sb_array *output = &w->job->outcome.first.at[w->watched];
        int64_t left = MOST_EXPECTED;
        for (int wrong = 1; wrong >= !sb_dtype_is_float(output->dtype); wrong--) {
            for (int64_t i = 0; i < output->count && left > 0; i++) {
                if (sb_element_is_wrong(w->job, w->watched, i, standard) == wrong) {
                    add_expectation(w, i, standard);
                    left--;
                }
            }
        }
    }
    sb_text_add(&w->data, "    {-1, 0, 0, 0},\n};\n");
}

static void add_braced(sb_text *text, const int64_t *values, int count) {
    sb_text_add(text, "{%s", count ? "" : "0");
    for (int i = 0; i < count; i++) {
        sb_text_add(text, "%s%" PRId64, i ? ", " : "", values[i]);
    }
    sb_text_add(text, "}, ");
}

/* The program has its own few lines for dtypes, so that it stays short. */
_Static_assert(SB_DTYPE_COUNT == 10, "add the new dtype to the files in reproducer/");

static void add_dtype(sb_text *text, sb_dtype dtype) {
    sb_text_add(text, "REPRO_");
    for (const char *c = sb_dtype_name(dtype); *c != '\0'; c++) {
        sb_text_add(text, "%c", toupper(*c));
    }
}

static sb_status add_tensors(writer *w, sb_message *why) {
    sb_fixture *fixture = w->job->fixture;
    const sb_arrays *portable = NULL;
    if (w->finding->kind == SB_NOT_PORTABLE &&
        sb_fixture_portable(fixture, &portable, why) != SB_OK) {
        return SB_ERROR;
    }
    sb_text table = {0};
    for (int t = 0; t < w->spec->tensor_count && w->data.length <= LARGEST_FILE; t++) {
        const sb_tensor *tensor = &w->spec->tensors[t];
        bool is_input = !sb_is_output(tensor->role);
        const sb_array *wanted = portable && t == w->watched ? &portable->at[t] : NULL;
        const sb_array *content = is_input ? &fixture->inputs.at[t] : wanted;
        char *name = sb_format("repro_%s_content", tensor->name);
        if (is_input || wanted != NULL) {
            w->generates |= sb_embed_array(&w->data, name, content, &fixture->c,
                                           tensor->role == SB_INPUT ? t : -1);
        }
        sb_text_add(&table, "    {\"%s\", REPRO_%s, ", tensor->name,
                    is_input                              ? "INPUT"
                    : sb_plan_gives(&w->plan, w->spec, t) ? "OUTPUT"
                                                          : "UNUSED");
        add_dtype(&table, tensor->dtype);
        sb_text_add(&table, ", %d, ", tensor->rank);
        add_braced(&table, tensor->shape, tensor->rank);
        add_braced(&table, tensor->strides, tensor->rank);
        sb_text_add(&table, "%" PRId64 ", %s%s},\n", fixture->c.tensors[t].offset,
                    content ? "&" : "", content ? name : "NULL");
        free(name);
    }
    sb_text_add(&w->data,
                "\n/* In the order of run_kernel's `data`, and then its workspace. */\n"
                "static const repro_tensor repro_tensors[] = {\n%s"
                "    {\"workspace\", REPRO_WORKSPACE, REPRO_U8, 1, {%" PRIu64
                "}, {1}, 0, NULL},\n};\n",
                sb_text_view(&table), w->plan.workspace_bytes);
    sb_text_free(&table);
    return w->data.length <= LARGEST_FILE
               ? SB_OK
               : sb_say(why, SB_UNSUPPORTED, "the inputs would take over 64 MiB of C source");
}

/* A race may hit other elements next time, so wrong values that varied are also compared between
 * runs. Runs are cheap there, and a race may be rarer in another program. */
static void add_plan(writer *w) {
    const sb_job *job = w->job;
    bool racy =
        w->finding->kind == SB_WRONG && job->varying > 0 && job->plan.promises & SB_RUN_TO_RUN;
    int64_t runs = job->fixture->c.repeats > SB_POISONS ? job->fixture->c.repeats : SB_POISONS;
    if ((racy || w->finding->kind == SB_NONDETERMINISTIC) && runs < RUNS_FOR_A_RACE) {
        runs = RUNS_FOR_A_RACE;
    }
    sb_text_add(&w->data,
                "\nstatic const int repro_faults = %s%s;\n"
                "static const int repro_watched = %d; /* the tensor that shows them */\n"
                "static const long repro_runs = %" PRId64 ";\n"
                "static const unsigned repro_seconds = %.0f;\n\n",
                faults[w->finding->kind], racy ? " | REPRO_VARIES" : "", w->watched, runs,
                fmin(ceil(w->job->request->timeout), 1e6));
}

/* A kernel that has not been run, because it would end the worker, is prepared here. */
static sb_status take_source(writer *w, sb_message *why) {
    const sb_impl *impl = w->job->impl;
    bool prepared = w->job->trial.prepared;
    sb_problem problem = prepared ? w->job->trial.problem : sb_spec_problem(w->spec);
    w->plan = w->job->trial.plan;
    sb_message failure;
    if (!prepared && sb_prepare(impl, &problem, &w->plan, &failure) != SB_OK) {
        return sb_say(why, SB_UNSUPPORTED, "the kernel fails before it has a plan to write out: %s",
                      failure.text);
    }
    void *data[SB_MAX_TENSORS] = {0};
    sb_call call = {sizeof call, &impl->kernel, &problem, &w->plan, data, NULL, NULL};
    size_t length = 0;
    FILE *out = open_memstream(&w->source, &length);
    sb_status status = out ? impl->kernel.source(&call, out, why) : SB_OUT_OF_MEMORY;
    if (out == NULL || fclose(out) != 0) {
        status = sb_no_memory(why, "the reproducer");
    }
    if (!prepared && impl->kernel.release != NULL) {
        impl->kernel.release(&w->plan);
    }
    return status;
}

static bool is_wrong_only_as_a_whole(const writer *w) {
    const sb_standard standard = sb_job_standard(w->job);
    const sb_array *output = &w->job->outcome.first.at[w->watched];
    if (w->finding->check == SB_CHECK_EXACT ||
        sb_compare(w->job->truth, w->watched, output, standard).wrong > 0) {
        return false;
    }
    const sb_whole whole = sb_compare_whole(w->job->truth, w->watched, output, standard);
    return sb_whole_is_wrong(&whole);
}

static sb_status begin(writer *w, sb_message *why) {
    w->watched = sb_op_tensor(w->spec->op, w->finding->tensor);
    w->watched = w->watched < 0 ? w->spec->tensor_count : w->watched;
    if (w->job->impl->kernel.source == NULL) {
        return sb_say(why, SB_UNSUPPORTED, "the kernel has no `source` hook");
    }
    if (w->spec->features & SB_IN_PLACE) {
        return sb_say(why, SB_UNSUPPORTED, "a reproducer cannot share memory between two tensors");
    }
    if (faults[w->finding->kind] == NULL || !w->job->request->evidence.as_written) {
        return sb_say(why, SB_UNSUPPORTED,
                      "the finding needs runs of related cases, and a reproducer holds one case");
    }
    if (w->finding->kind == SB_WRONG &&
        (w->job->truth == NULL || w->job->outcome.first.at[w->watched].data == NULL)) {
        return sb_say(why, SB_UNSUPPORTED, "the kernel gave no output when it was run again");
    }
    if (w->finding->kind == SB_WRONG && is_wrong_only_as_a_whole(w)) {
        return sb_say(why, SB_UNSUPPORTED,
                      "the errors are wrong only when taken together, and a reproducer checks "
                      "single elements");
    }
    return take_source(w, why);
}

static void set_command(sb_reproducer *account, const writer *w) {
    sb_assign_format(&account->command, "cc repro.c%s -I$CUDA/include -L$CUDA/lib64",
                     w->generates ? " -O2 -ffp-contract=off" : "");
    for (const sb_library *library = sb_libraries; library->name != NULL; library++) {
        if (sb_library_has_backend(library) && strstr(w->source, library->header) != NULL) {
            sb_assign_format(&account->command, "%s %s", account->command, library->link);
        }
    }
    sb_assign_format(&account->command, "%s -lcudart -lm", account->command);
}

char *sb_reproducer_of(sb_job *job, sb_message *why) {
    writer w = {job, sb_job_spec(job), job->request->evidence.reproduce};
    sb_reproducer *account = &job->result->reproducer;
    sb_text text = {0};
    bool possible = begin(&w, why) == SB_OK && add_tensors(&w, why) == SB_OK;
    if (possible) {
        add_expectations(&w);
        add_plan(&w);
        set_command(account, &w);
        if (strcmp(w.finding->cause, "stale_state") == 0 ||
            strcmp(w.finding->cause, "wrong_stream") == 0) {
            sb_assign(&account->caveat,
                      "this fault may need another shape in between or inputs that arrive "
                      "late, and this program provides neither");
        }
        add_header(&text, &w, account);
        sb_text_add(&text, "#include <cuda_runtime_api.h>\n\n%s\n%s\n", w.source, SB_TEXT_TYPES);
        if (w.generates) {
            add_generator(&text);
        }
        sb_text_add(&text, "%s%s", sb_text_view(&w.data), SB_TEXT_MAIN);
    }
    sb_text_free(&w.data);
    free(w.source);
    return possible ? sb_text_take(&text) : NULL;
}
