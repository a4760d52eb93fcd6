kernel_sources = files(
  'src/channel_gradient.cu',
  'src/channel_norm.cu',
  'src/cross_entropy.cu',
  'src/cross_entropy_step.cu',
  'src/ctc.cu',
  'src/dropout.cu',
  'src/embedding.cu',
  'src/gelu.cu',
  'src/gradients.cu',
  'src/halving_max_pool.cu',
  'src/index.cu',
  'src/max_pool.cu',
  'src/optimizer.cu',
  'src/pointwise.cu',
  'src/random.cu',
  'src/reduce.cu',
  'src/resample.cu',
  'src/row_norm.cu',
  'src/scan.cu',
  'src/softmax.cu',
  'src/sort.cu',
  'src/space_to_depth.cu',
  'src/transform_images.cu',
)
if with_batches
  kernel_sources = configure_file(output: 'batch-kernels.cu', command: [batcher, kernel_sources])
endif
kernel_objects = nvcc.process(
  kernel_sources,
  extra_args: ['-I' + meson.current_source_dir() / 'include'],
)
# The objects go into each target that uses them, since Meson cannot merge generated ones from a static library.
kernels_dep = declare_dependency(
  sources: kernel_objects,
  include_directories: 'include',
  dependencies: cudart_dep,
)
