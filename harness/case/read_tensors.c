/* From JSON to a case: the keys that concern single tensors. */
#include "harness/case/format.h"

#include <math.h>
#include <strings.h>

static bool refuse(sb_reader *r, const cJSON *node, const sb_message *why) {
    return sb_input_error_at(r->errors, sb_json_line(node), "%s", why->text);
}

static const char *name_of(const sb_reader *r, int t) {
    return r->c->spec.op->tensors[t].name;
}

/* Reads values from whichever of the two nodes is given. Without shapes there is nothing to do. */
static bool read_values(sb_reader *r, const cJSON *list, const cJSON *file, int t, sb_dtype dtype,
                        sb_values *values) {
    const sb_tensor *tensor = &r->c->spec.tensors[t];
    return r->resolved && (list != NULL ? sb_read_inline(r, list, tensor, dtype, values)
                                        : sb_read_file(r, file, tensor, dtype, values));
}

/* Of the first `count` members exactly one must be given, or at most one if `optional`. */
static bool check_one_of(sb_reader *r, const cJSON *object, int t, const cJSON *const *members,
                         int count, bool optional) {
    const cJSON *found = NULL;
    for (int i = 0; i < count; i++) {
        if (members[i] != NULL && found != NULL) {
            return sb_input_error_at(r->errors, sb_json_line(members[i]),
                                     "%s has both \"%s\" and \"%s\"; keep one", name_of(r, t),
                                     found->string, members[i]->string);
        }
        found = members[i] != NULL ? members[i] : found;
    }
    return found != NULL || optional ||
           sb_input_error_at(r->errors, sb_json_line(object), "%s needs \"values\" or \"file\"",
                             name_of(r, t));
}

/* Reads one number for each of the tensor's dims. */
static bool read_per_dim(sb_reader *r, const cJSON *node, const char *what, int t,
                         int64_t values[SB_MAX_RANK]) {
    const sb_tensor *tensor = &r->c->spec.tensors[t];
    int count;
    if (!sb_read_integers(r, node, what, 0, values, &count) || !r->resolved) {
        return false;
    }
    return count == tensor->rank ||
           sb_input_error_at(r->errors, sb_json_line(node),
                             "%s has %d entries but %s has shape %s; give one for each dim", what,
                             count, tensor->name, sb_list(tensor->shape, tensor->rank).text);
}

static void read_override(sb_reader *r, const cJSON *node, int t) {
    static const char *const keys[] = {"at", "value", NULL};
    const cJSON *members[2];
    if (!sb_json_members(node, keys, members, r->errors)) {
        return;
    }
    if (members[0] == NULL || members[1] == NULL) {
        sb_input_error_at(r->errors, sb_json_line(node),
                          "%s: each item of \"set\" needs \"at\" and \"value\"", name_of(r, t));
        return;
    }
    sb_override set = {0};
    sb_message why;
    bool ok = read_per_dim(r, members[0], "at", t, set.at);
    if (sb_read_real(r, members[1], "value", &set.value) && ok &&
        (sb_check_override(r->c, t, &set, &why) || refuse(r, node, &why))) {
        sb_input *input = &r->c->tensors[t].input;
        input->set = sb_grow(input->set, input->set_count, sizeof set);
        input->set[input->set_count++] = set;
    }
}

enum { VALUES, FILE_, FILL, SET, MEAN, STD, LOW, HIGH, VALUE, START, STEP, INPUT_KEYS };
static const char *const input_keys[] = {"values", "file", "fill",  "set",   "mean", "std",
                                         "low",    "high", "value", "start", "step", NULL};

/* The fill, or -1. Where it is not named, keys that only one fill has imply it. */
static int choose_fill(sb_reader *r, const cJSON *const *members) {
    if (members[FILL] != NULL) {
        const char *names[SB_FILL_VALUES + 1] = {0};
        for (int fill = 0; fill < SB_FILL_VALUES; fill++) {
            names[fill] = sb_fill_forms[fill].name;
        }
        return sb_read_word(r, members[FILL], "fill", names);
    }
    if (members[VALUES] != NULL || members[FILE_] != NULL) {
        return SB_FILL_VALUES;
    }
    const cJSON *bound = members[LOW] != NULL ? members[LOW] : members[HIGH];
    if (bound != NULL) {
        sb_input_error_at(
            r->errors, sb_json_line(bound),
            "\"%s\" could belong to two fills; add \"fill\": \"uniform\" or \"integers\"",
            bound->string);
        return -1;
    }
    return members[MEAN] || members[STD]     ? SB_FILL_NORMAL
           : members[VALUE]                  ? SB_FILL_CONSTANT
           : members[START] || members[STEP] ? SB_FILL_RAMP
                                             : SB_FILL_DEFAULT;
}

