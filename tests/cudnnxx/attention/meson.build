topics = ['bias', 'descriptor', 'dropout', 'large', 'limits', 'lowering', 'options', 'plans', 'shapes']
sources = ['harness.cpp']
foreach topic : topics
  sources += topic + '.cpp'
endforeach
program = executable('test-attention', sources, kwargs: cudnnxx_test_program)
foreach topic : topics
  test(
    'attention-' + topic,
    program,
    suite: 'cudnnxx',
    is_parallel: topic != 'large',
    priority: topic == 'large' ? -1 : 0,
    kwargs: catch_test + {'args': ['--tap', '-#', '[#@0@]'.format(topic)]},
  )
endforeach
