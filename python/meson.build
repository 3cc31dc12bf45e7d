caches = run_command(
  'find', meson.current_source_dir() / 'samebits', '-mindepth', '1', '-type', 'd',
  '-printf', '%P/__pycache__\\n', check: true,
).stdout().split()

install_subdir(
  'samebits',
  install_dir: get_option('wheel') ? site_packages : data_dir / 'python',
  exclude_directories: ['__pycache__'] + caches,
)
