#include "tests/reference/trial.h"

static sb_spec resolved(const char *text) {
    sb_spec spec = spec_from(text, SB_F16);
    sb_message why = {0};
    cr_assert(sb_resolve(&spec, &why), "%s: %s", text, why.text);
    return spec;
}

static void expect_list(const int64_t *values, int count, const char *expected, const char *what) {
    char text[200] = "";
    for (int i = 0; i < count; i++) {
        snprintf(text + strlen(text), 24, "%s%lld", i > 0 ? "," : "", (long long)values[i]);
    }
    cr_expect_str_eq(text, expected, "%s: got %s, not %s", what, text, expected);
}

Test(resolve, gives_shapes_and_batch_dims) {
    static const struct {
        const char *text, *tensor, *shape;
        int batch_dim;
    } rows[] = {
        {"softmax 2,3,4 dims=0", "y", "2,3,4", 1},
        {"softmax 5", "y", "5", -1},
        {"reduce 2,3,4 dims=[-1,0]", "y", "1,3,1", 1},
        {"reduce 2,0", "y", "1,1", -1},
        {"cross_entropy 2,3,4", "labels", "2,4", 0},
        {"cross_entropy 2,3,4", "loss", "", -1},
        {"cross_entropy 7", "labels", "", -1},
        {"cross_entropy_backward 2,3,4 dims=0 reduction=none", "dloss", "3,4", 0},
        {"cross_entropy_backward 2,3", "dx", "2,3", -1},
        {"max_pool 1,1,18,18 kernel=3 stride=2", "indices", "1,1,8,8", 0},
        {"max_pool 0,2,18 kernel=[3] stride=2 ceil_mode=1", "y", "0,2,9", 0},
        {"max_pool_backward 1,1,9,9 kernel=2 dilation=3 pads=[0,1,2,0]", "dy", "1,1,4,4", 0},
        {"avg_pool 1,16,4,4 kernel=[1,2] stride=2 pads=[0,1] ceil_mode=1", "y", "1,16,2,3", 0},
        {"avg_pool 1,1,2 kernel=[3] stride=2 ceil_mode=1", "y", "1,1,1", 0},
        {"adaptive_max_pool_backward 2,3,4,5 output_size=[7,1]", "dy", "2,3,7,1", 0},
        {"index_add_backward 3,4", "dsource", "6,4", 1},
        {"index_add 3,4 dims=1 count=5", "index", "5", -1},
        {"rms_norm 2,3,4", "rstd", "2,3,1", 0},
        {"batch_norm 2,3,4", "y", "2,3,4", -1},
        {"batch_norm 1,3 training=0", "y", "1,3", 0},
        {"batch_norm_backward 2,3,4 training=0", "dbias", "3", -1},
        {"dropout 4,4", "mask", "4,4", -1},
        {"dropout 4,4 p=0", "mask", "4,4", 0},
        {"dropout -", "y", "", -1},
        {"layer_norm_backward 2,3,4 dims=[1,2]", "dweight", "3,4", -1},
        {"layer_norm 2,3,4 dims=[1,2]", "rstd", "2,1,1", 0},
        {"bias_dropout_add_layer_norm_backward 2,3 p=1", "dx_bias", "3", -1},
        {"bias_dropout_add_layer_norm 2,3", "y", "2,3", -1},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        sb_spec spec = resolved(rows[i].text);
        int t = sb_op_tensor(spec.op, rows[i].tensor);
        expect_list(spec.tensors[t].shape, spec.tensors[t].rank, rows[i].shape, rows[i].text);
        cr_expect_eq(spec.facts[t].batch_dim, rows[i].batch_dim, "%s", rows[i].text);

        sb_spec again = spec;
        sb_message why;
        cr_assert(sb_resolve(&again, &why), "%s: %s", rows[i].text, why.text);
        cr_expect_arr_eq(again.tensors, spec.tensors, sizeof spec.tensors, "%s", rows[i].text);
    }
}

