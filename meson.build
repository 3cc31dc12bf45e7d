project(
  'samebits', 'c',
  version: '0.1.0',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'optimization=2', 'debug=false', 'warning_level=2'],
)

cc = meson.get_compiler('c')
# Contraction would let the compiler choose where to round, and results would differ by machine.
add_project_arguments(
  '-D_GNU_SOURCE', '-ffp-contract=off', '-fno-math-errno',
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-Wformat=2',
  '-Wno-format-nonliteral', '-Wno-format-truncation', '-Wno-missing-field-initializers',
  language: 'c',
)
if get_option('b_sanitize') != 'none'
  # GCC's sanitizers cause false alarms of this kind. Other builds keep the warning.
  add_project_arguments(cc.get_supported_arguments('-Wno-maybe-uninitialized'), language: 'c')
endif

includes = include_directories('.', 'kernels/include')
module_dir = get_option('prefix') / 'lib' / 'samebits'

libm = cc.find_library('m')
libdl = cc.find_library('dl')
openmp = dependency('openmp')
cjson = dependency('libcjson', include_type: 'system')
xxhash = dependency('libxxhash').partial_dependency(includes: true)

subdir('kernels')
subdir('reference')
subdir('harness')
samebits = executable('samebits', 'harness/cli/main.c', dependencies: harness, install: true)
subdir('kernels/python')
subdir('python')
foreach data : ['cases', 'bench']
  install_subdir(data, install_dir: 'share/samebits')
endforeach
install_data('reports/case.schema.json', 'reports/report.schema.json', install_dir: 'share/samebits')
executable('print_ops', 'scripts/print_ops.c', dependencies: harness)
subdir('packaging')
subdir('scripts/confirm')
subdir('tests')
