harness_sources += files(
  'align.c',
  'diff.c',
  'diff_view.c',
  'difference.c',
  'program.c',
  'records.c',
  'session.c',
  'site.c',
  'timeline.c',
  'view.c',
  'watch.c',
)
