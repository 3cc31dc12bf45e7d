/* What valid cases mean, and that writing, reading and copying them changes nothing. */
#include "harness/case/npy.h"
#include "tests/case/support.h"

#include <math.h>

SCRATCH_SUITE(format);

static const char everything[] =
    "{'name': 'a \\'b\\'\\n\\\\', 'note': 'caf\xC3\xA9', 'source': 'https://example.org/1',"
    " 'op': 'cross_entropy', 'dtype': 'f16', 'shape': [2, 3], 'layout': 'column_major',"
    " 'params': {'reduction': 'none', 'ignore_index': -999999999999999},"
    " 'inputs': {'x': {'fill': 'uniform', 'low': -0.1, 'high': '0x1.8p1',"
    "                  'set': [{'at': [1, 2], 'value': '-inf'}, {'at': [0, 0], 'value': -0.0}]},"
    "            'labels': {'values': [2, 0]}},"
    " 'strides': {'y': [8, 2]}, 'offset': {'x': 3},"
    " 'expected': {'loss': {'values': [0.1, 'nan'], 'atol': 1e-3}},"
    " 'observed': {'loss': {'runs': [[0.1, 6e-8], ['nan:0xfe01', 'nan']]}},"
    " 'seed': 18446744073709551615, 'repeats': 7, 'tier': 'huge',"
    " 'require': ['portable', 'run_to_run']}";

static void expect_everything(const sb_case *c) {
    const sb_case_tensor *x = &c->tensors[0];
    const sb_case_tensor *loss = &c->tensors[sb_op_tensor(c->spec.op, "loss")];
    cr_expect_str_eq(c->name, "a \"b\"\n\\");
    cr_expect_str_eq(c->note, "caf\xC3\xA9");
    cr_expect_str_eq(c->source, "https://example.org/1");
    cr_expect(c->spec.dtype == SB_F16 && c->spec.seed == UINT64_MAX && c->repeats == 7);
    cr_expect(c->tier == SB_HUGE && c->require == (SB_PORTABLE | SB_RUN_TO_RUN));
    cr_expect_eq(c->spec.params[sb_op_param(c->spec.op, "ignore_index")].ints[0], -999999999999999);
    cr_expect(x->input.fill == SB_FILL_UNIFORM && x->input.a == -0.1 && x->input.b == 3);
    cr_assert_eq(x->input.set_count, 2);
    cr_expect(x->input.set[0].at[1] == 2 && x->input.set[0].value == -INFINITY);
    cr_expect(signbit(x->input.set[1].value));
    cr_expect(c->spec.tensors[0].strides[1] == 2 && c->spec.tensors[0].alignment == 2);
    cr_expect_eq(c->spec.tensors[sb_op_tensor(c->spec.op, "y")].strides[0], 8);
    cr_expect_eq(sb_at(&c->tensors[1].input.values.array, 0), 2);
    cr_expect(loss->has_tolerance && loss->rtol == 0 && loss->atol == 1e-3);
    cr_expect_eq(sb_at(&loss->expected.array, 0), 0.1);
    cr_assert_eq(loss->observed_count, 2);
    cr_expect_eq(sb_array_bits(&loss->observed[0].array, 0), 0x2E66);
    cr_expect_eq(sb_array_bits(&loss->observed[0].array, 1), 1);
    cr_expect_eq(sb_array_bits(&loss->observed[1].array, 0), 0xFE01);
}

Test(format, every_key_survives_writing_and_copying) {
    sb_case c = parse_case(everything);
    expect_everything(&c);
    char *json = sb_case_to_json(&c);
    cr_expect_null(strchr(json, '\n'));
    sb_case again = parse_case(json);
    sb_case copy;
    cr_assert(sb_case_copy(&copy, &again));
    sb_case_free(&again);
    sb_message why;
    cr_assert(sb_case_resolve(&copy, &why), "%s", why.text);
    expect_everything(&copy);
    cr_expect(strcmp(sb_case_digest(&c).hex, sb_case_digest(&copy).hex) == 0);
    free(json);
    sb_case_free(&copy);
    sb_case_free(&c);
}

Test(format, an_outline_takes_another_shape_and_a_copy_does_not) {
    sb_case c = parse_case(everything);
    sb_case outline;
    sb_case_outline(&outline, &c);
    outline.spec.shape[0] = c.spec.shape[0] = 5;
    sb_message why;
    cr_assert(sb_case_resolve(&outline, &why), "%s", why.text);
    cr_expect(outline.tensors[0].input.fill == SB_FILL_UNIFORM && outline.tensors[0].offset == 3);
    cr_expect(outline.tensors[0].input.set_count == 0 && outline.spec.tensors[0].strides[1] == 5);
    cr_expect_not(sb_case_resolve(&c, &why));
    cr_expect_str_eq(why.text, "labels needs i64 values of shape [5], not i64 of shape [2]");
    sb_case_free(&outline);
    sb_case_free(&c);
}

