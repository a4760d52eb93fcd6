family_topics = [
  'contract',
  'ctc_loss',
  'descriptors',
  'dropout',
  'elementwise',
  'layers',
  'reduction',
  'rnn',
  'spatial_transformer',
  'transposed',
]
sources = []
foreach topic : family_topics
  sources += topic + '.cpp'
endforeach
sources = with_batches ? custom_target(input: sources, kwargs: test_batch) : sources

family_references = static_library(
  'family-references',
  'reference.cpp',
  'reference_sequences.cpp',
  dependencies: cudnnxx_test_dep,
  override_options: 'optimization=1',
)
family_program = executable('test-families', 'harness.cpp', sources, link_with: family_references, kwargs: cudnnxx_test_program)
foreach topic : family_topics
  test(
    'families-' + topic,
    family_program,
    suite: 'cudnnxx',
    kwargs: catch_test + {'args': ['--tap', '-#', '[#@0@]'.format(topic)]},
  )
endforeach
