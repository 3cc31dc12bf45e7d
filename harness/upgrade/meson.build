harness_sources += files(
  'classify.c',
  'diff.c',
  'environment.c',
  'fleet.c',
  'groups.c',
  'merge.c',
  'pair.c',
  'record.c',
  'show.c',
  'vote.c',
)
