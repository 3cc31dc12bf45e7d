/* A case as one line of JSON, and the digest and default name, which hash such a line. */
#include "harness/case/format.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

typedef struct {
    sb_text text;
    bool for_digest; /* values are written as the digest of their bytes, wherever they came from */
} writer;

static void put(sb_text *text, const char *string) {
    sb_text_append(text, string, strlen(string));
}

/* Adds a comma unless a list or an object has just begun. */
static void separate(sb_text *text) {
    char last = text->chars[text->length - 1];
    put(text, last == '{' || last == '[' ? "" : ", ");
}

static void add_key(sb_text *text, const char *key) {
    separate(text);
    sb_text_add_json_string(text, key);
    put(text, ": ");
}

static void add_string(sb_text *text, const char *key, const char *string) {
    if (string != NULL) {
        add_key(text, key);
        sb_text_add_json_string(text, string);
    }
}

static void add_real(sb_text *text, const char *key, double value) {
    add_key(text, key);
    sb_text_add_json_real(text, value);
}

void sb_text_add_param(sb_text *text, const sb_spec *spec, int param) {
    const sb_param *value = &spec->params[param];
    switch (spec->op->params[param].kind) {
    case SB_PARAM_INT:
        sb_text_add(text, "%" PRId64, value->ints[0]);
        break;
    case SB_PARAM_FLAG:
        put(text, value->ints[0] ? "true" : "false");
        break;
    case SB_PARAM_REAL:
        sb_text_add_json_real(text, value->real);
        break;
    case SB_PARAM_WORD:
        sb_text_add_json_string(text, value->word);
        break;
    default:
        sb_text_add_list(text, value->ints, value->count);
    }
}

void sb_text_add_sizes(sb_text *text, const sb_spec *spec) {
    put(text, "{");
    for (int d = 0; d < spec->rank; d++) {
        add_key(text, spec->op->sizes[d]);
        sb_text_add(text, "%" PRId64, spec->shape[d]);
    }
    put(text, "}");
}

void sb_text_add_extent(sb_text *text, const sb_spec *spec) {
    if (!sb_is_user_op(spec->op)) {
        put(text, "shape ");
        sb_text_add_list(text, spec->shape, spec->rank);
        return;
    }
    put(text, spec->rank > 0 ? "sizes" : "no sizes");
    for (int d = 0; d < spec->rank; d++) {
        sb_text_add(text, "%s %s=%" PRId64, d > 0 ? "," : "", spec->op->sizes[d], spec->shape[d]);
    }
}

/* Whether `value`, stored in the array's dtype, has the bits of this element. */
static bool stores_as(const sb_array *array, int64_t index, double value) {
    union {
        double f64;
        float f32;
        uint16_t half;
    } element;
    sb_array one = {.dtype = array->dtype, .count = 1, .data = &element};
    sb_put(&one, 0, value);
    return sb_array_bits(&one, 0) == sb_array_bits(array, index);
}

static void add_element(sb_text *text, const sb_array *array, int64_t index) {
    double value = sb_at(array, index);
    if (!sb_dtype_is_float(array->dtype)) {
        sb_text_add(text, "%" PRId64, sb_index_at(array, index));
    } else if (isnan(value) && !stores_as(array, index, NAN)) {
        sb_text_add(text, "\"nan:0x%" PRIx64 "\"", sb_array_bits(array, index));
    } else if (!isfinite(value) || array->dtype == SB_F64) {
        sb_text_add_json_real(text, value);
    } else {
        char digits[32];
        int precision = 6;
        do {
            snprintf(digits, sizeof digits, "%.*g", precision++, value);
        } while (!stores_as(array, index, strtod(digits, NULL)));
        put(text, digits);
    }
}

