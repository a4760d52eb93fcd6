if fmt_dep.type_name() == 'internal'
  fmt_include = subproject('fmt').get_variable('fmt_include_path')
else
  fmt_include = fmt_dep.get_variable('includedir', default_value: '/usr/include')
endif

test(
  'compile-fail',
  python,
  args: [files('check.py'), cpp.cmd_array(), cuda_include_args, '-I' + fmt_include,
         '-I' + meson.project_source_root() / 'cudnnxx/include'],
  suite: 'tools',
  protocol: 'tap',
  timeout: 900,
)
