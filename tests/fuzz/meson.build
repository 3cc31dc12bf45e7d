fuzz_args = '-DSB_SEEDS="@0@"'.format(meson.current_source_dir() / 'seeds')
fuzz_targets = static_library(
  'fuzz_targets', 'cases.c', 'fuzz.c', 'journal.c', 'log.c', 'report.c', 'rules.c',
  c_args: fuzz_args,
  dependencies: harness,
)
test('fuzz', executable(
  'test_fuzz', 'test_fuzz.c',
  c_args: fuzz_args,
  link_with: fuzz_targets,
  dependencies: [harness, criterion],
), env: test_env, timeout: 300)

# Only scripts/fuzz builds this, with Clang.
executable(
  'libfuzzer', 'libfuzzer.c',
  link_args: '-fsanitize=fuzzer',
  link_with: fuzz_targets,
  dependencies: harness,
  build_by_default: false,
)
