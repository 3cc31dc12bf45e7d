# The file finds its prefix from its own place, so an installed tree can be moved.
configure_file(
  input: 'samebits.pc.in',
  output: 'samebits.pc',
  configuration: {'version': meson.project_version(), 'includedir': get_option('includedir')},
  install_dir: 'share/pkgconfig',
)
