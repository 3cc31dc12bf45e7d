/* From a JSON object to a case: the keys that concern the case as a whole. */
#include "harness/case/format.h"

#include <stdlib.h>
#include <strings.h>

enum {
    OP,
    SHAPE,
    SIZES,
    DTYPE,
    DTYPES,
    PARAMS,
    LAYOUT,
    INPUTS,
    STRIDES,
    OFFSET,
    EXPECTED,
    OBSERVED,
    SEED,
    REPEATS,
    TIER,
    REQUIRE,
    NAME,
    NOTE,
    SOURCE,
    SWEEP,
    KEY_COUNT
};
static const char *const keys[] = {
    "op",     "shape",   "sizes",  "dtype",    "dtypes",   "params", "layout",
    "inputs", "strides", "offset", "expected", "observed", "seed",   "repeats",
    "tier",   "require", "name",   "note",     "source",   "sweep",  NULL};

/* If the key is valid elsewhere, the message says where it belongs. */
static void report_stray_key(sb_reader *r, const cJSON *member) {
    const char *key = member->string;
    int line = sb_json_line(member);
    const char *dot = strchr(key, '.');
    if (sb_find_param(r->c->spec.op, key) >= 0) {
        sb_input_error_at(r->errors, line, "\"%s\" is a parameter; move it into \"params\"", key);
    } else if (dot != NULL && strlen(key) < 60) {
        sb_input_error_at(r->errors, line,
                          "only a sweep has dotted keys; write \"%.*s\": {\"%s\": ...}",
                          (int)(dot - key), key, dot + 1);
    } else {
        sb_unknown_word(r->errors, line, "key", key, keys);
    }
}

static void sort_members(sb_reader *r, const cJSON *object, const cJSON *members[KEY_COUNT]) {
    for (const cJSON *member = object->child; member != NULL; member = member->next) {
        int key = sb_find_word(member->string, keys);
        if (key < 0) {
            report_stray_key(r, member);
        } else if (members[key] != NULL) {
            sb_json_repeated(r->errors, members[key], member);
        } else if (!cJSON_IsNull(member)) {
            members[key] = member;
        }
    }
}

static void report_op(sb_reader *r, const cJSON *node) {
    const char **names = sb_op_words();
    size_t before = r->errors->count;
    sb_read_word(r, node, "op", names);
    if (cJSON_IsString(node) && r->errors->count > before) {
        char **text = &r->errors->items[before].text;
        char *longer = sb_format("%s" SB_UNKNOWN_OP_HINT, *text);
        free(*text);
        *text = longer;
    }
    free(names);
}

static bool read_flag(sb_reader *r, const cJSON *node, const char *what, int64_t *flag) {
    static const char *const words[] = {"false", "true", NULL};
    sb_wide number = cJSON_IsString(node) ? sb_find_word(node->valuestring, words) : -1;
    if (cJSON_IsBool(node)) {
        number = cJSON_IsTrue(node);
    }
    if (number < 0 && !sb_json_integer(node, 0, 1, &number)) {
        return sb_input_error_at(r->errors, sb_json_line(node), "%s must be true or false, not %s",
                                 what, sb_json_phrase(node).text);
    }
    *flag = (int64_t)number;
    return true;
}

/* "same" is refused, since frameworks disagree on which side gets an odd element of padding. */
static bool read_pads(sb_reader *r, const cJSON *node, const char *what, sb_param *param) {
    const char *word = cJSON_IsString(node) ? node->valuestring : "";
    if (sb_same_word(word, "valid")) {
        param->count = 1;
        return true;
    }
    if (strncasecmp(word, "same", 4) == 0) {
        return sb_input_error_at(
            r->errors, sb_json_line(node),
            "%s: give numbers in place of %s; with a stride of 1, each side takes "
            "half of dilation * (kernel - 1)",
            what, sb_json_phrase(node).text);
    }
    return sb_read_integers(r, node, what, INT64_MIN, param->ints, &param->count);
}