static void add_values(writer *w, const sb_values *values) {
    const sb_array *array = &values->array;
    if (w->for_digest) {
        add_string(&w->text, "digest", sb_digest_of(array->data, sb_array_bytes(array)).hex);
    } else if (values->file != NULL) {
        add_string(&w->text, "file", values->file);
    } else {
        add_key(&w->text, "values");
        put(&w->text, "[");
        for (int64_t i = 0; i < array->count; i++) {
            separate(&w->text);
            add_element(&w->text, array, i);
        }
        put(&w->text, "]");
    }
}

static void add_input(writer *w, const sb_tensor *tensor, const sb_case_tensor *given) {
    const sb_input *input = &given->input;
    put(&w->text, "{");
    if (input->fill == SB_FILL_VALUES) {
        add_values(w, &input->values);
    } else if (input->fill != SB_FILL_DEFAULT) {
        const sb_fill_form *form = &sb_fill_forms[input->fill];
        add_string(&w->text, "fill", form->name);
        for (int i = 0; i < 2 && form->keys[i] != NULL; i++) {
            add_real(&w->text, form->keys[i], i == 0 ? input->a : input->b);
        }
    }
    for (size_t i = 0; i < input->set_count; i++) {
        if (i == 0) {
            add_key(&w->text, "set");
        }
        put(&w->text, i == 0 ? "[{\"at\": " : ", {\"at\": ");
        sb_text_add_list(&w->text, input->set[i].at, tensor->rank);
        add_real(&w->text, "value", input->set[i].value);
        put(&w->text, i + 1 < input->set_count ? "}" : "}]");
    }
    put(&w->text, "}");
}

static void add_expected(writer *w, const sb_case_tensor *given) {
    put(&w->text, "{");
    add_values(w, &given->expected);
    if (given->has_tolerance) {
        add_real(&w->text, "rtol", given->rtol);
        add_real(&w->text, "atol", given->atol);
    }
    put(&w->text, "}");
}

static void add_observed(writer *w, const sb_case_tensor *given) {
    bool several = given->observed_count > 1;
    put(&w->text, several ? "{\"runs\": [" : "");
    for (size_t i = 0; i < given->observed_count; i++) {
        put(&w->text, i == 0 ? "{" : ", {");
        add_values(w, &given->observed[i]);
        put(&w->text, "}");
    }
    put(&w->text, several ? "]}" : "");
}

typedef enum { DTYPES, INPUTS, STRIDES, OFFSET, EXPECTED, OBSERVED, SECTIONS } section;

static void add_section(writer *w, const sb_case *c, section part) {
    static const char *const keys[] = {"dtypes", "inputs",   "strides",
                                       "offset", "expected", "observed"};
    bool begun = false;
    for (int t = 0; t < c->spec.tensor_count; t++) {
        const sb_tensor *tensor = &c->spec.tensors[t];
        const sb_case_tensor *given = &c->tensors[t];
        const bool present[] = {c->spec.own_dtypes >> t & 1,
                                given->input.fill != SB_FILL_DEFAULT || given->input.set_count > 0,
                                given->has_strides,
                                given->offset != 0,
                                given->expected.array.data != NULL,
                                given->observed_count > 0};
        bool follows_input =
            (part == STRIDES || part == OFFSET) && sb_shared_input(&c->spec, t) >= 0;
        if (!present[part] || follows_input || c->spec.facts[t].absent_without != NULL) {
            continue;
        }
        if (!begun) {
            add_key(&w->text, keys[part]);
            put(&w->text, "{");
            begun = true;
        }
        add_key(&w->text, tensor->name);
        if (part == DTYPES) {
            sb_text_add_json_string(&w->text, sb_dtype_name(tensor->dtype));
        } else if (part == INPUTS) {
            add_input(w, tensor, given);
        } else if (part == STRIDES) {
            sb_text_add_list(&w->text, given->strides, tensor->rank);
        } else if (part == OFFSET) {
            sb_text_add(&w->text, "%" PRId64, given->offset);
        } else if (part == EXPECTED) {
            add_expected(w, given);
        } else {
            add_observed(w, given);
        }
    }
    put(&w->text, begun ? "}" : "");
}

