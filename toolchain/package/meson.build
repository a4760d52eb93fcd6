# Describes the installed libraries to pkg-config and CMake.

pkgconfig = import('pkgconfig')
# A shared library is named by its flags, since Meson would otherwise make users install what only we compile against.
static = get_option('default_library') == 'static'

if with_cuda
  pkgconfig.generate(
    name: 'cudnnxx',
    description: 'Typed RAII cuDNN for C++20',
    libraries: [static ? cudnnxx_lib : ['-L${libdir}', '-lcudnnxx'], cudnn_library, cudart_library, cuda_link_args, fmt_dep],
    extra_cflags: cuda_include_args,
  )
endif
if with_autograd
  pkgconfig.generate(
    name: 'cudnnxx-autograd',
    description: 'Tensors, gradients and training on the CPU and on cuDNN, with PyTorch\'s names and results',
    libraries: [static ? autograd_library : ['-L${libdir}', '-lcudnnxx-autograd'], fmt_dep],
  )
endif
if static
  subdir_done()
endif

foreach name : ['cudnnxx-config.cmake', 'cudnnxx-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    format: 'cmake@',
    configuration: {
      'VERSION': meson.project_version(),
      'SOVERSION': soversion,
      'LIBDIR_TO_INCLUDEDIR': run_command(relative_path, prefix / get_option('includedir'), libdir, check: true).stdout(),
      'OWN_FMT': (fmt_dep.type_name() == 'internal').to_int(),
      'WITH_CUDA': with_cuda.to_int(),
      'WITH_AUTOGRAD': with_autograd.to_int(),
      'CUDA_INCLUDES': with_cuda ? cuda['include_folders'].replace(':', ';') : '',
      'CUDA_LIBRARIES': with_cuda ? ';'.join(cudnn_library, cudart_library) : '',
    },
    install_dir: get_option('libdir') / 'cmake/cudnnxx',
  )
endforeach
