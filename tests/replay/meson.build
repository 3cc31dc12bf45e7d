# A mock driver and CUPTI, and programs for them. tests/cli/test_watch_kernels.py runs these.
if not have_cupti
  subdir_done()
endif

mock_options = {
  'include_directories': includes,
  'dependencies': [cupti_headers, libdl, dependency('threads')],
  'c_args': ['-Wno-unused-parameter', '-g'],
}
mock_driver = shared_library(
  'cuda', 'mock_absent.c', 'mock_memory.c', 'mock_work.c', '../../watch/cuda/support.c',
  soversion: '1',
  kwargs: mock_options,
)
shared_library('cupti', 'mock_cupti.c', soversion: '13', link_with: mock_driver,
               kwargs: mock_options)
programs = files('host_kernels.c', 'programs.c')
# Optimising would merge launches from different lines.
executable('programs', programs, link_with: mock_driver, override_options: 'optimization=0',
           kwargs: mock_options)
shared_module('programs', programs, link_with: mock_driver, kwargs: mock_options)

foreach name : ['variables', 'heap']
  custom_target(
    name + '_cubin',
    input: 'symbols.cu',
    output: name + '.cubin',
    command: [nvcc, '-cubin', '-D' + name.to_upper(), '@INPUT@', '-o', '@OUTPUT@'],
    build_by_default: true,
  )
endforeach
