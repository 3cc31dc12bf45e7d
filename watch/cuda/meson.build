have_cupti = false
if not have_cuda
  subdir_done()
endif

# CUPTI and the driver are found at run time, so only their headers are needed here.
cupti_flags = ['-isystem', cuda_root / 'include', '-isystem' + cuda_root / 'extras/CUPTI/include']
have_cupti = cc.has_header_symbol('cupti.h', 'CUPTI_DRIVER_TRACE_CBID_cuMemcpyBatchAsync_v2',
                                  args: cupti_flags)
if not have_cupti
  warning('samebits watch will not replay CUDA kernels: the headers of CUPTI 13 are missing')
  subdir_done()
endif
cupti_headers = declare_dependency(compile_args: cupti_flags)

# These kernels run wherever the user's program does, so they also get PTX for the oldest GPUs.
page_kernels = custom_target(
  'page_kernels',
  input: 'pages.cu',
  output: 'pages.fatbin',
  depend_files: 'pages.h',
  command: [nvcc, nvcc_flags, '-gencode=arch=compute_75,code=compute_75', '-fatbin', '@INPUT@',
            '-o', '@OUTPUT@'],
)
page_kernels_source = custom_target(
  'page_kernels_source',
  input: page_kernels,
  output: 'page_kernels.c',
  command: [find_program('bin2c', cuda_root / 'bin/bin2c'), '--const', '--type', 'longlong',
            '--padd', '0', '--name', 'page_kernels', '@INPUT@'],
  capture: true,
)

page_kernels_object = custom_target(
  'page_kernels_object',
  input: page_kernels_source,
  output: 'page_kernels.o',
  command: [cc.cmd_array(), '-fPIC', '-fvisibility=hidden', '-c', '@INPUT@', '-o', '@OUTPUT@'],
)

# libstdc++ demangles names.
shared_module(
  'watch_cuda',
  page_kernels_object,
  files(
    'allocations.c', 'copies.c', 'driver.c', 'examine.c', 'follow.c', 'gate.c', 'gpu.c', 'graph.c',
    'graph_walk.c', 'inject.c', 'kernel.c', 'launch.c', 'launches.c', 'mask.c', 'memory.c', 'ops.c',
    'output.c', 'pageable.c', 'python.c', 'record.c', 'replay.c', 'schedule.c', 'site.c', 'slots.c',
    'snapshot.c', 'support.c', 'symbols.c',
  ),
  dependencies: [cupti_headers, libdl, dependency('threads'), cc.find_library('stdc++')],
  link_args: ['-Wl,-z,defs', '-Wl,-z,nodelete'],
  kwargs: module_options,
)
