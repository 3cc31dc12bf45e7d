# Unlike the backend, these link cuDNN, so its headers are not enough.
if not have_cuda or not have_cudnn
  subdir_done()
endif
libcudnn = cc.find_library('cudnn', dirs: [cuda_root / 'lib64', cuda_root / 'lib'], required: false)
if not libcudnn.found()
  subdir_done()
endif

foreach name : [
  'conv_compile', 'filter_texture', 'pooling', 'reduce_infinity', 'reduce_race', 'softmax_strides',
  'softmax_values',
]
  executable(name, name + '.c', dependencies: [libcudnn, cudart])
endforeach
