topics = [
  'bias',
  'descriptor',
  'dropout',
  'float8',
  'large',
  'limits',
  'lowering',
  'options',
  'plans',
  'reuse',
  'scores',
  'sequences',
  'shapes',
]
sources = []
foreach topic : topics
  sources += topic + '.cpp'
endforeach
sources = with_batches ? custom_target(input: sources, kwargs: test_batch) : sources
program = executable('test-attention', 'harness.cpp', sources, kwargs: cudnnxx_test_program)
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
