docs_libraries = (with_cuda ? ['cudnnxx'] : []) + (with_autograd ? ['autograd'] : [])

test(
  'docs-blocks',
  python,
  args: [files('blocks_test.py'), '--libraries=' + ','.join(docs_libraries), '--', cpp.cmd_array(), '-I' + fmt_include,
         with_cuda ? cuda_include_args : []],
  suite: 'tools',
  kwargs: python_test,
)
test('docs-links', pytest, args: files('links_test.py'), suite: 'tools', kwargs: python_test)
