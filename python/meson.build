install_subdir(
  'samebits',
  install_dir: 'share/samebits/python',
  exclude_directories: [
    '__pycache__', '_bridge/__pycache__', '_check/__pycache__', '_op/__pycache__',
    '_reference/__pycache__',
  ],
)
