/* Each way to get a case wrong, and the limits. */
#include "harness/case/json.h"
#include "tests/case/support.h"

#include <sys/resource.h>
#include <unistd.h>

SCRATCH_SUITE(mistakes);

/* Each row is further members for the case, and the message that they must give. */
static void expect_rows(const char *start, const char *const (*rows)[2], size_t count) {
    for (size_t i = 0; i < count; i++) {
        char *json = sb_format("{%s, %s}", start, rows[i][0]);
        expect_refused(json, rows[i][1]);
        free(json);
    }
}

Test(mistakes, in_a_file) {
    static const char *const rows[][2] = {
        {"{'format': 2, 'cases': [{'new': 1}]}", "format 2 is newer than format 1"},
        {"{'format': 0, 'cases': []}", "format must be 1, not 0"},
        {"{'case': []}", "unknown key 'case'; did you mean 'cases'?"},
        {"{'format': 1, 'summary': {}, 'cases': {}, 'results': []}", "c.json: this is a report"},
        {"{'format': 1, 'rules': []}", "give them to --known"},
        {"{'name': '\\u009b2J', 'op': 'softmax'}", "case \\u009b2J: "},
        {"{'cases': {}}", "'cases' must be a list"},
        {"[3]", "case #1: a case must be an object with 'op' and 'shape', not 3"},
        {"{'shape': [2]}", "'op' is missing"},
        {"{'op': 'softmax'}", "'shape' is missing"},
        {"{'op': 'sofmax', 'shape': [2]}", "unknown op 'sofmax'; did you mean 'softmax'?"},
        {"{'op': 'softmax', 'shape': [2, -1]}",
         "shape: expected a whole number, 0 or more, not -1"},
        {"{'op': 'softmax', 'shape': [2.5]}", "not 2.5"},
        {"{'op': 'max_pool', 'shape': [1, 1, 4, 4], 'params': {'kernal': 2}}",
         "unknown parameter 'kernal'; did you mean 'kernel'?"},
        {"{'op': 'max_pool', 'shape': [1, 1, 4, 4], 'params': {'stride': 1,\n'kernel': 5}}",
         "c.json:2: case #1: kernel: the window spans 5"},
        {"{'op': 'max_pool', 'shape': [1, 4, 4], 'params': {'kernel': 3}}", "For 1-D pooling"},
        {"{'op': 'max_pool', 'shape': [1, 1, 4], 'params': {'kernel': [3], 'ceil_mode': 2}}",
         "ceil_mode must be true or false, not 2"},
        {"[{'name': 'a', 'op': 'softmax', 'shape': [2]},\n{'name': 'a', 'op': 'softmax', 'shape': "
         "[3]}]",
         "c.json:2: case a: the name is already used at c.json:1; rename one"},
        {"{'name': 'a\\u001b[0m\\n', 'op': 'softmax'}", "case a\\u001b[0m\\u000a: "},
    };
    for (size_t i = 0; i < SB_COUNT(rows); i++) {
        expect_refused(rows[i][0], rows[i][1]);
    }
    expect_path_refused("absent.json", "absent.json: No such file");
}

Test(mistakes, in_parameters_that_only_other_libraries_have) {
    static const char *const rows[][2] = {
        {"'params': {'kernel': 2, 'out_channels': 1, 'in_channels': 1}", "dim 1 of 'shape'"},
        {"'params': {'kernel': 2, 'out_channels': 1, 'bias': true}", "adds no bias"},
        {"'params': {'kernel': 2, 'out_channels': 1, 'padding_mode': 'reflect'}", "always zeros"},
        {"'params': {'kernel': 2, 'out_channels': 1, 'auto_pad': 'VALID'}", "numbers as 'pads'"},
        {"'params': {'kernel': 2, 'out_channels': 1, 'keepdim': true}", "unknown parameter"},
    };
    expect_rows("'op': 'conv', 'shape': [1, 1, 4, 4]", rows, SB_COUNT(rows));
    expect_refused("{'op': 'layer_norm', 'shape': [2, 8], 'params': {'normalized_shape': [8]}}",
                   "name the dims");
}

Test(mistakes, about_an_absent_input) {
    static const char *const rows[][2] = {
        {"'inputs': {'bias': 0}", "this case has no bias; set 'has_bias': true"},
        {"'inputs': {'bias': []}", "this case has no bias"},
        {"'strides': {'bias': [0, 0, 0, 1]}", "this case has no bias"},
        {"'offset': {'bias': 1}", "this case has no bias"},
    };
    expect_rows("'op': 'attention', 'shape': [1, 1, 2, 8]", rows, SB_COUNT(rows));
}

