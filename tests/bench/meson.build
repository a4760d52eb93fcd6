test(
  'bench-problems',
  executable('test-bench', 'problems.cpp', dependencies: [bench_layers_dep, test_support_dep], override_options: 'optimization=0'),
  kwargs: catch_test,
)
test(
  'bench-and-info',
  pytest,
  args: [files('programs_test.py'), cudnnxx_bench, cudnnxx_info, shared_module('stale', 'stale_library.cpp')],
  kwargs: python_test,
)
