autograd_tests = executable(
  'autograd-tests',
  'backward_test.cpp',
  'cases.cpp',
  'compile_test.cpp',
  'functional_test.cpp',
  'gpu_test.cpp',
  'gradients_test.cpp',
  'helpers.cpp',
  'memory_test.cpp',
  'module_test.cpp',
  'optim_test.cpp',
  'safetensors_test.cpp',
  'tensor_test.cpp',
  cpp_args: '-DTESTS_SOURCE_DIR="@0@"'.format(meson.current_source_dir()),
  dependencies: [autograd_dep, autograd_internal_dep, test_support_dep, threads_dep],
  override_options: 'optimization=0',
)
test('autograd', autograd_tests, kwargs: catch_test)

test(
  'cudnnxx-train',
  python,
  args: [files('programs_test.py'), train_program, train_step_example, fashion_sample],
  protocol: 'tap',
  timeout: 900,
)
