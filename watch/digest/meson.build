shared_module('watch_digest', 'host.c', kwargs: module_options)

if have_cuda
  shared_module(
    'watch_digest_cuda', compile_cuda.process('device.cu'),
    dependencies: cudart,
    link_args: ['-Wl,--exclude-libs,ALL', '-Wl,-z,defs'],
    kwargs: module_options,
  )
endif
