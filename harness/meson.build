# Each stage's folder adds its files to harness_sources.
harness_sources = files('base/base.c')
subdir('case')
subdir('triage')

harness_dependencies = [reference, cjson, xxhash, libdl]
harness_lib = static_library('harness', harness_sources, dependencies: harness_dependencies)
harness = declare_dependency(link_with: harness_lib, dependencies: harness_dependencies)
