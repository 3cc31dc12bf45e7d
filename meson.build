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
  # The first report ends the program, and code that need not go on is smaller and quicker to build.
  add_project_arguments('-fno-sanitize-recover=all', language: 'c')
endif

includes = include_directories('.', 'kernels/include')

# Every install folder starts with `prefix`, since a wheel holds a whole prefix inside its package.
prefix = ''
if get_option('wheel')
  site_packages = import('python').find_installation().get_install_dir(pure: false)
  prefix = site_packages / 'samebits/_prefix'
endif
module_dir = prefix / 'lib/samebits'
data_dir = prefix / 'share/samebits'

libm = cc.find_library('m')
libdl = cc.find_library('dl')
openmp = dependency('openmp')
cjson = dependency('libcjson', include_type: 'system', required: false)
xxhash = dependency('libxxhash', required: false)
if not cjson.found() or not xxhash.found()
  error('building samebits needs pkg-config and the development files of cJSON and xxHash. ' +
        'On Debian or Ubuntu: apt-get install pkg-config libcjson-dev libxxhash-dev')
endif
xxhash = xxhash.partial_dependency(compile_args: true, includes: true)

subdir('kernels')
subdir('reference')
subdir('harness')
samebits = executable('samebits', 'harness/cli/main.c', dependencies: harness,
                      install: true, install_dir: prefix / get_option('bindir'))
subdir('kernels/python')
subdir('python')
subdir('watch')
foreach data : ['cases', 'bench']
  install_subdir(data, install_dir: data_dir)
endforeach
install_data('reports/case.schema.json', 'reports/report.schema.json', install_dir: data_dir)
subdir('packaging')
if not get_option('wheel')
  executable('print_ops', 'scripts/print_ops.c', dependencies: harness)
  subdir('scripts/confirm')
  subdir('tests')
endif
