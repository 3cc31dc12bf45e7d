/* Sweeps, names, folders, and the shipped cases. */
#include "harness/case/npy.h"
#include "tests/case/support.h"

#include <sys/stat.h>
#include <unistd.h>

SCRATCH_SUITE(suite);

static void expect_names(sb_suite suite, const char *names) {
    sb_text text = {0};
    for (size_t i = 0; i < suite.count; i++) {
        sb_text_add(&text, "%s%s", i > 0 ? " " : "", suite.entries[i].name);
    }
    cr_expect_str_eq(sb_text_view(&text), names, "%s\n%s", sb_text_view(&text),
                     sb_text_view(&suite.errors));
    sb_text_free(&text);
    sb_suite_free(&suite);
}

Test(suite, a_sweep_is_the_cross_product_with_readable_names) {
    static const char *const rows[][2] = {
        {"'shape': [[3, 33], [5]], 'dtype': ['f32', 'f16']",
         "s/dtype=f32,shape=3x33 s/dtype=f16,shape=3x33 s/dtype=f32,shape=5 s/dtype=f16,shape=5"},
        {"'shape.1': {'from': 8, 'to': 3, 'step': -2}", "s/shape.1=8 s/shape.1=6 s/shape.1=4"},
        {"'params.p': {'from': 0, 'to': 0.3, 'step': 0.1}", "s/p=0 s/p=0.1 s/p=0.2 s/p=0.3"},
        {"'seed': {'from': '0xfffffffffffffffe', 'to': 18446744073709551615}",
         "s/seed=18446744073709551614 s/seed=18446744073709551615"},
        {"'op, params.dim': [['softmax', 0], ['reduce', [0, -1]]]",
         "s/dims=0,op=softmax s/dims=0x-1,op=reduce"},
        {"'inputs.x': ['special', {'value': '-inf'}, null]",
         "s/x=special s/x=value:-inf s/x=default"},
        {"'note': ['a b*$(c)']", "s/note=a_b___c_"},
    };
    for (size_t i = 0; i < SB_COUNT(rows); i++) {
        char *json =
            sb_format("{'name': 's', 'op': 'dropout', 'shape': [2, 3], 'sweep': {%s}}", rows[i][0]);
        expect_names(load_json(json), rows[i][1]);
        free(json);
    }
}

Test(suite, a_point_is_the_case_with_its_values_written_in) {
    sb_suite swept = load_json("{'op': 'dropout', 'inputs': {'x': {'mean': 2}}, 'sweep': "
                               "{'shape.-1': [7], 'shape': [[2, 3]],"
                               " 'inputs.x.std': [3], 'offset.y': [1], 'params.p': {'from': 0.1, "
                               "'to': 0.3, 'step': 0.2}}}");
    sb_suite written =
        load_json("[{'op': 'dropout', 'shape': [2, 7], 'inputs': {'x': {'mean': 2, 'std': 3}},"
                  "  'offset': {'y': 1}, 'params': {'p': 0.1}},"
                  " {'op': 'dropout', 'shape': [2, 7], 'inputs': {'x': {'mean': 2, 'std': 3}},"
                  "  'offset': {'y': 1}, 'params': {'p': 0.3}}]");
    expect_same_cases(&swept, &written, "the sweep");
    sb_suite_free(&swept);
    sb_suite_free(&written);
}

Test(suite, the_default_seed_reaches_only_unseeded_cases_and_renames_none) {
    sb_suite plain =
        load_json("[{'op': 'softmax', 'shape': [2]}, {'op': 'softmax', 'shape': [2], 'seed': 0}]");
    sb_suite seeded = {.default_seed = UINT64_MAX};
    cr_assert(sb_suite_load(&seeded, (const char *[]){"c.json"}, 1) && seeded.count == 2);
    for (size_t i = 0; i < 2; i++) {
        sb_case c = parse_case(seeded.entries[i].json);
        cr_expect(c.spec.seed == (i == 0 ? UINT64_MAX : 0) && seeded.entries[i].own_seed == i);
        cr_expect_str_eq(c.name, plain.entries[i].name);
        cr_expect_eq(strcmp(seeded.entries[i].digest.hex, plain.entries[i].digest.hex) == 0, i);
        sb_case_free(&c);
    }
    sb_suite_free(&plain);
    sb_suite_free(&seeded);
}

Test(suite, equal_cases_without_names_load_once) {
    sb_suite suite =
        load_json("{'op': 'softmax', 'shape': [2, 3], 'sweep': {'params.dims': [1, -1, 0]}}");
    cr_expect_eq(suite.count, 2);
    sb_suite_free(&suite);
}

