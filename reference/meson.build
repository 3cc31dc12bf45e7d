reference_lib = static_library(
  'reference',
  files('array.c'),
  include_directories: includes,
  dependencies: [libm, openmp],
)
reference = declare_dependency(
  link_with: reference_lib,
  include_directories: includes,
  dependencies: [libm, openmp],
)