Test(mistakes, in_settings) {
    static const char *const rows[][2] = {
        {"'sede': 1", "unknown key 'sede'; did you mean 'seed'?"},
        {"'dim': 1", "'dim' is a parameter; move it into 'params'"},
        {"'offset.x': 1", "write 'offset': {'x': ...}"},
        {"'Shape': [4]", "'Shape' repeats 'shape' on line 1; keep one"},
        {"'params': {'dim': 0, 'axis': 1}", "'axis' repeats 'dim'"},
        {"'params': {'dims': 2}", "dims: 2 is out of range for rank 2"},
        {"'params': [1]", "'params' must be an object"},
        {"'params': {'reduction': 'avg'}", "unknown reduction 'avg'; use none, sum or mean"},
        {"'dtype': 'int32'", "unknown dtype 'int32'; use f32, f64, f16, bf16, e4m3 or e5m2"},
        {"'dtype': ['f32', 'f16']", "to try several, use 'sweep'"},
        {"'layout': 'channel_last'", "did you mean 'channels_last'?"},
        {"'tier': 'nightly'", "use smoke, full or huge"},
        {"'require': ['deterministic']", "use run_to_run, batch_invariant, portable or wide"},
        {"'seed': 18446744073709551616",
         "from 0 to 18446744073709551615, not 18446744073709551616"},
        {"'seed': -1", "seed: expected a whole number from 0"},
        {"'repeats': 0", "repeats: expected a whole number from 1 to 10000000, not 0"},
        {"'name': ''", "a name must have 1 to 1000 bytes"},
        {"'note': 3", "note must be text in quotes"},
    };
    expect_rows("'op': 'cross_entropy', 'shape': [2, 3]", rows, SB_COUNT(rows));
}

Test(mistakes, in_tensors) {
    static const char *const rows[][2] = {
        {"'inputs': {'label': 0}", "unknown tensor 'label'; did you mean 'labels'?"},
        {"'inputs': {'dx': 0}", "dx cannot be in 'inputs': it is an output"},
        {"'inputs': {'y': 0}", "it is computed by the forward op"},
        {"'expected': {'x': [0]}", "it is an input"},
        {"'offset': 3", "'offset' goes by tensor; write {'x': ...}"},
        {"'inputs': {'x': 'gauss'}", "unknown fill 'gauss'"},
        {"'inputs': {'x': {'fill': 'normal', 'low': 0}}", "x: 'low' does not go with 'normal'"},
        {"'inputs': {'x': {'low': 0, 'high': 2}}", "'low' could belong to two fills"},
        {"'inputs': {'x': {'fill': 'constant'}}", "the fill 'constant' needs 'value'"},
        {"'inputs': {'x': {'fill': 'ramp', 'file': 'a'}}", "x has both 'file' and 'fill'"},
        {"'inputs': {'x': {'std': -1}}", "std is -1; it must be 0 or more"},
        {"'inputs': {'x': {'mean': NaN}}", "mean and std must be finite"},
        {"'inputs': {'x': {'fill': 'uniform', 'low': 2}}", "low, 2, is above high, 1"},
        {"'inputs': {'x': {'fill': 'integers', 'low': 0.5, 'high': 2}}", "must be whole numbers"},
        {"'inputs': {'x': 70000}", "70000 is too large for f16; write 'inf'"},
        {"'inputs': {'x': [1, 2]}", "x has shape [2, 3] and needs 6 values, not 2"},
        {"'inputs': {'x': [[1, 2], [3, 4], [5, 6]]}", "but the values have shape [3, 2]"},
        {"'inputs': {'x': [[1, 2, 3],\n[4, 5]]}", "c.json:2: case #1: x: the values are ragged"},
        {"'inputs': {'x': [1, 2, 3, 4, 5, '1,5']}",
         "expected a number such as 0.5 or '-inf', not '1,5'"},
        {"'inputs': {'x': [1, 2, 3, 4, 5, 'nan:0x3c00']}", "expected a number"},
        {"'inputs': {'x': {'file': 'no.npy'}}", "a relative path starts at the case file's folder"},
        {"'inputs': {'x': {'set': [{'at': [2, 0], 'value': 1}]}}", "at [2, 0] is outside x"},
        {"'inputs': {'x': {'set': [{'at': [1], 'value': 1}]}}", "at has 1 entries but x has shape"},
        {"'inputs': {'x': {'set': [{'at': [1, 1]}]}}", "needs 'at' and 'value'"},
        {"'inputs': {'labels': [0, 3]}", "3 is out of range for labels; use 0 to 2, or -100"},
        {"'inputs': {'labels': [0, 0.5]}", "0.5 is not a whole number"},
        {"'inputs': {'labels': 'normal'}", "labels holds indices, which the fill 'normal' cannot"},
        {"'inputs': {'labels': {'start': 2}}", "3 is out of range for labels"},
        {"'inputs': {'labels': {'fill': 'integers', 'low': -100, 'high': 2}}",
         "-99 is out of range"},
        {"'inputs': {'labels': {'set': {'at': 0, 'value': -1}}}", "-1 is out of range for labels"},
        {"'strides': {'x': [1]}", "strides has 1 entries but x has shape [2, 3]"},
        {"'strides': {'x': [-3, 1]}", "0 or more, not -3"},
        {"'strides': {'dx': [2, 1]}", "elements of dx, of shape [2, 3], overlap"},
        {"'strides': {'y': [0, 1]}", "packed strides are [3, 1]"},
        {"'expected': {'dx': {'rtol': 1}}", "dx needs 'values' or 'file'"},
        {"'expected': {'dx': {'values': [1, 2, 3, 4, 5, 6], 'atol': -1}}", "rtol and atol must be"},
        {"'observed': {'dx': {'files': []}}", "'files' must be a list with an item for each run"},
    };
    expect_rows("'op': 'cross_entropy_backward', 'dtype': 'f16', 'shape': [2, 3]", rows,
                SB_COUNT(rows));
    expect_refused(
        "{'op': 'dropout', 'shape': [1], 'observed': {'y': {'runs': [1, 2]}, 'mask': 1}}",
        "y was observed in 2 runs but mask in 1");
}