static bool read_param(sb_reader *r, const cJSON *node, const sb_param_info *info,
                       sb_param *param) {
    *param = (sb_param){.name = info->name};
    switch (info->kind) {
    case SB_PARAM_INT: {
        sb_wide number = 0;
        bool ok = sb_read_integer(r, node, info->name, INT64_MIN, INT64_MAX, &number);
        param->ints[param->count++] = (int64_t)number;
        return ok;
    }
    case SB_PARAM_FLAG:
        return read_flag(r, node, info->name, &param->ints[param->count++]);
    case SB_PARAM_REAL:
        return sb_read_real(r, node, info->name, &param->real);
    case SB_PARAM_WORD: {
        int word = sb_read_word(r, node, info->name, info->words);
        param->word = word >= 0 ? info->words[word] : NULL;
        return word >= 0;
    }
    case SB_PARAM_PADS:
        return read_pads(r, node, info->name, param);
    default:
        return sb_read_integers(r, node, info->name, INT64_MIN, param->ints, &param->count);
    }
}

/* False if the parameters that were read are not worth resolving. */
static bool read_params(sb_reader *r, const cJSON *params, const cJSON *nodes[SB_MAX_PARAMS]) {
    sb_spec *spec = &r->c->spec;
    const char *names[SB_MAX_PARAMS + 1] = {0};
    for (int p = 0; spec->op->params[p].name != NULL; p++) {
        names[p] = spec->op->params[p].name;
    }
    if (!cJSON_IsObject(params)) {
        return sb_json_members(params, names, nodes, r->errors);
    }
    bool ok = true;
    bool unknown = false;
    for (const cJSON *node = params->child; node != NULL; node = node->next) {
        int p = sb_find_param(spec->op, node->string);
        if (p < 0 && sb_read_foreign_param(r, node)) {
            continue;
        }
        if (p < 0) {
            sb_unknown_word(r->errors, sb_json_line(node), "parameter", node->string, names);
            unknown = true;
        } else if (nodes[p] != NULL) {
            sb_json_repeated(r->errors, nodes[p], node);
        } else if (!cJSON_IsNull(node)) {
            nodes[p] = node;
            ok = read_param(r, node, &spec->op->params[p], &spec->params[p]) && ok;
            spec->given |= 1U << p;
            spec->scalar |= cJSON_IsArray(node) ? 0 : 1U << p;
        }
    }
    /* A required parameter that is misspelt must not be reported as missing too. */
    for (int p = 0; unknown && names[p] != NULL; p++) {
        ok = ok && (nodes[p] != NULL || spec->op->params[p].default_doc != NULL);
    }
    return ok;
}

/* The line of the given parameter that a message names first, or else the shape's. */
static int blamed_line(const sb_op *op, const cJSON *const *params, const cJSON *shape,
                       const char *message) {
    const cJSON *blamed = shape;
    const char *earliest = message + strlen(message);
    for (int p = 0; op->params[p].name != NULL; p++) {
        size_t length = strlen(op->params[p].name);
        for (const char *at = message; params[p] != NULL && at < earliest; at++) {
            if (strncmp(at, op->params[p].name, length) == 0 &&
                (at == message || strchr(" \"`'", at[-1]) != NULL) &&
                strchr(" \"`':,;", at[length]) != NULL) {
                earliest = at;
                blamed = params[p];
            }
        }
    }
    return sb_json_line(blamed);
}

static bool read_shape(sb_reader *r, const cJSON *object, const cJSON *shape) {
    if (shape == NULL) {
        return sb_input_error_at(r->errors, sb_json_line(object),
                                 "\"shape\" is missing; add the first input's, such as [4, 8]");
    }
    return sb_read_integers(r, shape, "shape", 0, r->c->spec.shape, &r->c->spec.rank);
}

