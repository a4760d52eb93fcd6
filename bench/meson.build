# The part that needs no GPU, which the tests link too.
bench_layers_dep = declare_dependency(
  link_with: static_library('bench-layers', 'csv.cpp', 'layers.cpp', dependencies: fmt_dep),
  include_directories: '.',
)

cudnnxx_bench = executable(
  'cudnnxx-bench',
  'batchnorm.cpp',
  'convolution.cpp',
  'gpu.cpp',
  'main.cpp',
  'numerics.cpp',
  'overhead.cpp',
  'planned_convolution.cpp',
  'raw_convolution.cpp',
  'report.cpp',
  dependencies: [bench_layers_dep, cudnnxx_dep, cli11_dep, json_dep],
  install: true,
)
