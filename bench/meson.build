# The part that needs no GPU, which the tests link too.
bench_layers_dep = declare_dependency(
  link_with: static_library('bench-layers', 'csv.cpp', 'layers.cpp', dependencies: fmt_dep),
  include_directories: '.',
)

# The program holds the peer's script, so that it works wherever it is installed.
attention_torch = configure_file(
  input: 'peers/script.hpp.in',
  output: 'attention_torch.hpp',
  configuration: {'NAME': 'attention_torch', 'TEXT': fs.read('peers/attention_torch.py')},
)

cudnnxx_bench = executable(
  'cudnnxx-bench',
  attention_torch,
  'attention.cpp',
  'batchnorm.cpp',
  'convolution.cpp',
  'gpu.cpp',
  'main.cpp',
  'numerics.cpp',
  'overhead.cpp',
  'peer.cpp',
  'planned_convolution.cpp',
  'raw_convolution.cpp',
  'report.cpp',
  dependencies: [bench_layers_dep, cudnnxx_dep, cli11_dep, json_dep],
  install: true,
)