Test(format, any_bits_survive_as_inline_values) {
    for (sb_dtype dtype = SB_F32; dtype <= SB_BF16; dtype++) {
        sb_case c = parse_case("{'op': 'softmax', 'shape': [65536]}");
        c.spec.dtype = dtype;
        sb_array *array = &c.tensors[0].input.values.array;
        c.tensors[0].input.fill = SB_FILL_VALUES;
        cr_assert(sb_array_init(array, &c.spec.tensors[0], dtype));
        for (size_t i = 0; i < sb_array_bytes(array) / 2; i++) { /* all of a 16-bit dtype */
            ((uint16_t *)array->data)[i] = (uint16_t)(i * 40503 + (i >> 16));
        }
        sb_message why;
        cr_assert(sb_case_resolve(&c, &why));
        char *json = sb_case_to_json(&c);
        sb_case again = parse_case(json);
        cr_expect(sb_array_same(array, &again.tensors[0].input.values.array), "dtype %d", dtype);
        free(json);
        sb_case_free(&again);
        sb_case_free(&c);
    }
}

Test(format, plain_spellings_give_the_clean_case) {
    static const char *const rows[][2] = {
        {"{'op': 'log_softmax', 'dtype': 'f16', 'shape': [2, 3], 'params': {'dims': [1]}}",
         "{'Format': '1', 'OP': 'LogSoftmax', 'dtype': 'torch.Half', 'shape': [2.0, ' 3'],"
         " 'params': {'Axis': -1}, 'seed': None, 'inputs': {}, 'sweep': {},}"},
        {"{'op': 'max_pool', 'shape': [1, 2, 5, 6], 'layout': 'channels_last', 'params':"
         " {'kernel': [3, 3], 'stride': [3, 3], 'pads': [1, 0, 1, 0], 'ceil_mode': true}}",
         "{'cases': [{'op': 'max-pool', 'dtype': 'float32', 'shape': [1, 2, 5, 6], 'layout': "
         "'NHWC',"
         " 'params': {'kernel_size': 3, 'strides': null, 'padding': [1, 0], 'ceil_mode': True}}]}"},
        {"{'op': 'max_pool', 'dtype': 'f64', 'shape': [1, 1, 5, 6], 'params': {'kernel': 3}}",
         "{'op': 'max_pool', 'dtype': 'np.float64', 'shape': [1, 1, 5, 6], 'params': {'kernel': 3, "
         "'padding': 'VALID'}}"},
        {"{'op': 'softmax', 'shape': [2, 1, 2], 'inputs': {'x': {'values': ['nan', 'inf', '-inf', "
         "0.5]}}}",
         "[{'op': 'softmax', 'shape': [2, 1, 2], 'inputs': {'x': [[NaN, Infinity], [-Infinity, "
         "'0x1p-1']]}}]"},
        {"{'op': 'layer_norm', 'shape': [4], 'require': ['portable'], 'inputs': {'x': {'fill': "
         "'special'},"
         " 'weight': {'fill': 'constant', 'value': 1}, 'bias': {'fill': 'normal', 'mean': 0, "
         "'std': 2}}}",
         "{'op': 'layer_norm', 'shape': 4, 'require': 'Portable',"
         " 'inputs': {'X': 'Special', 'weight': 1, 'bias': {'std': '2'}}}"},
        {"{'name': 'n', 'op': 'max_pool', 'shape': [1, 1, 5, 6], 'sweep': {'dtype': ['f16'],"
         " 'params.kernel': [[2, 3]], 'inputs.x': [{'mean': 1, 'std': 2}]}}",
         "{'name': 'n', 'op': 'max_pool', 'shape': [1, 1, 5, 6], 'params': {'window': 1}, 'sweep': "
         "{"
         " 'inputs.x': [{'STD': 2.0, 'mean': 1}], 'Params.kernel_size': [[2.0, '3']], 'dtype': "
         "['half']}}"},
    };
    for (size_t i = 0; i < SB_COUNT(rows); i++) {
        sb_suite clean = load_json(rows[i][0]);
        sb_suite loose = load_json(rows[i][1]);
        expect_same_cases(&clean, &loose, rows[i][1]);
        sb_suite_free(&clean);
        sb_suite_free(&loose);
    }
}

