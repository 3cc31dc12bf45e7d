# The file finds its prefix from its own place, so an installed tree can be moved.
configure_file(
  input: 'samebits.pc.in',
  output: 'samebits.pc',
  configuration: {'version': meson.project_version(), 'includedir': get_option('includedir')},
  install_dir: prefix / 'share/pkgconfig',
)

install_data('../README.md', '../CHANGELOG.md', install_dir: prefix / 'share/doc/samebits')
foreach folder : ['docs', 'examples']
  install_subdir('..' / folder, install_dir: prefix / 'share/doc/samebits',
                 exclude_directories: ['__pycache__'])
endforeach

if meson.can_run_host_binaries()
  custom_target(
    'manual',
    output: ['samebits.1', 'samebits', '_samebits'],
    command: [find_program('python3'), files('describe_cli.py'), samebits, '@OUTPUT@'],
    depend_files: ['samebits.1.in', 'completion.bash.in', 'completion.zsh.in'],
    install: true,
    install_dir: [
      prefix / get_option('mandir') / 'man1',
      prefix / 'share/bash-completion/completions',
      prefix / 'share/zsh/site-functions',
    ],
  )
endif