Test(resolve, gives_parameters_their_full_form) {
    static const char *const rows[][3] = {
        {"softmax 2,3,4", "dims", "2"},
        {"softmax 2,3,4 dims=[-1,0]", "dims", "0,2"},
        {"reduce 2,3,4", "dims", "0,1,2"},
        {"cross_entropy 2,3,4", "dims", "1"},
        {"cross_entropy 2,3", "ignore_index", "-100"},
        {"max_pool 1,1,8,8 kernel=[2,3]", "stride", "2,3"},
        {"max_pool 1,1,8,8 kernel=3 pads=[1,2]", "pads", "1,2,1,2"},
        {"max_pool 1,1,8 kernel=[3] pads=[1,2]", "pads", "1,2"},
        {"avg_pool 1,1,8,8,8 kernel=3 pads=1", "pads", "1,1,1,1,1,1"},
        {"avg_pool 1,1,8,8 kernel=3", "count_include_pad", "1"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        sb_spec spec = resolved(rows[i][0]);
        const sb_param *param = &spec.params[sb_op_param(spec.op, rows[i][1])];
        expect_list(param->ints, param->count, rows[i][2], rows[i][0]);
        cr_expect_str_eq(param->name, rows[i][1]);
    }
}

Test(resolve, refuses_with_the_cause) {
    static const char *const rows[][2] = {
        {"softmax 2,3 dims=2", "dims count from 0"},
        {"softmax 2,3 dims=[1,-1]", "dim 1 is named twice"},
        {"softmax 2,3 dims=[]", "0 numbers"},
        {"softmax -", "has no dims"},
        {"softmax 2,-3", "negative size"},
        {"softmax 0,4294967296,4294967296", "more than 2^48"},
        {"reduce 2,0 kind=max", "over nothing"},
        {"reduce 2 kind=product", "sum, mean, max, min"},
        {"cross_entropy 2,3 dims=[0,1]", "one class dim"},
        {"cross_entropy 2,0", "no label is valid"},
        {"max_pool 1,1,4,4", "kernel: max_pool needs it"},
        {"max_pool 4,4 kernel=2", "[1, 1, H, W]"},
        {"max_pool 1,18,18 kernel=3", "\"kernel\": [3]"},
        {"max_pool 1,18,18 kernel=[3,3]", "\"shape\": [1, 1, 18, 18]"},
        {"max_pool 1,1,4,4 kernel=5", "spans 5 along dim 2"},
        {"max_pool 1,1,4,4 kernel=2 stride=0", "stride: 0 is too small"},
        {"max_pool 1,1,4,4 kernel=2 pads=[1,1,1]", "3 numbers for 2 spatial dims"},
        {"max_pool 1,1,4,4 kernel=2 pads=2", "only padding"},
        {"avg_pool 1,1,4 kernel=[2] pads=[0,2]", "only padding"},
        {"max_pool 1,1,1 kernel=[2] dilation=2 pads=1", "only padding"},
        {"max_pool 1,1,0,4 kernel=1", "only N and C may be 0"},
        {"max_pool 1,1,4,4 kernel=2 ceil_mode=2", "true or false"},
        {"avg_pool 1,1,1,1,1 kernel=1000001 stride=1 pads=1000000", "y: the sizes multiply"},
        {"adaptive_avg_pool 1,1,4", "output_size: adaptive_avg_pool needs it"},
        {"adaptive_avg_pool 1,1,0 output_size=1", "only N and C may be 0"},
        {"adaptive_max_pool 1,1,1099511627776 output_size=1073741824", "more than 2^60"},
        {"index_add 0,3 count=1", "no index is valid"},
        {"index_add 2,3 dims=[0,1]", "one dim"},
        {"batch_norm 4", "[N, 1]"},
        {"batch_norm 1,4,1", "one value in a channel"},
        {"dropout 4 p=1.5", "at most 1"},
        {"dropout 4 p=nan", "not a finite number"},
        {"dropout 4 offset=-1", "at least 0"},
        {"layer_norm 2,3,4 dims=1", "trailing"},
        {"layer_norm 2,3 eps=-1", "eps: -1 is too small"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        sb_spec spec = spec_from(rows[i][0], SB_F32);
        sb_message why = {0};
        cr_expect_not(sb_resolve(&spec, &why), "%s", rows[i][0]);
        cr_expect_not_null(strstr(why.text, rows[i][1]), "%s: %s", rows[i][0], why.text);
    }
}

Test(descriptors, a_backward_op_takes_all_of_its_forward_op) {
    for (const sb_op *const *op = sb_ops(); *op != NULL; op++) {
        const sb_op *forward = (*op)->forward;
        cr_expect_eq(sb_op_named((*op)->name), *op);
        if (forward == NULL) {
            continue;
        }
        cr_expect_eq((*op)->params, forward->params);
        for (int t = 0; forward->tensors[t].name != NULL; t++) {
            bool saved = sb_is_output(forward->tensors[t].role);
            const sb_tensor_info *own = &(*op)->tensors[t + saved];
            cr_expect_str_eq(own->name, forward->tensors[t].name);
            cr_expect_eq(own->role, saved ? SB_SAVED : SB_INPUT);
            cr_expect_eq(own->content, forward->tensors[t].content);
        }
    }
}

Test(descriptors, exact_limits_keep_sums_representable) {
    sb_spec spec = resolved("reduce 3,65536 dims=1");
    cr_expect_eq(spec.op->exact_limit(&spec, SB_F32), 256);
    cr_expect_eq(spec.op->exact_limit(&spec, SB_F16), 0);
    spec = resolved("reduce 3,65536 kind=max");
    cr_expect_eq(spec.op->exact_limit(&spec, SB_F32), 2048);
    spec = resolved("reduce 3,5 kind=mean");
    cr_expect_eq(spec.op->exact_limit(&spec, SB_F32), 0);
    spec = resolved("max_pool_backward 1,1,18,18 kernel=3 stride=2");
    cr_expect_eq(spec.op->exact_limit(&spec, SB_F16), 512);
}