static bool read_fill_numbers(sb_reader *r, const cJSON *node, int t, const cJSON **members) {
    static const sb_fill_form given_values = {.name = "values"};
    sb_input *input = &r->c->tensors[t].input;
    const sb_fill_form *form =
        input->fill == SB_FILL_VALUES ? &given_values : &sb_fill_forms[input->fill];
    double *numbers[] = {&input->a, &input->b};
    bool ok = true;
    for (int i = 0; i < 2 && form->keys[i] != NULL; i++) {
        const cJSON **member = &members[sb_find_word(form->keys[i], input_keys)];
        *numbers[i] = form->defaults[i];
        if (*member != NULL) {
            ok = sb_read_real(r, *member, form->keys[i], numbers[i]) && ok;
        } else if (isnan(form->defaults[i])) {
            ok =
                sb_input_error_at(r->errors, sb_json_line(node), "%s: the fill \"%s\" needs \"%s\"",
                                  name_of(r, t), form->name, form->keys[i]);
        }
        *member = NULL;
    }
    for (int key = MEAN; key < INPUT_KEYS; key++) {
        if (members[key] != NULL) {
            ok = sb_input_error_at(
                r->errors, sb_json_line(members[key]),
                "%s: \"%s\" does not go with \"%s\"; remove it or change the fill", name_of(r, t),
                input_keys[key], form->name);
        }
    }
    return ok;
}

static bool names_file(const cJSON *node) {
    const char *extension = cJSON_IsString(node) ? strrchr(node->valuestring, '.') : NULL;
    return extension != NULL && strcasecmp(extension, ".npy") == 0;
}

static void read_input(sb_reader *r, const cJSON *node, int t) {
    const cJSON *members[INPUT_KEYS] = {0};
    double number;
    bool ok = true;
    if (cJSON_IsObject(node)) {
        ok = sb_json_members(node, input_keys, members, r->errors);
    } else if (names_file(node)) {
        members[FILE_] = node;
    } else { /* a bare list, number or fill name */
        members[cJSON_IsArray(node) ? VALUES : sb_json_real(node, &number) ? VALUE : FILL] = node;
    }
    sb_input *input = &r->c->tensors[t].input;
    int fill = check_one_of(r, node, t, members, FILL + 1, true) ? choose_fill(r, members) : -1;
    if (fill >= 0 && ok) {
        input->fill = (sb_fill)fill;
        ok = read_fill_numbers(r, node, t, members) && r->resolved;
        if (ok && fill == SB_FILL_VALUES) {
            ok = read_values(r, members[VALUES], members[FILE_], t, r->c->spec.tensors[t].dtype,
                             &input->values);
        }
        sb_message why;
        if (ok && !sb_check_fill(r->c, t, &why)) {
            refuse(r, node, &why);
        }
    }
    const cJSON *set = members[SET];
    bool list = cJSON_IsArray(set);
    for (const cJSON *item = list ? set->child : set; item; item = list ? item->next : NULL) {
        read_override(r, item, t);
    }
}

/* The members of a result, whose first keys are "values" and "file". Either may be given bare. */
static bool result_members(sb_reader *r, const cJSON *node, int t, const char *const *keys,
                           int sources, const cJSON **members) {
    if (!cJSON_IsObject(node)) {
        members[names_file(node) ? FILE_ : VALUES] = node;
        return true;
    }
    return sb_json_members(node, keys, members, r->errors) &&
           check_one_of(r, node, t, members, sources, false);
}

static bool read_expected(sb_reader *r, const cJSON *node, int t) {
    static const char *const keys[] = {"values", "file", "rtol", "atol", NULL};
    const cJSON *members[4] = {0};
    if (!result_members(r, node, t, keys, 2, members)) {
        return false;
    }
    sb_case_tensor *given = &r->c->tensors[t];
    given->has_tolerance = members[2] != NULL || members[3] != NULL;
    bool ok = members[2] == NULL || sb_read_real(r, members[2], "rtol", &given->rtol);
    ok = (members[3] == NULL || sb_read_real(r, members[3], "atol", &given->atol)) && ok;
    return read_values(r, members[VALUES], members[FILE_], t, SB_F64, &given->expected) && ok;
}

