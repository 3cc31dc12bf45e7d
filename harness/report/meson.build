harness_sources += files(
  'json.c',
  'load.c',
  'progress.c',
  'summary.c',
  'text.c',
)
