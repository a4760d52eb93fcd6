if fmt_dep.type_name() == 'internal'
  docs_args = ['-I' + subproject('fmt').get_variable('fmt_include_path')]
else
  docs_args = ['-I' + fmt_dep.get_variable('includedir', default_value: '/usr/include')]
endif
docs_libraries = (with_cuda ? ['cudnnxx'] : []) + (with_autograd ? ['autograd'] : [])

test(
  'docs-blocks',
  python,
  args: [files('blocks_test.py'), '--libraries=' + ','.join(docs_libraries), '--', cpp.cmd_array(), docs_args,
         with_cuda ? cuda_include_args : []],
  suite: 'tools',
  kwargs: python_test,
)
test('docs-links', python, args: files('links_test.py'), suite: 'tools', kwargs: python_test)
