if not have_cuda or not have_cudnn
  subdir_done()
endif

fake_cudnn = shared_module('fake_cudnn', 'fake_cudnn.c', include_directories: includes,
                           dependencies: cuda_headers)
open_cudnn = executable('open_cudnn', 'open_cudnn.c', include_directories: includes,
                        link_with: cudnn_lib, dependencies: cudart)

test(
  'cudnn',
  executable(
    'test_cudnn',
    files(
      'job.c', 'stand_in.c', 'stand_in_graph.c', 'test_graph.c', 'test_install.c',
      'test_legacy.c', 'test_source.c',
    ),
    c_args: [
      '-DCUDA_ROOT="@0@"'.format(cuda_root),
      '-DCOMPILER="@0@"'.format(' '.join(cc.cmd_array())),
      '-DFAKE_CUDNN="@0@"'.format(fake_cudnn.full_path()),
      '-DOPEN_CUDNN="@0@"'.format(open_cudnn.full_path()),
    ],
    export_dynamic: true,
    link_with: cudnn_lib,
    dependencies: [criterion, reference, cudart],
  ),
  depends: [fake_cudnn, open_cudnn],
  env: test_env,
  timeout: 120,
)
