/* The ops on cuDNN's legacy API: what is accepted must be the op, and the rest must be declined. */
#include "tests/cudnn/check.h"
#include "tests/cudnn/stand_in.h"

#include <stdlib.h>

TestSuite(legacy, .timeout = 60);

Test(legacy, rows_match_the_reference_over_any_dims_and_layout) {
    use_stand_in();
    static const char *const kernels[][2] = {{"softmax/fast", ""},
                                             {"softmax/accurate", ""},
                                             {"log_softmax/log", ""},
                                             {"softmax_backward/accurate", ""},
                                             {"log_softmax_backward/log", ""},
                                             {"reduce/reduce_tensor", "kind=sum"},
                                             {"reduce/reduce_tensor", "kind=mean"},
                                             {"reduce/reduce_tensor", "kind=max"},
                                             {"reduce/reduce_tensor", "kind=min"}};
    for (size_t k = 0; k < sizeof kernels / sizeof *kernels; k++) {
        int accepted = 0;
        for (int trial = 0; trial < 120; trial++) {
            char text[200];
            int rank = 1 + trial % 6;
            char *end = add_list(stpcpy(text, kernels[k][0]), "", rank, 1, 3);
            int first = draw(rank);
            end += sprintf(end, " %s dtype=%d dims=%d", kernels[k][1], draw(4), first);
            for (int d = 0; d < rank; d++) {
                end += d != first && draw(4) == 0 ? sprintf(end, ",%d", d) : 0;
            }
            accepted += check(text);
        }
        cr_expect_geq(accepted, 70, "%s accepted only %d", kernels[k][0], accepted);
    }
    cr_expect(check("softmax/accurate 2,2,2,2,2 dims=4 dtype=1"));
}

Test(legacy, pools_match_the_reference_whenever_they_accept) {
    use_stand_in();
    static const char *const kernels[] = {"max_pool/max", "max_pool_backward/max_deterministic",
                                          "avg_pool/average", "avg_pool_backward/average"};
    for (int k = 0; k < 4; k++) {
        int accepted = 0;
        for (int trial = 0; trial < 400; trial++) {
            char text[200];
            int spatial = 1 + trial % 5 / 2;
            char *end = add_list(stpcpy(text, kernels[k]), "2,2,", spatial, 3, 7 - spatial);
            end = add_list(end, "kernel=", spatial, 2, 3);
            end = add_list(end, "stride=", spatial, 1, 3);
            end = add_list(end, "pads=", spatial * (1 + draw(2)), 0, 1);
            end += sprintf(end, " ceil_mode=%d dtype=%d", draw(2), draw(4));
            if (k >= 2) {
                sprintf(end, " count_include_pad=%d", draw(2));
            }
            accepted += check(text);
        }
        cr_expect_geq(accepted, 100, "%s accepted only %d", kernels[k], accepted);
    }
}

Test(legacy, usual_layouts_reach_cudnn_as_frameworks_send_them) {
    use_stand_in();
    static const char *const views[][2] = {
        {"softmax/accurate 4,5,6", "[20,6,1,1] with strides [6,1,1,1]"},
        {"softmax/accurate 4,5,6,7 dims=1", "[4,5,42,1] with strides [210,42,1,1]"},
        {"softmax/accurate 4,5,6 dims=0 x=1,4,20 y=1,4,20", "[30,4,1,1] with strides [4,1,1,1]"},
        {"softmax/accurate 4,5 x=2,1", "[4,5,1,1] with strides [2,1,1,1]"},
        {"softmax/accurate 4,5 dims=0 x=10,2", "[1,4,5,1] with strides [40,10,2,2]"},
        {"dropout/default scalar", "[1,1,1,1] with strides [1,1,1,1]"},
        {"max_pool/max 2,3,8 kernel=2", "[2,3,1,8] with strides [24,8,8,1]"},
        {"max_pool/max 1,3,8 kernel=2 x=24,1,3 y=12,1,3", "[1,3,1,8] with strides [24,1,24,3]"},
        {"max_pool/max 2,3,4,1 kernel=1 x=12,1,3,9 y=12,1,3,9", "with strides [12,1,3,3]"},
        {"max_pool/max 1,1,8 kernel=1 dilation=2", "[1,1,1,8]"},
        {"avg_pool/average 1,1,8 kernel=2 ceil_mode=1", "[1,1,1,8]"},
        {"avg_pool/average 1,1,8 kernel=3 stride=2 pads=1,0", "[1,1,1,8]"},
    };
    for (size_t i = 0; i < sizeof views / sizeof *views; i++) {
        job j;
        job_init(&j, views[i][0]);
        EXPECT_IN(job_prepare(&j) == SB_OK ? j.plan.note : j.why.text, views[i][1]);
        job_free(&j);
    }
}

