criterion = dependency('criterion', required: get_option('tests'), include_type: 'system')
mpfr = dependency('mpfr', required: get_option('tests'))
if not criterion.found() or not mpfr.found()
  subdir_done()
endif

# Criterion exits 0 on a leak or undefined behaviour unless the sanitizers abort.
test_env = {
  'ASAN_OPTIONS': 'abort_on_error=1',
  'UBSAN_OPTIONS': 'halt_on_error=1:abort_on_error=1:print_stacktrace=1',
  'OMP_WAIT_POLICY': 'passive',  # tests run side by side, so a thread that spins holds up another
}

subdir('reference')
subdir('kernels')
subdir('case')
subdir('cudnn')
subdir('harness')
subdir('upgrade')
subdir('triage')
subdir('check')
subdir('replay')
subdir('fuzz')
subdir('bounds')
