gpu_archs = get_option('gpu_archs')
nvcc_places = ['nvcc', '/usr/local/cuda/bin/nvcc']
if gpu_archs == ['native'] and not get_option('cuda').disabled()
  native = run_command(find_program('../scripts/native-cuda'), check: false)
  if native.returncode() != 0
    error(native.stderr().strip())
  elif native.stdout() != ''
    nvcc_places = [native.stdout().split('\n')[0]]
    gpu_archs = native.stdout().split('\n')[1].split(',')
  endif
endif

# Meson's own CUDA support misses header changes, passes -G in debug builds (which changes
# results) and links the shared runtime. So nvcc runs as a generator, and each module links the
# static runtime.
nvcc = find_program(nvcc_places, required: get_option('cuda'))
have_cuda = nvcc.found()

if have_cuda
  fs = import('fs')
  cuda_root = fs.parent(fs.parent(
    run_command('readlink', '-f', nvcc.full_path(), check: true).stdout().strip()))
  cuda_headers = declare_dependency(compile_args: ['-isystem', cuda_root / 'include'])
  cudart = declare_dependency(dependencies: [
    cuda_headers,
    cc.find_library('cudart_static', dirs: [cuda_root / 'lib64', cuda_root / 'lib']),
    cc.find_library('stdc++'), cc.find_library('rt'), dependency('threads'), libdl, libm,
  ])

  nvcc_flags = [
    '-std=c++17', '-O2', '-fmad=false', '-Xcompiler=-fPIC,-fvisibility=hidden,-ffp-contract=off',
    '-Xfatbin=-compress-all', '-I' + meson.project_source_root(),
    '-I' + meson.current_source_dir() / 'include',
  ]
  if get_option('werror')
    nvcc_flags += ['-Werror=all-warnings']
  endif
  foreach arch : gpu_archs
    nvcc_flags += ['-gencode=arch=compute_@0@,code=sm_@0@'.format(arch)]
  endforeach
  nvcc_flags += ['-gencode=arch=compute_@0@,code=compute_@0@'.format(gpu_archs[-1])]

  compile_cuda = generator(
    nvcc,
    output: '@PLAINNAME@.o',
    depfile: '@PLAINNAME@.d',
    arguments: nvcc_flags + ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  )
endif

# What every loadable module has in common: shared_module('NAME', ..., kwargs: module_options).
module_options = {
  'name_prefix': '',
  'include_directories': includes,
  'gnu_symbol_visibility': 'hidden',
  'install': true,
  'install_dir': module_dir,
}

install_subdir('include/samebits', install_dir: prefix / get_option('includedir'))

subdir('cpu')
subdir('cuda')
if have_cuda
  subdir('cudnn')
endif
subdir('opencl')
subdir('specimens')
