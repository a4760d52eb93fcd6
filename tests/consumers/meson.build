test(
  'installed',
  pytest,
  args: [files('installed_test.py'), meson.project_build_root(), cpp.cmd_array()],
  suite: 'tools',
  kwargs: python_test,
)