static bool read_sizes(sb_reader *r, const cJSON *object, const cJSON *sizes) {
    sb_spec *spec = &r->c->spec;
    const cJSON *nodes[SB_MAX_RANK] = {0};
    if (sizes != NULL && !sb_json_members(sizes, spec->op->sizes, nodes, r->errors)) {
        return false;
    }
    spec->rank = sb_size_count(spec->op);
    bool ok = true;
    sb_text missing = {0};
    for (int d = 0; d < spec->rank; d++) {
        sb_wide size = 0;
        if (nodes[d] == NULL) {
            sb_text_add(&missing, "%s\"%s\": 8", missing.length ? ", " : "", spec->op->sizes[d]);
        } else {
            ok = sb_read_integer(r, nodes[d], spec->op->sizes[d], 0, INT64_C(1) << 48, &size) && ok;
        }
        spec->shape[d] = (int64_t)size;
    }
    if (missing.length > 0) {
        ok = sb_input_error_at(r->errors, sb_json_line(sizes ? sizes : object),
                               "%s needs more \"sizes\", such as {%s}", spec->op->name,
                               missing.chars);
    }
    sb_text_free(&missing);
    return ok;
}

/* A built-in op takes a shape, and a user's op takes sizes. */
static bool read_extent(sb_reader *r, const cJSON *object, const cJSON *const *members) {
    const sb_op *op = r->c->spec.op;
    if (op == NULL) {
        return members[SIZES] == NULL && read_shape(r, object, members[SHAPE]);
    }
    const cJSON *other = members[sb_is_user_op(op) ? SHAPE : SIZES];
    if (other != NULL) {
        return sb_input_error_at(r->errors, sb_json_line(other),
                                 "%s takes \"%s\" in place of \"%s\"; see `samebits describe %s`",
                                 op->name, keys[sb_is_user_op(op) ? SIZES : SHAPE], other->string,
                                 op->name);
    }
    return sb_is_user_op(op) ? read_sizes(r, object, members[SIZES])
                             : read_shape(r, object, members[SHAPE]);
}

static bool read_spec(sb_reader *r, const cJSON *object, const cJSON *const *members) {
    sb_spec *spec = &r->c->spec;
    if (members[OP] == NULL) {
        sb_input_error_at(r->errors, sb_json_line(object),
                          "\"op\" is missing; `samebits list` shows the ops");
    } else if (spec->op == NULL) {
        report_op(r, members[OP]);
    }
    bool ok = read_extent(r, object, members);
    if (members[DTYPE] != NULL) {
        /* After reporting a wrong dtype, go on in f64: every number fits it, so no false error
         * follows. */
        int word = sb_read_word(r, members[DTYPE], "dtype", sb_dtype_words);
        spec->dtype = word >= 0 ? (sb_dtype)sb_dtype_named(sb_dtype_words[word]) : SB_F64;
    }
    const cJSON *params[SB_MAX_PARAMS] = {0};
    ok = (spec->op == NULL || sb_read_dtypes(r, members[DTYPES])) && ok;
    if (spec->op == NULL || (members[PARAMS] != NULL && !read_params(r, members[PARAMS], params)) ||
        !ok) {
        return false;
    }
    sb_message why;
    ok = sb_resolve(spec, &why);
    for (int t = 0; ok && t < spec->tensor_count; t++) {
        ok = sb_check_size(&spec->tensors[t], &why);
    }
    const cJSON *extent = members[SHAPE]   ? members[SHAPE]
                          : members[SIZES] ? members[SIZES]
                                           : object;
    if (ok) {
        sb_drop_usual_dtypes(spec);
        return true;
    }
    const cJSON *blamed =
        members[DTYPES] != NULL && strncmp(why.text, "dtypes:", 7) == 0 ? members[DTYPES] : extent;
    return sb_input_error_at(r->errors, blamed_line(spec->op, params, blamed, why.text), "%s",
                             why.text);
}

static char *read_text(sb_reader *r, const cJSON *node) {
    if (node != NULL && !cJSON_IsString(node)) {
        sb_input_error_at(r->errors, sb_json_line(node), "%s must be text in quotes, not %s",
                          node->string, sb_json_phrase(node).text);
        return NULL;
    }
    return node != NULL ? sb_strdup(node->valuestring) : NULL;
}

