# Tests of the insides include the library's private headers.
cudnnxx_test_deps = [cudnnxx_dep, declare_dependency(include_directories: [cudnnxx_private_includes, '..'])]
cudnnxx_test_dep = declare_dependency(
  link_with: static_library(
    'cudnnxx-test-support',
    'support/host_tensor.cpp',
    'support/profile.cpp',
    'support/reference_attention.cpp',
    'support/reference_batch_norm.cpp',
    'support/reference_convolution.cpp',
    cpp_args: '-DCUDA_DRIVER_STUB="@0@"'.format(cuda['cuda_libraries'] / 'stubs/libcuda.so'),
    dependencies: cudnnxx_test_deps,
  ),
  include_directories: 'support',
  dependencies: cudnnxx_test_deps + [test_support_dep, threads_dep, dl_dep],
)
# The references are optimised in the support library; the tests themselves only need to compile quickly.
cudnnxx_test_program = {'dependencies': cudnnxx_test_dep, 'override_options': 'optimization=0'}

# Each file runs as a test of its own, so that they run in parallel and a fault on the GPU spoils only one.
topics = [
  'batch_norm',
  'batch_norm_variants',
  'cache',
  'classic',
  'convolution',
  'descriptors',
  'deterministic',
  'faults',
  'micro_batch',
  'planner',
  'runtime',
  'search',
  'solvers',
  'untyped',
  'verify',
]
sources = []
foreach topic : topics
  sources += topic + '.cpp'
endforeach
sources = with_batches ? custom_target(input: sources, kwargs: test_batch) : sources
program = executable('test-cudnnxx', sources, kwargs: cudnnxx_test_program)
foreach topic : topics
  test(topic, program, suite: 'cudnnxx', kwargs: catch_test + {'args': ['--tap', '-#', '[#@0@]'.format(topic)]})
endforeach

# One of these takes all of the GPU's free memory. A test that runs alone waits for all before it, so it goes last.
test(
  'cudnnxx-large',
  executable('test-cudnnxx-large', 'large.cpp', kwargs: cudnnxx_test_program),
  is_parallel: false,
  priority: -1,
  kwargs: catch_test,
)

subdir('attention')
subdir('graph')
subdir('families')
