harness_sources += files(
  'bench.c',
  'inspect.c',
  'options.c',
  'run.c',
  'selftest.c',
  'triage.c',
)