static void expect_strides(const char *json, const char *name, const char *strides) {
    sb_case c = parse_case(json);
    const sb_tensor *tensor = &c.spec.tensors[sb_op_tensor(c.spec.op, name)];
    sb_text text = {0};
    sb_text_add_list(&text, tensor->strides, tensor->rank);
    cr_expect_str_eq(text.chars, strides, "%s of %s: %s", name, json, text.chars);
    sb_text_free(&text);
    sb_case_free(&c);
}

Test(format, a_layout_moves_the_tensors_that_it_makes_sense_for) {
    const char *last = "{'op': 'cross_entropy', 'shape': [2, 3, 4, 5], 'layout': 'channels_last'}";
    const char *column = "{'op': 'cross_entropy', 'shape': [2, 3, 4, 5], 'layout': 'column_major'}";
    expect_strides(last, "x", "[60, 1, 15, 3]");
    expect_strides(last, "y", "[60, 1, 15, 3]");
    expect_strides(last, "labels", "[20, 5, 1]");
    expect_strides(column, "x", "[1, 2, 6, 24]");
    expect_strides(column, "labels", "[1, 2, 8]");
    expect_strides("{'op': 'softmax', 'shape': [2, 3], 'layout': 'channels_last'}", "x", "[3, 1]");
    expect_strides("{'op': 'softmax', 'shape': [3, 2], 'strides': {'y': [2, 3]}}", "y", "[2, 3]");
}

Test(format, alignment_follows_the_offset) {
    static const int64_t rows[][2] = {{0, 256}, {1, 4}, {6, 8}, {32, 128}, {128, 256}, {65540, 16}};
    sb_case c = parse_case("{'op': 'softmax', 'shape': [4]}");
    for (size_t i = 0; i < SB_COUNT(rows); i++) {
        sb_message why;
        c.tensors[0].offset = rows[i][0];
        cr_assert(sb_case_resolve(&c, &why));
        cr_expect_eq(c.spec.tensors[0].alignment, rows[i][1]);
    }
    sb_case_free(&c);
}

static sb_digest digest_with(const char *members) {
    char *json = sb_format("{'op': 'softmax', 'shape': [1, 2], %s}", members);
    sb_case c = parse_case(json);
    sb_digest digest = sb_case_digest(&c);
    sb_case_free(&c);
    free(json);
    return digest;
}

Test(format, the_digest_covers_what_decides_results_and_nothing_else) {
    static const char *const different[] = {
        "",
        "'seed': 1",
        "'seed': 4294967296",
        "'dtype': 'f64'",
        "'layout': 'column_major'",
        "'params': {'dims': 0}",
        "'offset': {'x': 1}",
        "'offset': {'y': 1}",
        "'strides': {'x': [4, 2]}",
        "'require': 'portable'",
        "'inputs': {'x': 0}",
        "'inputs': {'x': -0.0}",
        "'inputs': {'x': [1, 2]}",
        "'inputs': {'x': [1, 3]}",
        "'inputs': {'x': {'set': [{'at': [0, 1], 'value': 1}]}}",
        "'expected': {'y': [1, 2]}",
        "'expected': {'y': {'values': [1, 2], 'rtol': 0.1}}",
        "'observed': {'y': [1, 2]}"};
    for (size_t i = 0; i < SB_COUNT(different); i++) {
        for (size_t j = 0; j < i; j++) {
            cr_expect(strcmp(digest_with(different[i]).hex, digest_with(different[j]).hex) != 0,
                      "%s and %s", different[i], different[j]);
        }
    }
    const char *labels = "'name': 'a', 'note': 'b', 'source': 'c', 'tier': 'full', 'repeats': 3";
    cr_expect(strcmp(digest_with("").hex, digest_with(labels).hex) == 0);

    float values[] = {1, 3};
    sb_message why;
    cr_assert(sb_npy_write("x.npy", &(sb_array){SB_F32, 1, {2}, 2, values}, &why));
    cr_expect(strcmp(digest_with("'inputs': {'x': {'file': 'x.npy'}}").hex,
                     digest_with("'inputs': {'x': [1, 3]}").hex) == 0);
}

/* Saved reports are matched by name and digest, so these may never change. */
Test(format, default_names_and_digests_are_frozen) {
    sb_case c = parse_case("{'op': 'softmax', 'shape': [4, 33]}");
    cr_expect_str_eq(c.name, "softmax-f32-4x33-3439944bde60", "%s", c.name);
    sb_digest digest = sb_case_digest(&c);
    cr_expect_str_eq(digest.hex, "525c9c3c801f2f3e5c1f586b39010b22", "%s", digest.hex);
    sb_case_free(&c);
}
