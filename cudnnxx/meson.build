cudnnxx_sources = files(
  'src/attention/builder.cpp',
  'src/attention/descriptor.cpp',
  'src/attention/fill.cpp',
  'src/attention/lowering.cpp',
  'src/attention/plan.cpp',
  'src/attention/support.cpp',
  'src/backend/descriptor.cpp',
  'src/backend/engines.cpp',
  'src/backend/execution.cpp',
  'src/backend/graph.cpp',
  'src/backend/operations.cpp',
  'src/batch_norm/graph_engines.cpp',
  'src/batch_norm/plan.cpp',
  'src/batch_norm/routes.cpp',
  'src/buffer.cpp',
  'src/classic/activation.cpp',
  'src/classic/algorithms.cpp',
  'src/classic/arithmetic.cpp',
  'src/classic/batch_norm.cpp',
  'src/classic/convolution.cpp',
  'src/classic/elementwise.cpp',
  'src/classic/native.cpp',
  'src/classic/pooling.cpp',
  'src/classic/reduction.cpp',
  'src/classic/transform.cpp',
  'src/convolution/engines.cpp',
  'src/convolution/plan.cpp',
  'src/convolution/shapes.cpp',
  'src/convolution/slicer.cpp',
  'src/convolution/transposed.cpp',
  'src/error.cpp',
  'src/graph/arrangement.cpp',
  'src/graph/norm.cpp',
  'src/graph/plan.cpp',
  'src/graph/pointwise.cpp',
  'src/graph/products.cpp',
  'src/graph/program.cpp',
  'src/graph/reduction.cpp',
  'src/graph/resample.cpp',
  'src/graph/safety.cpp',
  'src/handle.cpp',
  'src/installation.cpp',
  'src/layout.cpp',
  'src/operations/ctc_loss.cpp',
  'src/operations/dropout.cpp',
  'src/operations/normalisation.cpp',
  'src/operations/operation.cpp',
  'src/operations/rnn.cpp',
  'src/operations/rnn_shapes.cpp',
  'src/operations/spatial_transformer.cpp',
  'src/planner/cache.cpp',
  'src/planner/cache_file.cpp',
  'src/planner/checks.cpp',
  'src/planner/filter.cpp',
  'src/planner/plan.cpp',
  'src/planner/planner.cpp',
  'src/planner/rehearsal.cpp',
  'src/planner/scratch.cpp',
  'src/planner/sequence.cpp',
  'src/planner/timer.cpp',
  'src/solvers.cpp',
)
if with_batches
  folders = {}
  foreach source : cudnnxx_sources
    folder = fs.name(fs.parent(source))
    folders += {folder: folders.get(folder, []) + source}
  endforeach
  cudnnxx_sources = []
  foreach folder, sources : folders
    cudnnxx_sources += configure_file(output: 'batch-@0@.cpp'.format(folder), command: [batcher, sources])
  endforeach
endif

# For the library itself and for tests of its insides.
cudnnxx_private_includes = include_directories('src')
dl_dep = cpp.find_library('dl', required: false)

cudnnxx_lib = library(
  'cudnnxx',
  cudnnxx_sources,
  include_directories: ['include', cudnnxx_private_includes],
  dependencies: [cudnn_dep, fmt_dep, threads_dep, dl_dep],
  kwargs: installed_library,
)
cudnnxx_dep = declare_dependency(
  link_with: cudnnxx_lib,
  include_directories: 'include',
  dependencies: [cudnn_dep, fmt_dep],
)
meson.override_dependency('cudnnxx', cudnnxx_dep)

install_subdir('include/cudnnxx', install_dir: get_option('includedir'))

if with_programs
  cudnnxx_info = executable(
    'cudnnxx-info',
    'programs/info.cpp',
    cpp_args: '-DCUDNNXX_VERSION="@0@"'.format(meson.project_version()),
    dependencies: cudnnxx_dep,
    kwargs: installed_program,
  )
  foreach name : ['attention', 'convolution', 'fused_block', 'host_program']
    executable('example-' + name, 'examples' / name + '.cpp', dependencies: cudnnxx_dep)
  endforeach
endif
# Only a build with autograd is sure to have nvcc.
if with_programs and with_autograd
  nvcc_consumer_args = ['-Xcompiler=-Wno-missing-field-initializers']
  foreach folder : [meson.current_source_dir() / 'include', fmt_include, cuda['cudnn_include']]
    nvcc_consumer_args += '-I' + folder
  endforeach
  executable(
    'example-cuda_program',
    nvcc.process('examples/cuda_program.cu', extra_args: nvcc_consumer_args),
    dependencies: cudnnxx_dep,
    link_language: 'cpp',
  )
endif
