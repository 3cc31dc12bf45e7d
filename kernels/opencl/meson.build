# The program that the device compiles: these files in order, as one string literal. OpenCL C has
# no C library to include, and its 64-bit type is `long`.
opencl_source = ''
foreach path : [
  'prelude.cl', '../include/samebits/number.h', '../common/arithmetic.h', '../common/real.h',
  '../common/tree.h', 'job.h', 'rows.cl',
]
  text = import('fs').read(path).replace('#include', '//').replace('ULL', 'UL')
  opencl_source += '#line 1 "' + import('fs').name(path) + '"\n' + text
endforeach
opencl_source = opencl_source.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')
configure_file(output: 'texts.h', configuration: {'SB_CL_SOURCE': '"' + opencl_source + '"'})

opencl_module = shared_module(
  'opencl', files('api.c', 'backend.c', 'device.c', 'mirror.c', 'queue.c', 'rows.c'),
  dependencies: libdl,
  kwargs: module_options,
)
