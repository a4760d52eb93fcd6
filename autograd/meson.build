subdir('src')
openmp_runtime_dep = declare_dependency(link_args: '-fopenmp')
autograd_private_deps = [fmt_dep, json_dep, openblas_dep, openmp_runtime_dep, threads_dep, zlib_dep]
if with_cuda
  autograd_sources += autograd_gpu_sources
  autograd_private_deps += [kernels_dep, cudnnxx_dep, cublaslt_dep]
else
  autograd_sources += files('src/gpu/absent.cpp')
endif
if with_batches
  folders = {}
  foreach source : autograd_sources
    folder = fs.name(fs.parent(source))
    folders += {folder: folders.get(folder, []) + source}
  endforeach
  autograd_sources = []
  foreach folder, sources : folders
    autograd_sources += configure_file(output: 'batch-@0@.cpp'.format(folder), command: [batcher, sources])
  endforeach
  autograd_cpu_sources = configure_file(output: 'batch-cpu.cpp', command: [batcher, autograd_cpu_sources])
endif

# What the engine's own files see, and its tests. The headers of kernels/ need no CUDA.
autograd_includes = include_directories('include', 'src', '../kernels/include')
autograd_args = with_cuda ? ['-DAUTOGRAD_WITH_CUDA'] : []
autograd_internal_dep = declare_dependency(
  include_directories: autograd_includes,
  compile_args: autograd_args,
  dependencies: fmt_dep,
)

subdir('src/distributed')

# Without traps and errno the compiler may vectorise comparisons and square roots. No result changes.
autograd_cpu_kernels = static_library(
  'autograd-cpu-kernels',
  autograd_cpu_sources,
  cpp_args: ['-fno-trapping-math', '-fno-math-errno', '-ftree-vectorize'],
  dependencies: [autograd_internal_dep, openblas_dep, openmp_dep],
  override_options: 'optimization=2',
  build_by_default: false,
)

# Apart, so that turning a format on or off rebuilds nothing else.
autograd_picture_formats = static_library(
  'autograd-picture-formats',
  jpeg_dep.found() ? 'src/optional/jpeg.cpp' : 'src/optional/no_jpeg.cpp',
  png_dep.found() ? 'src/optional/png.cpp' : 'src/optional/no_png.cpp',
  dependencies: [autograd_internal_dep, jpeg_dep, png_dep],
  build_by_default: false,
)
foreach dep : [jpeg_dep, png_dep]
  autograd_private_deps += dep.partial_dependency(link_args: true)
endforeach

autograd_library = library(
  'cudnnxx-autograd',
  autograd_sources,
  objects: [
    autograd_cpu_kernels.extract_all_objects(recursive: false),
    autograd_picture_formats.extract_all_objects(recursive: false),
    autograd_transports.extract_all_objects(recursive: false),
  ],
  # Not through autograd_internal_dep, whose flags would reach users of a static build by way of pkg-config.
  include_directories: autograd_includes,
  cpp_args: autograd_args,
  dependencies: autograd_private_deps,
  kwargs: installed_library,
)
autograd_dep = declare_dependency(
  include_directories: 'include',
  link_with: autograd_library,
  dependencies: [fmt_dep, openmp_runtime_dep],
)
meson.override_dependency('cudnnxx-autograd', autograd_dep)

install_subdir('include/autograd', install_dir: get_option('includedir'))

if with_programs
  subdir('programs')
  subdir('examples')
endif
