project('fmt', 'cpp', version: '12.0.0')

# cudnnxx's headers include fmt's, so it is installed with them.
fmt_library = static_library('fmt', 'src/format.cc', include_directories: 'include', install: true)
install_subdir('include/fmt', install_dir: get_option('includedir'))

fmt_include_path = meson.current_source_dir() / 'include'
fmt_dep = declare_dependency(
  include_directories: include_directories('include', is_system: true),
  link_with: fmt_library,
  version: meson.project_version(),
)