Test(mistakes, in_sweeps) {
    static const char *const rows[][2] = {
        {"'sweep': [1]", "'sweep' must be an object"},
        {"'sweep': {}, 'sweep': {}", "'sweep' repeats 'sweep'"},
        {"'sweep': {'dtype': 'f16'}", "the sweep of 'dtype' has no values"},
        {"'sweep': {'dtype': []}", "has no values"},
        {"'sweep': {'seed': [1], 'Seed': [2]}", "'Seed' repeats 'seed'"},
        {"'sweep': {'seed': [1, 1]}", "remove the value that a sweep repeats"},
        {"'sweep': {'params.dim': [0], 'params.axis': [1]}", "sets dims under two names"},
        {"'sweep': {'seed': {'from': 1}}", "a range needs a finite number as 'to'"},
        {"'sweep': {'seed': {'from': 3, 'to': 1}}", "steps of 1 never lead from 3 to 1"},
        {"'sweep': {'seed': {'from': 1, 'to': 3, 'step': 0}}", "steps of 0 never lead"},
        {"'sweep': {'shape.2': [1, 2]}", "key 'shape.2' leads nowhere"},
        {"'sweep': {'shape.': [1]}", "is no dotted key"},
        {"'sweep': {'name': ['a']}", "the name cannot be swept"},
        {"'sweep': {'seed,dtype': [[1, 'f16'], [2]]}", "must be a list of 2 values"},
        {"'sweep': {'dtpye': ['f16', 'f32']}", "did you mean 'dtype'?"},
        {"'sweep': {'seed': [1, 2, 3], 'params.dims': [0,\n2]}",
         "c.json:2: case s/dims=2,seed=1: dims: 2 is out of range"},
    };
    expect_rows("'name': 's', 'op': 'softmax', 'shape': [2, 3]", rows, SB_COUNT(rows));
}

