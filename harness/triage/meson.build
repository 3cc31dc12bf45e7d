harness_sources += files('explain.c')
harness_sources += files('failing.c', 'varying.c')
