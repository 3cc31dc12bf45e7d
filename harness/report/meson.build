harness_sources += files(
  'json.c',
  'progress.c',
  'summary.c',
  'text.c',
)
