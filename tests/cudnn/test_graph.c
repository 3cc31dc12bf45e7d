/* The norms of rows, and through them the graph helper. */
#include "tests/cudnn/check.h"
#include "tests/cudnn/stand_in.h"

TestSuite(graph, .timeout = 60);

static void run(job *j, const char *text) {
    job_init(j, text);
    cr_assert_eq(job_prepare(j), SB_OK, "%s: %s", text, j->why.text);
    job_allocate(j);
    cr_assert_eq(j->kernel.run(&j->call, &j->why), SB_OK, "%s: %s", text, j->why.text);
    cr_expect_eq(stand_in.stream, j->call.stream);
}

Test(graph, norms_match_the_reference) {
    use_graph_stand_in();
    static const char *const ops[] = {"layer_norm", "layer_norm_backward", "rms_norm",
                                      "rms_norm_backward"};
    static const char *const problems[] = {"2,3,4,5 dims=2,3 eps=0.25", "6,33 dtype=2",
                                           "7 dtype=3"};
    for (int i = 0; i < 4 * 3; i++) {
        char text[100];
        snprintf(text, sizeof text, "%s/default %s", ops[i % 4], problems[i / 4]);
        cr_expect(check_in(AS_WRITTEN, text), "%s", text);
    }
    job j;
    run(&j, "layer_norm/default 4,8");
    cr_expect_eq(j.plan.optional_outputs, 1U << sb_tensor_index(&j.problem, "mean") |
                                              1U << sb_tensor_index(&j.problem, "rstd"));
    cr_expect_eq(j.plan.promises, SB_RUN_TO_RUN);
    cr_expect_eq(j.plan.workspace_bytes, 512);
    job_free(&j);
}

/* x is all 0, so rstd shows the eps that was used. */
static float rstd_of(const job *j) {
    return *(const float *)sb_data(&j->call, "rstd");
}

Test(graph, cudnn_has_an_engine_for_every_packed_shape) {
    use_graph_stand_in();
    static const char *const shapes[] = {"1", "7", "4,1", "3,33", "64,1024", "2,65537"};
    static const sb_dtype dtypes[] = {SB_F32, SB_F16, SB_BF16};
    for (int i = 0; i < 2 * 6 * 3; i++) {
        char text[100];
        snprintf(text, sizeof text, "layer_norm%s/default %s dtype=%d", i % 2 ? "_backward" : "",
                 shapes[i / 2 % 6], dtypes[i / 12]);
        job j;
        job_init(&j, text);
        cr_assert_eq(job_prepare(&j), SB_OK, "%s: %s", text, j.why.text);
        EXPECT_IN(j.plan.note, "engine ");
        job_free(&j);
    }
}

Test(graph, plans_are_shared_only_by_equal_graphs) {
    use_graph_stand_in();
    job first;
    job j;
    run(&first, "layer_norm/default 6,32 eps=0.25");
    run(&j, "layer_norm/default 2,3,4,8 dims=2,3 eps=0.0625");
    cr_expect(stand_in.plans_built == 1 && rstd_of(&j) == 4);
    job_free(&j);
    run(&j, "layer_norm/default 6,32 dtype=2");
    cr_expect_eq(stand_in.plans_built, 2);
    job_free(&j);
    for (int rows = 7; rows < 307; rows++) {
        char text[100];
        snprintf(text, sizeof text, "layer_norm/default %d,32", rows);
        job_init(&j, text);
        cr_assert_eq(job_prepare(&j), SB_OK);
        job_free(&j);
    }
    cr_expect_eq(stand_in.plans_built, 302);
    memset(sb_data(&first.call, "rstd"), 0, sizeof(float));
    cr_expect_eq(first.kernel.run(&first.call, &first.why), SB_OK, "a plan outlives the cache");
    cr_expect_eq(rstd_of(&first), 2);
    job_free(&first);
}

Test(graph, the_next_choice_is_tried_when_one_does_not_build) {
    use_graph_stand_in();
    job j;
    stand_in.plans_to_refuse = 1;
    run(&j, "layer_norm/default 8,128");
    cr_expect(stand_in.plans_to_refuse == 0 && stand_in.plans_built == 1);
    job_free(&j);

    stand_in.plans_to_refuse = 1000;
    job_init(&j, "layer_norm/default 8,256");
    cr_expect_eq(job_prepare(&j), SB_ERROR);
    EXPECT_IN(j.why.text, "cudnnBackendFinalize(plan_desc) returned "
                          "CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED");
}

