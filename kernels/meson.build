kernel_sources = files(
  'src/cross_entropy.cu',
  'src/cross_entropy_step.cu',
  'src/ctc.cu',
  'src/dropout.cu',
  'src/embedding.cu',
  'src/float8.cu',
  'src/gradients.cu',
  'src/halving_max_pool.cu',
  'src/index.cu',
  'src/max_pool.cu',
  'src/optimizer.cu',
  'src/pointwise.cu',
  'src/query_attention.cu',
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
  kernel_sources = [configure_file(output: 'batch-kernels.cu', command: [batcher, kernel_sources])]
endif
kernel_objects = []
foreach source : kernel_sources
  kernel_objects += custom_target(
    input: source,
    output: '@PLAINNAME@.o',
    depfile: '@PLAINNAME@.d',
    command: nvcc_command + ['-Xcompiler=-fvisibility=hidden', '-I' + meson.current_source_dir() / 'include'],
  )
endforeach

# What NVRTC reads ahead of generated kernels, as string literals.
kernel_prelude = []
foreach name, headers : {
  'prelude': [
    'src/standard.cuh',
    'include/kernels/number.hpp',
    'include/kernels/functions.hpp',
    'include/kernels/folds.hpp',
    'src/packs.cuh',
    'src/teams.cuh',
    'src/generated.cuh',
  ],
  'product': 'src/product.cuh',
  'depthwise': 'src/depthwise.cuh',
}
  kernel_prelude += custom_target(
    input: headers,
    output: name + '.inc',
    command: [python, files('../toolchain/embed.py'), '@OUTPUT@', '@INPUT@'],
  )
endforeach

# The objects go into each target that uses them, since Meson cannot merge generated ones from a static library.
kernels_dep = declare_dependency(
  sources: kernel_objects,
  include_directories: 'include',
  dependencies: cudart_dep,
)