Test(mistakes, all_come_at_once_in_the_order_of_their_lines) {
    write_json("c.json", "[{'name': 'a', 'op': 'softmax', 'shape': [2],\n"
                         "  'inputs': {'x': [1]},\n"
                         "  'tier': 'ful', 'seed': 1,\n"
                         "  'seed': 2},\n"
                         " {'op': 'softmax', 'shape': [2]},\n"
                         " {'op': 'softmax', 'shape': [-2], 'inputs': {'x': {'men': 1}}}]");
    sb_suite suite = load_path("c.json");
    cr_expect_str_eq(sb_text_view(&suite.errors),
                     "c.json:2: case a: x has shape [2] and needs 2 values, not 1\n"
                     "c.json:3: case a: unknown tier \"ful\"; did you mean \"full\"?\n"
                     "c.json:4: case a: \"seed\" repeats \"seed\" on line 3; keep one\n"
                     "c.json:6: case #3: shape: expected a whole number, 0 or more, not -2\n"
                     "c.json:6: case #3: unknown key \"men\"; did you mean \"mean\"?\n");
    cr_expect_eq(suite.error_count, 5);
    sb_suite_free(&suite);
}

/* Processor time, which a busy machine does not stretch. */
static void expect_cheap(void) {
    struct rusage usage;
    cr_assert(getrusage(RUSAGE_SELF, &usage) == 0);
    cr_expect_lt(usage.ru_utime.tv_sec, 1);
#ifndef __SANITIZE_ADDRESS__
    cr_expect_lt(usage.ru_maxrss, 100 * 1024);
#endif
}

Test(mistakes, a_case_past_a_limit_is_refused_cheaply) {
    static const char *const rows[][2] = {
        {"'shape': [1, 1, 1, 1, 1, 1, 1, 1, 1]", "shape has 9 entries; the limit is 8"},
        {"'shape': [262144, 262145]", "more than the limit of 256 GiB; use a smaller shape"},
        {"'shape': [4294967296, 4294967296, 4294967296]", "multiply to more than"},
        {"'shape': [0, 1099511627776]", "more than the limit of 256 GiB"},
        {"'shape': [9, 9], 'strides': {'x': [9223372036854775807, 9223372036854775807]}",
         "use smaller strides"},
        {"'shape': [9], 'offset': {'y': 9223372036854775807}", "a smaller offset"},
        {"'shape': [4294967296], 'inputs': {'x': [1]}", "needs 4294967296 values, not 1"},
        {"'shape': [1], 'inputs': {'x': [[[[[[[[[1]]]]]]]]]}", "deeper than the limit of 8 dims"},
        {"'shape': [1], 'repeats': 10000001", "from 1 to 10000000"},
        {"'shape': [1], 'sweep': {'seed': {'from': 0, 'to': 18446744073709551615}}",
         "more than the limit of 250000 points"},
        {"'shape': [1], 'sweep': {'seed': {'from': 1, 'to': 501}, 'shape.0': {'from': 1, 'to': "
         "500}}",
         "more than the limit of 250000 points"},
        {"'shape': [1], 'sweep': {'seed': {'from': -1e308, 'to': 1e308, 'step': 1e-300}}",
         "more than the limit of 250000 points"},
    };
    expect_rows("'op': 'softmax'", rows, SB_COUNT(rows));
    expect_cheap();
}

Test(mistakes, a_file_past_a_limit_is_refused_cheaply) {
    write_json("c.json", "[]");
    cr_assert(truncate("c.json", SB_MAX_CASE_FILE_BYTES + 1) == 0);
    expect_path_refused("c.json", "c.json: is larger than the limit of 64 MiB");

    sb_text text = {0};
    sb_text_add(&text, "%*s", 100000, "");
    memset(text.chars, '[', text.length);
    expect_refused(text.chars, "nesting is deeper than the limit of 64");
    sb_text_free(&text);

    for (int i = 0; i < 5; i++) {
        sb_text_add(
            &text,
            "%s{'op': 'softmax', 'shape': [%d], 'sweep': {'seed': {'from': 1, 'to': 250000}}}",
            i == 0 ? "[" : ",\n", i);
    }
    sb_text_add(&text, "]");
    expect_refused(text.chars, "c.json:5: the suite passes the limit of 1000000 cases");
    sb_text_free(&text);
    expect_cheap();
}

/* Writes the file c.json with `count` copies of `item` in it. */
static void write_long(const char *before, const char *item, int count, const char *after) {
    FILE *file = fopen("c.json", "we");
    fputs(before, file);
    for (int i = 0; i < count; i++) {
        fputs_unlocked(item, file);
    }
    fputs(after, file);
    fclose(file);
}

Test(mistakes, too_many_values_are_refused_before_they_take_memory) {
    write_long("[", "0,", SB_MAX_FILE_VALUES, "]");
    expect_path_refused("c.json", "c.json:1: the file passes the limit of 5000000 values");
#ifndef __SANITIZE_ADDRESS__
    expect_cheap();
#endif
}

