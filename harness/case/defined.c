#include "harness/case/defined.h"

#include "harness/base/table.h"
#include "harness/base/tree.h"
#include "harness/case/format.h"
#include "reference/derived.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

/* The answers are forgotten when there are this many, so that a long sweep does not keep them. */
enum { MOST_ANSWERS = 4096 };

typedef struct {
    sb_op op;    /* first, so that a spec's op leads here */
    cJSON *tree; /* the descriptor, which holds all the strings */
    sb_op_callbacks callbacks;
    const char *sizes[SB_MAX_RANK + 1];
    sb_tensor_info tensors[SB_MAX_TENSORS + 1];
    sb_param_info params[SB_MAX_PARAMS + 1];
    int batch;            /* a place in `sizes`, or -1 */
    pthread_mutex_t lock; /* for the members that follow */
    sb_message failure;
    sb_names questions;
    cJSON **answers; /* by the question's number */
} defined_op;

static char *question_for(const sb_spec *spec) {
    sb_text text = {0};
    sb_text_add(&text, "{\"op\": \"%s\", \"dtype\": \"%s\", \"sizes\": ", spec->op->name,
                sb_dtype_name(spec->dtype));
    sb_text_add_sizes(&text, spec);
    sb_text_add(&text, ", \"params\": {");
    for (int p = 0; p < spec->param_count; p++) {
        sb_text_add(&text, "%s\"%s\": ", p > 0 ? ", " : "", spec->op->params[p].name);
        sb_text_add_param(&text, spec, p);
    }
    sb_text_add(&text, "}, \"dtypes\": {");
    for (int t = 0, listed = 0; t < spec->tensor_count; t++) {
        if (spec->own_dtypes >> t & 1) {
            sb_text_add(&text, "%s\"%s\": \"%s\"", listed++ > 0 ? ", " : "", spec->tensors[t].name,
                        sb_dtype_name(spec->dtypes[t]));
        }
    }
    sb_text_add(&text, "}}");
    return sb_text_take(&text);
}

static void forget_answers(defined_op *d) {
    for (size_t i = 0; i < d->questions.count; i++) {
        cJSON_Delete(d->answers[i]);
    }
    free(d->answers);
    d->answers = NULL;
    sb_names_free(&d->questions);
    d->questions = (sb_names){0};
}

static const cJSON *answer_to(defined_op *d, const char *question) {
    size_t number = sb_name_find(&d->questions, question);
    if (number == SIZE_MAX) {
        if (d->questions.count == MOST_ANSWERS) {
            forget_answers(d);
        }
        const char *answer = d->callbacks.shapes(d->callbacks.context, question);
        d->answers = sb_grow(d->answers, d->questions.count, sizeof(cJSON *));
        number = sb_name_number(&d->questions, question);
        d->answers[number] = answer != NULL ? cJSON_Parse(answer) : NULL;
    }
    return d->answers[number];
}

static bool read_tensor(sb_spec *spec, int t, const cJSON *entry, sb_message *why) {
    sb_tensor *tensor = &spec->tensors[t];
    const cJSON *shape = sb_get(entry, "shape");
    tensor->rank = cJSON_GetArraySize(shape);
    if (tensor->rank > SB_MAX_RANK) {
        return SB_REFUSE(why, "%s has %d dims, and a tensor may have %d; merge some of them",
                         tensor->name, tensor->rank, SB_MAX_RANK);
    }
    for (int d = 0; d < SB_MAX_RANK; d++) {
        tensor->shape[d] =
            d < tensor->rank ? (int64_t)cJSON_GetArrayItem(shape, d)->valuedouble : 0;
    }
    if (sb_get(entry, "dtype") != NULL) {
        int dtype = sb_dtype_named(sb_get_string(entry, "dtype"));
        if (dtype < 0) {
            return SB_REFUSE(why, "%s has the dtype %s, which samebits lacks", tensor->name,
                             sb_get_string(entry, "dtype"));
        }
        tensor->dtype = (sb_dtype)dtype;
    }
    int64_t dim = sb_get_int(entry, "batch_dim");
    bool batched = spec->batch_dim >= 0 && cJSON_IsNumber(sb_get(entry, "batch_dim"));
    if (batched &&
        (dim < 0 || dim >= tensor->rank || tensor->shape[dim] != spec->shape[spec->batch_dim])) {
        return SB_REFUSE(why, "dim %" PRId64 " of %s is not of the batch's size", dim,
                         tensor->name);
    }
    spec->facts[t] = (sb_tensor_facts){.batch_dim = batched ? (int)dim : -1,
                                       .positive = sb_get_flag(entry, "positive")};
    if (sb_holds_indices(spec, t)) {
        spec->facts[t].first_index = sb_get_int(entry, "low");
        spec->facts[t].index_limit = sb_get_int(entry, "high") + 1;
    }
    return true;
}

