/* Every specimen, listed after its healthy twin. Each has an entry in specimens.json. */
#include "kernels/specimens/specimen.h"

static const sb_specimen specimens[] = {
    {"softmax", "healthy", HEALTHY},
    {"softmax", "wrong_dim", DIM_AS_MODE, ONE_DIM},
    {"softmax", "no_max_shift", NO_MAX_SHIFT},
    {"softmax", "narrow_exp", NARROW_EXP, WIDE_ONLY},
    {"softmax", "beta_zero", BETA_ZERO},
    {"softmax", "input_as_packed", INPUT_AS_PACKED, DENSE},
    {"softmax", "rows_on_grid_y", ROWS_ON_GRID_Y, GPU_ONLY},
    {"softmax", "false_portable", FALSE_PORTABLE},
    {"softmax", "cached_dims", CACHE_KEY_LACKS_DIMS},
    {"softmax", "healthy_buffered", HEALTHY, .method = BUFFERED},
    {"softmax", "small_buffer", SMALL_BUFFER, .method = BUFFERED},
    {"softmax", "healthy_online", HEALTHY, .method = ONLINE},
    {"softmax", "unguarded_infinity", UNGUARDED_INFINITY, .method = ONLINE},
    {"softmax", "healthy_uneven", HEALTHY, GPU_ONLY, UNEVEN},
    {"softmax", "missing_barrier", NO_BARRIER_BEFORE_READ, GPU_ONLY, UNEVEN},

    {"softmax_backward", "healthy", HEALTHY},
    {"softmax_backward", "dropped_tail", DROPPED_TAIL},
    {"softmax_backward", "dy_with_x_strides", DY_WITH_X_STRIDES},

    {"log_softmax", "healthy", HEALTHY},
    {"log_softmax", "wrong_dim", DIM_AS_MODE, ONE_DIM},
    {"log_softmax", "squeezed_dims", SQUEEZED_DIMS, ONE_DIM},
    {"log_softmax", "offset_16_bits", OFFSET_16_BITS, PACKED},
    {"log_softmax", "log_of_quotient", LOG_OF_QUOTIENT},
    {"log_softmax", "input_as_scratch", INPUT_AS_SCRATCH, DENSE},

    {"log_softmax_backward", "healthy", HEALTHY},
    {"log_softmax_backward", "empty_grid", EMPTY_GRID, GPU_ONLY},
    {"log_softmax_backward", "capped_grid", GRID_CAPPED},

    {"cross_entropy", "healthy", HEALTHY},
    {"cross_entropy", "ignored_rows_counted", IGNORED_ROWS_COUNTED},
    {"cross_entropy", "onehot_in_y", ONEHOT_IN_Y},
    {"cross_entropy", "shift_by_label", SHIFT_BY_LABEL},
    {"cross_entropy", "short_workspace", SHORT_WORKSPACE},
    {"cross_entropy", "healthy_uneven", HEALTHY, .method = UNEVEN},
    {"cross_entropy", "atomic", ATOMIC_ADDS, WIDE_ONLY, UNEVEN},

    {"cross_entropy_backward", "healthy", HEALTHY},
    {"cross_entropy_backward", "ignores_labels", NO_LABELS},
    {"cross_entropy_backward", "ignores_dloss", NO_DLOSS},
    {"cross_entropy_backward", "mean_as_sum", MISSING_SCALE},
    {"cross_entropy_backward", "ignored_rows_unwritten", ZEROS_NOT_WRITTEN},

    {"reduce", "healthy", HEALTHY, INVARIANT},
    {"reduce", "dropped_tail", DROPPED_TAIL},
    {"reduce", "narrow_accumulator", NARROW_ACCUMULATOR, NARROW_ONLY},
    {"reduce", "skips_nan", NAN_SKIPPED},
    {"reduce", "ignores_pitch", INPUT_AS_PACKED, ROW_MAJOR},
    {"reduce", "load_past_end", LOAD_PAST_END},
    {"reduce", "split_at_page", SPLIT_AT_PAGE, WIDE_ONLY},
    {"reduce", "split_by_batch", SPLIT_BY_BATCH, WIDE_ONLY | INVARIANT},
    {"reduce", "default_stream", DEFAULT_STREAM, GPU_ONLY},
    {"reduce", "empty_returns_early", EMPTY_RETURNS_EARLY},
    {"reduce", "global_divisor", GLOBAL_DIVISOR},
    {"reduce", "healthy_vector", HEALTHY, F32_ONLY, VECTOR},
    {"reduce", "unaligned_rows", ADDRESS_ROUNDED_DOWN, F32_ONLY, VECTOR},
    {"reduce", "unaligned_base", BASE_ASSUMED_ALIGNED, GPU_ONLY | F32_ONLY, VECTOR},

    {"max_pool", "healthy", HEALTHY},
    {"max_pool", "output_as_packed", OUTPUT_AS_PACKED, DENSE},
    {"max_pool", "zero_padding", ZERO_PADDING, NO_OPTIONAL},
    {"max_pool", "skips_nan", NAN_SKIPPED},
    {"max_pool", "lowest_finite_start", LOWEST_FINITE_START, WIDE_ONLY},
    {"max_pool", "last_tie", LAST_TIE},
    {"max_pool", "index_8_bits", INDEX_8_BITS},
    {"max_pool", "ignores_dilation", NO_DILATION},
    {"max_pool", "null_indices", NULL_INDICES, F32_ONLY | NO_OPTIONAL},

    {"max_pool_backward", "healthy", HEALTHY},
    {"max_pool_backward", "every_tie", EVERY_TIE},
    {"max_pool_backward", "gaps_unwritten", ZEROS_NOT_WRITTEN},
    {"max_pool_backward", "span_cleared", SPAN_CLEARED},
    {"max_pool_backward", "healthy_uneven", HEALTHY, .method = UNEVEN},
    {"max_pool_backward", "atomic", ATOMIC_ADDS, WIDE_ONLY, UNEVEN},
    {"max_pool_backward", "unlocked_adds", UNLOCKED_ADDS, GPU_ONLY | WIDE_ONLY, UNEVEN},

    {"avg_pool", "healthy", HEALTHY},
    {"avg_pool", "first_channel_only", FIRST_CHANNEL_ONLY},
    {"avg_pool", "swapped_strides", SWAPPED_STRIDES},
    {"avg_pool", "swapped_pads", SWAPPED_PADS},
    {"avg_pool", "floor_for_ceil", FLOOR_FOR_CEIL, PACKED},
    {"avg_pool", "extra_window", EXTRA_WINDOW, PACKED},
    {"avg_pool", "overhang_counted", OVERHANG_COUNTED},
    {"avg_pool", "ignores_count_include_pad", NO_COUNT_INCLUDE_PAD},

    {"avg_pool_backward", "healthy", HEALTHY},
    {"avg_pool_backward", "output_not_cleared", OUTPUT_NOT_CLEARED},
    {"avg_pool_backward", "halo_cleared", HALO_CLEARED},

    {"matmul", "healthy", HEALTHY},
    {"matmul", "tf32_operands", TF32_OPERANDS, F32_ONLY},
    {"matmul", "narrow_accumulator", NARROW_ACCUMULATOR, NARROW_ONLY},
    {"matmul", "dropped_tail", DROPPED_TAIL},

    {"conv", "healthy", HEALTHY},
    {"conv", "tf32_operands", TF32_OPERANDS, F32_ONLY},
    {"conv", "narrow_accumulator", NARROW_ACCUMULATOR, NARROW_ONLY},

    {"conv_backward_data", "healthy", HEALTHY},
    {"conv_backward_data", "flipped_filter", FLIPPED_FILTER},
    {"conv_backward_data", "ignores_dilation", NO_DILATION},

    {"conv_backward_filter", "healthy", HEALTHY},
    {"conv_backward_filter", "output_not_cleared", OUTPUT_NOT_CLEARED},
    {"conv_backward_filter", "last_sample_only", SAMPLES_OVERWRITE},

    {"attention", "healthy", HEALTHY},
    {"attention", "bottom_right", BOTTOM_RIGHT},
    {"attention", "heads_interleaved", HEADS_INTERLEAVED},
    {"attention", "dropped_tail", DROPPED_TAIL},

    {"attention_backward", "healthy", HEALTHY},
    {"attention_backward", "last_head_only", LAST_HEAD_ONLY},
    {"attention_backward", "no_row_term", NO_ROW_TERM},
    {"attention_backward", "padded_keys_unmasked", PADDED_KEYS_UNMASKED},

    {"dropout", "healthy", HEALTHY},
    {"dropout", "drops_at_p0", UNIFORM_REACHES_ONE},
    {"dropout", "dropped_tail", DROPPED_TAIL},
    {"dropout", "store_past_end", STORE_PAST_END, PACKED},
    {"dropout", "ignores_offset", NO_OFFSET},
    {"dropout", "healthy_own_random", HEALTHY, .method = OWN_RANDOM},
    {"dropout", "own_drops_at_p0", UNIFORM_REACHES_ONE, GPU_ONLY, OWN_RANDOM},
    {"dropout", "keeps_at_p1", UNIFORM_REACHES_ZERO, .method = OWN_RANDOM},
    {"dropout", "mask_shared_by_rows", MASK_SHARED_BY_ROWS, .method = OWN_RANDOM},
    {"dropout", "seed_from_clock", SEED_FROM_CLOCK, .method = OWN_RANDOM},
    {"dropout", "fixed_seed", FIXED_SEED, .method = OWN_RANDOM},
    {"dropout", "rate_in_16ths", RATE_IN_16THS, .method = OWN_RANDOM},
    {"dropout", "missing_scale", MISSING_SCALE, .method = OWN_RANDOM},

    {"dropout_backward", "healthy", HEALTHY},
    {"dropout_backward", "mask_in_memory_order", MASK_IN_MEMORY_ORDER, DENSE},

    {"layer_norm", "healthy", HEALTHY},
    {"layer_norm", "one_pass_variance", ONE_PASS_VARIANCE},
    {"layer_norm", "unbiased_variance", UNBIASED_VARIANCE},
    {"layer_norm", "eps_outside_root", EPS_OUTSIDE_ROOT},
    {"layer_norm", "ignores_eps", NO_EPS},
    {"layer_norm", "healthy_uneven", HEALTHY, GPU_ONLY, UNEVEN},
    {"layer_norm", "scratch_reused", NO_BARRIER_BEFORE_REUSE, GPU_ONLY, UNEVEN},

    {"layer_norm_backward", "healthy", HEALTHY},
    {"layer_norm_backward", "workspace_not_cleared", WORKSPACE_NOT_CLEARED},
    {"layer_norm_backward", "dropped_rows", DROPPED_TAIL},

    {"rms_norm", "healthy", HEALTHY},
    {"rms_norm", "subtracts_mean", MEAN_SUBTRACTED},
    {"rms_norm", "eps_outside_root", EPS_OUTSIDE_ROOT},

    {"rms_norm_backward", "healthy", HEALTHY},
    {"rms_norm_backward", "dropped_rows", DROPPED_TAIL},

    {"batch_norm", "healthy", HEALTHY},
    {"batch_norm", "biased_running_var", BIASED_RUNNING_VARIANCE},
    {"batch_norm", "momentum_of_old", MOMENTUM_OF_OLD},
    {"batch_norm", "always_training", ALWAYS_TRAINING},

    {"adaptive_max_pool", "healthy", HEALTHY},
    {"adaptive_max_pool", "output_as_packed", OUTPUT_AS_PACKED, DENSE},
    {"adaptive_max_pool", "skips_nan", NAN_SKIPPED},

    {"adaptive_avg_pool", "healthy", HEALTHY},
    {"adaptive_avg_pool", "fixed_windows", FIXED_WINDOWS},

    {"index_add", "healthy", HEALTHY, WIDE_ONLY},
    {"index_add", "last_write_wins", LAST_WRITE_WINS, WIDE_ONLY},
    {"index_add", "healthy_uneven", HEALTHY, WIDE_ONLY, UNEVEN},
    {"index_add", "atomic", ATOMIC_ADDS, WIDE_ONLY, UNEVEN},

    {"bias_dropout_add_layer_norm", "healthy", HEALTHY},
    {"bias_dropout_add_layer_norm", "drops_at_p0", UNIFORM_REACHES_ONE},
    {"bias_dropout_add_layer_norm", "ignores_x_bias", NO_X_BIAS},

    {"bias_dropout_add_layer_norm_backward", "healthy", HEALTHY},
    {"bias_dropout_add_layer_norm_backward", "ignores_offset", NO_OFFSET},
};

void sb_offer_specimens(sb_kernel_sink *sink, sb_device_kind device) {
    for (size_t i = 0; i < sizeof specimens / sizeof *specimens; i++) {
        const sb_specimen *specimen = &specimens[i];
        if (device == SB_CUDA || !(specimen->traits & GPU_ONLY)) {
            sb_kernel kernel = {specimen->op, specimen->variant, specimen, sb_prepare_specimen,
                                sb_run_specimen};
            sb_offer(sink, &kernel, 1);
        }
    }
}