static void read_require(sb_reader *r, const cJSON *node) {
    const int line = sb_json_line(node);
    bool list = cJSON_IsArray(node);
    for (const cJSON *item = list ? node->child : node; item; item = list ? item->next : NULL) {
        int bit = sb_read_word(r, item, "promise", sb_promise_words);
        r->c->require |= bit >= 0 ? 1U << bit : 0;
    }
    if (r->c->require & SB_PORTABLE && r->c->spec.op != NULL && sb_is_user_op(r->c->spec.op)) {
        sb_input_error_at(r->errors, line,
                          "portable means the bits of the cpu backend, which has no kernel for %s; "
                          "compare two machines' reports with `samebits diff`",
                          r->c->spec.op->name);
    }
}

static void read_settings(sb_reader *r, const cJSON *const *members) {
    sb_case *c = r->c;
    c->name = read_text(r, members[NAME]);
    c->note = read_text(r, members[NOTE]);
    c->source = read_text(r, members[SOURCE]);
    if (c->name != NULL && (c->name[0] == '\0' || strlen(c->name) > SB_MAX_NAME_BYTES)) {
        sb_input_error_at(r->errors, sb_json_line(members[NAME]),
                          "a name must have 1 to %d bytes; leave it out to get a default one",
                          SB_MAX_NAME_BYTES);
    }
    sb_wide number;
    r->own_seed = members[SEED] != NULL;
    if (r->own_seed && sb_read_integer(r, members[SEED], "seed", 0, UINT64_MAX, &number)) {
        c->spec.seed = (uint64_t)number;
    }
    if (members[REPEATS] != NULL &&
        sb_read_integer(r, members[REPEATS], "repeats", 1, SB_MAX_REPEATS, &number)) {
        c->repeats = (int64_t)number;
    }
    int layout = members[LAYOUT] ? sb_read_word(r, members[LAYOUT], "layout", sb_layout_words) : 0;
    c->layout = layout > 0 ? (sb_layout)layout : SB_ROW_MAJOR;
    int tier = members[TIER] ? sb_read_word(r, members[TIER], "tier", sb_tier_words) : 0;
    c->tier = tier > 0 ? (sb_tier)tier : SB_SMOKE;
    if (members[REQUIRE] != NULL) {
        read_require(r, members[REQUIRE]);
    }
    if (members[SWEEP] != NULL) {
        sb_input_error_at(r->errors, sb_json_line(members[SWEEP]),
                          "a sweep is not allowed here; a case in a file may have one");
    }
}

bool sb_read_case(sb_reader *r, const cJSON *object) {
    if (!cJSON_IsObject(object)) {
        return sb_input_error_at(r->errors, sb_json_line(object),
                                 "a case must be an object with \"op\" and \"shape\", not %s",
                                 sb_json_phrase(object).text);
    }
    size_t before = r->errors->count;
    const cJSON *members[KEY_COUNT] = {0};
    r->c->spec.op = sb_find_op(sb_json_member(object, "op"));
    sort_members(r, object, members);
    read_settings(r, members);
    r->resolved = read_spec(r, object, members);
    if (r->c->spec.op != NULL) {
        sb_read_tensors(r, &(sb_tensor_sections){members[INPUTS], members[STRIDES], members[OFFSET],
                                                 members[EXPECTED], members[OBSERVED]});
    }
    return r->errors->count == before;
}

bool sb_case_from_json(sb_case *c, const char *json, sb_message *why) {
    *c = (sb_case){0};
    sb_input_errors errors = {0};
    sb_reader reader = {.c = c, .folder = ".", .errors = &errors};
    cJSON *object = sb_json_parse(json, &errors);
    bool ok = object != NULL && sb_read_case(&reader, object);
    if (ok && c->name == NULL) {
        c->name = sb_default_name(c, reader.own_seed);
    }
    if (errors.count > 0) {
        sb_say(why, SB_ERROR, "%s", errors.items[0].text);
    }
    cJSON_Delete(object);
    sb_input_errors_free(&errors);
    return ok;
}
