harness_sources += files(
  'attention.c', 'call.c', 'case.c', 'graph.c', 'import.c', 'legacy.c', 'log.c', 'window.c',
)
