autograd_sources = files(
  'src/compile/compile.cpp',
  'src/compile/program.cpp',
  'src/compile/recorder.cpp',
  'src/core/apply.cpp',
  'src/core/basics.cpp',
  'src/core/block_cache.cpp',
  'src/core/graph.cpp',
  'src/core/layout.cpp',
  'src/core/modes.cpp',
  'src/core/print.cpp',
  'src/core/tensor.cpp',
  'src/io/files.cpp',
  'src/io/safetensors.cpp',
  'src/nn/layers.cpp',
  'src/nn/module.cpp',
  'src/nn/state_dict.cpp',
  'src/ops/batch_norm.cpp',
  'src/ops/convolution.cpp',
  'src/ops/copy.cpp',
  'src/ops/creation.cpp',
  'src/ops/cross_entropy.cpp',
  'src/ops/in_place.cpp',
  'src/ops/math.cpp',
  'src/ops/matmul.cpp',
  'src/ops/pointwise.cpp',
  'src/ops/pointwise_gradients.cpp',
  'src/ops/pooling.cpp',
  'src/ops/random.cpp',
  'src/ops/rearrange.cpp',
  'src/ops/reduce.cpp',
  'src/ops/views.cpp',
  'src/optim/lr_scheduler.cpp',
  'src/optim/optimizer.cpp',
  'src/optim/sgd.cpp',
)
openmp_runtime_dep = declare_dependency(link_args: '-fopenmp')
autograd_private_deps = [fmt_dep, json_dep, openblas_dep, openmp_runtime_dep, threads_dep]
if with_cuda
  autograd_sources += files(
    'src/gpu/batch_norm.cpp',
    'src/gpu/context.cpp',
    'src/gpu/convolution.cpp',
    'src/gpu/cuda.cpp',
    'src/gpu/graph.cpp',
    'src/gpu/matmul.cpp',
  )
  autograd_private_deps += [kernels_dep, cudnnxx_dep, cublaslt_dep]
else
  autograd_sources += files('src/gpu/absent.cpp')
endif

# What the engine's own files see, and its tests. The headers of kernels/ need no CUDA.
autograd_includes = include_directories('include', 'src', '../kernels/include')
autograd_args = with_cuda ? ['-DAUTOGRAD_WITH_CUDA'] : []
autograd_internal_dep = declare_dependency(
  include_directories: autograd_includes,
  compile_args: autograd_args,
  dependencies: fmt_dep,
)

# Without traps and errno the compiler may vectorise comparisons and square roots. No result changes.
autograd_cpu_kernels = static_library(
  'autograd-cpu-kernels',
  'src/cpu/batch_norm.cpp',
  'src/cpu/blas.cpp',
  'src/cpu/convolution.cpp',
  'src/cpu/cross_entropy.cpp',
  'src/cpu/direct_convolution.cpp',
  'src/cpu/index.cpp',
  'src/cpu/max_pool.cpp',
  'src/cpu/per_element.cpp',
  'src/cpu/pointwise.cpp',
  'src/cpu/reduce.cpp',
  cpp_args: ['-fno-trapping-math', '-fno-math-errno', '-ftree-vectorize'],
  dependencies: [autograd_internal_dep, openblas_dep, openmp_dep],
  build_by_default: false,
)

autograd_library = library(
  'cudnnxx-autograd',
  autograd_sources,
  objects: autograd_cpu_kernels.extract_all_objects(recursive: false),
  # Not through autograd_internal_dep, whose flags would reach users by way of pkg-config.
  include_directories: autograd_includes,
  cpp_args: autograd_args,
  dependencies: autograd_private_deps,
  version: meson.project_version(),
  install: true,
)
autograd_dep = declare_dependency(
  include_directories: 'include',
  link_with: autograd_library,
  dependencies: [fmt_dep, openmp_runtime_dep],
)
meson.override_dependency('cudnnxx-autograd', autograd_dep)

install_subdir('include/autograd', install_dir: get_option('includedir'))
pkgconfig.generate(
  autograd_library,
  name: 'cudnnxx-autograd',
  description: 'Tensors, gradients and training on the CPU and on cuDNN, with PyTorch\'s names and results',
  libraries: fmt_dep,
)

if with_programs
  fashion_sample = meson.project_source_root() / 'data/fashion-mnist-sample'
  installed_data = get_option('prefix') / get_option('datadir') / 'cudnnxx'
  install_subdir(fashion_sample, install_dir: installed_data)
  train_program = executable(
    'cudnnxx-train',
    'programs/train/dataset.cpp',
    'programs/train/idx.cpp',
    'programs/train/main.cpp',
    'programs/train/progress.cpp',
    'programs/train/recipe.cpp',
    cpp_args: [
      '-DSOURCE_SAMPLE="@0@"'.format(fashion_sample),
      '-DINSTALLED_SAMPLE="@0@"'.format(installed_data / 'fashion-mnist-sample'),
    ],
    include_directories: 'src',
    dependencies: [autograd_dep, cli11_dep, zlib_dep],
    install: true,
  )
  train_step_example = executable('train_step', 'examples/train_step.cpp', dependencies: autograd_dep)
endif