Test(legacy, each_refusal_gives_its_reason) {
    use_stand_in();
    expect_declined("softmax/fast 0,2", "x is empty");
    expect_declined("softmax/fast 4,5 x=0,1", "x has a stride of 0");
    expect_declined("softmax/fast 65536,32768", "2^31 elements");
    expect_declined("softmax/fast 2,2 x=2147483647,1", "2^31 elements");
    expect_declined("softmax/fast 2,2,2,2 dims=0,2", "2 reduced and 2 kept groups");
    expect_declined("softmax/fast 2,3 y=3,2", "y's dims overlap or interleave");
    expect_declined("softmax_backward/fast 2,3 dy=1,2", "y and dy to have the same strides");
    expect_declined("reduce/reduce_tensor 4,1 dims=1", "every reduced dim has size 1");
    expect_declined("max_pool/max 1,1,8 kernel=2 dilation=2", "no dilation");
    expect_declined("max_pool/max 1,1,7 kernel=2 ceil_mode=1", "no ceil mode");
    expect_declined("avg_pool/average 1,1,7 kernel=3 stride=3 pads=1,0 ceil_mode=1",
                    "no ceil mode");
    expect_declined("max_pool/max 1,1,7 kernel=2 pads=0,1",
                    "gives 3 windows, where pads of 0 and 1");
    expect_declined("max_pool_backward/max 1,2,4 kernel=2 dx=8,1,2", "x and dx to have the same");
    expect_declined("avg_pool_backward/average 1,2,4 kernel=2 dy=4,1,2", "y and dy");
    expect_declined("dropout/default 8 offset=4", "Philox offset");
    expect_declined("dropout/default 8 p=0.1 dtype=1", "takes p as a float");
    expect_declined("dropout/default 8 p=0.9999999999", "into 1");
    expect_declined("dropout_backward/default 4,5 dy=2,1", "dy's dims overlap");
    cr_expect_eq(stand_in.allocations, 0);
}

Test(legacy, only_max_pooling_backward_withholds_the_promise_and_sums_narrowly) {
    use_stand_in();
    static const char *const texts[] = {
        "max_pool_backward/max 1,1,8 kernel=2 dtype=2",
        "max_pool_backward/max_deterministic 1,1,8 kernel=2 dtype=2",
        "max_pool/max 1,1,8 kernel=2 dtype=2", "avg_pool_backward/average 1,1,8 kernel=2 dtype=2"};
    for (int i = 0; i < 4; i++) {
        job j;
        job_init(&j, texts[i]);
        cr_assert_eq(job_prepare(&j), SB_OK);
        cr_expect_eq(j.plan.promises, i == 0 ? 0 : SB_RUN_TO_RUN);
        cr_expect_eq(j.plan.accumulator, i == 0 ? SB_F16 : SB_F32);
        cr_expect_eq(strstr(j.plan.note, "NVIDIA documents") != NULL, i == 0);
        job_free(&j);
    }
}

static void start_dropout(job *j, const char *text, const char *input, uint64_t seed) {
    job_init(j, text);
    j->spec.seed = seed;
    job_tensor(j, "y")->alignment = 4;
    cr_assert_eq(job_prepare(j), SB_OK, "%s", j->why.text);
    job_allocate(j);
    for (int i = 0; i < 64; i++) {
        ((float *)sb_data(&j->call, input))[i] = 1;
    }
}

