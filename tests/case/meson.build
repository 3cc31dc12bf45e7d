test('case', executable(
  'test_case',
  'support.c', 'test_defined.c', 'test_format.c', 'test_growth.c', 'test_inputs.c',
  'test_json.c', 'test_mistakes.c', 'test_npy.c', 'test_properties.c', 'test_suite.c',
  c_args: [
    '-DSB_SOURCE_ROOT="@0@"'.format(meson.project_source_root()),
    '-DSB_PROGRAM="@0@"'.format(meson.project_build_root() / 'samebits'),
  ],
  dependencies: [harness, criterion],
), env: test_env, depends: cpu_module, timeout: 300)
