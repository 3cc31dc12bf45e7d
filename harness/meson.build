# A program in a build folder finds the shipped cases by this path, so a checkout can be moved.
source_from_build = run_command(
  'realpath', '--relative-to', meson.project_build_root(), meson.project_source_root(), check: true,
).stdout().strip()
config = configuration_data()
config.set_quoted('SB_VERSION', meson.project_version())
config.set_quoted('SB_SOURCE_FROM_BUILD', source_from_build)
configure_file(output: 'config.h', configuration: config)

# Each stage's folder adds its files to harness_sources.
harness_sources = files('base/base.c', 'base/file.c', 'base/paths.c', 'base/tree.c')
foreach stage : [
  'case', 'import', 'device', 'run', 'judge', 'triage', 'selftest', 'report', 'upgrade', 'cli',
]
  subdir(stage)
endforeach

harness_dependencies = [reference, cjson, xxhash, libdl]
harness_lib = static_library('harness', harness_sources, dependencies: harness_dependencies)
harness = declare_dependency(link_with: harness_lib, dependencies: harness_dependencies)