Test(suite, a_folder_is_walked_once_in_name_order) {
    static const char *const files[] = {"d/b.json", "d/a/z.JSON", "d/known/k.json", "d/.h.json",
                                        "d/t.txt"};
    cr_assert(mkdir("d", 0700) == 0 && mkdir("d/a", 0700) == 0 && mkdir("d/known", 0700) == 0);
    cr_assert(symlink("..", "d/a/loop") == 0 && symlink("b.json", "d/c.json") == 0);
    for (size_t i = 0; i < SB_COUNT(files); i++) {
        char *json = sb_format("{'name': '%s', 'op': 'softmax', 'shape': [1]}", files[i]);
        write_json(files[i], json);
        free(json);
    }
    sb_suite suite = {0};
    cr_expect(sb_suite_load(&suite, (const char *[]){"d/", "d/b.json"}, 2));
    cr_expect_str_eq(suite.entries[0].file, "d/a/z.JSON");
    expect_names(suite, "d/a/z.JSON d/b.json");
    cr_assert(mkdir("empty", 0700) == 0);
    expect_path_refused("empty", "empty: this folder holds no .json case files");
}

Test(suite, paths_start_at_the_case_file_and_then_work_from_anywhere) {
    double values[] = {0.25, 0.75};
    sb_message why;
    cr_assert(mkdir("d\xC3\xA9 j\xE0", 0700) == 0 && mkdir("d\xC3\xA9 j\xE0/a b", 0700) == 0);
    cr_assert(
        sb_npy_write("d\xC3\xA9 j\xE0/a b/y.npy", &(sb_array){SB_F64, 1, {2}, 2, values}, &why));
    write_json("d\xC3\xA9 j\xE0/c.json",
               "{'op': 'softmax', 'shape': [2],"
               " 'observed': {'y': {'files': ['a b/y.npy', 'a b\\\\y.npy']}}}");
    sb_suite suite = load_path("d\xC3\xA9 j\xE0/c.json");
    cr_assert(suite.count == 1 && chdir("/") == 0, "%s", sb_text_view(&suite.errors));
    sb_case c = parse_case(suite.entries[0].json);
    cr_assert_eq(c.tensors[1].observed_count, 2);
    cr_expect_eq(sb_at(&c.tensors[1].observed[1].array, 1), 0.75);
    cr_expect_eq(c.tensors[1].observed[1].file[0], '/');
    sb_case_free(&c);
    sb_suite_free(&suite);
}

Test(suite, a_bare_path_is_a_file) {
    double values[] = {0.25, 0.75};
    sb_message why;
    cr_assert(sb_npy_write("a.npy", &(sb_array){SB_F64, 1, {2}, 2, values}, &why));
    sb_suite clean = load_json("{'op': 'softmax', 'shape': [2], 'inputs': {'x': {'file': "
                               "'a.npy'}}, 'observed': {'y': {'file': 'a.npy'}}}");
    sb_suite bare = load_json(
        "{'op': 'softmax', 'shape': [2], 'inputs': {'x': 'a.npy'}, 'observed': {'y': 'a.npy'}}");
    expect_same_cases(&clean, &bare, "bare paths");
    sb_suite_free(&clean);
    sb_suite_free(&bare);
}

Test(suite, pasted_parameters_that_change_nothing_are_passed_over) {
    sb_suite clean = load_json(
        "[{'op': 'max_pool', 'shape': [1, 1, 4, 4], 'params': {'kernel': 2}},"
        " {'op': 'avg_pool', 'shape': [1, 1, 4, 4], 'params': {'kernel': 2}},"
        " {'op': 'reduce', 'shape': [2, 3]}, {'op': 'attention', 'shape': [1, 1, 2, 8]}]");
    sb_suite pasted =
        load_json("[{'op': 'MaxPool', 'shape': [1, 1, 4, 4], 'params': {'kernel_shape': [2, 2],"
                  "  'auto_pad': 'NOTSET', 'storage_order': 0, 'return_indices': True}},"
                  " {'op': 'avg_pool', 'shape': [1, 1, 4, 4], 'params': {'kernel_size': 2,"
                  "  'divisor_override': None}},"
                  " {'op': 'reduce', 'shape': [2, 3], 'params': {'keepdims': 0}},"
                  " {'op': 'attention', 'shape': [1, 1, 2, 8], 'params': {'dropout_p': 0.0}}]");
    expect_same_cases(&clean, &pasted, "pasted parameters");
    sb_suite_free(&clean);
    sb_suite_free(&pasted);
}

