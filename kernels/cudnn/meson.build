# Only cuDNN's headers are needed to build: the library is loaded at run time.
have_cudnn = cc.compiles(
  '#include <cudnn.h>\n_Static_assert(CUDNN_MAJOR == 9, "");',
  dependencies: cuda_headers,
  name: 'the cuDNN 9 headers',
)
if not have_cudnn
  subdir_done()
endif

cudnn_lib = static_library(
  'cudnn_backend',
  files(
    'backend.c', 'dropout.c', 'engine.c', 'graph.c', 'install.c', 'norm.c', 'pool.c', 'reduce.c',
    'script.c', 'softmax.c', 'source.c', 'view.c',
  ),
  include_directories: includes,
  dependencies: cuda_headers,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
cudnn_module = shared_module(
  'cudnn',
  link_whole: cudnn_lib,
  dependencies: cudart,
  kwargs: module_options,
)
