harness_sources += files('key.c', 'score.c', 'table.c')