static bool add_run(sb_reader *r, const cJSON *list, const cJSON *file, int t) {
    sb_case_tensor *given = &r->c->tensors[t];
    given->observed = sb_grow(given->observed, given->observed_count, sizeof(sb_values));
    sb_values *run = &given->observed[given->observed_count++];
    *run = (sb_values){0};
    return read_values(r, list, file, t, r->c->spec.tensors[t].dtype, run);
}

static bool read_observed(sb_reader *r, const cJSON *node, int t) {
    static const char *const keys[] = {"values", "file", "files", "runs", NULL};
    static const char *const run_keys[] = {"values", "file", NULL};
    const cJSON *members[4] = {0};
    if (!result_members(r, node, t, keys, 4, members)) {
        return false;
    }
    const cJSON *several = members[2] != NULL ? members[2] : members[3];
    if (several == NULL) {
        return add_run(r, members[VALUES], members[FILE_], t);
    }
    if (!cJSON_IsArray(several) || several->child == NULL) {
        return sb_input_error_at(r->errors, sb_json_line(several),
                                 "%s: \"%s\" must be a list with an item for each run",
                                 name_of(r, t), several->string);
    }
    bool ok = true;
    for (const cJSON *item = several->child; item != NULL; item = item->next) {
        const cJSON *run[2] = {NULL, several == members[2] ? item : NULL};
        ok = (run[FILE_] != NULL || result_members(r, item, t, run_keys, 2, run)) &&
             add_run(r, run[VALUES], run[FILE_], t) && ok;
    }
    return ok;
}

typedef enum { ANY, INPUTS_ONLY, OUTPUTS_ONLY } wanted_role;

static bool has_role(sb_role role, wanted_role wanted) {
    return wanted == ANY || (wanted == INPUTS_ONLY ? role == SB_INPUT : sb_is_output(role));
}

/* Sets nodes[t] to what a section, which may be NULL, says about each tensor. */
static void sort_section(sb_reader *r, const cJSON *section, wanted_role wanted,
                         const cJSON *nodes[SB_MAX_TENSORS]) {
    const sb_tensor_info *infos = r->c->spec.op->tensors;
    const char *all[SB_MAX_TENSORS + 1] = {0};
    const char *fitting[SB_MAX_TENSORS + 1] = {0};
    for (int t = 0, count = 0; infos[t].name != NULL; t++) {
        all[t] = infos[t].name;
        if (has_role(infos[t].role, wanted)) {
            fitting[count++] = infos[t].name;
        }
    }
    if (section != NULL && !cJSON_IsObject(section)) {
        sb_input_error_at(r->errors, sb_json_line(section),
                          "\"%s\" goes by tensor; write {\"%s\": ...}, or move a parameter into "
                          "\"params\"",
                          section->string, fitting[0]);
        return;
    }
    for (const cJSON *node = section ? section->child : NULL; node != NULL; node = node->next) {
        int t = sb_find_word(node->string, all);
        if (t < 0) {
            sb_unknown_word(r->errors, sb_json_line(node), "tensor", node->string, fitting);
        } else if (!has_role(infos[t].role, wanted)) {
            sb_input_error_at(r->errors, sb_json_line(node), "%s cannot be in \"%s\": it is %s",
                              all[t], section->string,
                              infos[t].role == SB_INPUT ? "an input; move it to \"inputs\""
                              : infos[t].role == SB_SAVED
                                  ? "computed by the forward op; remove it"
                                  : "an output; use \"expected\" or \"observed\"");
        } else if (nodes[t] != NULL) {
            sb_json_repeated(r->errors, nodes[t], node);
        } else if (!cJSON_IsNull(node)) {
            nodes[t] = node;
        }
    }
}

bool sb_read_dtypes(sb_reader *r, const cJSON *section) {
    const char *words[SB_DTYPE_COUNT + 1] = {0};
    for (int dtype = 0; dtype < SB_DTYPE_COUNT; dtype++) {
        words[dtype] = sb_dtype_name((sb_dtype)dtype);
    }
    const size_t before = r->errors->count;
    const cJSON *nodes[SB_MAX_TENSORS] = {0};
    sort_section(r, section, ANY, nodes);
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        const int dtype = nodes[t] != NULL ? sb_read_word(r, nodes[t], "dtype", words) : -1;
        if (dtype >= 0) {
            r->c->spec.own_dtypes |= 1U << t;
            r->c->spec.dtypes[t] = (sb_dtype)dtype;
        }
    }
    return r->errors->count == before;
}

