support = [
  'bounded.cpp',
  'image.cpp',
  'model.cpp',
  'model_pointwise.cpp',
  'model_shapes.cpp',
  'model_windows.cpp',
  'on_host.cpp',
  'random_graph.cpp',
  'random_growth.cpp',
  'reference.cpp',
  'trial.cpp',
]
sources = [
  'builder.cpp',
  'check.cpp',
  'fused.cpp',
  'irregular.cpp',
  'lowering.cpp',
  'norm.cpp',
  'pointwise.cpp',
  'products.cpp',
  'proven.cpp',
  'random.cpp',
  'resample.cpp',
]
sources = with_batches ? custom_target(input: sources, kwargs: test_batch) : sources
program = executable('test-cudnnxx-graph', support, sources, kwargs: cudnnxx_test_program)

# Most engines take seconds to compile, so the slowest cases of a file run apart from the rest.
selections = {
  'activations': '[activations]',
  'builder': '[#builder]',
  'check': '[#check]',
  'conditions': '[conditions]',
  'epilogues1': '[epilogues1]',
  'epilogues2': '[epilogues2]',
  'epilogues3': '[epilogues3]',
  'functions': '[functions]',
  'fused': '[#fused]~[epilogues1]~[epilogues2]~[epilogues3]',
  'lowering': '[#lowering]',
  'norm': '[#norm]',
  'pointwise': '[#pointwise]~[activations]~[conditions]~[functions]',
  'products': '[#products]',
  'proof1': '[proof1]',
  'proof2': '[proof2]',
  'proof3': '[proof3]',
  'proven': '[#proven]~[gpu]',
  'random-gpu': '[on_gpu]',
  'random-host': '[on_host]',
  'random-planning': '[planning]',
  'resample': '[#resample]',
}
foreach name, selection : selections
  test('graph-' + name, program, suite: 'cudnnxx', kwargs: catch_test + {'args': ['--tap', '-#', selection]})
endforeach
