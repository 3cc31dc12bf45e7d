add_languages('cpp', native: false)
subdir('emulator')

test('emulator', executable(
  'test_emulator', compile_emulated.process('test_emulator.cu'),
  link_language: 'cpp',
  dependencies: [emulator, criterion],
), env: test_env)

test('philox', executable(
  'test_philox', 'test_philox.c', have_cuda ? 'curand_words.cpp' : [],
  c_args: have_cuda ? '-DSB_HAVE_CURAND' : [],
  include_directories: includes,
  dependencies: [criterion, have_cuda ? cuda_headers : []],
), env: test_env)

test('number', executable(
  'test_number', 'test_number.c',
  include_directories: includes,
  dependencies: [criterion, libm],
), env: test_env)

foreach bits : ['32', '64']
  test('arithmetic_f' + bits, executable(
    'test_arithmetic_f' + bits, 'test_arithmetic.c',
    c_args: '-DSB_REAL_BITS=' + bits,
    include_directories: includes,
    dependencies: [criterion, mpfr, libm],
  ), env: test_env)
endforeach

twins = static_library(
  'twins', 'twins.c',
  c_args: [
    '-DSB_CPU_MODULE="@0@"'.format(cpu_module.full_path()),
    '-DSB_EMULATED_MODULE="@0@"'.format(emulated_module.full_path()),
  ],
  dependencies: [reference, criterion, libdl],
)

# Each of these is test_NAME.c, a table for twins.h.
twin_tests = [
  'attention',
  'dropout',
  'adaptive_pool',
  'index_add',
  'norms',
  'contraction',
  'pool',
  'rows',
]
foreach name : twin_tests
  test(name, executable(
    'test_' + name, 'test_@0@.c'.format(name),
    link_with: twins,
    dependencies: [reference, criterion, libdl],
  ), env: test_env, depends: [cpu_module, emulated_module], timeout: 600)
endforeach
