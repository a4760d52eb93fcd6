# The part that needs no GPU, which the tests link too.
bench_layers_dep = declare_dependency(
  link_with: static_library(
    'bench-layers',
    'csv.cpp',
    'layers.cpp',
    'problems.cpp',
    # Text is decoded in one place for all programs. That file needs nothing of autograd.
    '../autograd/programs/common/text.cpp',
    include_directories: '../autograd/programs',
    dependencies: fmt_dep,
  ),
  include_directories: '.',
)

# The program holds the peers' scripts, so that it works wherever it is installed.
peer_scripts = []
foreach name : ['attention_torch', 'loader_torch', 'op_torch', 'step_torch']
  peer_scripts += configure_file(
    input: 'peers/script.hpp.in',
    output: name + '.hpp',
    configuration: {'NAME': name, 'TEXT': fs.read('peers' / name + '.py')},
  )
endforeach

engine_suites_dep = []
if with_autograd
  engine_suites_dep = declare_dependency(
    sources: files(
      'fusion.cpp',
      'kernels.cpp',
      'loader.cpp',
      'step.cpp',
      'workloads.cpp',
    ),
    compile_args: '-DBENCH_WITH_AUTOGRAD',
    dependencies: autograd_dep,
  )
endif

cudnnxx_bench = executable(
  'cudnnxx-bench',
  peer_scripts,
  'attention.cpp',
  'attention_inference.cpp',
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
  dependencies: [bench_layers_dep, cudnnxx_dep, cli11_dep, json_dep, engine_suites_dep],
  kwargs: installed_program,
)
