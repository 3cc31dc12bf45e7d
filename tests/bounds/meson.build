shared_module('judge', 'judge.c', name_prefix: '', dependencies: harness,
              link_args: ['-Wl,--exclude-libs,ALL'])
