# A program in a build folder finds the shipped cases by this path, so a checkout can be moved.
source_from_build = run_command(
  'realpath', '--relative-to', meson.project_build_root(), meson.project_source_root(), check: true,
).stdout().strip()
config = configuration_data()
config.set_quoted('SB_VERSION', meson.project_version())
config.set_quoted('SB_SOURCE_FROM_BUILD', source_from_build)
config.set_quoted('SB_COMPILER', cc.get_id() + ' ' + cc.version())
build_flags = ['-O' + get_option('optimization'), '-ffp-contract=off'] + get_option('c_args')
if get_option('b_sanitize') != 'none'
  build_flags += '-fsanitize=' + get_option('b_sanitize')
endif
config.set_quoted('SB_BUILD_FLAGS', ' '.join(build_flags))
if have_cuda
  nvcc_banner = run_command(nvcc, '--version', check: true).stdout()
  config.set_quoted('SB_NVCC', nvcc_banner.split(', V')[-1].split()[0])
  nvcc_code_flags = []
  foreach flag : nvcc_flags
    if not flag.startswith('-I') and not flag.startswith('-W') and not flag.startswith('-gencode')
      nvcc_code_flags += flag
    endif
  endforeach
  config.set_quoted('SB_NVCC_FLAGS', ' '.join(nvcc_code_flags))
  config.set_quoted('SB_GPU_ARCHS', ','.join(gpu_archs))
endif
configure_file(output: 'config.h', configuration: config)

# Each stage's folder adds its files to harness_sources.
harness_sources = files(
  'base/base.c', 'base/file.c', 'base/paths.c', 'base/schema.c', 'base/schema_read.c',
  'base/schema_write.c', 'base/table.c', 'base/tree.c',
)
foreach stage : [
  'case', 'import', 'device', 'result', 'render', 'exec', 'diagnose', 'check', 'worker',
  'supervisor', 'triage', 'selftest', 'upgrade', 'watch', 'cli',
]
  subdir(stage)
endforeach

harness_dependencies = [reference, cjson, xxhash, libdl, dependency('threads')]
harness_lib = static_library('harness', harness_sources, dependencies: harness_dependencies)
harness = declare_dependency(link_with: harness_lib, dependencies: harness_dependencies)
