# Meson would hand a .cu file to nvcc, so the C++ compiler runs as a generator.
cpp = meson.get_compiler('cpp')
emulator_flags = [
  '-std=c++17', '-O1', '-fPIC', '-fvisibility=hidden', '-ffp-contract=off', '-fno-math-errno',
  '-fno-strict-aliasing', '-Wall', '-Wextra', '-Wno-unknown-pragmas', '-Wno-maybe-uninitialized',
  '-Wno-missing-field-initializers', '-I' + meson.current_source_dir(),
  '-I' + meson.project_source_root(), '-I' + meson.project_source_root() / 'kernels/include',
]
if get_option('werror')
  emulator_flags += ['-Werror']
endif
if get_option('b_sanitize') != 'none'
  # Optimising instrumented templates triples the time to compile them.
  emulator_flags += ['-O0', '-g1', '-fsanitize=' + get_option('b_sanitize')]
  emulator_flags += ['-fno-sanitize-recover=all']
endif

compile_emulated = generator(
  find_program('env'),
  output: '@PLAINNAME@.o',
  depfile: '@PLAINNAME@.d',
  arguments: cpp.cmd_array() + emulator_flags + [
    '-MD', '-MF', '@DEPFILE@', '-x', 'c++', '-c', '@INPUT@', '-o', '@OUTPUT@',
  ],
)

emulator = declare_dependency(
  link_with: static_library(
    'emulator', 'emulator.cpp',
    gnu_symbol_visibility: 'hidden',
    override_options: ['cpp_std=c++17'],
  ),
  dependencies: [dependency('threads'), libm],
)

# The `cuda` backend as a host plugin: `samebits run --plugin` takes it too.
emulated_module = shared_module(
  'emulated', compile_emulated.process(cuda_sources),
  name_prefix: '',
  link_language: 'cpp',
  dependencies: emulator,
)