void sb_drop_usual_dtypes(sb_spec *spec) {
    for (int t = 0; t < spec->tensor_count; t++) {
        if (!(spec->own_dtypes >> t & 1)) {
            continue;
        }
        sb_spec without = *spec;
        sb_message ignored;
        without.own_dtypes &= ~(1U << t);
        bool same = sb_resolve(&without, &ignored);
        for (int other = 0; same && other < spec->tensor_count; other++) {
            same = spec->facts[other].absent_without != NULL ||
                   without.tensors[other].dtype == spec->tensors[other].dtype;
        }
        if (same) {
            *spec = without;
        }
    }
}

static void read_place(sb_reader *r, const cJSON *strides, const cJSON *offset, int t) {
    const cJSON *blamed = strides != NULL ? strides : offset;
    int input = r->resolved ? sb_shared_input(&r->c->spec, t) : -1;
    if (input >= 0) {
        if (blamed != NULL) {
            sb_input_error_at(r->errors, sb_json_line(blamed),
                              "%s is computed in place; give the strides or offset to %s",
                              name_of(r, t), name_of(r, input));
        }
        return;
    }
    sb_case_tensor *given = &r->c->tensors[t];
    given->has_strides = strides != NULL && read_per_dim(r, strides, "strides", t, given->strides);
    sb_wide number;
    if (offset != NULL && sb_read_integer(r, offset, "offset", 0, INT64_MAX, &number)) {
        given->offset = (int64_t)number;
    }
    sb_message why;
    if (r->resolved && !sb_place_tensor(r->c, t, &why)) {
        sb_input_error_at(r->errors, blamed != NULL ? sb_json_line(blamed) : 0, "%s", why.text);
    }
}

static void report_absent(sb_reader *r, const cJSON *mention, int t) {
    const sb_spec *spec = &r->c->spec;
    const char *param = spec->facts[t].absent_without;
    bool is_flag = spec->op->params[sb_op_param(spec->op, param)].kind == SB_PARAM_FLAG;
    sb_input_error_at(r->errors, sb_json_line(mention),
                      "this case has no %s; set \"%s\"%s in \"params\", or remove it",
                      name_of(r, t), param, is_flag ? ": true" : " to another value");
}

void sb_read_tensors(sb_reader *r, const sb_tensor_sections *sections) {
    const cJSON *inputs[SB_MAX_TENSORS] = {0};
    const cJSON *strides[SB_MAX_TENSORS] = {0};
    const cJSON *offsets[SB_MAX_TENSORS] = {0};
    const cJSON *expected[SB_MAX_TENSORS] = {0};
    const cJSON *observed[SB_MAX_TENSORS] = {0};
    sort_section(r, sections->inputs, INPUTS_ONLY, inputs);
    sort_section(r, sections->strides, ANY, strides);
    sort_section(r, sections->offset, ANY, offsets);
    sort_section(r, sections->expected, OUTPUTS_ONLY, expected);
    sort_section(r, sections->observed, OUTPUTS_ONLY, observed);
    for (int t = 0; name_of(r, t) != NULL; t++) {
        sb_message why;
        const cJSON *result = expected[t] != NULL ? expected[t] : observed[t];
        const cJSON *place = strides[t] != NULL ? strides[t] : offsets[t];
        const cJSON *mention = inputs[t] != NULL ? inputs[t] : place != NULL ? place : result;
        if (r->resolved && r->c->spec.facts[t].absent_without != NULL && mention != NULL) {
            report_absent(r, mention, t);
            continue;
        }
        read_place(r, strides[t], offsets[t], t);
        if (inputs[t] != NULL) {
            read_input(r, inputs[t], t);
        } else if (r->resolved && r->c->spec.tensors[t].role == SB_INPUT &&
                   !sb_check_fill(r->c, t, &why)) {
            sb_input_error_at(r->errors, 0, "%s", why.text);
        }
        bool ok = expected[t] == NULL || read_expected(r, expected[t], t);
        ok = (observed[t] == NULL || read_observed(r, observed[t], t)) && ok;
        if (ok && result != NULL && !sb_check_results(r->c, t, &why)) {
            refuse(r, result, &why);
        }
    }
}