static uint64_t run_for_mask(job *j, const char *output) {
    cr_assert_eq(j->kernel.run(&j->call, &j->why), SB_OK, "%s", j->why.text);
    uint64_t mask = 0;
    for (int i = 0; i < 64; i++) {
        float value =
            ((float *)sb_data(&j->call, output))[sb_element_offset(job_tensor(j, output), i)];
        cr_assert(value == 0 || value == 2);
        mask |= (uint64_t)(value != 0) << i;
    }
    return mask;
}

Test(legacy, dropout_seeds_once_and_plans_keep_their_own_generators) {
    use_stand_in();
    job jobs[3];
    start_dropout(&jobs[0], "dropout/default 8,8", "x", UINT64_MAX);
    start_dropout(&jobs[1], "dropout/default 8,8", "x", 7);
    start_dropout(&jobs[2], "dropout_backward/default 8,8 dx=1,8", "dy", 7);
    uint64_t masks[2][3];
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 3; i++) {
            cr_assert_eq(jobs[i].kernel.reset(&jobs[i].call, &jobs[i].why), SB_OK);
        }
        for (int i = 0; i < 3; i++) {
            masks[round][i] = run_for_mask(&jobs[i], i == 2 ? "dx" : "y");
        }
    }
    cr_expect_arr_eq(masks[0], masks[1], sizeof masks[0]);
    cr_expect_neq(masks[0][0], masks[0][1]);
    cr_expect_eq(masks[0][1], masks[0][2], "backward must drop what forward drops");
    cr_expect_neq(run_for_mask(&jobs[0], "y"), masks[0][0], "only reset goes back");
    cr_expect_eq(stand_in.seedings, 3);
    for (int i = 0; i < 3; i++) {
        job_free(&jobs[i]);
    }
    cr_expect_eq(stand_in.allocations, 0);
}

static cudnnStatus_t planted_status;

static cudnnStatus_t fail(cudnnHandle_t handle, cudaStream_t stream) {
    (void)handle;
    (void)stream;
    /* A real mistake, to leave a real explanation. */
    sb_cudnn.cudnnBackendFinalize(NULL);
    return planted_status;
}

Test(legacy, a_failed_call_is_named_and_classified) {
    use_stand_in();
    static const struct {
        cudnnStatus_t cudnn;
        sb_status ours;
        const char *text;
    } outcomes[] = {
        {CUDNN_STATUS_NOT_SUPPORTED_LAYOUT, SB_UNSUPPORTED, "NOT_SUPPORTED_LAYOUT (3004): "},
        {CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE, SB_ERROR, "(3009): "},
        {CUDNN_STATUS_BAD_PARAM, SB_ERROR, "cudnnSetStream returned CUDNN_STATUS_BAD_PARAM (2000)"},
        {CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, SB_OUT_OF_MEMORY, "(4004): "},
    };
    job j;
    job_init(&j, "softmax/fast 2,3");
    cr_assert_eq(job_prepare(&j), SB_OK);
    sb_cudnn.cudnnSetStream = fail;
    for (size_t i = 0; i < sizeof outcomes / sizeof *outcomes; i++) {
        planted_status = outcomes[i].cudnn;
        cr_expect_eq(j.kernel.run(&j.call, &j.why), outcomes[i].ours);
        EXPECT_IN(j.why.text, outcomes[i].text);
    }
    job_free(&j);
}

Test(legacy, adaptive_pools_are_accepted_only_with_even_windows) {
    use_stand_in();
    static const char *const kernels[] = {
        "adaptive_avg_pool/average", "adaptive_avg_pool_backward/average", "adaptive_max_pool/max",
        "adaptive_max_pool_backward/max_deterministic"};
    for (int size = 1; size <= 9; size++) {
        for (int count = 1; count <= 10; count++) {
            char text[100];
            snprintf(text, sizeof text, "%s 2,2,4,%d output_size=2,%d", kernels[(size + count) % 4],
                     size, count);
            /* With one element over, each window overlaps the next by one. */
            bool even = count <= size && size % count <= 1;
            cr_expect_eq(check_in(AS_WRITTEN, text), even, "%s", text);
        }
    }
}