Test(graph, a_nondeterministic_engine_promises_nothing) {
    use_graph_stand_in();
    stand_in.notes = 1U << CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC;
    job j;
    run(&j, "layer_norm/default 8,128");
    cr_expect_eq(j.plan.promises, 0);
    EXPECT_IN(j.plan.note, "nondeterministic");
    job_free(&j);
}

Test(graph, each_refusal_gives_its_reason) {
    use_stand_in();
    expect_declined("layer_norm/default 4,8 dtype=1", "no f64");
    expect_declined("layer_norm/default 4,8 x=9,1", "which x lacks");
    expect_declined("layer_norm/default 8,8 x=1,8 y=1,8", "which x lacks");
    expect_declined("layer_norm/default 4,8 weight=2", "which weight lacks");
    expect_declined("layer_norm_backward/default 4,8 dy=0,1", "which dy lacks");
    expect_declined("layer_norm/default 4,2,3 dims=1,2 weight=1,2", "same order in every tensor");
    job j;
    job_init(&j, "layer_norm/default 4,8");
    job_tensor(&j, "bias")->alignment = 8;
    cr_expect_eq(job_prepare(&j), SB_UNSUPPORTED);
    EXPECT_IN(j.why.text, "16-byte alignment, and bias has 8");
}

Test(graph, pools_with_unequal_pads_match_the_reference) {
    use_graph_stand_in();
    static const char *const problems[] = {
        "max_pool/default 2,8,6,7 kernel=3 stride=2 ceil_mode=1",
        "max_pool/default 2,8,9 kernel=3 stride=1 pads=0,1 dtype=2",
        "avg_pool/default 2,8,6,7 kernel=3 stride=2 pads=1,0,0,1",
        "avg_pool/default 2,8,6,7 kernel=3 stride=2 ceil_mode=1 count_include_pad=0"};
    for (size_t i = 0; i < sizeof problems / sizeof *problems; i++) {
        cr_expect(check_in(CHANNELS_LAST, problems[i]), "%s", problems[i]);
    }
    expect_declined("avg_pool/default 2,8,6,7 kernel=3 stride=2 ceil_mode=1", "count the overhang");
    expect_declined("max_pool/default 2,8,6,7 kernel=2 dilation=2", "no dilation");
}

/* An error here would be a false alarm on a GPU. */
Test(graph, any_layout_is_computed_or_declined) {
    use_graph_stand_in();
    static const char *const problems[] = {
        "batch_norm/default 2,8,3,4",
        "batch_norm/default 3,8,4",
        "batch_norm/default 4,8",
        "batch_norm_backward/default 2,8,3,4",
        "batch_norm_backward/default 1,8,2,1,4",
        "layer_norm/default 2,3,8",
        "layer_norm_backward/default 2,3,8",
        "rms_norm/default 2,3,8",
        "rms_norm_backward/default 2,3,8",
        "max_pool/default 2,8,6,7 kernel=3 stride=2 ceil_mode=1",
        "avg_pool/default 2,8,6,7 kernel=3 stride=2 pads=1,0,0,1",
        "conv/default 2,4,5,5 kernel=3 out_channels=4",
        "conv_backward_data/default 2,4,5,5 kernel=3 out_channels=4",
        "conv_backward_filter/default 2,4,5,5 kernel=3 out_channels=4",
        "matmul/default 2,8,16 n=8 dtype=2",
        "attention/default 2,2,3,8 dtype=2 has_bias=1",
        "attention_backward/default 2,2,3,8 dtype=2"};
    for (size_t i = 0; i < sizeof problems / sizeof *problems; i++) {
        int accepted = check_in(AS_WRITTEN, problems[i]);
        accepted += check_in(CHANNELS_LAST, problems[i]);
        for (int trial = 0; trial < 50; trial++) {
            accepted += check_in(RANDOM_LAYOUT, problems[i]);
            accepted += check_in(ONE_ODD, problems[i]);
        }
        cr_expect_gt(accepted, 0, "%s", problems[i]);
    }
}
