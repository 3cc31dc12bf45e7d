harness_sources += files(
  'bits.c', 'case.c', 'check.c', 'defined.c', 'expand.c', 'foreign.c', 'inputs.c', 'json.c',
  'json_scan.c', 'needs.c', 'npy.c', 'place.c', 'read.c', 'read_tensors.c', 'read_values.c',
  'suite.c', 'supplied.c', 'sweep.c', 'tables.c', 'text_file.c', 'write.c',
)