Test(mistakes, too_many_cases_are_refused_before_they_take_memory) {
    write_long("[", "{},", SB_MAX_SUITE_CASES + 1, "]");
    expect_path_refused("c.json", "c.json:1: the list passes the limit of 1000000 objects");
    expect_cheap();
}

Test(mistakes, large_sweeps_do_not_delay_the_refusal_of_a_later_file) {
    const char *paths[] = {"1.json", "2.json", "3.json", "4.json", "c.json"};
    for (size_t i = 0; i < SB_COUNT(paths); i++) {
        write_json(paths[i],
                   "{'op': 'softmax', 'shape': [1], 'sweep': {'seed': {'from': 1, 'to': 250000}}}");
    }
    sb_suite suite = {0};
    cr_expect_not(sb_suite_load(&suite, paths, 5));
    cr_expect_str_eq(suite.errors.chars, "c.json:1: the suite passes the limit of 1000000 cases "
                                         "here; run it in parts\n");
    sb_suite_free(&suite);
    write_json("c.json", "{'op': 'softmax', 'shape': [1], 'repeats': 1e9}");
    suite = (sb_suite){0};
    cr_expect_not(sb_suite_load(&suite, paths + 2, 3));
    cr_expect_str_eq(
        suite.errors.chars,
        "c.json:1: case #1: repeats: expected a whole number from 1 to 10000000, not "
        "1000000000\n3.json:1: from here on, sweeps were checked only at their ends\n");
    sb_suite_free(&suite);
    expect_cheap();
}

Test(mistakes, a_sweep_that_outgrows_a_limit_is_refused_before_it_is_expanded) {
    write_long("{\"op\": \"softmax\", \"shape\": [20000], \"inputs\": {\"x\": [", "0.5,", 20000,
               "]}, \"sweep\": {\"seed\": {\"from\": 1, \"to\": 20000}}}");
    expect_path_refused("c.json", "c.json:1: the expanded cases pass the limit of 1024 MiB");
    write_json("c.json", "{'op': 'softmax', 'shape': [1, 3], 'sweep': {'shape.0': {'from': 1, "
                         "'to': 23e9, 'step': 1e5}}}");
    sb_suite suite = load_path("c.json");
    cr_expect_not_null(strstr(suite.errors.chars, "more than the limit of 256 GiB"));
    sb_suite_free(&suite);
    expect_cheap();
}

Test(mistakes, a_file_that_is_all_wrong_stops_early_and_starts_with_its_first_case) {
    write_long("[", "{\"op\": 1},", 100000, "]");
    sb_suite suite = load_path("c.json");
    cr_expect(strncmp(suite.errors.chars, "c.json:1: case #1: ", 19) == 0);
    cr_expect(strstr(suite.errors.chars, "case #2:") < strstr(suite.errors.chars, "case #10:"));
    cr_expect_not_null(strstr(suite.errors.chars, "further mistakes are not shown"));
    cr_expect_lt(suite.error_count, 1010);
    sb_suite_free(&suite);
}

Test(mistakes, same_padding_gets_its_numbers) {
    expect_refused(
        "{'op': 'max_pool', 'shape': [1, 1, 5, 5], 'params': {'kernel': 3, 'pads': 'SAME'}}",
        "each side takes half of dilation * (kernel - 1)");
}

Test(mistakes, a_large_sweep_that_is_all_wrong_stops_early) {
    write_json("c.json",
               "{'op': 'sofmax', 'shape': [1], 'sweep': {'seed': {'from': 1, 'to': 250000}}}");
    sb_suite suite = load_path("c.json");
    cr_expect_eq(suite.error_count, 2);
    cr_expect_not_null(strstr(suite.errors.chars, "its other 249000 points were not checked"));
    sb_suite_free(&suite);
    expect_cheap();
}

Test(mistakes, what_users_really_bring_is_within_the_limits) {
    sb_suite suite = load_json("[{'op': 'softmax', 'dtype': 'f64', 'shape': [669, 128, 50259]},"
                               " {'op': 'softmax', 'shape': [1, 2, 1, 2, 1, 2, 1, 2]},"
                               " {'op': 'softmax', 'shape': [1], 'repeats': 10000000}]");
    cr_expect_eq(suite.count, 3);
    sb_suite_free(&suite);
}
