reference_lib = static_library(
  'reference',
  files(
    'array.c', 'blocks.c', 'decisive.c', 'format.c', 'op.c', 'part.c', 'registry.c', 'rows.c',
    'shape.c', 'window.c',
    # Error sizes and bounds.
    'derived.c', 'drift.c', 'estimate.c', 'methods.c', 'precision.c', 'steps.c', 'truth.c',
    'weighted_sums.c', 'whole.c',
    # The ops.
    'attention.c', 'attention_backward.c', 'attention_forward.c', 'attention_groups.c',
    'attention_steps.c', 'batch_norm.c', 'conv.c', 'cross_entropy.c', 'dot.c', 'dropout.c',
    'index_add.c', 'layer_norm.c', 'matmul.c', 'moments.c', 'norm.c', 'norm_steps.c', 'pool.c',
  'pool_nans.c',
    'reduce.c', 'softmax.c', 'softmax_steps.c',
    'mistakes/attention.c', 'mistakes/batch_norm.c', 'mistakes/dot.c', 'mistakes/index_add.c',
    'mistakes/model.c', 'mistakes/norm.c', 'mistakes/pool.c', 'mistakes/reduce.c',
    'mistakes/softmax.c',
  ),
  # Nothing reads errno or the exception flags, and keeping them exact would stop loops being vectorised.
  c_args: ['-fno-trapping-math', '-fno-math-errno'],
  include_directories: includes,
  dependencies: [libm, openmp],
)
reference = declare_dependency(
  link_with: reference_lib,
  include_directories: includes,
  dependencies: [libm, openmp],
)

subdir('definitions')
