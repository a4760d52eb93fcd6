search = ['--in', meson.current_source_dir(), 'src']
if with_batches
  kernel_sources = [custom_target(output: 'batch-kernels.cu', depfile: 'kernels.d', command: [folder_batcher, search])]
else
  kernel_sources = files(run_command(folder_lister, search, check: true).stdout().split())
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