Test(suite, cases_after_a_large_sweep_keep_their_order_and_their_folders) {
    sb_message why;
    cr_assert(mkdir("d", 0700) == 0);
    cr_assert(sb_npy_write("d/x.npy", &(sb_array){SB_F64, 1, {1}, 1, &(double){2}}, &why));
    write_json("c.json", "[{'name': 'first', 'op': 'softmax', 'shape': [1]},\n{'name': 's', 'op': "
                         "'softmax', 'shape': [1], 'sweep': {'seed': {'from': 1, 'to': 20000}}}]");
    write_json("d/c.json",
               "\n\n{'name': 'last', 'op': 'softmax', 'shape': [1], 'inputs': {'x': 'x.npy'}}");
    sb_suite suite = {0};
    cr_assert(sb_suite_load(&suite, (const char *[]){"c.json", "d"}, 2) && suite.count == 20002);
    cr_expect_str_eq(suite.entries[0].name, "first");
    cr_expect_str_eq(suite.entries[20000].name, "s/seed=20000");
    cr_expect_str_eq(suite.entries[20001].name, "last");
    cr_expect_str_eq(suite.entries[20001].file, "d/c.json");
    cr_expect(suite.entries[1].line == 2 && suite.entries[20001].line == 3);

    write_json(
        "c.json",
        "{'name': 'm', 'op': 'softmax', 'shape': [1], 'sweep': {'dtype': ['f32', 'f3', 'f16']}}");
    cr_expect_not(sb_suite_load(&suite, (const char *[]){"c.json"}, 1));
    cr_expect_not_null(strstr(suite.errors.chars, "c.json:1: case m/dtype=f3: unknown dtype"));
    sb_suite_free(&suite);
}

/* Work that grew with the square of the count would pass the suite's time limit. */
Test(suite, a_file_may_list_100000_cases) {
    sb_text text = {0};
    for (int i = 0; i < 100000; i++) {
        sb_text_add(&text, "%s{'op': 'softmax', 'shape': [%d]}", i == 0 ? "[" : ",\n", i);
    }
    sb_text_add(&text, "]");
    sb_suite suite = load_json(text.chars);
    cr_assert_eq(suite.count, 100000);
    cr_expect_eq(suite.entries[99999].line, 100000);
    sb_suite_free(&suite);
    sb_text_free(&text);
}

static int64_t input_elements(const sb_case *c) {
    int64_t count = 0;
    for (int t = 0; t < c->spec.tensor_count; t++) {
        count += c->spec.tensors[t].role == SB_INPUT ? sb_element_count(&c->spec.tensors[t]) : 0;
    }
    return count;
}

Test(suite, shipped_cases_read_back_the_same_and_keep_to_their_budgets) {
    sb_suite suite = {0};
    const char *folders[] = {SB_SOURCE_ROOT "/cases", SB_SOURCE_ROOT "/bench"};
    cr_assert(sb_suite_load(&suite, folders, 1), "%s", sb_text_view(&suite.errors));
    int64_t cases[SB_HUGE + 1] = {0};
    int64_t elements[SB_HUGE + 1] = {0};
    int64_t in_models = 0; /* these keep their real sizes, so they have a budget of their own */
    for (size_t i = 0; i < suite.count; i++) {
        sb_case c;
        sb_message why;
        cr_assert(sb_case_from_json(&c, suite.entries[i].json, &why), "%s", why.text);
        cr_assert(strcmp(sb_case_digest(&c).hex, suite.entries[i].digest.hex) == 0, "%s", c.name);
        sb_text word = {0};
        sb_text_add_shell_word(&word, c.name);
        cr_assert_str_eq(word.chars, c.name);
        cases[c.tier]++;
        bool model =
            c.tier == SB_FULL && strstr(suite.entries[i].file, "/cases/models.json") != NULL;
        *(model ? &in_models : &elements[c.tier]) += input_elements(&c);
        sb_text_free(&word);
        sb_case_free(&c);
    }
    cr_expect(cases[SB_SMOKE] >= 1000 && elements[SB_SMOKE] <= 25000000);
    cr_expect(cases[SB_FULL] >= 1000 && elements[SB_FULL] <= 400000000, "%g",
              (double)elements[SB_FULL]);
    cr_expect(in_models > 0 && in_models <= 500000000, "%g", (double)in_models);
    cr_expect(sb_suite_load(&suite, folders + 1, 1), "%s", sb_text_view(&suite.errors));
    sb_suite_free(&suite);
}

Test(suite, the_smoke_tier_has_every_op_in_every_dtype_and_layout) {
    sb_suite suite = load_path(SB_SOURCE_ROOT "/cases");
    for (const sb_op *const *op = sb_ops(); *op != NULL; op++) {
        unsigned dtypes = 0;
        unsigned layouts = 0;
        for (size_t i = 0; i < suite.count; i++) {
            if (suite.entries[i].op == *op && suite.entries[i].tier == SB_SMOKE) {
                sb_case c;
                sb_message why;
                cr_assert(sb_case_from_json(&c, suite.entries[i].json, &why));
                dtypes |= 1U << c.spec.dtype;
                layouts |= 1U << c.layout;
                sb_case_free(&c);
            }
        }
        cr_expect(dtypes == 15 && layouts == 7, "%s: %x %x", (*op)->name, dtypes, layouts);
    }
    sb_suite_free(&suite);
}
