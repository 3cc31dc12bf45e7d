specimen_sources = files('attention.c', 'bind.c', 'catalog.c', 'ops.c')

specimen_module = shared_module(
  'specimen', specimen_sources, 'host.c',
  dependencies: libm,
  kwargs: module_options,
)

if have_cuda
  specimen_cuda_module = shared_module(
    'specimen_cuda', specimen_sources, compile_cuda.process('cuda.cu'),
    dependencies: cudart,
    link_args: ['-Wl,--exclude-libs,ALL', '-Wl,-z,defs'],
    kwargs: module_options,
  )
endif

# The answer key of `samebits selftest`, which looks for it beside the modules.
configure_file(
  input: 'specimens.json', output: 'specimens.json', copy: true,
  install: true, install_dir: module_dir,
)
