# Every Catch2 program links this and is registered with `kwargs: catch_test`.
test_support_deps = [catch2_dep, fmt_dep] + (with_cuda ? [cudart_dep] : [])
test_support_dep = declare_dependency(
  include_directories: '.',
  dependencies: test_support_deps,
  link_whole: static_library(
    'test-support',
    'support/main.cpp',
    cpp_args: '-DTESTS_WITH_CUDA=@0@'.format(with_cuda.to_int()),
    include_directories: '.',
    dependencies: test_support_deps,
    override_options: 'optimization=0',
  ),
)
catch_test = {'protocol': 'tap', 'timeout': 900, 'args': ['--tap']}
# For a custom target that makes one source of its inputs, which hold only test cases.
test_batch = {'output': 'batch-tests.cpp', 'command': [batcher, '--apart', '@INPUT@']}
pytest = find_program('support/pytest')
python_test = {'protocol': 'tap', 'timeout': 900}

# The suite `tools` tests the scripts, the installation and what compiles, so a sanitizer has nothing to find in it.
foreach name : ['locate', 'run']
  test(name, pytest, args: files('scripts' / name + '_test.py'), suite: 'tools', kwargs: python_test)
endforeach
test('layers', pytest, args: files('layers_test.py'), suite: 'tools', kwargs: python_test)
subdir('consumers')
subdir('docs')
subdir('released')
if with_cuda
  subdir('cudnnxx')
  subdir('compile_fail')
  subdir('bench')
endif
if with_cuda and with_autograd
  subdir('kernels')
endif
if with_autograd
  subdir('autograd')
  subdir('published')
  subdir('distributed')
endif
subdir('hazards')