void sb_text_add_places(sb_text *text, const sb_case *c) {
    writer w = {*text};
    add_section(&w, c, DTYPES);
    add_section(&w, c, STRIDES);
    add_section(&w, c, OFFSET);
    *text = w.text;
}

/* All that decides the results, but for the seed. */
static void add_content(writer *w, const sb_case *c) {
    sb_text *text = &w->text;
    add_string(text, "op", c->spec.op->name);
    add_string(text, "dtype", sb_dtype_name(c->spec.dtype));
    if (sb_is_user_op(c->spec.op)) {
        add_key(text, "sizes");
        sb_text_add_sizes(text, &c->spec);
    } else {
        add_key(text, "shape");
        sb_text_add_list(text, c->spec.shape, c->spec.rank);
    }
    add_string(text, "layout", sb_layout_name(c->layout));
    put(text, ", \"params\": {");
    for (int p = 0; p < c->spec.param_count; p++) {
        if (!sb_is_unused_later(&c->spec, p)) {
            add_key(text, c->spec.op->params[p].name);
            sb_text_add_param(text, &c->spec, p);
        }
    }
    put(text, "}");
    for (section part = DTYPES; part < SECTIONS; part++) {
        add_section(w, c, part);
    }
    if (c->require != 0) {
        put(text, ", \"require\": [");
        for (int bit = 0; sb_promise_words[bit] != NULL; bit++) {
            if (c->require >> bit & 1) {
                separate(text);
                sb_text_add_json_string(text, sb_promise_words[bit]);
            }
        }
        put(text, "]");
    }
}

/* A large seed goes in a string, which other JSON readers do not round. */
static void add_seed(sb_text *text, uint64_t seed) {
    sb_text_add(text, seed >> 53 ? ", \"seed\": \"%" PRIu64 "\"" : ", \"seed\": %" PRIu64, seed);
}

static void add_effort(sb_text *text, const sb_case *c) {
    sb_text_add(text, ", \"repeats\": %" PRId64 ", \"tier\": \"%s\"",
                c->repeats != 0 ? c->repeats : SB_DEFAULT_REPEATS, sb_tier_name(c->tier));
}

char *sb_case_to_json(const sb_case *c) {
    writer w = {0};
    put(&w.text, "{");
    add_string(&w.text, "name", c->name);
    add_content(&w, c);
    add_seed(&w.text, c->spec.seed);
    add_effort(&w.text, c);
    add_string(&w.text, "note", c->note);
    add_string(&w.text, "source", c->source);
    put(&w.text, "}");
    return sb_realloc(w.text.chars, w.text.length + 1, 1);
}

/* A name stays when the op's definition changes, so that `diff` can say that the case changed. */
static sb_digest hash_case(const sb_case *c, bool with_seed, bool for_name) {
    writer w = {.for_digest = true};
    put(&w.text, "{");
    add_content(&w, c);
    if (with_seed) {
        add_seed(&w.text, c->spec.seed);
    }
    if (for_name) {
        add_effort(&w.text, c);
    } else {
        add_string(&w.text, "definition", c->spec.op->definition);
    }
    sb_digest digest = sb_digest_of(w.text.chars, w.text.length);
    sb_text_free(&w.text);
    return digest;
}

sb_digest sb_case_digest(const sb_case *c) {
    return hash_case(c, true, false);
}

char *sb_default_name(const sb_case *c, bool own_seed) {
    sb_text name = {0};
    sb_text_add(&name, "%s-%s-%s", c->spec.op->name, sb_dtype_name(c->spec.dtype),
                c->spec.rank == 0 ? "scalar" : "");
    for (int d = 0; d < c->spec.rank; d++) {
        sb_text_add(&name, "%s%" PRId64, d > 0 ? "x" : "", c->spec.shape[d]);
    }
    sb_text_add(&name, "-%.12s", hash_case(c, own_seed, true).hex);
    return sb_text_take(&name);
}
