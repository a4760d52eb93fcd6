# The folders are layers: each includes only those before it, and no family includes another.
cudnnxx_folders = {
  'base': [
    'buffer.cpp',
    'convolution.cpp',
    'driver.cpp',
    'error.cpp',
    'handle.cpp',
    'installation.cpp',
    'layout.cpp',
    'overlap.cpp',
    'nvrtc.cpp',
  ],
  'planner': [
    'cache.cpp',
    'cache_file.cpp',
    'checks.cpp',
    'engine_names.cpp',
    'faults.cpp',
    'filter.cpp',
    'plan.cpp',
    'planner.cpp',
    'referee.cpp',
    'rehearsal.cpp',
    'scratch.cpp',
    'sequence.cpp',
    'solvers.cpp',
    'timer.cpp',
  ],
  'generator': [
    'check.cpp',
    'code.cpp',
    'products.cpp',
    'schedule.cpp',
    'steps.cpp',
    'term.cpp',
    'windows.cpp',
  ],
  'classic': [
    'elementwise.cpp',
    'native.cpp',
    'operation.cpp',
  ],
  'backend': [
    'building.cpp',
    'convolution.cpp',
    'descriptor.cpp',
    'engines.cpp',
    'execution.cpp',
    'graph.cpp',
    'operations.cpp',
  ],
  'graph': [
    'arrangement.cpp',
    'danger.cpp',
    'danger_operations.cpp',
    'fixed_graph.cpp',
    'fused.cpp',
    'lowering.cpp',
    'norm.cpp',
    'norm_terms.cpp',
    'plan.cpp',
    'pointwise.cpp',
    'products.cpp',
    'program.cpp',
    'proven.cpp',
    'reduction.cpp',
    'resample.cpp',
    'shape.cpp',
    'staging.cpp',
    'steps.cpp',
  ],
  'families/attention': [
    'check.cpp',
    'descriptor.cpp',
    'fill.cpp',
    'lowering.cpp',
    'nodes.cpp',
    'plan.cpp',
    'steps.cpp',
    'support.cpp',
  ],
  'families/batch_norm': [
    'check.cpp',
    'classic.cpp',
    'graph_engines.cpp',
    'plan.cpp',
    'routes.cpp',
  ],
  'families/classic': [
    'activation.cpp',
    'algorithms.cpp',
    'arithmetic.cpp',
    'convolution.cpp',
    'pooling.cpp',
    'reduction.cpp',
    'transform.cpp',
  ],
  'families/convolution': [
    'plan.cpp',
    'slicer.cpp',
    'transposed.cpp',
  ],
  'families/operations': [
    'ctc_loss.cpp',
    'ctc_steps.cpp',
    'dropout.cpp',
    'normalisation.cpp',
    'rnn.cpp',
    'rnn_shapes.cpp',
    'spatial_transformer.cpp',
  ],
  'untyped': [
    'families.cpp',
    'graph.cpp',
    'plan.cpp',
  ],
}
cudnnxx_sources = []
foreach folder, names : cudnnxx_folders
  sources = []
  foreach name : names
    sources += files('src' / folder / name)
  endforeach
  if with_batches
    sources = configure_file(output: 'batch-@0@.cpp'.format(folder.underscorify()), command: [batcher, sources])
  endif
  cudnnxx_sources += sources
endforeach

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
  foreach name : ['attention', 'convolution', 'fp8_matmul', 'fused_block', 'host_program', 'paged_decode', 'untyped']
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