static bool read_answer(sb_spec *spec, const cJSON *answer, sb_message *why) {
    const cJSON *tensors = sb_get(answer, "tensors");
    if (sb_get(answer, "error") != NULL) {
        return SB_REFUSE(why, "%s", sb_get_string(answer, "error"));
    }
    if (cJSON_GetArraySize(tensors) != spec->tensor_count) {
        return SB_REFUSE(why, "the definition of %s gave no shapes", spec->op->name);
    }
    bool ok = true;
    for (int t = 0; ok && t < spec->tensor_count; t++) {
        ok = read_tensor(spec, t, cJSON_GetArrayItem(tensors, t), why);
    }
    return ok;
}

static bool resolve(sb_spec *spec, sb_message *why) {
    defined_op *d = (defined_op *)spec->op;
    if (spec->rank != sb_size_count(spec->op)) {
        return SB_REFUSE(why, "sizes: %s has %d", spec->op->name, sb_size_count(spec->op));
    }
    if (!sb_complete_params(spec, why)) {
        return false;
    }
    spec->batch_dim = d->batch;
    char *question = question_for(spec);
    pthread_mutex_lock(&d->lock);
    bool ok = read_answer(spec, answer_to(d, question), why);
    pthread_mutex_unlock(&d->lock);
    free(question);
    return ok;
}

static void note_failure(defined_op *d, sb_status status, const sb_message *why) {
    pthread_mutex_lock(&d->lock);
    d->failure = status == SB_OUT_OF_MEMORY ? (sb_message){""} : *why;
    pthread_mutex_unlock(&d->lock);
}

static sb_status draw(const sb_spec *spec, int tensor, sb_array *array) {
    defined_op *d = (defined_op *)spec->op;
    if (d->callbacks.draw == NULL) {
        return SB_ERROR;
    }
    char *question = question_for(spec);
    sb_message why = {""};
    sb_status status =
        d->callbacks.draw(d->callbacks.context, question, spec->seed, tensor, array, &why);
    free(question);
    if (status != SB_OK && status != SB_UNSUPPORTED) {
        note_failure(d, status, &why);
    }
    return status;
}

static bool evaluate(sb_eval *eval) {
    defined_op *d = (defined_op *)eval->spec->op;
    const sb_op_callbacks *callbacks = &d->callbacks;
    if (callbacks->truth == NULL) {
        return sb_demand_nothing(eval);
    }
    const sb_problem problem = sb_spec_problem(eval->spec);
    sb_message why = {""};
    sb_status status = callbacks->truth(callbacks->context, &problem, eval->inputs, eval, &why);
    if (status != SB_OK) {
        note_failure(d, status, &why);
    }
    return status == SB_OK;
}

static const char *string_or_null(const cJSON *object, const char *key) {
    return cJSON_GetStringValue(sb_get(object, key));
}

/* The list's strings, then NULL. */
static void list_strings(const cJSON *list, const char **strings) {
    const cJSON *item;
    cJSON_ArrayForEach(item, list) {
        *strings++ = cJSON_GetStringValue(item);
    }
}

/* A value that sb_check_op refuses stands for a word that is not known. */
static int choice(const cJSON *entry, const char *key, const char *const *words) {
    return sb_get(entry, key) != NULL ? sb_find_word(sb_get_string(entry, key), words) : 0;
}

