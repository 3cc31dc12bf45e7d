# The worker as a library, for the user's interpreter to load. It needs nothing of Python to build.
python_worker = shared_module(
  'python', 'allocated.c', 'check.c', 'entry.c',
  dependencies: harness,
  link_args: ['-Wl,--exclude-libs,ALL'],
  kwargs: module_options,
)

python_dir = data_dir / 'kernels/python'
install_data('worker.py', install_dir: python_dir)
install_subdir('backends', install_dir: python_dir,
               exclude_directories: ['__pycache__', 'samebits_pytorch/__pycache__'])
