harness_sources += files('explain.c')
