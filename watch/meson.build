# What `samebits watch` loads into the user's program.
subdir('cuda')
subdir('digest')
install_subdir(
  'python',
  install_dir: data_dir / 'watch',
  exclude_directories: ['__pycache__', 'samebits_watch/__pycache__'],
)
