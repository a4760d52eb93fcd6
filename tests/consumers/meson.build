test(
  'installed',
  python,
  args: [files('installed_test.py'), meson.project_source_root(), meson.project_build_root(), get_option('prefix'), cpp.cmd_array()],
  kwargs: python_test,
)
