/* The commands that run no kernel: check, list, describe and doctor. */
#include "harness/cli/cli.h"

#include "harness/case/json.h"
#include "harness/render/render.h"

#include <stdlib.h>

sb_exit sb_check_command(const sb_settings *settings) {
    sb_session session = {.settings = settings, .only_reads = true};
    sb_exit exit = sb_session_load(&session, "cases");
    for (size_t i = 0; exit == SB_EXIT_OK && settings->print && i < session.suite.count; i++) {
        puts(session.suite.entries[i].json);
    }
    if (exit == SB_EXIT_OK && !settings->print) {
        printf("%zu valid case%s in %zu file%s\n", session.suite.count,
               session.suite.count == 1 ? "" : "s", session.suite.file_count,
               session.suite.file_count == 1 ? "" : "s");
    }
    sb_session_close(&session);
    return exit;
}

static bool op_is_chosen(const sb_settings *settings, const char *op) {
    return settings->ops == NULL || sb_globs_match(settings->ops, op);
}

static void list_kernels(const sb_session *session) {
    const cJSON *backend;
    cJSON_ArrayForEach(backend, sb_get(session->pool.ready, "backends")) {
        const cJSON *kernel;
        cJSON_ArrayForEach(kernel, sb_get(backend, "kernels")) {
            const char *op = sb_get_string(kernel, "op");
            if (sb_get_flag(backend, "chosen") && op_is_chosen(session->settings, op)) {
                sb_print(stdout, "kernel  %-36s %s/%s%s\n", op, sb_get_string(backend, "name"),
                         sb_get_string(kernel, "variant"),
                         sb_get_is(backend, "state", "ready") ? "" : "  (cannot run here)");
            }
        }
    }
}

sb_exit sb_list_command(const sb_settings *settings) {
    sb_session session = {.settings = settings, .only_reads = true};
    if (settings->list_ops) {
        sb_exit exit = sb_session_define_ops(&session);
        for (const sb_op *const *op = sb_ops(); exit == SB_EXIT_OK && *op != NULL; op++) {
            if (op_is_chosen(settings, (*op)->name)) {
                puts((*op)->name);
            }
        }
        sb_session_close(&session);
        return exit;
    }
    sb_exit exit = settings->list_kernels ? SB_EXIT_OK : sb_session_load(&session, "cases");
    exit = exit == SB_EXIT_OK ? sb_session_open(&session) : exit;
    for (size_t i = 0; exit == SB_EXIT_OK && i < session.chosen_count; i++) {
        const sb_entry *entry = sb_chosen_case(&session, i);
        sb_print_line(stdout, "case    %-36s %-5s %s", entry->op->name, sb_tier_name(entry->tier),
                      entry->name);
    }
    if (exit == SB_EXIT_OK) {
        list_kernels(&session);
        if (session.above_tier > 0) {
            fprintf(stderr, "%zu more cases are in higher tiers; see --tier\n", session.above_tier);
        }
    }
    sb_session_close(&session);
    return exit;
}

/* A user's op gives its dtypes in the tensors' descriptions. */
static void describe_tensor(const sb_op *op, const sb_tensor_info *tensor) {
    static const char *const roles[] = {"input", "saved", "output", "optional output"};
    static const char *const contents[] = {"", "f32, or f64 in an f64 case; ", "i64; ", "u8; "};
    sb_print(stdout, "  %-12s %-16s %s%s", tensor->name, roles[tensor->role],
             contents[sb_is_user_op(op) ? SB_DATA : tensor->content], tensor->doc);
    if (tensor->independent_of != NULL) {
        printf("; must not depend on %s", tensor->independent_of);
    }
    puts("");
}

static void print_words(const char *label, const char *const *words) {
    for (size_t i = 0; words != NULL && words[i] != NULL; i++) {
        sb_print(stdout, "%s%s", i ? ", " : label, words[i]);
    }
}

static void describe_param(const sb_param_info *param) {
    printf("  %-18s %s", param->name, param->doc);
    print_words("; one of ", param->words);
    sb_print(stdout, "; %s%s", param->default_doc ? "default " : "required",
             param->default_doc ? param->default_doc : "");
    print_words("; also written ", param->aliases);
    puts("");
}

static void suggest_op(const char *name) {
    const char **names = sb_op_words();
    sb_input_errors mistakes = {0};
    sb_unknown_word(&mistakes, 0, "op", name, names);
    sb_print(stderr, "samebits describe: %s" SB_UNKNOWN_OP_HINT "\n", mistakes.items[0].text);
    sb_input_errors_free(&mistakes);
    free(names);
}

static sb_exit describe(const char *name) {
    const sb_op *op = sb_op_named(name);
    if (op == NULL) {
        suggest_op(name);
        return SB_EXIT_USAGE;
    }
    sb_print(stdout, "%s\n%s\n", op->name, op->doc);
    if (sb_is_user_op(op)) {
        print_words("\nSizes: ", op->sizes);
        printf("\nDefinition: %s\n", op->definition);
    }
    puts("\nTensors, in the order that kernels get them:");
    for (const sb_tensor_info *tensor = op->tensors; tensor->name != NULL; tensor++) {
        describe_tensor(op, tensor);
    }
    if (op->forward != NULL) {
        printf("Saved tensors are the outputs of %s, from the cpu backend.\n", op->forward->name);
    }
    puts("\nParameters:");
    for (const sb_param_info *param = op->params; param->name != NULL; param++) {
        describe_param(param);
    }
    return SB_EXIT_OK;
}

sb_exit sb_describe_command(const sb_settings *settings) {
    sb_session session = {.settings = settings};
    sb_exit exit = sb_session_define_ops(&session);
    exit = exit == SB_EXIT_OK ? describe(settings->paths->child->valuestring) : exit;
    sb_session_close(&session);
    return exit;
}

sb_exit sb_doctor_command(const sb_settings *settings) {
    sb_session session = {.settings = settings};
    sb_exit exit = sb_session_open(&session);
    if (exit != SB_EXIT_OK) {
        sb_session_close(&session);
        return exit;
    }
    const cJSON *ready = session.pool.ready;
    sb_print_environment(stdout, session.environment);
    const cJSON *item;
    cJSON_ArrayForEach(item, sb_get(ready, "facts")) {
        sb_print(stdout, "  %-24s %s\n", item->string, item->valuestring);
    }
    cJSON_ArrayForEach(item, sb_get(session.environment, "variables")) {
        sb_print(stdout, "  %-24s %s\n", item->string, item->valuestring);
    }
    if (sb_get(ready, "gpu") != NULL && !sb_pool_has_gpu(&session.pool)) {
        sb_print(stdout, "No GPU can be tested: %s\n",
                 sb_get_string(sb_get(ready, "gpu"), "reason"));
    }
    cJSON_ArrayForEach(item, sb_get(ready, "backends")) {
        sb_print(stdout, "%-14s ", sb_get_string(item, "name"));
        if (sb_get_is(item, "state", "ready")) {
            printf("ready, with %d kernels\n", cJSON_GetArraySize(sb_get(item, "kernels")));
        } else {
            sb_print(stdout, "%s: %s\n", sb_get_string(item, "state"),
                     sb_get_string(item, "reason"));
        }
    }
    /* The sentences about backends come first, and the lines above have said the same. */
    for (item = cJSON_GetArrayItem(session.incomplete, session.missed_backends); item != NULL;
         item = item->next) {
        sb_print_line(stdout, "INCOMPLETE: %s", item->valuestring);
    }
    exit = sb_session_verdict(&session);
    sb_session_close(&session);
    return exit;
}
