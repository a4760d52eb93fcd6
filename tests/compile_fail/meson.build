test(
  'compile-fail',
  python,
  args: [files('check.py'), cpp.cmd_array(), cuda_include_args, '-I' + fmt_include,
         '-I' + meson.project_source_root() / 'cudnnxx/include'],
  suite: 'tools',
  protocol: 'tap',
  timeout: 900,
)
