project('fmt', 'cpp', version: '12.0.0')

fmt_include_path = meson.current_source_dir() / 'include'
fmt_dep = declare_dependency(
  include_directories: include_directories('include', is_system: true),
  link_with: static_library('fmt', 'src/format.cc', include_directories: 'include'),
  version: meson.project_version(),
)
