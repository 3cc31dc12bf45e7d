if not have_cuda or not have_cudnn
  subdir_done()
endif

fake_cudnn = shared_module('fake_cudnn', 'fake_cudnn.c', include_directories: includes,
                           dependencies: cuda_headers)
open_cudnn = executable('open_cudnn', 'open_cudnn.c', include_directories: includes,
                        link_with: cudnn_lib, dependencies: cudart)

stand_in = static_library(
  'stand_in',
  files('host_array.c', 'interpret.c', 'stand_in.c', 'stand_in_cnn.c', 'stand_in_graph.c'),
  c_args: '-DCUDA_ROOT="@0@"'.format(cuda_root),
  include_directories: includes,
  dependencies: [criterion, cuda_headers],
  pic: true,
)

# tests/cli/test_cudnn.py loads this.
shared_module(
  'host_backend',
  'host_backend.c',
  name_prefix: '',
  include_directories: includes,
  link_with: [
    static_library('gpu_backend', meson.project_source_root() / 'kernels/cudnn/backend.c',
                   c_args: '-Dsamebits_backend=gpu_backend', include_directories: includes,
                   dependencies: cuda_headers, pic: true),
    stand_in,
    cudnn_lib,
  ],
  dependencies: [criterion, cudart],
)

test(
  'cudnn',
  executable(
    'test_cudnn',
    files(
      'check.c', 'job.c', 'test_attention.c', 'test_batch_norm.c', 'test_contraction.c',
      'test_engines.c', 'test_graph.c', 'test_install.c', 'test_legacy.c', 'test_source.c',
    ),
    c_args: [
      '-DCUDA_ROOT="@0@"'.format(cuda_root),
      '-DCASES="@0@"'.format(meson.project_source_root() / 'cases'),
      '-DCOMPILER="@0@"'.format(' '.join(cc.cmd_array())),
      '-DFAKE_CUDNN="@0@"'.format(fake_cudnn.full_path()),
      '-DOPEN_CUDNN="@0@"'.format(open_cudnn.full_path()),
    ],
    export_dynamic: true,
    link_with: [stand_in, cudnn_lib],
    dependencies: [criterion, harness, cudart],
  ),
  depends: [fake_cudnn, open_cudnn],
  env: test_env,
  timeout: 120,
)
