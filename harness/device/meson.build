harness_sources += files('host.c', 'memory.c', 'presence.c')

if have_cuda
  shared_module('device-cuda', compile_cuda.process('cuda.cu'), 'capture.c',
                dependencies: [cudart, xxhash], link_args: '-Wl,--exclude-libs,ALL',
                kwargs: module_options)
endif
