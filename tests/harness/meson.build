test('judge', executable(
  'test_judge', 'test_arena.c', 'test_known.c', 'test_mask.c', dependencies: [harness, criterion],
), env: test_env, timeout: 120)