static sb_param_info describe_param(cJSON *entry) {
    static const char *const kinds[] = {"int", "flag", "real", "word", NULL};
    int kind = choice(entry, "kind", kinds);
    sb_param_info info = {.name = sb_get_string(entry, "name"),
                          .kind = (sb_param_kind)(kind < 0 ? -1 : SB_PARAM_INT + kind),
                          .doc = sb_get_string(entry, "doc")};
    const cJSON *fallback = sb_get(entry, "default");
    if (info.kind == SB_PARAM_WORD) {
        const cJSON *list = sb_get(entry, "words");
        const char **words = sb_calloc((size_t)cJSON_GetArraySize(list) + 1, sizeof *words);
        list_strings(list, words);
        info.words = words;
        info.default_doc = cJSON_GetStringValue(fallback);
        while (info.default_doc != NULL && *words != NULL &&
               strcmp(*words++, info.default_doc) != 0) {
            info.fallback++;
        }
    } else if (fallback != NULL) {
        char *text = sb_json_text(fallback);
        info.fallback = cJSON_IsBool(fallback) ? cJSON_IsTrue(fallback) : fallback->valuedouble;
        sb_set_string(entry, "default_doc", text);
        info.default_doc = sb_get_string(entry, "default_doc");
        free(text);
    }
    return info;
}

static sb_tensor_info describe_tensor(const cJSON *entry) {
    static const char *const contents[] = {"data", "statistic", "index", "mask", NULL};
    return (sb_tensor_info){.name = sb_get_string(entry, "name"),
                            .role = sb_get_is(entry, "role", "output") ? SB_OUTPUT : SB_INPUT,
                            .content = (sb_content)choice(entry, "content", contents),
                            .doc = sb_get_string(entry, "doc"),
                            .shares = string_or_null(entry, "shares")};
}

static bool is_within(const cJSON *tree, const char *key, int most, const char *mend,
                      sb_message *why) {
    int count = cJSON_GetArraySize(sb_get(tree, key));
    return count <= most || SB_REFUSE(why, "%s has %d %s, and an op may have %d; %s",
                                      sb_get_string(tree, "name"), count, key, most, mend);
}

static bool describe(defined_op *d, sb_message *why) {
    if (!is_within(d->tree, "tensors", SB_MAX_TENSORS, "test it in parts", why) ||
        !is_within(d->tree, "params", SB_MAX_PARAMS, "make some of them constants", why) ||
        !is_within(d->tree, "sizes", SB_MAX_RANK, "write some of them as numbers", why)) {
        return false;
    }
    list_strings(sb_get(d->tree, "sizes"), d->sizes);
    d->batch = -1;
    for (int i = 0; d->sizes[i] != NULL; i++) {
        d->batch = sb_get_is(d->tree, "batch", d->sizes[i]) ? i : d->batch;
    }
    for (int t = 0; t < cJSON_GetArraySize(sb_get(d->tree, "tensors")); t++) {
        d->tensors[t] = describe_tensor(cJSON_GetArrayItem(sb_get(d->tree, "tensors"), t));
    }
    for (int p = 0; p < cJSON_GetArraySize(sb_get(d->tree, "params")); p++) {
        d->params[p] = describe_param(cJSON_GetArrayItem(sb_get(d->tree, "params"), p));
    }
    d->op = (sb_op){.name = string_or_null(d->tree, "name"),
                    .doc = sb_get_string(d->tree, "doc"),
                    .tensors = d->tensors,
                    .params = d->params,
                    .resolve = resolve,
                    .evaluate = evaluate,
                    .draw = sb_get_flag(d->tree, "draws") ? draw : NULL,
                    .sizes = d->sizes,
                    .failure = &d->failure,
                    .definition = sb_get_string(d->tree, "definition")};
    return sb_check_op(&d->op, why);
}

sb_op *sb_define_op(const char *descriptor, const sb_op_callbacks *callbacks, sb_message *why) {
    defined_op *d = sb_calloc(1, sizeof *d);
    d->tree = cJSON_Parse(descriptor);
    d->callbacks = *callbacks;
    pthread_mutex_init(&d->lock, NULL);
    if (!describe(d, why)) {
        sb_undefine_op(&d->op);
        return NULL;
    }
    return &d->op;
}

void sb_undefine_op(sb_op *op) {
    defined_op *d = (defined_op *)op;
    sb_unregister_op(op);
    for (int p = 0; p < SB_MAX_PARAMS; p++) {
        free((void *)d->params[p].words);
    }
    forget_answers(d);
    pthread_mutex_destroy(&d->lock);
    cJSON_Delete(d->tree);
    free(d);
}
