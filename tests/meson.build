python = find_program('python3')

# Every Catch2 program links this and is registered with `kwargs: catch_test`.
test_support_dep = dependency('catch2', include_type: 'system')
test_support_deps = [test_support_dep, fmt_dep] + (with_cuda ? [cudart_dep] : [])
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

if with_cuda and fs.exists('cudnnxx/meson.build')
  subdir('cudnnxx')
  subdir('compile_fail')
endif
if with_cuda and with_autograd and fs.exists('kernels/meson.build')
  subdir('kernels')
endif
if with_autograd and fs.exists('autograd/meson.build')
  subdir('autograd')
endif
