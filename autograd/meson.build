subdir('src')
openmp_runtime_dep = declare_dependency(link_args: '-fopenmp')
autograd_private_deps = [fmt_dep, json_dep, openblas_dep, openmp_runtime_dep, threads_dep, zlib_dep]
if with_cuda
  autograd_private_deps += [cudnnxx_dep, cublaslt_dep]
endif

# What the engine's own files see, and its tests. The headers of kernels/ need no CUDA.
autograd_includes = include_directories('include', 'src', '../kernels/include')
autograd_args = with_cuda ? ['-DAUTOGRAD_WITH_CUDA'] : []
autograd_internal_dep = declare_dependency(
  include_directories: autograd_includes,
  compile_args: autograd_args,
  dependencies: fmt_dep,
)

autograd_part = {'gnu_symbol_visibility': 'hidden', 'build_by_default': false}
autograd_exports = ['-include', 'exported.hpp']

subdir('src/distributed')

# Without traps and errno the compiler may vectorise comparisons and square roots. No result changes.
autograd_cpu_kernels = static_library(
  'autograd-cpu-kernels',
  autograd_cpu_sources,
  cpp_args: ['-fno-trapping-math', '-fno-math-errno', '-ftree-vectorize'],
  dependencies: [autograd_internal_dep, openblas_dep, openmp_dep],
  override_options: 'optimization=2',
  kwargs: autograd_part,
)

# Apart, so that turning a format on or off rebuilds nothing else.
autograd_picture_formats = static_library(
  'autograd-picture-formats',
  jpeg_dep.found() ? 'src/io/jpeg.cpp' : 'src/io/no_jpeg.cpp',
  png_dep.found() ? 'src/io/png.cpp' : 'src/io/no_png.cpp',
  dependencies: [autograd_internal_dep, jpeg_dep, png_dep],
  kwargs: autograd_part,
)
foreach dep : [jpeg_dep, png_dep]
  autograd_private_deps += dep.partial_dependency(link_args: true)
endforeach

autograd_engine = static_library(
  'autograd-engine',
  autograd_sources,
  cpp_args: autograd_exports,
  dependencies: [autograd_internal_dep, autograd_private_deps, openmp_dep],
  kwargs: autograd_part,
)
autograd_parts = [autograd_engine, autograd_cpu_kernels, autograd_picture_formats, autograd_transports]
autograd_objects = []
foreach part : autograd_parts
  autograd_objects += part.extract_all_objects(recursive: false)
endforeach
autograd_library = library(
  'cudnnxx-autograd',
  with_cuda ? kernel_objects : [],
  objects: autograd_objects,
  dependencies: autograd_private_deps,
  link_language: 'cpp',
  kwargs: installed_library,
)
# For the tests that reach past the public headers, to what the library does not export.
autograd_whole_dep = declare_dependency(
  sources: with_cuda ? kernel_objects : [],
  link_whole: autograd_parts,
  dependencies: [autograd_internal_dep, autograd_private_deps],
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
